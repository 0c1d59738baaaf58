"""A column of dates, which together say whether 04/03/2025 is in March or in April."""

import re
from collections.abc import Sequence

from reid.data.dates import time_of
from reid.support.errors import UserError, require

Cell = tuple[str, str]  # Where it stands, and its text.
_SHORT_DATE = re.compile(r"(?P<first>\d\d)[-/._](0\d|1[0-2])[-/._](?P<last>[0-2]\d|3[01])(?!\d)")
_ANSWERS = (
    "Set dataset.day_first=true or false, or write the dates with the year first, as in "
    "2025-03-04. If you need no dates, set dataset.day_first=skip."
)


def read_dates(cells: Sequence[Cell], day_first: bool | str | None) -> list[str]:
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
    return [dates[text] for _, text in cells]


def _perhaps_year_first(texts: list[str]) -> list[str]:
    """Dates such as 25/03/01 and 25/03/02, whose last number changes more than a year would."""
    short = [match for match in map(_SHORT_DATE.match, texts) if match]
    firsts, lasts = ({match[part] for match in short} for part in ("first", "last"))
    return [match.string for match in short] if len(firsts) < len(lasts) else []
