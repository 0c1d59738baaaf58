"""Scoring a run, a feature file or an untrained model, and writing metrics.json."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from reid.cli.config import training_settings
from reid.cli.launch import Config
from reid.cli.options import CommandOptions, Marking, dataset_of, marking_of, read_options, run_of
from reid.data.records import DatasetConfig
from reid.graph.settings import GraphConfig
from reid.model.files import load_model, place
from reid.model.pretrained import create_encoder
from reid.neighbours.search import Search
from reid.retrieval.centring import centred_by_camera
from reid.retrieval.embedding import embed_test_split
from reid.retrieval.features import Features, load_features
from reid.retrieval.marks import with_marks
from reid.retrieval.metrics import AnswerKey, describe, score
from reid.retrieval.open_set import has_strangers, open_set_scores
from reid.retrieval.thresholds import DEFAULT_RATE
from reid.retrieval.time import time_bonus
from reid.support.console import log
from reid.support.errors import require, within
from reid.support.files import write_json
from reid.training.settings import Settings

SMALL_GALLERY = 5_000  # Up to this many images, "same or new" is cheap enough to score unasked.


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(CommandOptions):
    """conf/evaluate.yaml explains each. Exactly one of the first three is given."""

    run: Path | None
    features: Path | None
    untrained: Settings | None
    dataset: DatasetConfig
    graph: GraphConfig
    flip: bool
    centre: bool
    marks: Marking | None
    time: bool
    rerank: bool
    threshold: float | None
    false_match_rate: float | None
    batch_size: int

    def __post_init__(self) -> None:
        super().__post_init__()
        within("batch_size", self.batch_size, 1)
        require(
            not (self.flip and self.features),
            "flip=true needs the images. Give run=DIR, not features=.",
        )


def options_of(config: Config) -> EvaluateOptions:
    sections = {key.partition(".")[0] for key in config["given"]}
    if choosing_a_model := sorted(sections & {"model", "experiment"}):
        require(
            not (config["run"] or config["features"]),
            f"{choosing_a_model[0]} chooses an untrained model. Leave out either it, or run= and "
            "features=.",
        )
        untrained = training_settings(config, ignore=_fields(EvaluateOptions) - _fields(Settings))
        dataset = untrained.dataset
    else:
        untrained, dataset = None, dataset_of(config, run_of(config))
    return read_options(
        EvaluateOptions, config, untrained=untrained, dataset=dataset, marks=marking_of(config)
    )


def _fields(kind: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}


def evaluate(options: EvaluateOptions) -> None:
    with options.hardware() as device:
        features = _features(options, device)
        if options.centre:
            features = centred_by_camera(features)
        if options.marks:
            [features] = with_marks([features], options.marks.cache, options.marks.upright)
        search = (
            Search.configured(options.graph, device) if options.rerank or options.time else None
        )
        time = time_bonus([features], search, device) if search and options.time else None
        scores = score(features, device, search if options.rerank else None, time=time)
        scores |= _same_or_new(options, features)
    conditions = {
        "flip": options.flip,
        "centre": options.centre,
        "marks": options.marks is not None,
        "time": time is not None,
        "rerank": options.rerank,
        "untrained": options.untrained is not None,
    }
    path = options.out / "metrics.json"
    write_json(path, scores | conditions)
    log.info(
        f"{describe(scores)} over {scores['queries']:,} queries; {scores['skipped_queries']:,} had "
        f"no right answer ({scores['rule']}).\nWrote {path}"
    )


def _features(options: EvaluateOptions, device: torch.device) -> Features:
    if options.features:
        return load_features(options.features)
    if options.untrained:
        encoder = place(create_encoder(options.untrained.model, options.untrained.seed), device)
    else:
        assert options.run is not None
        encoder = load_model(options.run, device)
    return embed_test_split(encoder, options.dataset, options.batch_size, options.out, options.flip)


def _same_or_new(options: EvaluateOptions, features: Features) -> dict[str, Any]:
    """The open-set scores, where they are asked for, needed or cheap."""
    key = AnswerKey(features)
    asked = options.threshold is not None or options.false_match_rate is not None
    cheap = len(key.gallery) <= SMALL_GALLERY and len(set(key.identities[key.gallery])) > 1
    if not (asked or cheap or has_strangers(features)):
        return {}
    rate = DEFAULT_RATE if options.false_match_rate is None else options.false_match_rate
    scores = open_set_scores(features, options.threshold, rate)
    log.info(
        f"Same or new, at a threshold of {scores['threshold']:.3f}: balanced accuracy "
        f"{scores['BAKS']:.1%} on known individuals, and {scores['BAUS']:.1%} on unknown "
        f"ones ({scores['strangers']})."
    )
    return scores
