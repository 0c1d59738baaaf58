"""From plain settings, composed or stored, to a training's typed settings and to a method."""

import dataclasses
from collections.abc import Collection
from pathlib import Path
from typing import Any

import hydra.utils

from reid.cli.architecture import with_stored_architecture
from reid.cli.launch import Config
from reid.cli.merging import merged, named_keys
from reid.cli.restarts import require_own_method
from reid.cli.sources import source_settings
from reid.methods.base import Method
from reid.support.errors import UserError, require
from reid.support.runs import anchored, read_config
from reid.support.typed import typed
from reid.training.settings import Settings

# The keys of conf/train.yaml that steer the command, and that a run does not store.
_COMMAND_KEYS = ("out", "resume", "trust", "given", "objective", "preset", "presets")
_WHAT_A_METHOD_HAS = ("build", "batches", "loss", "momentum_at", "per_image")


def training_settings(config: Config, ignore: Collection[str] = ()) -> Settings:
    """The training that `config` describes. `ignore` has the keys that another command adds."""
    others = {*_COMMAND_KEYS, *ignore}
    kept = {key: value for key, value in config.items() if key not in others}
    if not config.get("resume") and isinstance(kept["model"], dict):
        kept["model"] = with_stored_architecture(kept["model"], lambda: named_keys(config))
    kept["sources"] = source_settings(kept)
    return typed(Settings, anchored(kept))


def over_stored(run: Path, config: Config, sections: tuple[str, ...]) -> Config:
    """`config` with some sections taken from a run, except for the keys that the user gave now."""
    stored = read_config(run)
    return merged({name: stored[name] for name in sections}, config, config["given"])


def create_method(values: dict[str, Any], trusted: bool = True) -> Method:
    """The method that `_target_` names. Importing runs code, so a stored one must be ours."""
    values = dict(values)
    target = str(values.pop("_target_", ""))
    if not trusted:
        require_own_method(target)
    try:
        kind: Any = hydra.utils.get_class(target)
    except (ImportError, ValueError) as error:
        raise UserError(
            f"method._target_={target} does not import. Install its module, "
            "or put it on PYTHONPATH."
        ) from error
    require(
        all(hasattr(kind, name) for name in _WHAT_A_METHOD_HAS),
        f"method._target_={target} is not a method. docs/extending.md shows what one needs.",
    )
    if dataclasses.is_dataclass(kind):
        return typed(kind, values, "method")  # type: ignore[arg-type, return-value]
    return kind(**values)
