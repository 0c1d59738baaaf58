"""What `reid.cluster` and `reid.review` share: the images, what is known of them, the method."""

import functools
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from reid.cli import inputs
from reid.cli.config import create_method, over_stored, typed
from reid.cli.launch import Config
from reid.data.records import Record, Source, Tracking, track_codes
from reid.data.splits import read_splits
from reid.graph.assembly import Colour
from reid.graph.enrich import COLOUR_DIM, colour_descriptor, standardised_colour
from reid.graph.settings import GraphConfig
from reid.knowledge.answers import Answer
from reid.knowledge.opening import answers_in, paths_in
from reid.knowledge.subjects import Subjects, names_of, shared_frames
from reid.methods.base import Method
from reid.model.encoder import Encoder, ModelConfig
from reid.model.files import MODEL_FILE, load_model, place, restore_encoder
from reid.model.pretrained import create_encoder
from reid.retrieval.collection import Images
from reid.retrieval.embedding import embed_files
from reid.retrieval.features import Features, load_features
from reid.support.console import log
from reid.support.errors import one_of, require
from reid.support.runs import CONFIG, read_config, refuse_diverged
from reid.tracks.spans import spans_of
from reid.training.checkpoints import load_newest


def method_of(config: Config) -> tuple[Method, GraphConfig]:
    """The run's own, unless `method=` names another."""
    stored = inputs.run_or_features(config) == "run" and "method" not in config["given"]
    if stored:
        config = over_stored(inputs.path(config, "run"), config, ("method", "graph"))
    method = create_method(config["method"], not stored or config["trust"] is True)
    return method, typed(GraphConfig, config["graph"], "graph")


def images_of(config: Config, device: torch.device, held_out: bool) -> Images:
    """A feature file's rows, or a run's training images, with any that it `held_out` to score."""
    stored = read_config(inputs.path(config, "run")) if config["run"] else {}
    answers, tracking, sightings = _answers(config), Tracking(), {}
    encoder = colour = None
    if config["run"]:
        encoder, dataset = newest_model(config, device), inputs.dataset_of(config)
        splits = read_splits(dataset)
        linking = dataset.mend and bool(splits.tracking.together)
        if linking and "dataset" not in config["given"]:
            encoder = _for_linking(config, stored, encoder)
        by_name = {str(r.source): r for r in splits.train + splits.held_out * held_out}
        visible = [dataset.visible(record) for record in by_name.values()]
        out, size = inputs.out_folder(config), inputs.batch_size(config)
        embed = functools.partial(embed_files, encoder, visible, size, dataset.max_unreadable, out)
        share = linking * stored["graph"]["enrich"] * stored["graph"]["colour"]
        data, colour = _with_colour(embed, len(visible), share) if share else (embed(), None)
        records = [by_name[path] for path in np.asarray(data.paths).tolist()]
        records = records if dataset.tracks else [r._replace(track="") for r in records]
        tracking, sightings, apart = splits.tracking, splits.sightings, dataset.tracks_apart
        mend = dataset.mend
        if tracking.files and not dataset.tracks:
            log.warning("With dataset.tracks=false, no track is renumbered. Set it true for mot/.")
    else:
        data = load_features(inputs.path(config, "features"))
        records, mend = _records(data), False
        if data.tracks is not None and any(record.source.box for record in records):
            log.warning(
                "A feature file lacks the trackers' files. Give run= and +dataset=mot for mot/."
            )
        apart = typed(bool, config["dataset"]["tracks_apart"], "dataset.tracks_apart")
    labels = stored.get("train", {}).get("labels") if config["labels"] is None else config["labels"]
    tracks = [(record.camera, record.track) for record in records]
    sources = [record.source for record in records]
    subjects = Subjects(
        [
            source.path and str(source._replace(path=os.path.abspath(source.path)))
            for source in sources
        ],
        np.zeros(len(data), np.int64) if data.contents is None else data.contents,
        track_codes(records),
        names_of(records) if typed(bool, labels or False, "labels") else [""] * len(data),
        shared_frames(sources, tracks, tracking.together) if apart else [],
        spans_of(records, tracking),
    )
    return Images(data, records, subjects, answers, tracking, sightings, encoder, mend, colour)


def _with_colour(
    embed: Callable[..., Features], count: int, share: float
) -> tuple[Features, Colour]:
    table = torch.zeros(count, COLOUR_DIM)

    def watch(rows: np.ndarray, pixels: torch.Tensor) -> None:
        table[rows] = colour_descriptor(pixels).cpu()

    data = embed(watch)
    cameras = torch.from_numpy(data.coded("cameras").clip(0))
    return data, Colour(standardised_colour(table[table.any(1)], cameras), share)


def _for_linking(config: Config, stored: Config, trained: Encoder) -> Encoder:
    """On its own clips a model has learned some of the tracker's mistakes, so it links worse."""
    one_of("link_with", config["link_with"], "start", "run")
    if config["link_with"] == "run" or stored["model"]["weights"] is None:
        return trained
    log.info("Tracks are linked by the run's starting weights; link_with=run takes its last ones.")
    start = create_encoder(typed(ModelConfig, stored["model"], "model"), stored["seed"])
    return place(start, trained.device).eval()


def images_in(data: Features) -> Images:
    """Some embedded images of which nobody has said anything."""
    records = _records(data)
    assert data.contents is not None
    paths, names = [str(record.source) for record in records], [""] * len(records)
    return Images(
        data, records, Subjects(paths, data.contents, track_codes(records), names), [], Tracking()
    )


def answer_files(config: Config) -> list[Path]:
    """Those given now, or else the run's."""
    if "answers" in config["given"] or not config["run"]:
        return paths_in(config["answers"])
    paths = paths_in(read_config(inputs.path(config, "run")).get("answers"))
    for path in (path for path in paths if not path.exists()):
        log.warning(f"The run's {path} does not exist, so its answers are not used.")
    return [path for path in paths if path.exists()]


def _answers(config: Config) -> list[Answer]:
    answers, warnings = answers_in(paths := answer_files(config))
    if paths:
        log.info(f"Read {len(answers):,} answers from {', '.join(map(str, paths))}.")
    for warning in warnings:
        log.warning(warning)
    return answers


def newest_model(config: Config, device: torch.device) -> Encoder:
    """A run that is still going lends its newest checkpoint."""
    run = inputs.path(config, "run")
    if (run / CONFIG).exists() and not (run / MODEL_FILE).exists():
        refuse_diverged(run)
        saved = load_newest(run)
        require(saved, f"{run} has no model and no checkpoint yet. Wait for its first epoch.")
        assert saved is not None
        log.info(f"{run} is not finished, so its model of step {saved['step']:,} is used.")
        return place(restore_encoder(saved["encoder"]), device).eval()
    return load_model(run, device)


def _records(data: Features) -> list[Record]:
    def texts(name: str) -> list[str]:
        if (column := getattr(data, name)) is None:
            return [""] * len(data)
        return np.where(data.coded(name) < 0, "", column.astype(str)).tolist()

    columns = (texts(field) for field in ("paths", "identities", "cameras", "tracks"))
    return [Record(Source.parse(path), *rest) for path, *rest in zip(*columns, strict=True)]
