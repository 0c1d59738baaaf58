"""Command-line arguments, put into the form that Hydra needs."""

import re

GROUPS = ("dataset", "experiment", "method", "model")
# Values that are taken as typed, though Hydra's grammar would trip over spaces and brackets.
_LITERAL = re.compile(
    r"out|run|resume|features|images|query|gallery|index|calibration|pattern|model\.weights"
    r"|dataset\.(root|cache|mot|pattern)|(dataset\.)?columns\..+"
)


def quote(value: object) -> str:
    """Text as one Hydra value that means exactly that text."""
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", str(value))
    return "'" + re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + (m[2] and "\\'"), text) + "'"


def keys_of(arguments: list[str]) -> list[str]:
    return [argument.partition("=")[0].lstrip("+") for argument in arguments if "=" in argument]


def normalise(arguments: list[str]) -> list[str]:
    """Accept `+dataset=x` as well as `dataset=x`, and paths as the shell delivers them."""
    sweep, given = bool({"-m", "--multirun"} & set(arguments)), keys_of(arguments)
    # A stored run's method may have other keys than the default one; they are checked later.
    stored_method = {"run", "resume"} & set(given) and "method" not in given
    result = []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        bare = key.lstrip("+")
        if bare in (*GROUPS, "preset") or _LITERAL.fullmatch(bare):
            key = bare
        if bare.startswith("method.") and stored_method:
            key = f"++{bare}"
        swept = sweep and "," in value and "pattern" not in bare
        if equals and _LITERAL.fullmatch(bare) and value != "null" and not swept:
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
            value = value if quoted else quote(value)
        result.append(key + equals + value)
    # argparse takes only one run of overrides, so a flag between two of them goes first.
    return sorted(result, key=lambda argument: argument not in ("-m", "--multirun"))
