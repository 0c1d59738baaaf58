"""A column of dates, which together say whether 04/03/2025 is in March or in April."""

import re
from collections.abc import Iterable, Sequence
from datetime import date

from reid.data.dates import clock_of, clock_of_share, day_of, time_of
from reid.data.records import Listing
from reid.support.errors import UserError, require

Cell = tuple[str, str]  # Where it stands, and its text.
_SHORT_DATE = re.compile(r"(?P<first>\d\d)[-/._](0\d|1[0-2])[-/._](?P<last>[0-2]\d|3[01])(?!\d)")
_YEAR_LAST = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_YEAR_FIRST = re.compile(r"\d{4}-\d\d-\d\d")
_SHORT_DECIMAL = re.compile(r"\d\d?[.,]\d\d?")
_ANSWERS = (
    "Set dataset.day_first=true or false, or write the dates with the year first, as in "
    "2025-03-04. If you need no dates, set dataset.day_first=skip."
)


def read_dates(cells: Sequence[Cell], day_first: bool | str | None, listing: Listing) -> list[str]:
    """Each cell as ISO 8601, or empty if it is no date.

    Where the column leaves the order open, `day_first` settles it. None then asks the user, and
    "skip" leaves those dates unread.
    """
    place_of = {text: place for place, text in reversed(cells)}
    texts = list(dict.fromkeys(text for _, text in cells))
    by_day = {text: time_of(text, day_first=True) for text in texts}
    by_month = {text: time_of(text, day_first=False) for text in texts}
    only_by_day = [text for text in texts if by_day[text] and not by_month[text]]
    only_by_month = [text for text in texts if by_month[text] and not by_day[text]]
    either = [t for t in texts if by_day[t] and by_month[t] and by_day[t] != by_month[t]]

    def named(text: str) -> str:
        return f"{place_of[text]}: {text!r}"

    if isinstance(day_first, bool):
        agreeing, others = (
            (only_by_day, only_by_month) if day_first else (only_by_month, only_by_day)
        )
        if others and not agreeing:
            raise UserError(
                f"{named(others[0])} does not fit dataset.day_first={str(day_first).lower()}. "
                "Correct the date or the setting."
            )
        dates = by_day if day_first else by_month
    elif doubtful := _perhaps_year_first(texts):
        require(
            day_first is not None,
            f"{named(doubtful[0])} may have the year first or last. Write years with four "
            "digits, or set dataset.day_first=true or false if the year is last.",
        )
        dates = {text: time_of(text) for text in texts} | dict.fromkeys(doubtful, "")
    elif bool(only_by_day) != bool(only_by_month):
        dates = by_day if only_by_day else by_month
    elif either and day_first is None:
        why = "and no other date shows which"
        if only_by_day:
            why = f"since there are both {only_by_day[0]!r} and {only_by_month[0]!r}"
        raise UserError(
            f"{named(either[0])} may have the day first or the month first, {why}. {_ANSWERS}"
        )
    else:
        dates = {text: time_of(text) for text in texts}

    if swapped := _perhaps_swapped(dates):
        problem = (
            f"{named(swapped[0])} may have had its day and month swapped by a spreadsheet: no date "
            "of that form has a day over 12, and all the other dates do."
        )
        cure = "Import the original with that column formatted as text, and save it again."
        require(
            day_first is not None or not _are_closer_if_swapped(dates, swapped),
            f"{problem} {cure} If the dates are right as they stand, set dataset.day_first="
            f"{str(bool(only_by_day)).lower()}; to leave them unread, dataset.day_first=skip.",
        )
        listing.warn(problem, cure)
        if day_first == "skip":
            dates = dates | dict.fromkeys(swapped, "")
    if short := next((text for text in texts if dates[text] and _SHORT_DATE.match(text)), None):
        listing.notes.append(
            f"Dates such as {short!r} are read with the year last, as {day_of(dates[short])}. If "
            "the year is first, write it with four digits."
        )
    return [dates[text] for _, text in cells]


def read_clocks(texts: Iterable[str]) -> dict[str, str]:
    """The time of day for each text of a column, or nothing.

    The others say whether 0.25 is a quarter of the day, or 25 minutes past midnight.
    """
    clocks = {text: clock_of(text) for text in set(texts)}
    shares = {text: share for text in clocks if (share := clock_of_share(text))}
    doubtful = [text for text in shares if _SHORT_DECIMAL.fullmatch(text)]
    has_hours = any(_SHORT_DECIMAL.fullmatch(text) for text in clocks.keys() - shares.keys())
    has_shares = any(text != "0" and not clocks[text] for text in shares)
    if has_shares and not has_hours:
        return clocks | shares
    are_hours = has_hours and set(shares) <= {"0", *doubtful}
    return clocks | shares | {text: clocks[text] if are_hours else "" for text in doubtful}


def _perhaps_swapped(dates: dict[str, str]) -> list[str]:
    """The texts that a spreadsheet may have converted with the month and the day swapped.

    One that expects the other order converts the dates that it can, and leaves the rest as text.
    """
    days = {text: date.fromisoformat(day_of(read)) for text, read in dates.items() if read}
    converted = {text: day for text, day in days.items() if _YEAR_FIRST.match(text)}
    left = [day for text, day in days.items() if _YEAR_LAST.match(text)]
    if not left or any(d.day <= 12 for d in left) or any(d.day > 12 for d in converted.values()):
        return []
    return [text for text, day in converted.items() if day.day != day.month]


def _are_closer_if_swapped(dates: dict[str, str], swapped: list[str]) -> bool:
    days = {text: date.fromisoformat(day_of(read)) for text, read in dates.items() if read}
    turned = days | {t: date(days[t].year, days[t].day, days[t].month) for t in swapped}
    return max(turned.values()) - min(turned.values()) < max(days.values()) - min(days.values())


def _perhaps_year_first(texts: list[str]) -> list[str]:
    """Dates such as 25/03/01 and 25/03/02, whose last number changes more than a year would."""
    short = [match for match in map(_SHORT_DATE.match, texts) if match]
    firsts, lasts = ({match[part] for match in short} for part in ("first", "last"))
    return [match.string for match in short] if len(firsts) < len(lasts) else []
