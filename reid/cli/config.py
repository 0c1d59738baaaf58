"""From plain settings, composed or stored, to typed ones and to a method."""

import dataclasses
import types
import typing
from pathlib import Path
from typing import Any, TypeVar

import hydra.utils

from reid.cli.architecture import with_stored_architecture
from reid.cli.launch import Config
from reid.cli.merging import merged, named_keys
from reid.cli.restarts import require_own_method
from reid.methods.base import Method
from reid.support.errors import UserError, require
from reid.support.runs import anchored, read_config
from reid.training.settings import Settings

T = TypeVar("T")
_COMMAND_KEYS = ("out", "resume", "trust", "given", "objective", "preset", "presets")
_KINDS = {int: "a whole number", float: "a number", bool: "true or false", str: "text"}


def typed(kind: type[T], values: Any, key: str = "") -> T:
    """`values` as the dataclass or plain type `kind`, or an error that names the setting."""
    result: Any = values
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if type(None) in arguments:
        result = None if values is None else typed(arguments[0], values, key)
    elif origin is types.UnionType:  # Such as true, false or a word.
        result = typed(type(values) if type(values) in arguments else arguments[-1], values, key)
    elif dataclasses.is_dataclass(kind):
        require(
            isinstance(values, dict), f"{key}={values}: {key} is a group; set {key}.NAME=VALUE."
        )
        hints, prefix = typing.get_type_hints(kind), f"{key}." if key else ""
        fields = {field.name: field for field in dataclasses.fields(kind)}
        for name in values:
            require(
                name in fields, f"{prefix}{name} is not a setting. Use one of: {', '.join(fields)}."
            )
        for name, field in fields.items():
            optional = (field.default, field.default_factory) != (dataclasses.MISSING,) * 2
            require(name in values or optional, f"The setting {prefix}{name} is missing. Give it.")
        result = kind(
            **{name: typed(hints[name], value, prefix + name) for name, value in values.items()}
        )
    elif origin is list:
        require(isinstance(values, list), f"{key}={values} must be a list, such as [1,2].")
        result = [typed(arguments[0], value, key) for value in values]
    elif kind in _KINDS:
        accepted = {float: (int, float), str: (str, int, float)}.get(kind, (kind,))  # type: ignore[call-overload]
        require(type(values) in accepted, f"{key}={values} must be {_KINDS[kind]}.")
        result = kind(values)  # type: ignore[call-arg]
    return result


def training_settings(config: Config, ignore: tuple[str, ...] = ()) -> Settings:
    kept = {key: value for key, value in config.items() if key not in _COMMAND_KEYS + ignore}
    if not config.get("resume") and isinstance(kept["model"], dict):
        kept["model"] = with_stored_architecture(kept["model"], lambda: named_keys(config))
    return typed(Settings, anchored(kept))


def over_stored(run: Path, config: Config, sections: tuple[str, ...]) -> Config:
    """Some sections of a run's settings, under the keys that the user gave now."""
    stored = read_config(run)
    return merged({name: stored[name] for name in sections}, config, config["given"])


def create_method(values: dict[str, Any], trusted: bool = True) -> Method:
    """The method that `_target_` names. Importing runs code, so a stored one must be ours."""
    values = dict(values)
    target = str(values.pop("_target_", ""))
    if not trusted:
        require_own_method(target)
    try:
        kind = hydra.utils.get_class(target)
    except (ImportError, ValueError) as error:
        raise UserError(
            f"method._target_={target} does not import. Install its module, "
            "or put it on PYTHONPATH."
        ) from error
    require(
        all(hasattr(kind, job) for job in ("build", "batches", "loss", "momentum_at", "per_image")),
        f"method._target_={target} is not a method. docs/methods.md shows what one needs.",
    )
    return typed(kind, values, "method") if dataclasses.is_dataclass(kind) else kind(**values)  # type: ignore[return-value]
