"""Checking plain values, as YAML gives them, against the types that the code declares."""

import dataclasses
import functools
import types
import typing
from pathlib import Path
from typing import Any, Literal, TypeVar

from reid.support.errors import one_of, require

T = TypeVar("T")

# For each plain type: the types that YAML may have read such a value as, and its name in an error.
_PLAIN: dict[Any, tuple[tuple[type, ...], str]] = {
    bool: ((bool,), "true or false"),
    int: ((int,), "a whole number"),
    float: ((int, float), "a number"),
    str: ((str, int, float), "text"),
}
_hints = functools.cache(typing.get_type_hints)


def typed(kind: type[T], value: Any, key: str = "") -> T:
    """`value` as the type `kind`, or an error that names the setting `key`."""
    return _convert(kind, value, key)


def _convert(kind: Any, value: Any, key: str) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return _one_of_several(arguments, value, key)
    if origin is Literal:
        one_of(key, value, *arguments)
        return value
    if origin is list:
        require(isinstance(value, list), f"{key}={value} must be a list, such as [1,2].")
        return [_convert(arguments[0], item, key) for item in value]
    if dataclasses.is_dataclass(kind):
        return _section(kind, value, key)
    if kind is Path:
        require(value, f"{key} is missing. Give {key}=PATH; --help says more.")
        return Path(str(value)).expanduser()
    if kind in _PLAIN:
        accepted, name = _PLAIN[kind]
        require(type(value) in accepted, f"{key}={value} must be {name}.")
        return kind(value)
    return value


def _one_of_several(kinds: tuple[Any, ...], value: Any, key: str) -> Any:
    """A union: null where that is allowed, or a choice such as true, false or a word."""
    if type(None) in kinds:
        is_absent = value is None or (Path in kinds and value == "")
        if is_absent:
            return None
        kinds = tuple(kind for kind in kinds if kind is not type(None))
    return _convert(type(value) if type(value) in kinds else kinds[-1], value, key)


def _section(kind: Any, values: Any, key: str) -> Any:
    """A dataclass from a mapping, which must have each required field and nothing else."""
    require(isinstance(values, dict), f"{key}={values}: {key} is a group; set {key}.NAME=VALUE.")
    prefix = f"{key}." if key else ""
    fields = {field.name: field for field in dataclasses.fields(kind)}
    for name in values:
        require(
            name in fields, f"{prefix}{name} is not a setting. Use one of: {', '.join(fields)}."
        )
    for name, field in fields.items():
        if field.default is dataclasses.MISSING and field.default_factory is dataclasses.MISSING:
            require(name in values, f"The setting {prefix}{name} is missing. Give it.")
    hints = _hints(kind)
    return kind(
        **{name: _convert(hints[name], value, prefix + name) for name, value in values.items()}
    )
