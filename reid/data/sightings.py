"""When and where photos were taken, from a list's cells or from their EXIF tags."""

import contextlib
import re
from datetime import UTC, datetime

from PIL import ExifTags, Image

from reid.data.placeholders import is_placeholder
from reid.data.records import Listing, Reading, Sighting

_YEAR_FIRST = re.compile(r"^(\d{4})[-:/.](\d\d?)[-:/.](\d\d?)")
_TWELVE_HOURS = re.compile(
    r"(?<=[\sT])(?P<hour>0?\d|1[0-2])(?P<rest>:\d\d(:\d\d(\.\d+)?)?)?\s*(?P<half>[ap])\.?\s?m\b\.?",
    re.IGNORECASE,
)
# As file names have them: 20250301, 20250301_083000 and 2025-03-01_08-30-00.
_IN_A_NAME = re.compile(
    r"((?:19|20)\d\d)[-_.]?(0[1-9]|1[0-2])[-_.]?([0-2]\d|3[01])"
    r"(?:[-_T ]?([01]\d|2[0-3])[-_.]?([0-5]\d)(?:[-_.]?([0-5]\d))?)?",
    re.ASCII,
)
# The comma of 1,234 may be for decimals or for thousands, so that is not read.
_NUMBER = re.compile(r"(?!-?[1-9]\d{0,2},\d{3}$)-?\d{1,19}([.,]\d+)?", re.ASCII)
Cell = tuple[str, str]  # Where it stands, and its text.


class Sightings:
    """Reads the times and places of one list, and accounts for those that it cannot.

    `add` is called for each of the listing's records in turn, or for none.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._places: list[tuple[str, float | None, float | None]] = []  # With each one's path.
        self._times: list[Cell] = []
        self._unread_place = ""  # The first.

    def add(
        self, path: str, origin: str, time: str, latitude: str, longitude: str, date: str = ""
    ) -> None:
        """`date` is for a list that gives it apart, though its `time` may hold it too."""
        when = f"{date} {time}".strip()
        if date and not time_of(when) and time_of(time):
            when = time
        self._times.append((origin, when))
        north, east = place_of(latitude, longitude)
        self._places.append((path, north, east))
        if (latitude or longitude) and north is None and not self._unread_place:
            self._unread_place = f"{origin}: '{latitude} {longitude}'"

    def report(self, listing: Listing) -> None:
        dates = read_times(self._times, "The list's entries", listing)
        listing.sightings = {
            path: Sighting(date, north, east)
            for (path, north, east), date in zip(self._places, dates, strict=True)
        }
        if self._unread_place:
            listing.warn(
                f"{self._unread_place} is not read as a place, nor others like it.",
                "For sightings.csv, write decimal degrees, as in -25.5.",
            )


def read_times(cells: list[Cell], origin: str, listing: Listing) -> list[str]:
    """Give each record the time in its cell, and return the dates as ISO 8601 writes them.

    The cells are dates or plain numbers, whichever most are: the two share no clock.
    """
    texts = ["" if text == "-1" or is_placeholder(text) else text for _, text in cells]
    numbers = [float(t.replace(",", ".")) if _NUMBER.fullmatch(t) else None for t in texts]
    # Among other numbers, one that looks like a date does so by chance.
    digits_are_dates = all(map(_IN_A_NAME.fullmatch, filter(_NUMBER.fullmatch, texts)))
    dates = [
        time_of(_with_separators(text)) if number is None or digits_are_dates else ""
        for text, number in zip(texts, numbers, strict=True)
    ]
    times = [seconds_of(date) for date in dates]
    if numbers.count(None) < times.count(None) and not digits_are_dates:
        times = numbers
        listing.notes.append("The times are plain numbers, so they give no dates for sightings.")
    listing.set_times(times, origin)
    if unread := [cells[at] for at, time in enumerate(times) if time is None and texts[at]]:
        place, text = unread[0]
        listing.warn(
            f"{place}: {text!r} is not read as a time; {len(unread):,} image(s) have such a one.",
            "Write all as dates with the year first, as in 2025-03-01 08:30, or all as numbers.",
        )
    return dates


def _with_separators(text: str) -> str:
    match = _IN_A_NAME.fullmatch(text)
    if not match:
        return text
    year, month, day, hour, minute, second = match.groups()
    clock = f" {hour}:{minute}:{second or '00'}" if hour else ""
    return f"{year}-{month}-{day}{clock}"


def seconds_of(date: str) -> float | None:
    """Seconds since 1970, from what `time_of` gives. A time without a zone counts as UTC."""
    if not date:
        return None
    time = datetime.fromisoformat(date)
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()


def time_of(text: str) -> str:
    """ISO 8601, from a date that has its year first or a month in words. Else nothing."""
    text = _YEAR_FIRST.sub(lambda day: f"{day[1]}-{day[2]:0>2}-{day[3]:0>2}", text.strip("\0 "))
    text = _TWELVE_HOURS.sub(_in_24_hours, text)
    text = re.sub(r" (\d:)", r" 0\1", text)  # A spreadsheet saves 08:30 as 8:30.
    with contextlib.suppress(ValueError):
        time = datetime.fromisoformat(text)
        has_clock_time = len(text) > len("2025-03-01")
        return time.isoformat() if has_clock_time else time.date().isoformat()
    for form in ("%d-%b-%Y %H:%M:%S", "%d-%b-%Y"):  # As Timelapse wrote them.
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, form).isoformat()
    return ""


def _in_24_hours(clock: re.Match[str]) -> str:
    hour = int(clock["hour"]) % 12
    if clock["half"].lower() == "p":
        hour += 12
    return f"{hour:02}{clock['rest'] or ':00'}"


def place_of(latitude: str, longitude: str) -> tuple[float | None, float | None]:
    """Latitude and longitude from decimal degrees, or None for both."""
    with contextlib.suppress(ValueError):
        north, east = (float(c.replace(",", ".").replace("−", "-")) for c in (latitude, longitude))
        if abs(north) <= 90 and abs(east) <= 180:
            return north, east
    return None, None


def from_exif(path: str, header_only: bool = False) -> Sighting:
    """A PNG may have its tags after its pixels. `header_only` does not decode it to find out."""
    try:
        with Image.open(path) as image:
            tags = Image.Image.getexif(image) if header_only else image.getexif()
            taken = tags.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.DateTimeOriginal)
            place = tags.get_ifd(ExifTags.IFD.GPSInfo)
    except Exception:  # Damaged files raise nearly anything inside the decoders.
        return Sighting()
    time = time_of(str(taken or tags.get(ExifTags.Base.DateTime, "")))
    gps = ExifTags.GPS
    latitude = _degrees(place.get(gps.GPSLatitude), place.get(gps.GPSLatitudeRef))
    longitude = _degrees(place.get(gps.GPSLongitude), place.get(gps.GPSLongitudeRef))
    return Sighting(time, latitude, longitude)


def _degrees(parts: tuple[float, ...] | None, side: str | None) -> float | None:
    """Decimal degrees from degrees, minutes and seconds, and a side such as "S"."""
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        value = sum(float(part) / 60**at for at, part in enumerate(parts or ()))
        if parts and value <= 180:
            return round(-value if str(side).startswith(("S", "W")) else value, 7)
    return None
