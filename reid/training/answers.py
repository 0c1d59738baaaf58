"""What each generation of a run knows: the answers are read again at every request."""

from pathlib import Path

import numpy as np

from reid.data.images import TrainingImages
from reid.data.splits import Splits
from reid.knowledge.answers import Answer, read_answers
from reid.knowledge.constraints import Constraints
from reid.knowledge.opening import answers_in, is_catalogue, paths_in
from reid.knowledge.subjects import Subjects, names_of, shared_frames
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.files import read_json, write_json
from reid.tracks.footage import Footage
from reid.training.settings import Settings

USED = "answers_used.json"


def subjects_of(images: TrainingImages, splits: Splits, settings: Settings) -> Subjects:
    """The one place where identities may reach training, if `train.labels` asks for it."""
    by_source = {record.source: record for record in splits.train}
    records, data = [by_source[source] for source in images.sources], settings.dataset
    names = names_of(records) if settings.train.labels else [""] * len(records)
    require(
        any(names) or not settings.train.labels,
        f"train.labels=true, but no training image of {data.root} has an identity. Give an "
        "identity column or a group in dataset.pattern, or leave the setting out.",
    )
    together = []
    if data.tracks and data.tracks_apart:
        tracks = [(record.camera, record.track) for record in records]
        together = shared_frames(images.sources, tracks, splits.tracking.together)
    assert images.store.contents is not None
    paths = [str(source) for source in images.sources] if settings.answers or any(names) else []
    return Subjects(paths, images.store.contents[images.rows], images.tracks, names, together)


def footage_of(
    images: TrainingImages, splits: Splits, subjects: Subjects, settings: Settings
) -> Footage | None:
    """Where tracks are mended. They then reach the graph from there, and not from `subjects`."""
    if not (settings.dataset.mend and subjects.together and splits.tracking.boxes):
        return None
    by_source = {record.source: record for record in splits.train}
    footage = Footage.of([by_source[s] for s in images.sources], splits.tracking, subjects.together)
    subjects.tracks, subjects.together = np.full(len(images), -1), []
    return footage


class Answers:
    """The run's folder records the answers of every generation, so that a resume repeats them."""

    def __init__(self, subjects: Subjects, path: str | list[str] | None, out: Path) -> None:
        self.subjects, self.path, self._record = subjects, paths_in(path), out / USED
        record = read_json(self._record) if self._record.exists() else {}
        self._through: int = record.get("through", -1)  # The last generation that was requested.
        self._changes: list[tuple[int, list[Answer]]] = [
            (first, [Answer(*row) for row in rows]) for first, rows in record.get("changes", [])
        ]
        self._settled: tuple[list[Answer], Constraints | None] | None = None
        self._files: dict[Path, list[Answer]] = {}  # As each was last read whole.
        self._warned: set[str] = set()

    def __call__(self, generation: int) -> Constraints | None:
        answers = next((rows for first, rows in self._changes[::-1] if first <= generation), [])
        if self.path and generation > self._through:
            if (fresh := self._read(answers)) != answers:
                self._changes.append((generation, answers := fresh))
                files = ", ".join(map(str, self.path))
                log.info(f"Generation {generation} takes {len(answers):,} answers from {files}.")
            self._through = generation
            write_json(self._record, {"through": generation, "changes": self._changes}, None)
        if self._settled is None or self._settled[0] != answers:
            known = self.subjects.knowing(answers)
            self._settled = answers, known.constraints
            self._warn(known.warnings)
        return self._settled[1]

    def _read(self, before: list[Answer]) -> list[Answer]:
        try:
            for path in self.path:  # Each by itself, so that one which is being copied shows.
                self._refuse_a_part(path, before)
            answers, warnings = answers_in(self.path)
        except UserError as error:
            answers = before
            warnings = [f"{error} Training goes on with the {len(before):,} answers that it has."]
        self._warn(warnings)
        return answers

    def _refuse_a_part(self, path: Path, before: list[Answer]) -> None:
        if not is_catalogue(path):
            now, then = read_answers(path)[0], self._files.get(path, before * (len(self.path) == 1))
            cut = len(now) < len(then) and [one[:3] for one in now] == [
                one[:3] for one in then[: len(now)]
            ]
            require(not cut, f"{path} has lost its last answers, as if it were being copied.")
            self._files[path] = now

    def _warn(self, warnings: list[str]) -> None:
        for warning in warnings:
            if warning not in self._warned:
                self._warned.add(warning)
                log.warning(warning)
