"""Jobs that both a command and the API start from settings: training, and labelling."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid.cli.config import create_method, training_settings
from reid.cli.launch import Config, compose
from reid.cli.merging import folder_of, resumed
from reid.graph.settings import GraphConfig
from reid.methods import health
from reid.methods.base import Method
from reid.retrieval.features import Features
from reid.retrieval.graphs import graph_of
from reid.support.console import log
from reid.support.errors import require
from reid.support.runs import SUMMARY, grouped_by_old_rules, read_config
from reid.support.typed import typed
from reid.training.folder import refuse_changes
from reid.training.run import train
from reid.training.settings import Settings


def run_training(config: Config, method: Method | None = None) -> dict[str, Any]:
    """The run's summary, with its folder as `out`. `method` stands in for the configured one."""
    resume = config["resume"] is not None
    out = folder_of(config)
    trusted = not resume or config["trust"] is True or "method" in config["given"]
    if resume:
        stored = read_config(out)
        if "out" in config["given"]:
            require(
                Path(config["out"]).expanduser().resolve() == out.resolve(),
                f"resume={out} goes on in that folder. Leave out=… out, or copy the folder first.",
            )
        config = resumed(stored, config)
        if grouped_by_old_rules(out) and not (out / SUMMARY).exists():
            log.warning(
                "This run began with an earlier release, whose rules of grouping are gone. From "
                "its next generation on it groups as this release does; see CHANGELOG.md."
            )
    settings = training_settings(config)
    if method is not None:
        settings.method = _as_settings(method)
    if resume:
        began_with = typed(Settings, stored)
        refuse_changes(out, dataclasses.asdict(began_with), dataclasses.asdict(settings))
    summary = train(settings, method or create_method(settings.method, trusted), out, resume)
    return {**summary, "out": str(out)}


def _as_settings(method: Method) -> Config:
    """A method object as a run stores it. A field that is no plain data is stored as its repr."""
    fields: Config = dataclasses.asdict(method) if dataclasses.is_dataclass(method) else {}
    target = f"{type(method).__module__}.{type(method).__qualname__}"
    return {"_target_": target, **json.loads(json.dumps(fields, default=repr))}


def run_labelling(
    data: Features, overrides: list[str], device: torch.device
) -> dict[str, np.ndarray]:
    """The arrays of targets.npz, for these arguments of `reid.cluster`."""
    config = compose("cluster", overrides)
    graph = graph_of(data, typed(GraphConfig, config["graph"], "graph"), device)
    targets = create_method(config["method"]).build(graph)
    for warning in health.warnings(graph, targets):
        log.warning(warning)
    return targets.grouping.arrays()
