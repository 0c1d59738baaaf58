"""Bringing the catalogue up to date with a new model or new photos. Only the worker does this.

The catalogue's features are always those of one model. That is either an *encoder*, which can embed
more photos, or one of a training's *tables*, whose weights are gone by the time that it is read.
"""

import contextlib
import dataclasses
import hashlib
import itertools
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from reid.app import runs, sources
from reid.app.plan import PlanFile
from reid.catalogue import enrolment, resaved
from reid.catalogue.ranking import PhotoTimes, Ranker
from reid.catalogue.record import Catalogue
from reid.catalogue.settings import keep_settings
from reid.catalogue.sides import forget_sides
from reid.cli.grouping import images_in, newest_model
from reid.cluster import pipeline
from reid.cluster.enrolling import store_features
from reid.constraints.answers import content_text
from reid.data.listing import cache_folder
from reid.data.records import Record, Source
from reid.model.encoder import Encoder
from reid.model.files import load_model, save_model, weights_sha256
from reid.retrieval.collection import Images
from reid.retrieval.embedding import embed_files
from reid.retrieval.features import Features, load_features
from reid.support.errors import UserError, require

GROUPED_BY = "grouped_by"  # The fact that names the table or the model which last regrouped.
TABLE = "table "  # How a table's tag begins.
NO_MODEL = "There is no model yet. It comes with the training's first checkpoint."
NO_PHOTOS = "None of the photos is where it was. Say where they are now."


@dataclass(frozen=True)
class Snapshot:
    """Things of one model. It is replaced whole, so a request needs no lock to read it."""

    ranker: Ranker
    encoder: Encoder | None  # None where the features are a table's.
    analysis: pipeline.Analysis | None = None
    number: int = field(default_factory=itertools.count().__next__)


class Updater:
    def __init__(
        self, out: Path, plans: PlanFile, catalogue: Catalogue, device: torch.device
    ) -> None:
        self.out, self.plans, self.catalogue, self.device = out, plans, catalogue, device
        self.snapshot: Snapshot | None = None  # None until there are features.
        self._result_seen: object = None

    @property
    def _model(self) -> str | None:
        return self.catalogue.database.fact("model")

    @property
    def _encoder(self) -> Encoder | None:
        """The encoder of the catalogue's features, if they have one."""
        encoder = self.snapshot.encoder if self.snapshot else None
        return encoder if encoder and weights_sha256(encoder) == self._model else None

    @property
    def has_table(self) -> bool:
        """Whether the catalogue's features are those of a training that has not ended."""
        return (self._model or "").startswith(TABLE)

    @property
    def can_embed(self) -> bool:
        if self.snapshot and self.snapshot.encoder:
            return True
        return any(folder.has_model for folder in runs.newest_first(self.plans.now, self.out))

    def restore(self) -> None:
        """Go on with the stored features. No photo that has some is embedded or moved."""
        if self.catalogue.database.value("SELECT 1 FROM features LIMIT 1") is None:
            return
        if self.snapshot is None:  # The ranker need not wait for the graph.
            self.snapshot = Snapshot(Ranker(self.catalogue, None), self._kept_encoder())
        self._update(None, self._encoder)

    def _kept_encoder(self) -> Encoder | None:
        with contextlib.suppress(UserError):
            encoder = load_model(self.out / runs.ENCODER_FILE, self.device)
            if weights_sha256(encoder) == self._model:
                return encoder
        return None

    def _update(
        self, images: Images | None, encoder: Encoder | None, regroup: bool = False
    ) -> None:
        saved = self.snapshot.encoder if self.snapshot else None
        if encoder is not None and encoder is not saved:
            save_model(encoder, self.out / runs.ENCODER_FILE)  # A run deletes its old checkpoints.
        plan = self.plans.now
        settings, method = sources.settings_for(plan), sources.method_for(plan)
        keep_settings(self.catalogue, settings.dataset)
        if not settings.dataset.sides:  # The later seasons are not read again.
            forget_sides(self.catalogue)
        cache = cache_folder(settings.dataset)
        grouper = pipeline.Grouper(method, settings.graph, self.device, cache)
        found = pipeline.update(self.catalogue, images, grouper, regroup=regroup, encoder=encoder)
        times = PhotoTimes(found.graph.time, found.ids) if found.graph.time else None
        self.snapshot = Snapshot(Ranker(self.catalogue, found.upright, times), encoder, found)

    # The training's results.

    def _newest_result(self) -> tuple[runs.RunFolder, int | None] | None:
        """The run to group by, with the time of its table, or None in its place if it has ended."""
        folder = runs.newest_result(self.plans.now, self.out)
        if folder is None:
            return None
        return folder, None if folder.is_finished else folder.table.stat().st_mtime_ns

    @property
    def has_new_result(self) -> bool:
        with contextlib.suppress(FileNotFoundError):  # A new run is taking an old one's place.
            return self._newest_result() not in (None, self._result_seen)
        return False

    def take_result(self) -> None:
        """Regroup by the newest table or finished model, unless that has been done."""
        result = self._newest_result()
        if result is None:
            return
        folder, table_time = result
        table = None if table_time is None else _tagged(load_features(folder.table))
        name = f"{folder.run.id} {'model' if table is None else table.model}"
        if name != self.catalogue.database.fact(GROUPED_BY):
            if table is None:
                self._take_model(folder)
            else:
                self._take_table(folder, table)
            self.catalogue.database.set_fact(GROUPED_BY, name)
        self._result_seen = result

    def _take_model(self, folder: runs.RunFolder) -> None:
        encoder = newest_model(folder.path, self.device)
        # An earlier release did not note what it had grouped by, but its features show it.
        is_noted = self.catalogue.database.fact(GROUPED_BY) is not None
        if not is_noted and weights_sha256(encoder) == self._model:
            self._update(None, encoder)
            return
        plan = self.plans.now
        is_first = not sources.has_photos(self.catalogue)
        read = sources.first_season if is_first else sources.first_season_if_there
        season = read(plan, self.catalogue)
        if season is None:
            self._embed_all(encoder)
            self._update(None, encoder, regroup=True)
            return
        from_the_start = not folder.run.follows_a_finished_run
        images = sources.embedded(plan, season, encoder, folder.path, from_the_start)
        self._update(images, images.encoder, regroup=True)

    def _take_table(self, folder: runs.RunFolder, table: Features) -> None:
        named = _images_of(table)
        resaved.recognise(self.catalogue, named)
        found = enrolment.find(self.catalogue, named)
        for copy, row in enrolment.spare_copies(self.catalogue, named).items():
            found[copy] = found[row]
        in_table = set(found)
        if any(photo.id not in in_table for photo in sources.present_photos(self.catalogue)):
            # Photos that came after the run began would be left without features.
            if self.can_embed:
                encoder = self._newest_encoder()
                self._embed_all(encoder)
                self._update(None, encoder, regroup=True)
            return
        plan = self.plans.now
        season = (
            None if folder.run.is_listed else sources.first_season_if_there(plan, self.catalogue)
        )
        images = sources.described(plan, season, table) if season else None
        if images is None:  # The catalogue knows more of its photos than the table does.
            is_known = np.array([id is not None for id in found])
            ids = [id for id in found if id is not None]
            store_features(self.catalogue, ids, table.take(is_known))
            images = None if is_known.all() else images_in(table.take(~is_known))
        self._update(images, None, regroup=True)

    # New photos.

    def with_encoder(self) -> Snapshot:
        """Bring all features to one encoder, so that more photos can join them. Nothing moves."""
        if self._encoder is None:
            encoder = self._newest_encoder()
            if weights_sha256(encoder) != self._model:
                self._embed_all(encoder)
            self._update(None, encoder)
        assert self.snapshot is not None
        return self.snapshot

    def _newest_encoder(self) -> Encoder:
        folders = runs.newest_first(self.plans.now, self.out)
        for _, encoder in runs.sound_models(folders, self.device):
            return encoder
        if self.snapshot and self.snapshot.encoder:
            return self.snapshot.encoder
        raise UserError(NO_MODEL)

    def _embed_all(self, encoder: Encoder) -> None:
        """Replace all features with the encoder's. If no photo can be read, the old ones stay."""
        photos = {photo.path: photo for photo in sources.present_photos(self.catalogue)}
        require(photos, NO_PHOTOS)
        records = [Record(Source.parse(path)) for path in photos]
        data = embed_files(encoder, records, sources.BATCH_SIZE, max_unreadable=1.0)
        read = {row: image for row, image in enumerate(_images_of(data)) if image.path in photos}
        files = [(photos[image.path], image.content) for image in read.values()]
        replaced = resaved.replaced_among(self.catalogue, files)
        ids, rows = [], []
        for row, image in read.items():
            if (id := photos[image.path].id) not in replaced:
                ids.append(id)
                rows.append(row)
        require(ids, NO_PHOTOS)
        store_features(self.catalogue, ids, data.take(np.array(rows)))

    def add(self, season: sources.Season) -> list[int]:
        """Enrol a season's photos, and propose places for the new ones. Returns their ids."""
        encoder = self.with_encoder().encoder
        assert encoder is not None
        images = sources.embedded(self.plans.now, season, encoder, self.out)
        self._update(images, encoder)
        assert self.snapshot is not None and self.snapshot.analysis is not None
        return self.snapshot.analysis.given


def _tagged(table: Features) -> Features:
    """Each table is a model of its own, though all of a run's tables carry the same tag."""
    digest = hashlib.sha256(np.ascontiguousarray(table.features).data).hexdigest()
    return dataclasses.replace(table, model=f"{TABLE}{digest[:20]}")


def _images_of(data: Features) -> list[enrolment.Image]:
    paths, contents = np.asarray(data.paths).tolist(), np.asarray(data.contents).tolist()
    return list(map(enrolment.Image, paths, map(content_text, contents)))
