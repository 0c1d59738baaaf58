"""Cells that look like names but name nothing: "not known", and numbers that lost their digits."""

import re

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
WITH_EXPONENT = re.compile(r"\d(?:[.,](?P<decimals>\d+))?(?P<mark>[Ee])\+(?P<exponent>\d{1,3})")
# From this exponent on, Excel rounds a number however wide its column is.
ALWAYS_ROUNDED = 11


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
