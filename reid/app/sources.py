"""Reading the app's photos: the first folder, and all later ones with the same settings."""

import contextlib
import dataclasses
import functools
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reid.app.plan import Plan
from reid.catalogue.record import Catalogue, Photo
from reid.cli import grouping
from reid.cli.arguments import keys_of, quote
from reid.cli.config import create_method, training_settings
from reid.cli.launch import compose
from reid.cluster.footage import as_before
from reid.constraints.subjects import names_of
from reid.data.list_columns import COLUMNS
from reid.data.listing import format_of, read_listing
from reid.data.records import DatasetConfig, Record, Source
from reid.data.splits import Splits, divide
from reid.data.walk import IMAGE_SUFFIXES
from reid.methods.base import Method, makes_clusters
from reid.model.encoder import Encoder
from reid.retrieval.collection import Images
from reid.retrieval.embedding import embed_files
from reid.retrieval.features import Features
from reid.support.delimited import open_sheet
from reid.support.errors import UserError, require
from reid.support.sheets import plain_name
from reid.training.settings import Settings

SHORT = ["+experiment=cpu", "train.epochs=10", "train.steps=40"]  # Some minutes on two cores.
WHOLE = ["dataset.holdout=0", "dataset.track_holdout=0", "eval.initial=false"]
BATCH_SIZE = 64  # As reid.cluster has it.
_LABEL_ENDINGS = {"yolo": ".txt", "voc": ".xml", "cvat": ".xml", "labelme": ".json"}
_hydra = threading.Lock()  # Hydra keeps its state in globals.


def arguments_for(plan: Plan) -> list[str]:
    """Those of reid.train for the first folder."""
    data = ["+dataset=folder"]
    if plan.photos:
        format = plan.format or format_of(Path(plan.photos))
        data = [f"+dataset={format}", f"dataset.root={quote(plan.photos)}"]
        if not plan.recognise:
            data.append("dataset.recognise=false")
    preset = [f"preset={plan.preset}"] if plan.preset else []
    return [*data, *preset, *WHOLE, *(SHORT if plan.small else []), *plan.training]


def settings_for(plan: Plan) -> Settings:
    """They follow from the plan alone, so they outlast the runs' folders. Do not change them."""
    return _settings(tuple(arguments_for(plan)))


@functools.lru_cache(4)
def _settings(arguments: tuple[str, ...]) -> Settings:
    with _hydra:
        return training_settings(compose("train", list(arguments)))


def method_for(plan: Plan) -> Method:
    """The training's method, unless that makes no groups."""
    method = create_method(settings_for(plan).method)
    return method if makes_clusters(method) else create_method(_settings(()).method)


def takes_names(plan: Plan) -> bool:
    return bool(plan.names) or settings_for(plan).train.labels


@dataclass(frozen=True)
class Season:
    """A folder, a list or a file of boxes that has been listed."""

    dataset: DatasetConfig
    splits: Splits
    note: str = ""  # For the user: how it was read, if that was a guess.
    names_are_guesses: bool = False

    @classmethod
    def read(cls, dataset: DatasetConfig, note: str = "") -> "Season":
        listing = read_listing(dataset)
        return cls(dataset, divide(listing, dataset), note, listing.names_are_guesses)

    @property
    def records(self) -> list[Record]:
        return self.splits.train + self.splits.held_out

    @property
    def named(self) -> int:
        """How many photos people have named. A guess from a file's name is not their word."""
        if self.names_are_guesses:
            return 0
        return sum(map(bool, names_of(self.records)))


def first_season(plan: Plan, catalogue: Catalogue | None = None) -> Season:
    """Its clips get the cameras and starts that `catalogue` remembers from reid.cluster."""
    require(plan.photos, "The app does not know where the photos are. Name their folder.")
    dataset = settings_for(plan).dataset
    if catalogue is not None:
        dataset = as_before(catalogue, dataset, keys_of(plan.training))
    return Season.read(dataset)


def first_season_if_there(plan: Plan, catalogue: Catalogue | None = None) -> Season | None:
    try:
        return first_season(plan, catalogue)
    except (UserError, OSError):
        return None


def later_season(plan: Plan, path: Path) -> Season:
    """Read a path with the first season's settings, or else in a way that its note tells."""
    require(path.exists(), f"{path} does not exist. Name a folder, a list or a file of boxes.")
    first = settings_for(plan).dataset
    own = dataclasses.replace(
        first, name=format_of(path), root=str(path), mot=None, image_folder=None
    )
    if _is_image(path):
        return Season(own, Splits([Record(Source(str(path)))], [], [], {}))

    # A folder's name does not show that it has YOLO's labels.
    expected = dataclasses.replace(own, name=plan.format) if plan.format and path.is_dir() else own
    note = ""
    if first.deployments and Path(first.deployments).resolve() == Path(first.root).resolve():
        # The first workbook has its deployments on a sheet of their own, and so may this one.
        with contextlib.suppress(UserError):
            return Season.read(dataclasses.replace(expected, deployments=str(path)))
        note = f"It gave no deployments, so only those of {first.deployments} were read."
    try:
        return Season.read(expected, note)
    except UserError:
        for dataset, note in _other_readings(first, expected, own):
            with contextlib.suppress(UserError):
                return Season.read(dataset, note)
        raise


def _other_readings(
    first: DatasetConfig, expected: DatasetConfig, own: DatasetConfig
) -> Iterator[tuple[DatasetConfig, str]]:
    """Each with its note. `expected` has failed, and `own` has the format that the path shows."""
    path = Path(own.root)
    if first.clips:  # It may list only the first season's.
        note = f"{first.clips} does not fit it, so its files and folders gave cameras and starts."
        yield dataclasses.replace(expected, clips=None), note
    if expected.name != own.name:
        ending = _LABEL_ENDINGS.get(expected.name)
        # A fault in its labels must be told, or whole scenes would be filed as individuals.
        if not (ending and any(path.rglob(f"*{ending}"))):
            yield own, f"It is not in the format {expected.name}, and was read as {own.name}."
    if first.image_folder and not path.is_dir():  # Several lists may share one folder of images.
        shared = dataclasses.replace(own, image_folder=first.image_folder)
        yield shared, f"Its photos are not beside it, and were taken from {first.image_folder}."
    if first.columns and own.name == "csv":
        with contextlib.suppress(UserError):
            # A column that was to be ignored stays so, since its names could become decisions.
            there = {*map(plain_name, open_sheet(path, "path", "", own.worksheet).header), *COLUMNS}
            ignore = [name for name in own.ignore if plain_name(name) in there]
            usual = dataclasses.replace(own, columns={}, ignore=ignore)
            yield usual, "Its columns are not the first list's, so only usual names were read."


def _is_image(path: Path) -> bool:
    return path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES


def embedded(
    plan: Plan, season: Season, encoder: Encoder, out: Path, trained_here: bool = False
) -> Images:
    """A season's readable photos. Clips that were `trained_here` get the starting model's."""
    require(season.records, f"{season.dataset.root} has no photos to add.")
    if _is_image(Path(season.dataset.root)):
        data = embed_files(encoder, season.records)
        return dataclasses.replace(grouping.images_in(data), encoder=encoder)
    options = _options(plan, season, out, trained_here)
    images = grouping.images_of_dataset(options, encoder)
    require(images.records, f"No photo of {season.dataset.root} can be read.")
    return images


def described(plan: Plan, season: Season, data: Features) -> Images | None:
    """These features with all that the season says of their images; None if it lacks some."""
    by_name = {str(record.source): record for record in season.records}
    paths = np.asarray(data.paths).tolist()
    if not by_name.keys() >= set(paths):
        return None
    dataset, splits = season.dataset, season.splits
    records = [by_name[path] for path in paths]
    if not dataset.tracks:
        records = [record._replace(track="") for record in records]
    columns = Features.of([dataset.visible(r) for r in records], data.features, data.model)
    data = dataclasses.replace(columns, contents=data.contents)
    subjects = grouping.subjects_of(_options(plan, season), data, records, splits.tracking)
    return Images.of_dataset(data, records, subjects, dataset, splits)


def _options(
    plan: Plan, season: Season, out: Path = Path(), trained_here: bool = False
) -> grouping.GroupingOptions:
    """Those with which `reid.cluster` would read the season. A lost photo stops nothing here."""
    settings = settings_for(plan)
    return grouping.GroupingOptions(
        out=out,
        device="auto",
        threads=None,
        run=None,
        features=None,
        answers=[],
        labels=takes_names(plan),
        link_with="start",
        batch_size=BATCH_SIZE,
        dataset=dataclasses.replace(season.dataset, max_unreadable=1.0),
        graph=settings.graph,
        method=method_for(plan),
        trained_here=settings if trained_here else None,
        colour_share=settings.graph.colour if settings.graph.enrich else 0.0,
    )


def has_file(name: str) -> bool:
    """`name` may be that of a box or a frame."""
    return os.path.exists(Source.parse(name).path)


def present_photos(catalogue: Catalogue) -> list[Photo]:
    """Those whose files are there, and are not known to hold another picture."""
    return [photo for photo in catalogue.photos() if not photo.missing and has_file(photo.path)]


def has_photos(catalogue: Catalogue) -> bool:
    return catalogue.database.value("SELECT 1 FROM photos LIMIT 1") is not None
