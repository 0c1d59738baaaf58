"""Mistakes that a user can put right."""

import importlib
from types import ModuleType


class UserError(Exception):
    """Bad input. The message names the thing, the cause and the cure; commands exit with 2."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def one_of(key: str, value: object, *choices: str) -> None:
    require(value in choices, f"{key}={value} is not known. Use one of: {', '.join(choices)}.")


def within(key: str, value: float | None, low: float, high: float = float("inf")) -> None:
    """Refuse a setting outside [low, high]. None, which means "choose for me", passes."""
    if value is not None and not (low <= value <= high and value != float("inf")):
        span = f"of at least {low}" if high == float("inf") else f"from {low} to {high}"
        raise UserError(f"{key}={value} is out of range. Give a value {span}.")


def optional_module(name: str, extra: str, purpose: str) -> ModuleType:
    """Import a package that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs the package {name}, which does not import ({error}). "
            f'Install it with `pip install ".[{extra}]"` in the reid checkout, '
            f"or with `pip install {name.partition('.')[0]}`."
        ) from error
