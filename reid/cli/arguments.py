"""Command-line arguments, put into the form that Hydra needs."""

import os
import re

from reid.support.errors import require

GROUPS = ("dataset", "experiment", "method", "model")
_QUOTATION_MARKS = "'\""
_SWEEP_FLAGS = ("-m", "--multirun")
# The keys whose values are taken as typed. Hydra's grammar would trip over spaces and brackets.
_LITERAL = re.compile(
    r"out|run|resume|features|images|query|gallery|index|calibration|answers|known|truth|photos"
    r"|tests|sources|model\.weights|dataset\.(root|cache)"
    r"|(dataset\.)?(pattern|mot|image_folder|suffix|columns\..+)"
)


def quote(value: object) -> str:
    """Text as one Hydra value that means exactly that text."""
    # Hydra reads `${` and a quotation mark specially, and so too any backslashes just before them.
    text = re.sub(r"(\\*)(\$\{|')", r"\1\1\\\2", str(value))
    trailing = len(text) - len(text.rstrip("\\"))  # These stand before the closing mark.
    return "'" + text + "\\" * trailing + "'"


def keys_of(arguments: list[str]) -> list[str]:
    return [argument.partition("=")[0].lstrip("+") for argument in arguments if "=" in argument]


def respelled(argument: str) -> str:
    """An argument of `reid.embed` or `reid.search`, which may be spelled as in training.

    They read images with training's code, so its advice names training's keys. With this, a user
    can follow that advice as it stands: `dataset.pattern=` is `pattern=`.
    """
    key, equals, value = argument.partition("=")
    key = {"dataset": "format", "+dataset": "format", "graph.backend": "backend"}.get(key, key)
    return re.sub(r"^(\+*)dataset\.", r"\1", key) + equals + value


def normalise(arguments: list[str]) -> list[str]:
    """Accept `+dataset=x` as well as `dataset=x`, and paths as the shell delivers them."""
    sweep_flags = [argument for argument in arguments if argument in _SWEEP_FLAGS]
    given = keys_of(arguments)
    uses_stored_method = ("run" in given or "resume" in given) and "method" not in given
    overrides: list[str] = []
    flags: list[str] = []
    previous = ""
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if equals and not key.startswith("-"):
            value = _value(key.lstrip("+"), value, is_sweep=bool(sweep_flags))
            overrides.append(f"{_key(key, uses_stored_method)}={value}")
        elif argument not in sweep_flags:
            _require_hydras_own(argument, previous)
            (overrides if argument.startswith("~") else flags).append(argument)
        previous = argument
    return [*sweep_flags, *overrides, *flags]  # argparse takes only one run of overrides.


def _require_hydras_own(argument: str, previous: str) -> None:
    """An argument without `=` must be a flag, a flag's value, or a `~key` to delete."""
    is_flags_value = previous.startswith("-") and previous not in _SWEEP_FLAGS
    require(
        argument.startswith(("-", "~")) or is_flags_value,
        f"{argument} is not a setting. Write key=value, and quote a value that has spaces. "
        "To train on a folder of images, give +dataset=folder dataset.root=DIR.",
    )


def _key(key: str, uses_stored_method: bool) -> str:
    """The key with the plus signs that Hydra wants, whatever the user typed."""
    bare = key.lstrip("+")
    if bare.startswith("method.") and uses_stored_method:
        return f"++{bare}"  # A stored method may have other keys than the default one.
    if bare in (*GROUPS, "preset") or _LITERAL.fullmatch(bare):
        return bare
    return key


def _value(key: str, value: str, is_sweep: bool) -> str:
    if not _LITERAL.fullmatch(key) or value == "null":
        return value
    is_list = value.startswith("[") or ("," in value and not is_sweep)
    if key == "sources" and (value == "[]" or "{" in value or "],[" in value):
        return value  # None, some with settings, or a sweep over lists: all in Hydra's grammar.
    if key in ("answers", "tests", "sources") and is_list and not os.path.exists(value.strip("'")):
        files = [part.strip(" " + _QUOTATION_MARKS) for part in value.strip("[]").split(",")]
        return f"[{','.join(map(quote, files))}]"
    is_swept = is_sweep and "," in value and "pattern" not in key
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in _QUOTATION_MARKS
    return value if is_swept or is_quoted else quote(value)
