"""Starting or resuming a training run from its config, for the command and the API alike."""

import dataclasses
import json
from pathlib import Path
from typing import Any

from reid.cli.config import create_method, over_stored, training_settings
from reid.cli.launch import Config
from reid.methods.base import Method
from reid.support.errors import require
from reid.support.runs import read_config
from reid.training.folder import refuse_changes
from reid.training.run import train


def run_training(config: Config, method: Method | None = None) -> dict[str, Any]:
    """The run's summary, with its folder as `out`. `method` stands in for the configured one."""
    resume, out = config["resume"] is not None, Path(config["resume"] or config["out"]).expanduser()
    if resume:
        require(
            "out" not in config["given"]
            or Path(config["out"]).expanduser().resolve() == out.resolve(),
            f"resume={out} goes on in that folder. Leave out=… out, or copy the folder first.",
        )
        config = over_stored(out, config)
    settings = training_settings(config)
    if method is not None:
        fields = dataclasses.asdict(method) if dataclasses.is_dataclass(method) else {}
        target = f"{type(method).__module__}.{type(method).__qualname__}"
        settings.method = {"_target_": target, **json.loads(json.dumps(fields, default=repr))}
    if resume:
        refuse_changes(out, read_config(out), dataclasses.asdict(settings))
    trusted = not resume or config["trust"] is True or "method" in config["given"]
    summary = train(settings, method or create_method(settings.method, trusted), out, resume)
    return {**summary, "out": str(out)}
