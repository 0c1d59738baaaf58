"""A run's data: its decoded images, and what is known of them before training."""

import hashlib
from pathlib import Path

import numpy as np

from reid.constraints.subjects import Subjects, boxes_of, names_of, shared_frames
from reid.data.images import account_for, labelled_images, training_images, unreadable_in
from reid.data.labelled import LabelledSet, read_labelled
from reid.data.listing import cache_folder
from reid.data.records import codes, name_codes
from reid.data.splits import Splits
from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.truth import against_identities
from reid.neighbours.sparse import Sparse
from reid.support.errors import UserError, require
from reid.support.formats import MARKS
from reid.support.trees import load_tree, save_tree
from reid.tracks.footage import Footage
from reid.training.distributed import World
from reid.training.settings import Settings

MARKS_FILE = "marks.safetensors"


class RunData:
    """The only holder of the dataset's identities. The trainer gets constraints, if asked for."""

    def __init__(
        self, settings: Settings, splits: Splits, size: tuple[int, int], world: World
    ) -> None:
        """`size` is the encoder's input size. Only rank 0 gets the test images."""
        self.settings, self.splits, self.world = settings, splits, world
        self.images = training_images(splits, size, settings.dataset)
        self.test = labelled_images(splits, size, settings.dataset) if world.first else None
        by_source = {record.source: record for record in splits.train}
        self.records = [by_source[source] for source in self.images.sources]
        assert self.images.store.contents is not None
        self.contents = self.images.store.contents[self.images.rows]  # Each training image's hash.
        self._identities = name_codes(names_of(self.records))  # For `audit` alone.
        self.subjects = self._subjects()
        self.footage = self._footage()
        if self.footage is not None:  # The graph takes its tracks from there, and mends them.
            self.subjects.tracks, self.subjects.together = np.full(len(self.images), -1), []
        self.fingerprint = self.images.fingerprint()  # A resume must find the same.
        if settings.train.labels:
            names = codes(self.subjects.names).tobytes()
            self.fingerprint["names"] = hashlib.sha256(names).hexdigest()[:12]
        if splits.tracking.starts:  # The list of clips may move, but not change.
            self.fingerprint["times"] = hashlib.sha256(self.images.times.tobytes()).hexdigest()[:12]
        self.labelled_sets = [read_labelled(source, size) for source in settings.sources]
        for number, labelled in enumerate(self.labelled_sets, 1):
            self.fingerprint[f"source {number}"] = labelled.fingerprint()

    def _subjects(self) -> Subjects:
        """The one place where identities may reach training, if `train.labels` asks for it."""
        settings, dataset, images = self.settings, self.settings.dataset, self.images
        names = [""] * len(images)
        if settings.train.labels:
            names = names_of(self.records)
            require(
                any(names),
                f"train.labels=true, but no training image of {dataset.root} has an identity. Give "
                "an identity column or a group in dataset.pattern, or leave the setting out.",
            )
        together = []
        if dataset.tracks and dataset.tracks_apart:
            tracks = [record.track_key for record in self.records]
            together = shared_frames(images.sources, tracks, self.splits.tracking.together)
        paths = [str(source) for source in images.sources] if settings.answers or any(names) else []
        visible = [dataset.visible(record) for record in self.records]
        boxes = boxes_of(visible) if dataset.boxes_apart else None
        sides = name_codes(record.side for record in visible)
        return Subjects(
            paths, self.contents, images.tracks, names, together, boxes=boxes, sides=sides
        )

    def _footage(self) -> Footage | None:
        """The clips' boxes and frames, if their tracks are to be mended."""
        tracking, together = self.splits.tracking, self.subjects.together
        if self.settings.dataset.mend and together and tracking.boxes:
            return Footage.of(self.records, tracking, together, self.settings.dataset.cameras)
        return None

    def audit(self, graph: Graph, targets: Targets) -> dict[str, float]:
        """How well finished targets match the identities, for the logs. Runs on the worker."""
        return against_identities(graph, targets, self._identities)

    def check(self, out: Path) -> None:
        """List the unreadable images in `out`, and refuse data with too few readable ones."""
        dataset = self.settings.dataset
        stores = [self.images.store, self.test.store] if self.test else [self.images.store]
        total = sum(len(store.sources) for store in stores)
        folder_for_list = out if self.world.first else None
        account_for(unreadable_in(*stores), total, dataset.max_unreadable, folder_for_list)
        require(
            len(self.images) >= 2 * self.world.size,
            f"{dataset.root} has {len(self.images)} readable training image(s). "
            "Training needs at least two for each process.",
        )
        for labelled in self.labelled_sets:
            self._check_apart(labelled)

    def _check_apart(self, labelled: LabelledSet) -> None:
        """A source must not bring the names of the run's own images in by the back door."""
        images = labelled.images
        assert images.store.contents is not None
        theirs = images.store.contents[images.rows]
        ours = {"training": self.contents}
        if self.test and self.test.store.contents is not None:
            ours["test"] = self.test.store.contents[self.test.rows]
        for role, contents in ours.items():
            if len(shared := np.flatnonzero(np.isin(theirs, contents))):
                raise UserError(
                    f"{labelled.title} has {len(shared):,} of the run's own {role} images, such as "
                    f"{images.sources[shared[0]]}. Take them out of the source. To learn from the "
                    "dataset's own names, give train.labels=true."
                )

    def marks(self, out: Path, resuming: bool) -> Sparse | None:
        """Matches of local marks, if the graph takes any. `out` keeps them for a resume."""
        path = out / MARKS_FILE
        if resuming:
            return Sparse(**load_tree(path, MARKS)) if path.exists() else None
        cache = cache_folder(self.settings.dataset)
        marks = self.settings.graph.marks_of(self.images.sources, self.contents, cache)
        if marks:
            save_tree(path, marks, MARKS)
        return marks
