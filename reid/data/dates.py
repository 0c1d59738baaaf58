"""One date or clock time, as people and programs write it. The result is ISO 8601."""

import re
import unicodedata
from datetime import UTC, date, datetime, time, timedelta

from reid.data.zones import OFFSET, offset_of

_YEARS = range(1826, 2200)  # From the first photograph. Any other year is a slip or a filler.
_LAST_CENTURY_FROM = 69  # Of years with two digits, as POSIX reads them.
# Spreadsheets count days from this one. The numbers that are read so are those of 1970 to 2064.
_SERIAL_START = datetime(1899, 12, 30)
_SERIALS = range(25_569, 60_000)

# In English, German, French, Spanish, Portuguese, Italian and Dutch, without accents.
_MONTHS = (
    "january januar janner janvier enero janeiro gennaio januari",
    "february februar fevrier febrero fevereiro febbraio februari",
    "march marz maerz mrz mars marzo marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maio maggio mei",
    "june juni juin junio junho giugno",
    "july juli juillet julio julho luglio",
    "august aout agosto augustus",
    "september septembre septiembre setembro settembre",
    "october oktober octobre octubre outubro ottobre",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dezembro dicembre",
)
_FILLER = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|er|of|the|at|de|del|t"
    r"|[年月日]"
)
# `datetime.fromisoformat` also takes 20.05 for a twentieth of a second, and any mark for the T.
_ISO = re.compile(
    r"\d{4}-?(\d\d-?\d\d|W\d\d-?\d)"
    r"(?P<clock>[T ]\d\d(:?\d\d(:?\d\d([.,]\d+)?)?)?(Z|[+-]\d\d(:?\d\d)?)?)?",
    re.ASCII,
)
# The end of 08:30-09:00 looks like a zone. One that follows seconds or a T is a zone.
_RANGE = re.compile(r"(?:^|\s)(\d\d?):?(\d\d) ?- ?(\d\d?):?(\d\d)?$", re.ASCII)
# As file names have them: 20250301, 20250301_083000 and 2025-03-01_08-30-00.
IN_A_NAME = re.compile(
    r"((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-2]\d|3[01])"
    r"(?:[-_T ]?([01]\d|2[0-3])[-_.]?([0-5]\d)(?:[-_.]?([0-5]\d))?)?",
    re.ASCII,
)
_HALF = r"\s*(?P<half>[ap])\.?\s?m\b\.?"
_ZONE = rf"(?:\s*(?P<offset>{OFFSET})|\s+(?-i:[A-Z]{{2,4}}T)\b)?"
_SECONDS = r"(?P<second>\d\d)(?P<fraction>[.,]\d{1,9})?"
_CLOCK = re.compile(
    r"(?:^|(?<=[\sT_,]))(?P<hour>\d\d?)(?=[:h]\d\d|\s*[ap]\.?\s?m\b)"
    rf"(?:[:h](?P<minute>\d\d)(?::{_SECONDS})?)?(?:{_HALF})?{_ZONE}(?!\d)",
    re.IGNORECASE | re.ASCII,
)
# These are clock times only where a date is known to stand elsewhere: 8.30, 08-30-00 and 0830.
_LOOSE_CLOCK = re.compile(r"(\d\d?)[-.]?(\d\d)(?:[-.]?(\d\d))?", re.ASCII)
_DOTTED_CLOCK_AT_END = re.compile(r"(?<=\d\d[ _])(\d\d?)[-.](\d\d)(?:[-.](\d\d))?$", re.ASCII)
_SHARE_OF_A_DAY = re.compile(r"0([.,]\d+)?", re.ASCII)
_SERIAL = re.compile(r"(\d{5})([.,]\d+)?", re.ASCII)


def time_of(text: str, day_first: bool | None = None) -> str:
    """A day, or a day with its time. Nothing if the text is none, or is 04/03/2025 unexplained."""
    text = unicodedata.normalize("NFKC", text).strip("\0 ")
    try:
        if not IN_A_NAME.fullmatch(text):  # There, 08-30 is a time of day.
            if _ends_in_a_range(text):
                return ""
            if iso := _ISO.fullmatch(text):
                moment = datetime.fromisoformat(text)
                written = moment if iso["clock"] else moment.date()
                return written.isoformat() if moment.year in _YEARS else ""
        rest, clock = _without_clock(text)
        day = _day(_tokens(rest), day_first)
    except ValueError:
        return ""
    if day.year not in _YEARS:
        return ""
    return (day if clock is None else datetime.combine(day, clock)).isoformat()


def clock_of(text: str) -> str:
    """The time of day in a cell that stands beside a date. Nothing if it holds anything else."""
    text = unicodedata.normalize("NFKC", text)
    text = re.sub(r"^(1899-12-3[01]|1900-01-01)[T ]", "", text)  # A spreadsheet's day zero.
    if _RANGE.fullmatch(text):
        return ""
    if loose := _LOOSE_CLOCK.fullmatch(text):
        text = _with_colons(loose)
    try:
        clock = _CLOCK.fullmatch(text)
        return _clock(clock).isoformat() if clock else ""
    except ValueError:
        return ""


def clock_of_share(text: str) -> str:
    """The time of day for which a spreadsheet keeps a number such as 0.25. Else nothing."""
    is_share = _SHARE_OF_A_DAY.fullmatch(text)
    return (_SERIAL_START + _days(text)).time().isoformat() if is_share else ""


def from_serial(text: str, fractions: bool = False) -> str:
    """The date for which a spreadsheet keeps a number such as 45717.25. Else nothing.

    It is to the second, or with `fractions` to the millisecond.
    """
    serial = _SERIAL.fullmatch(text)
    if not serial or int(serial[1]) not in _SERIALS:
        return ""
    moment = _SERIAL_START + _days(text, digits=3 if fractions else 0)
    return (moment.date() if moment.time() == time() else moment).isoformat()


def seconds_of(date: str) -> float | None:
    """Seconds since 1970, from what `time_of` gives. A time without a zone counts as UTC."""
    if not date:
        return None
    moment = datetime.fromisoformat(date)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def day_of(date: str) -> str:
    """The day as it is written, from what `time_of` gives."""
    return date.partition("T")[0]


def _ends_in_a_range(text: str) -> bool:
    found = _RANGE.search(text)
    if found is None:
        return False
    hour, minute, last_hour, last_minute = (int(part or 0) for part in found.groups())
    return (hour, minute) < (last_hour, last_minute)


def _days(number: str, digits: int = 0) -> timedelta:
    return timedelta(seconds=round(float(number.replace(",", ".")) * 24 * 3600, digits))


def _with_colons(clock: re.Match[str]) -> str:
    return ":".join(filter(None, clock.groups()))


def _without_clock(text: str) -> tuple[str, time | None]:
    if named := IN_A_NAME.fullmatch(text):
        year, month, day, *clock = named.groups()
        parts = [int(part or 0) for part in clock]
        return f"{year}-{month}-{day}", time(parts[0], parts[1], parts[2]) if clock[0] else None
    text = _DOTTED_CLOCK_AT_END.sub(_with_colons, text)
    found = _CLOCK.search(text)
    if found is None:
        return text, None
    return f"{text[: found.start()]} {text[found.end() :]}", _clock(found)


def _clock(found: re.Match[str]) -> time:
    """A zone such as CST has several meanings, so such a time is taken as the local one."""
    hour = int(found["hour"])
    half = (found["half"] or "").lower()
    if half == "p" and hour < 12:
        hour += 12
    elif half == "a" and hour == 12:
        hour = 0
    microseconds = int((found["fraction"] or ".")[1:7].ljust(6, "0"))
    zone = offset_of(found["offset"]) if found["offset"] else None
    return time(hour, int(found["minute"] or 0), int(found["second"] or 0), microseconds, zone)


def _tokens(text: str) -> list[str]:
    """The numbers and the words that say something."""
    letters = unicodedata.normalize("NFD", text.lower())
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    if compact := IN_A_NAME.fullmatch(plain.strip()):
        return list(filter(None, compact.groups()))
    # A question mark or a tilde stays, since a date that somebody doubted is no fact.
    tokens = re.findall(r"[0-9]{1,9}|[^\W\d_]+|[?~<>]", plain)
    return [token for token in tokens if not _FILLER.fullmatch(token)]


def _day(tokens: list[str], day_first: bool | None) -> date:
    """Raises ValueError unless the tokens have just one reading."""
    first, second, third = tokens
    if len(first) == 4 and first.isdecimal():
        return date(int(first), _month(second), int(third))
    if not first.isdecimal():
        day_first = False
    elif not second.isdecimal():
        day_first = True
    elif day_first is None:
        if int(first) != int(second) and max(int(first), int(second)) <= 12:
            raise ValueError("either number could be the month")
        day_first = int(first) > 12
    day, month = (first, second) if day_first else (second, first)
    return date(_year(third), _month(month), int(day))


def _year(token: str) -> int:
    year = int(token)
    if len(token) != 2:
        return year
    return year + (1900 if year >= _LAST_CENTURY_FROM else 2000)


def _month(token: str) -> int:
    """From its number, or from three or more letters with which only one month begins."""
    if token.isdecimal():
        return int(token)
    (month,) = {
        number
        for number, names in enumerate(_MONTHS, 1)
        if len(token) >= 3 and any(name.startswith(token) for name in names.split())
    }
    return month
