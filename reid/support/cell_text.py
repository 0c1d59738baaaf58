"""A workbook's cell as the text that a person typed into it."""

import re
from datetime import date, time, timedelta

from reid.support.sheets import unguard

EXCEL_DIGITS = 15  # Excel keeps so many digits of a number, and turns later ones into zeros.
# A part of a format such as 000, 000-000 or "F"000: a digit, or text that is shown as it is.
_PART = re.compile(r'(?P<digit>0)|"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|(?P<plain>[- ()+])')
_DIGITS_AND_TEXT = re.compile(f"(?:{_PART.pattern})+")


def text_of(value: object, number_format: str) -> str:
    """Dates and times are as ISO 8601 writes them, whatever their format."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).upper()
        case int() | float():
            return _number(value, number_format)
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(value.total_seconds()), 60)
            return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    # _x000D_ is how a workbook stores the carriage return of a line break.
    return unguard(str(value).replace("_x000D_", "").replace("\r\n", "\n").strip())


def _number(value: float, number_format: str) -> str:
    """With all its digits, though the format may show fewer."""
    for_positive = number_format.partition(";")[0]
    if for_positive.endswith(("0%", "0 %")):
        return f"{100 * value:.{EXCEL_DIGITS}g}%"
    text = f"{value:.{EXCEL_DIGITS}g}"
    # A single 0 beside text is a unit, as in 0 "px". Several are a tag's leading zeros.
    if text.isdecimal() and "00" in for_positive and _DIGITS_AND_TEXT.fullmatch(for_positive):
        return _filled_in(for_positive, text)
    return text


def _filled_in(number_format: str, digits: str) -> str:
    """The format with the digits in place of its zeros. The first zero takes any surplus."""
    parts = list(_PART.finditer(number_format))
    places = sum(bool(part["digit"]) for part in parts)
    if not places:
        return digits
    digits = digits.zfill(places)
    surplus = len(digits) - places
    groups = iter([digits[: surplus + 1], *digits[surplus + 1 :]])
    return "".join(
        next(groups) if part["digit"] else part["quoted"] or part["escaped"] or part["plain"] or ""
        for part in parts
    ).strip()
