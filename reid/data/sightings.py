"""When and where photos were taken, from a list's cells or from a pattern's `time` group."""

import re

from reid.data.date_column import Cell, read_clocks, read_dates
from reid.data.dates import IN_A_NAME, clock_of, from_serial, seconds_of, time_of
from reid.data.placeholders import is_placeholder
from reid.data.places import NOWHERE, place_of
from reid.data.records import Listing, Reading, Sighting
from reid.data.zones import in_zone, zone_named

# A sighting's time where the list has a date that cannot be read. Lists often correct a camera's
# clock, so that clock must not stand in for it. A reader may give it for a clock known to be wrong.
UNREAD = "unread"
# The comma of 1,234 may be for decimals or for thousands, so that is not read.
_NUMBER = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)-?\d{1,19}([.,]\d+)?", re.ASCII)
_CLOCK_AFTER_A_DAY = re.compile(r"[T ]+\d\d?:\d\d.*")  # Spreadsheets add a midnight to a day.
_ZEROED = re.compile(r"0+[-:/.]0+[-:/.]0{4}[ T0:]*|0{4}[-:/.]0+[-:/.]0+[ T0:]*")


class Sightings:
    """Reads the times and places of one list, and accounts for those that it cannot.

    `add` is called for each of the listing's records in turn, or for none.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._places: dict[str, Sighting] = {}  # By path.
        self._times: list[tuple[str, str, str]] = []  # Each one's origin, date and time.
        self._unread_clocks: list[Cell] = []
        self._unread_places: list[Cell] = []

    def add(
        self, path: str, origin: str, time: str, latitude: str, longitude: str, date: str = ""
    ) -> None:
        """`date` is for a list that gives it apart, though its `time` may hold it too."""
        self._times.append((origin, _filled(date), _filled(time)))
        place = place_of(latitude, longitude)
        if place != NOWHERE:
            self._places[path] = Sighting("", *place)
        elif _filled(latitude) or _filled(longitude):
            self._unread_places.append((origin, f"{latitude} {longitude}"))

    def _joined(self, origin: str, date: str, time: str, clock: str) -> str:
        """One text for both. Only in a column of dates is a number clearly a spreadsheet's day."""
        date = from_serial(date) or date
        if not (date and time):
            return date or time
        if clock:
            return f"{_CLOCK_AFTER_A_DAY.sub('', date)} {clock}"
        if _is_date(time):
            return time
        self._unread_clocks.append((origin, time))
        return date

    def report(self, listing: Listing) -> None:
        if self._times:
            clocks = read_clocks(time for _, date, time in self._times if date)
            cells = [
                (origin, self._joined(origin, date, time, clocks.get(time, "")))
                for origin, date, time in self._times
            ]
            read_times(cells, "The list's entries", listing, self._reading)
        for path, place in self._places.items():
            time = listing.sightings.get(path, Sighting()).time
            listing.sightings[path] = place._replace(time=time)
        if self._unread_clocks:
            listing.warn(
                _account(self._unread_clocks, "a time of day") + " They have only their day.",
                "Write it as in 08:30.",
            )
        if self._unread_places:
            listing.warn(
                _account(self._unread_places, "a place"),
                "Write both in degrees, as in -25.5 or 25°30'S. 0 and 0 stand for no fix.",
            )


def read_times(
    cells: list[Cell], origin: str, listing: Listing, reading: Reading | None = None
) -> None:
    """Give each record the time in its cell, and each photo's sighting the date.

    The cells are dates or plain numbers, whichever most are: the two share no clock.
    """
    reading = reading or Reading()
    texts = ["" if text == UNREAD else _filled(text) for _, text in cells]
    numbers = [float(t.replace(",", ".")) if _NUMBER.fullmatch(t) else None for t in texts]
    # Among other numbers, one that looks like a date does so by chance.
    digits_are_dates = all(map(IN_A_NAME.fullmatch, filter(_NUMBER.fullmatch, texts)))
    worded = [
        (place, text if number is None or digits_are_dates else "")
        for (place, _), text, number in zip(cells, texts, numbers, strict=True)
    ]
    zone = zone_named(reading.time_zone)
    dates = [in_zone(date, zone) for date in read_dates(worded, reading.day_first, listing)]
    times = [seconds_of(date) for date in dates]
    are_numbers = numbers.count(None) < times.count(None) and not digits_are_dates
    if are_numbers:
        times = numbers
        note = "The times are plain numbers, so they give no dates for sightings."
        if all(map(from_serial, filter(None, texts))):
            note += " If they are a spreadsheet's dates, name their column date."
        listing.notes.append(note)
    listing.set_times(times, origin)

    unread = [at for at, time in enumerate(times) if time is None and texts[at]]
    only_clocks = not any(dates) and all(clock_of(texts[at]) for at in unread)
    if unread:
        outcome = "Their sightings get no date, even if their files' tags have one."
        if are_numbers or only_clocks:
            outcome = "Their sightings get the camera's own time, if their files' tags have it."
        else:
            for at in unread:
                dates[at] = UNREAD
        listing.warn(
            f"{_account([cells[at] for at in unread], 'a time')} {outcome}",
            "Write all as dates with the year first, as in 2025-03-01 08:30, or all as numbers.",
        )
    dates = [UNREAD if text == UNREAD else d for (_, text), d in zip(cells, dates, strict=True)]
    _note_dates(dates, listing)


def _note_dates(dates: list[str], listing: Listing) -> None:
    """A photo with several boxes may have its date in only one of their rows."""
    for record, date in zip(listing.records, dates, strict=True):
        known = listing.sightings.setdefault(record.source.path, Sighting())
        if date and known.time in ("", UNREAD):
            listing.sightings[record.source.path] = Sighting(date)


def _filled(cell: str) -> str:
    """The cell, unless it says that nothing is known."""
    return "" if cell in ("", "-1") or _ZEROED.fullmatch(cell) or is_placeholder(cell) else cell


def _is_date(text: str) -> bool:
    return bool(time_of(text, day_first=True) or time_of(text, day_first=False))


def _account(unread: list[Cell], kind: str) -> str:
    place, text = unread[0]
    return f"{place}: {text!r} is not read as {kind}; {len(unread):,} image(s) have such a one."
