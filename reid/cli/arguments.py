"""Command-line arguments, put into the form that Hydra needs."""

import os
import re

from reid.support.errors import require

GROUPS = ("dataset", "experiment", "method", "model")
_MARKS = "'\""
_SWEEP_FLAGS = ("-m", "--multirun")
# Values that are taken as typed, though Hydra's grammar would trip over spaces and brackets.
_LITERAL = re.compile(
    r"out|run|resume|features|images|query|gallery|index|calibration|answers|known|truth|photos|pattern|"
    r"model\.weights"
    r"|dataset\.(root|cache|pattern)|(dataset\.)?(mot|image_folder|suffix|columns\..+)"
)


def quote(value: object) -> str:
    """Text as one Hydra value that means exactly that text."""
    # Hydra reads `${` and a quotation mark specially, and so too any backslashes just before them.
    text = re.sub(r"(\\*)(\$\{|')", r"\1\1\\\2", str(value))
    trailing = len(text) - len(text.rstrip("\\"))  # These stand before the closing mark.
    return "'" + text + "\\" * trailing + "'"


def keys_of(arguments: list[str]) -> list[str]:
    return [argument.partition("=")[0].lstrip("+") for argument in arguments if "=" in argument]


def normalise(arguments: list[str]) -> list[str]:
    """Accept `+dataset=x` as well as `dataset=x`, and paths as the shell delivers them."""
    flags = [argument for argument in arguments if argument in _SWEEP_FLAGS]
    given = keys_of(arguments)
    stored_method = ("run" in given or "resume" in given) and "method" not in given
    result = list(flags)  # argparse takes only one run of overrides, so the flag goes first.
    for before, argument in zip(["", *arguments], arguments, strict=False):
        key, equals, value = argument.partition("=")
        of_a_flag = before.startswith("-") and before not in flags
        require(
            equals or argument.startswith(("-", "~")) or of_a_flag,
            f"{argument} is not a setting. Write key=value, and quote a value that has spaces. "
            "To train on a folder of images, give +dataset=folder dataset.root=DIR.",
        )
        if equals:
            result.append(
                f"{_key(key, stored_method)}={_value(key.lstrip('+'), value, bool(flags))}"
            )
        elif argument not in flags:
            result.append(argument)
    return result


def _key(key: str, stored_method: bool) -> str:
    bare = key.lstrip("+")
    if bare.startswith("method.") and stored_method:
        return f"++{bare}"  # A stored method may have other keys than the default; see `typed`.
    return bare if bare in (*GROUPS, "preset") or _LITERAL.fullmatch(bare) else key


def _value(key: str, value: str, sweep: bool) -> str:
    if not _LITERAL.fullmatch(key) or value == "null":
        return value
    several = value.startswith("[") or ("," in value and not sweep)
    if key == "answers" and several and not os.path.exists(value.strip("'")):
        files = (quote(part.strip(" " + _MARKS)) for part in value.strip("[]").split(","))
        return f"[{','.join(files)}]"
    swept = sweep and "," in value and "pattern" not in key
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in _MARKS
    return value if swept or quoted else quote(value)
