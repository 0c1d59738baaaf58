"""From plain settings, composed or stored, to typed ones and to a method."""

import dataclasses
import functools
import types
import typing
from pathlib import Path
from typing import Any, TypeVar

import hydra.utils

from reid.cli.architecture import with_stored_architecture
from reid.cli.launch import Config, compose
from reid.cli.presets import choices_for_backbone
from reid.cli.restarts import require_own_method
from reid.methods.base import Method
from reid.support.errors import UserError, require
from reid.support.runs import anchored, flatten, read_config
from reid.training.settings import Settings

T = TypeVar("T")
_SHARED_VALUES = ("preset", "presets", "transformer")  # Only other settings read these.
_COMMAND_KEYS = ("out", "resume", "trust", "given", "objective", *_SHARED_VALUES)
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


def named_keys(config: Config) -> list[str]:
    """The keys that the user set: one by one, or through an overlay, a preset or a model."""
    given = list(config.get("given", []))
    if {"experiment", "preset", "model"} & set(given):
        dataset = f"dataset={config['dataset']['name']}"
        choosing = [name for name, preset in config["presets"].items() if "backbones" in preset]
        no_choices = [f"++presets.{name}.backbones=null" for name in choosing]
        usual = flatten(compose("train", [dataset, *no_choices]))
        usual |= choices_for_backbone(config)
        given += [k for k, value in flatten(config).items() if "." in k and usual.get(k) != value]
    return given + ["model.backbone"] * ("model" in given)


def over_stored(run: Path, config: Config, sections: tuple[str, ...] | None = None) -> Config:
    """A run's stored settings, under those that the user gave now.

    A migration fills in the keys that the run predates. Stored text is never interpolated.
    """
    stored, given = read_config(run), config["given"]
    merged = dict(config)
    for key, value in stored.items():
        if (sections and key not in sections) or key in given:
            continue
        if isinstance(value, dict) and isinstance(config.get(key), dict):
            same_kind = key != "method" or value.get("_target_") == config[key].get("_target_")
            value = {**config[key], **value} if same_kind else dict(value)
        merged[key] = value
    for key in given:
        section, _, rest = key.partition(".")
        if rest and section in stored and section not in given:
            *path, last = key.split(".")
            source, target = (functools.reduce(dict.__getitem__, path, c) for c in (config, merged))
            target[last] = source[last]
    return merged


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
