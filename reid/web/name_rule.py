"""The rule of catalogue/names.py, in the form in which static/local_names.js applies it."""

import re

from reid.catalogue.names import LONGEST_NAME
from reid.data.placeholders import ALWAYS_ROUNDED, ERROR_VALUE, NOT_KNOWN, WITH_EXPONENT
from reid.web.views import Json

_WORD = r"[\p{L}\p{N}_]"
# JavaScript's own classes know only ASCII.
_IN_JAVASCRIPT = {
    r"[^\W\d]": r"[\p{L}\p{Nl}\p{No}_]",
    r"\w": _WORD,
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\d": r"\p{Nd}",
    r"\D": r"\P{Nd}",
    "(?P<": "(?<",
}


def name_rule() -> Json:
    return {
        "longest": LONGEST_NAME,
        "notKnown": _whole_match(NOT_KNOWN),
        "errorValue": _whole_match(ERROR_VALUE),
        "withExponent": _whole_match(WITH_EXPONENT),
        "alwaysRounded": ALWAYS_ROUNDED,
    }


def _whole_match(pattern: re.Pattern[str]) -> str:
    """A pattern for JavaScript's flag `u` that matches what `fullmatch` does."""
    differing = "|".join(map(re.escape, _IN_JAVASCRIPT))
    return f"^(?:{re.sub(differing, lambda found: _IN_JAVASCRIPT[found[0]], pattern.pattern)})$"
