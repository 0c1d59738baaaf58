"""When and where a photo was taken, by its own EXIF and XMP tags."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from defusedxml import ElementTree
from PIL import ExifTags, Image

from reid.data.dates import day_of, time_of
from reid.data.places import NOWHERE, Place, as_place
from reid.data.reconyx import time_in_note
from reid.data.records import Sighting

_TAG, _GPS = ExifTags.Base, ExifTags.GPS
_XMP_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_XMP_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_XMP_BASIC = "{http://ns.adobe.com/xap/1.0/}"
_ZERO_OF_UNIX = "1970-01-01T00:00:00"


class Tags(NamedTuple):
    taken: Sighting
    misleading: Sighting  # When the file was last changed, and the position even of a void fix.


def read_capture_tags(path: str, header_only: bool = False) -> Tags:
    """A PNG may have its tags after its pixels. `header_only` does not decode it to find out."""
    try:
        with Image.open(path) as image:
            main = Image.Image.getexif(image) if header_only else image.getexif()
            exif = dict(main) | main.get_ifd(ExifTags.IFD.Exif)
            gps = main.get_ifd(ExifTags.IFD.GPSInfo)
            packet = image.info.get("xmp")
    except Exception:  # Damaged files raise nearly anything inside the decoders.
        return Tags(Sighting(), Sighting())
    changed, position = time_of(_text(exif.get(_TAG.DateTime))), _position(gps)
    is_void = _text(gps.get(_GPS.GPSStatus)).upper() == "V"
    taken = _time_taken(exif, _xmp_values(packet), changed)
    return Tags(Sighting(taken, *(NOWHERE if is_void else position)), Sighting(changed, *position))


def _time_taken(exif: Mapping[int, Any], xmp: Mapping[str, str], changed: str) -> str:
    note = exif.get(_TAG.MakerNote)
    times = (
        _exif_time(exif, _TAG.DateTimeOriginal, _TAG.OffsetTimeOriginal),
        time_of(xmp.get(f"{_XMP_EXIF}DateTimeOriginal", "")),
        time_of(xmp.get(f"{_XMP_PHOTOSHOP}DateCreated", "")),
        time_of(time_in_note(note)) if isinstance(note, bytes) else "",
        _exif_time(exif, _TAG.DateTimeDigitized, _TAG.OffsetTimeDigitized),
        time_of(xmp.get(f"{_XMP_EXIF}DateTimeDigitized", "")),
        _time_created(xmp, changed),
    )
    return next((time for time in times if time and not time.startswith(_ZERO_OF_UNIX)), "")


def _exif_time(exif: Mapping[int, Any], tag: int, offset_tag: int) -> str:
    time, offset = _text(exif.get(tag)), _text(exif.get(offset_tag))
    return time and (time_of(time + offset) or time_of(time))


def _time_created(xmp: Mapping[str, str], changed: str) -> str:
    """An editor gives a new file this date too, so it counts only if it is not a day of editing."""
    created = time_of(xmp.get(f"{_XMP_BASIC}CreateDate", ""))
    edits = changed, time_of(xmp.get(f"{_XMP_BASIC}ModifyDate", ""))
    return "" if day_of(created) in map(day_of, edits) else created


def _xmp_values(packet: bytes | str | None) -> dict[str, str]:
    """The simple properties, which XMP writes as attributes or as elements."""
    if not packet:
        return {}
    try:
        root = ElementTree.fromstring(_text(packet))
    except (ElementTree.ParseError, ValueError):
        return {}
    values: dict[str, str] = {}
    for description in root.iterfind(".//{*}Description"):
        values |= description.attrib
        values |= {child.tag: (child.text or "").strip() for child in description}
    return values


def _position(gps: Mapping[int, Any]) -> Place:
    north = _degrees(gps.get(_GPS.GPSLatitude), gps.get(_GPS.GPSLatitudeRef), {"N": 1, "S": -1})
    east = _degrees(gps.get(_GPS.GPSLongitude), gps.get(_GPS.GPSLongitudeRef), {"E": 1, "W": -1})
    return as_place(north, east)


def _degrees(parts: Any, side: object, signs: Mapping[str, int]) -> float | None:
    """Decimal degrees from degrees, minutes and seconds, and a side such as "S"."""
    parts = parts if isinstance(parts, tuple) else (parts,)
    try:
        degrees = sum(float(part) / 60**at for at, part in enumerate(parts))
        return round(signs[_text(side)[:1].upper()] * degrees, 7)
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return None


def _text(value: object) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value or "")
    return text.strip("\0 \n")
