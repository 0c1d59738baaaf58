"""When and where photos were taken, from a list's cells or from their EXIF tags."""

import contextlib
import re
from datetime import datetime

from PIL import ExifTags, Image

from reid.data.records import Sighting


def time_of(text: str) -> str:
    """ISO 8601, from a date that has its year first or a month in words. Else nothing."""
    text = re.sub(r"^(\d{4})[:/.](\d\d)[:/.](\d\d)", r"\1-\2-\3", text.strip("\0 "))
    with contextlib.suppress(ValueError):
        time = datetime.fromisoformat(text)
        return time.isoformat() if len(text) > 10 else time.date().isoformat()
    for form in ("%d-%b-%Y %H:%M:%S", "%d-%b-%Y"):  # As Timelapse wrote them.
        with contextlib.suppress(ValueError):
            return datetime.strptime(text, form).isoformat()
    return ""


def place_of(latitude: str, longitude: str) -> tuple[float | None, float | None]:
    """From decimal degrees; else nothing."""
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
    return Sighting(
        time, _degrees(place.get(2), place.get(1)), _degrees(place.get(4), place.get(3))
    )


def _degrees(parts: tuple[float, ...] | None, side: str | None) -> float | None:
    with contextlib.suppress(TypeError, ValueError, ZeroDivisionError):
        value = sum(float(part) / 60**at for at, part in enumerate(parts or ()))
        if parts and value <= 180:
            return round(-value if str(side).startswith(("S", "W")) else value, 7)
    return None
