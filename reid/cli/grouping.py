"""What `reid.cluster` and `reid.review` share: their options, and the images that they group."""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
import torch

from reid.catalogue.answers import as_answers, replies
from reid.catalogue.opening import gathered, paths_in
from reid.cli.config import create_method, over_stored
from reid.cli.launch import Config
from reid.cli.options import CommandOptions, dataset_of, read_options, run_of
from reid.constraints.answers import Answer
from reid.constraints.subjects import Subjects, boxes_of, names_of, shared_frames
from reid.data.records import DatasetConfig, Record, Source, Tracking, name_codes, track_codes
from reid.data.splits import read_clips, read_splits
from reid.graph.assembly import Colour
from reid.graph.enrich import COLOUR_DIM, colour_descriptor, standardised_colour
from reid.graph.settings import GraphConfig
from reid.methods.base import Method
from reid.model.encoder import Encoder
from reid.model.files import MODEL_FILE, load_model, place, restore_encoder
from reid.model.pretrained import create_encoder
from reid.retrieval.collection import Images
from reid.retrieval.embedding import embed_files
from reid.retrieval.features import Features, load_features
from reid.support.console import log
from reid.support.errors import UserError, within
from reid.support.runs import CONFIG, read_config, refuse_diverged
from reid.support.typed import typed
from reid.tracks.spans import spans_of
from reid.training.checkpoints import load_newest
from reid.training.settings import Settings


@dataclass(frozen=True, kw_only=True)
class GroupingOptions(CommandOptions):
    """conf/_grouping.yaml explains each. A run supplies whatever the user did not give."""

    run: Path | None
    features: Path | None
    answers: list[Path]
    labels: bool
    link_with: Literal["start", "run"]
    batch_size: int
    dataset: DatasetConfig
    graph: GraphConfig
    method: Method
    trained_here: Settings | None  # The run's settings, if `dataset` is the one that it trained on.
    colour_share: float  # Colour's share of the similarity at the run's start. Linking uses it too.

    def __post_init__(self) -> None:
        super().__post_init__()
        within("batch_size", self.batch_size, 1)


Options = TypeVar("Options", bound=GroupingOptions)


def grouping_options(kind: type[Options], config: Config) -> Options:
    run, given = run_of(config), config["given"]
    trained = typed(Settings, read_config(run)) if run else None
    trusted = True
    if run and "method" not in given:
        config = over_stored(run, config, ("method", "graph"))
        trusted = typed(bool, config["trust"], "trust")
    if config["labels"] is None:
        config = config | {"labels": trained is not None and trained.train.labels}
    answers = paths_in(config["answers"])
    if trained and "answers" not in given:
        answers = _still_there(paths_in(trained.answers))
    return read_options(
        kind,
        config,
        method=create_method(config["method"], trusted),
        dataset=dataset_of(config, run),
        answers=answers,
        trained_here=None if "dataset" in given else trained,
        colour_share=trained.graph.colour if trained and trained.graph.enrich else 0.0,
    )


def _still_there(paths: list[Path]) -> list[Path]:
    """Those of a run's answer files that exist."""
    for path in paths:
        if not path.exists():
            log.warning(f"The run's {path} does not exist, so its answers are not used.")
    return [path for path in paths if path.exists()]


def images_of(
    options: GroupingOptions, device: torch.device, earlier: Sequence[DatasetConfig] = ()
) -> Images:
    """A feature file's rows, or a run's training images, with any that it held out to score.

    A tracker's clips are followed by those of the `earlier` folders.
    """
    if options.run:
        return images_of_dataset(options, newest_model(options.run, device), earlier)
    assert options.features is not None
    data = load_features(options.features)
    records = _records(data)
    if data.tracks is not None and any(record.source.box for record in records):
        log.warning(
            "A feature file lacks the trackers' files. Give run= and +dataset=mot for mot/."
        )
    subjects = subjects_of(options, data, records, Tracking())
    return Images(data, records, subjects, Tracking())


def images_of_dataset(
    options: GroupingOptions, encoder: Encoder, earlier: Sequence[DatasetConfig] = ()
) -> Images:
    dataset = options.dataset
    splits = read_clips(dataset, earlier) if dataset.name == "mot" else read_splits(dataset)
    linking = dataset.mend and bool(splits.tracking.together)
    if linking and options.trained_here and options.link_with == "start":
        encoder = _starting_model(options.trained_here, encoder)

    by_name = {str(record.source): record for record in splits.train + splits.held_out}
    visible = [dataset.visible(record) for record in by_name.values()]
    embed = functools.partial(
        embed_files, encoder, visible, options.batch_size, dataset.max_unreadable, options.out
    )
    if linking and options.colour_share:
        data, colour = _with_colour(embed, len(visible), options.colour_share)
    else:
        data, colour = embed(), None

    records = [by_name[path] for path in np.asarray(data.paths).tolist()]  # The readable ones.
    if not dataset.tracks:
        records = [record._replace(track="") for record in records]
        if splits.tracking.files:
            log.warning("With dataset.tracks=false, no track is renumbered. Set it true for mot/.")
    subjects = subjects_of(options, data, records, splits.tracking)
    scored = {record.source for record in splits.held_out}
    subjects.held_out = frozenset(row for row, one in enumerate(records) if one.source in scored)
    images = Images.of_dataset(data, records, subjects, dataset, splits)
    return replace(images, encoder=encoder, colour=colour)


def subjects_of(
    options: GroupingOptions, data: Features, records: list[Record], tracking: Tracking
) -> Subjects:
    """What is known of each image, apart from people's answers."""
    sources = [record.source for record in records]
    contents = np.zeros(len(data), np.int64) if data.contents is None else data.contents
    names = names_of(records) if options.labels else [""] * len(data)
    together = []
    if options.dataset.tracks_apart:
        tracks = [record.track_key for record in records]
        together = shared_frames(sources, tracks, tracking.together)
    paths = [_absolute_name(source) for source in sources]
    return Subjects(
        paths,
        contents,
        track_codes(records),
        names,
        together,
        spans_of(records, tracking),
        boxes=boxes_of(records) if options.dataset.boxes_apart else None,
        sides=name_codes(record.side for record in records),
    )


def _absolute_name(source: Source) -> str:
    """A feature file may have no paths, and then the name stays empty."""
    return str(source._replace(path=os.path.abspath(source.path))) if source.path else ""


def _with_colour(
    embed: Callable[..., Features], count: int, share: float
) -> tuple[Features, Colour]:
    """Embed `count` images, and describe their colours in the same pass."""
    table = torch.zeros(count, COLOUR_DIM)

    def describe(rows: np.ndarray, pixels: torch.Tensor) -> None:
        table[rows] = colour_descriptor(pixels).cpu()

    data = embed(describe)
    readable = table.any(1)
    cameras = torch.from_numpy(data.coded("cameras").clip(0))
    return data, Colour(standardised_colour(table[readable], cameras), share)


def _starting_model(settings: Settings, trained: Encoder) -> Encoder:
    """On its own clips a model has learned some of the tracker's mistakes, so it links worse."""
    if settings.model.weights is None:  # It started from random weights, which cannot link.
        return trained
    log.info("Tracks are linked by the run's starting weights; link_with=run takes its last ones.")
    return place(create_encoder(settings.model, settings.seed), trained.device).eval()


def images_in(data: Features) -> Images:
    """Some embedded images of which nobody has said anything."""
    assert data.contents is not None
    records = _records(data)
    paths = [str(record.source) for record in records]
    subjects = Subjects(paths, data.contents, track_codes(records), [""] * len(records))
    return Images(data, records, subjects, Tracking())


def read_answers(paths: list[Path]) -> tuple[list[Answer], list[Answer]]:
    """All that these files and catalogues decide together, and their replies to questions."""
    catalogue, warnings = gathered(paths)
    answers = as_answers(catalogue)
    if paths:
        log.info(f"Read {len(answers):,} answers from {', '.join(map(str, paths))}.")
    for warning in warnings:
        log.warning(warning)
    return answers, replies(catalogue)


def newest_model(run: Path, device: torch.device) -> Encoder:
    """A finished run's model, or the newest checkpoint's while the run is still going."""
    if not (run / CONFIG).exists() or (run / MODEL_FILE).exists():
        return load_model(run, device)
    refuse_diverged(run)
    saved = load_newest(run)
    if saved is None:
        raise UserError(f"{run} has no model and no checkpoint yet. Wait for its first epoch.")
    log.info(f"{run} is not finished, so its model of step {saved['step']:,} is used.")
    return place(restore_encoder(saved["encoder"]), device).eval()


def _records(data: Features) -> list[Record]:
    """A record for each row of a feature file. What the file does not know stays empty."""

    def texts(name: str) -> list[str]:
        column = getattr(data, name)
        if column is None:
            return [""] * len(data)
        return np.where(data.coded(name) < 0, "", column.astype(str)).tolist()

    columns = [texts(name) for name in ("paths", "identities", "cameras", "tracks", "sides")]
    return [
        Record(Source.parse(path), identity, camera, track, side=side.strip().casefold())
        for path, identity, camera, track, side in zip(*columns, strict=True)
    ]
