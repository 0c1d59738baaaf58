"""When and where photos were taken, from a list's cells or from their EXIF tags."""

import contextlib
import re
from datetime import datetime

from PIL import ExifTags, Image

from reid.data.records import Listing, Sighting

_YEAR_FIRST = re.compile(r"^(\d{4})[-:/.](\d\d?)[-:/.](\d\d?)")
_TWELVE_HOURS = re.compile(
    r"(?<=[\sT])(?P<hour>0?\d|1[0-2])(?P<rest>:\d\d(:\d\d(\.\d+)?)?)?\s*(?P<half>[ap])\.?\s?m\b\.?",
    re.IGNORECASE,
)
_FORMS = {
    "time": "For sightings.csv, write the year first, as in 2025-03-01 08:30.",
    "place": "For sightings.csv, write decimal degrees, as in -25.5.",
}


class Sightings:
    """Reads the times and places of one list, and accounts for those that it cannot."""

    def __init__(self) -> None:
        self._found: dict[str, Sighting] = {}  # By path.
        self._unread: dict[str, str] = {}  # The first time, and the first place, that was not read.

    def add(
        self, path: str, origin: str, time: str, latitude: str, longitude: str, date: str = ""
    ) -> None:
        """`date` is for a list that gives it apart, though its `time` may hold it too."""
        when = f"{date} {time}".strip() if date else time
        found = Sighting(time_of(when) or time_of(time), *place_of(latitude, longitude))
        self._found[path] = found
        if when and not found.time:
            self._unread.setdefault("time", f"{origin}: {when!r}")
        if (latitude or longitude) and found.latitude is None:
            self._unread.setdefault("place", f"{origin}: '{latitude} {longitude}'")

    def report(self, listing: Listing) -> None:
        listing.sightings = self._found
        for kind, cell in self._unread.items():
            listing.warn(f"{cell} is not read as a {kind}, nor others like it.", _FORMS[kind])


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


def from_exif(path: str) -> Sighting:
    try:
        with Image.open(path) as image:
            tags = image.getexif()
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
