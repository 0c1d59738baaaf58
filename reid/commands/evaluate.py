"""Scoring a run, a feature file or an untrained model, and writing metrics.json."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from reid.cli.config import training_settings
from reid.cli.launch import Config
from reid.cli.options import (
    CommandOptions,
    Marking,
    dataset_of,
    marking_of,
    named_dataset,
    read_options,
    run_of,
)
from reid.data.records import DatasetConfig
from reid.data.splits import Splits
from reid.graph.settings import GraphConfig
from reid.model.encoder import Encoder
from reid.model.files import load_model, place
from reid.model.pretrained import create_encoder
from reid.neighbours.search import Search
from reid.retrieval.centring import centred_by_camera
from reid.retrieval.embedding import embed_test_split, read_test_split
from reid.retrieval.features import Features, load_features
from reid.retrieval.marks import match_marks
from reid.retrieval.metrics import AnswerKey, describe, score
from reid.retrieval.open_set import has_strangers, open_set_scores
from reid.retrieval.thresholds import DEFAULT_RATE, StandIns, as_they_are
from reid.retrieval.time import time_bonus
from reid.support.console import log
from reid.support.errors import require, within
from reid.support.files import write_json
from reid.support.typed import typed
from reid.training.settings import Settings

SMALL_GALLERY = 5_000  # Up to this many images, "same or new" is cheap enough to score unasked.

Metrics = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(CommandOptions):
    """conf/evaluate.yaml explains each. Exactly one of the first three is given."""

    run: Path | None
    features: Path | None
    untrained: Settings | None
    dataset: DatasetConfig
    tests: dict[str, DatasetConfig]  # By name. If there are any, they take the place of `dataset`.
    draws: int | None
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
        within("draws", self.draws, 0)
        require(
            not (self.flip and self.features),
            "flip=true needs the images. Give run=DIR, not features=.",
        )

    @property
    def asks_same_or_new(self) -> bool:
        return self.threshold is not None or self.false_match_rate is not None


def options_of(config: Config) -> EvaluateOptions:
    tests = _tests_of(config)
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
    marks = marking_of(config) if typed(bool, config["marks"], "marks") else None
    return read_options(
        EvaluateOptions, config, untrained=untrained, dataset=dataset, tests=tests, marks=marks
    )


def _tests_of(config: Config) -> dict[str, DatasetConfig]:
    """The datasets that `tests` names. The `dataset` settings that the user gave hold for each."""
    if config["tests"] is None:
        return {}
    require(config["run"], "tests= scores a run on several test sets. Give run=DIR too.")
    require(
        not {"dataset", "dataset.variant"} & set(config["given"]),
        "tests= names all the test sets, as in 'tests=[market,cuhk03:labeled]'. Leave out "
        "+dataset= and dataset.variant=.",
    )
    entries = config["tests"] if isinstance(config["tests"], list) else [config["tests"]]
    names = typed(list[str], entries, "tests")
    require(
        not any(name.startswith("{") for name in names),
        "An entry of tests= takes no settings of its own. Give them as dataset.KEY=VALUE, which "
        "holds for all, or score that set alone with +dataset=.",
    )
    require(names and all(names), "tests= has an empty entry. Write 'tests=[market,msmt]'.")
    return {name: named_dataset(name, config) for name in names}


def _fields(kind: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(kind)}


def evaluate(options: EvaluateOptions) -> None:
    with options.hardware() as device:
        if options.features:
            metrics = _metrics(options, load_features(options.features), device)
        elif options.tests:
            metrics = _metrics_of_several(options, device)
        else:
            encoder, splits = _encoder(options, device), read_test_split(options.dataset)
            metrics = _metrics_of_dataset(options, encoder, options.dataset, splits, options.out)
    path = options.out / "metrics.json"
    write_json(path, metrics)
    if options.tests:
        lines = [f"{name}: {_in_words(scores)}" for name, scores in metrics["tests"].items()]
    else:
        lines = [_in_words(metrics)]
    log.info("\n".join([*lines, f"Wrote {path}"]))


def _in_words(scores: Metrics) -> str:
    return (
        f"{describe(scores)} over {scores['queries']:,} queries; {scores['skipped_queries']:,} had "
        f"no right answer ({scores['rule']})."
    )


def _encoder(options: EvaluateOptions, device: torch.device) -> Encoder:
    if options.untrained:
        return place(create_encoder(options.untrained.model, options.untrained.seed), device)
    assert options.run is not None
    return load_model(options.run, device)


def _metrics_of_several(options: EvaluateOptions, device: torch.device) -> Metrics:
    """The first test set's metrics, and those of each by name under `tests`."""
    encoder = _encoder(options, device)
    # All are listed first, so that a missing one is found before any image is encoded.
    splits = {name: read_test_split(dataset) for name, dataset in options.tests.items()}
    tests = {}
    for number, (name, dataset) in enumerate(options.tests.items(), 1):
        log.info(f"Scoring {name}.")
        out = options.out / f"test-{number}"  # For its list of unreadable images, if it has any.
        tests[name] = _metrics_of_dataset(options, encoder, dataset, splits.pop(name), out)
    return next(iter(tests.values())) | {"tests": tests}


def _metrics_of_dataset(
    options: EvaluateOptions, encoder: Encoder, dataset: DatasetConfig, splits: Splits, out: Path
) -> Metrics:
    features = embed_test_split(encoder, splits, dataset, options.batch_size, out, options.flip)
    scored = {"dataset": dataset.name, "variant": dataset.variant, "scored_on": splits.basis}
    return _metrics(options, features, encoder.device, splits.draws) | scored


def _metrics(
    options: EvaluateOptions, features: Features, device: torch.device, usual_draws: int = 0
) -> Metrics:
    """The scores, and the conditions under which they were taken."""
    draws = usual_draws if options.draws is None else options.draws
    require(
        not (draws and options.asks_same_or_new),
        "threshold= and false_match_rate= need one fixed gallery, and here it is drawn several "
        "times. Leave them out, or give draws=0.",
    )
    if options.centre:
        features = centred_by_camera(features)
    marks = options.marks
    stand_ins: StandIns = as_they_are
    if marked := marks and match_marks([features], marks.cache, marks.upright):
        [features], stand_ins = marked.extend([features]), marked.as_strangers
    search = Search.configured(options.graph, device) if options.rerank or options.time else None
    time = time_bonus([features], search, device) if search and options.time else None
    scores = score(features, device, search if options.rerank else None, time=time, draws=draws)
    if not draws:
        scores |= _same_or_new(options, features, stand_ins)
    return scores | {
        "flip": options.flip,
        "centre": options.centre,
        "marks": marked is not None,
        "time": time is not None,
        "rerank": options.rerank,
        "untrained": options.untrained is not None,
    }


def _same_or_new(options: EvaluateOptions, features: Features, stand_ins: StandIns) -> Metrics:
    """The open-set scores, where they are asked for, needed or cheap."""
    key = AnswerKey(features)
    cheap = len(key.gallery) <= SMALL_GALLERY and key.has_rivals()
    if not (options.asks_same_or_new or cheap or has_strangers(features)):
        return {}
    rate = DEFAULT_RATE if options.false_match_rate is None else options.false_match_rate
    scores = open_set_scores(features, options.threshold, rate, stand_ins)
    log.info(
        f"Same or new, at a threshold of {scores['threshold']:.3f}: balanced accuracy "
        f"{scores['BAKS']:.1%} on known individuals, and {scores['BAUS']:.1%} on unknown "
        f"ones ({scores['strangers']})."
    )
    return scores
