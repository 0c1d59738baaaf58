"""Cells that look like names but name nothing: "not known", and numbers that lost their digits."""

import re
from collections import Counter
from collections.abc import Iterable

from reid.support.cell_text import EXCEL_DIGITS
from reid.support.sheets import plain_name

# How people write that they do not know, as `plain_name` spells it.
NOT_KNOWN = re.compile(
    r"[?./*_ \-‐‒–—―−]+|n[/. ]?[ad]\.?|<na>|nan|null|none|nil|tb[cd]|other|missing"
    r"|new( whale| individual)?|(no|not|non) ?(id|name|tag|match|known|ident\w*)\b.*"
    r"|(not (sure|certain|clear|available|applicable|recorded)|no (idea|clue|data))\b.*"
    r"|(i )?(don['’]?t know|do not know|can['’]?t tell|cannot tell)\b.*"
    r"|indet\w*\.?|un(k[nwo]*|id|sure|certain|clear)[.?]?|un(known|identif\w+|named|assigned)\b.*"
    r"|un(marked|tagged|labell?ed|determined|matched|recogni\w+)\b.*"
    r"|inconnue?|unbekannt|desconocid[oa]|desconhecid[oa]|sconosciut[oa]|onbekend|okänd|ukjent"
    r"|неизвест\w+|未知|不明"
)
# What a spreadsheet shows for a formula that failed. A name such as #12 or #Bo matches none.
ERROR_VALUE = re.compile(
    r"#\D+(/0)?[!?]"  # #VALUE!, #DIV/0! and #¿NOMBRE?: most have this form in every language.
    r"|#[^\W\d]/[^\W\d]( n/a)?"  # #N/A, #I/T and #Н/Д.
    r"|#(n[.]?[abdv]\.?|yok|hiányzik|není k dispozici|nedostupný|getting data)"
    r"|#+"  # The column was too narrow.
    r"|(err|fehler) ?: ?[57]\d\d"  # LibreOffice's codes.
)
WITH_EXPONENT = re.compile(
    r"(?=.*\+|.*[.,].*[Ee]\d\d)"  # Without a plus it needs decimals, since 1E14 may be a name.
    r"'?\d{1,3}(?:[.,](?P<decimals>\d+))? ?(?P<mark>[Ee]) ?\+?(?P<exponent>\d{1,3})"
)
# From this exponent on, Excel rounds a number however wide its column is.
ALWAYS_ROUNDED = 11
_SHOWN_DIGITS = 6  # What Excel then shows of it, and saves in a CSV file.
# So many zeros come by chance once in 1,000 lists. It was chosen by hand.
_TELLING_ZEROS = 3
# A whole number, perhaps with marks between its thousands, or with zeros for decimals.
_WHOLE = re.compile(r"(?P<digits>\d+|\d{1,3}(?:[,.'’ \u202f]\d{3})+)(?:[.,]00?)?")


def is_placeholder(cell: str) -> bool:
    """Whether a cell that is not empty means "not known", in words or as a spreadsheet's error."""
    text = plain_name(cell) or cell.strip()
    if ERROR_VALUE.fullmatch(text):
        return True
    # With a number, as in Unknown_017, it is how people call one individual that has no name yet.
    return bool(NOT_KNOWN.fullmatch(text)) and not re.search(r"\d", text)


def is_rounded_number(cell: str) -> bool:
    """Whether a cell is a long number without its last digits, such as 9.85112E+14."""
    number = WITH_EXPONENT.fullmatch(cell)
    if number is None:
        return False
    exponent = int(number["exponent"])
    if number["mark"] == "e" and exponent < ALWAYS_ROUNDED:  # R writes 100000 as 1e+05.
        return False
    return len(number["decimals"] or "") < exponent


def filled_with_zeros(names: Iterable[str]) -> list[str]:
    """The long numbers among a column's distinct names that have zeros for their last digits.

    9.85112E+14 becomes 985112000000000 once it is formatted as a number, and a longer tag loses
    what follows its 15th digit. A true tag may end in zeros too, so the others are weighed.
    """
    numbers = {name: _digits_of(name) for name in names}
    tags = {name: digits for name, digits in numbers.items() if len(digits) > ALWAYS_ROUNDED}

    tails = {name: tag[EXCEL_DIGITS:] for name, tag in tags.items() if len(tag) > EXCEL_DIGITS}
    zeros = "".join(tails.values())
    if len(zeros) >= _TELLING_ZEROS and not zeros.strip("0"):
        return sorted(tails)
    # A round number that starts a series, as 900000000000 does before 900000000001, is true.
    series = Counter(tag[:-2] for tag in tags.values())
    return sorted(
        name
        for name, tag in tags.items()
        if not tag[_SHOWN_DIGITS:].strip("0") and series[tag[:-2]] == 1
    )


def _digits_of(name: str) -> str:
    """A whole number's digits from the first that is not 0. Other text has none."""
    if number := WITH_EXPONENT.fullmatch(name):
        if len(number["decimals"] or "") != int(number["exponent"]):
            return ""  # `is_rounded_number` knows those that are too short.
        name = re.sub(r"\D", "", name[: number.start("mark")])
    whole = _WHOLE.fullmatch(name)
    return re.sub(r"\D", "", whole["digits"]).lstrip("0") if whole else ""
