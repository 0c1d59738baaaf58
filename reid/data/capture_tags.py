"""When and where a photo was taken, by its own EXIF and XMP tags and by its sidecars."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from PIL import ExifTags, Image

from reid.data.dates import day_of, time_of
from reid.data.places import NOWHERE, Place, as_place
from reid.data.reconyx import time_in_note
from reid.data.records import Sighting
from reid.data.xmp import Xmp, sidecars_of, xmp_in_packet, xmp_in_sidecar

_TAG, _GPS = ExifTags.Base, ExifTags.GPS
_XMP_EXIF = "{http://ns.adobe.com/exif/1.0/}"
_XMP_PHOTOSHOP = "{http://ns.adobe.com/photoshop/1.0/}"
_XMP_BASIC = "{http://ns.adobe.com/xap/1.0/}"
_TAKEN = (f"{_XMP_EXIF}DateTimeOriginal", f"{_XMP_PHOTOSHOP}DateCreated")
_ZERO_OF_UNIX = "1970-01-01T00:00:00"


class Tags(NamedTuple):
    taken: Sighting
    misleading: Sighting  # When the file was last changed, and the position even of a void fix.


class Metadata(NamedTuple):
    tags: Tags
    xmp: list[Xmp]  # The file's own, and then its sidecars'.


def read_capture_tags(path: str, header_only: bool = False) -> Tags:
    return read_metadata(path, sidecars_of(path), header_only).tags


def read_metadata(path: str, sidecars: Sequence[str], header_only: bool) -> Metadata:
    """A PNG may have its tags after its pixels. `header_only` does not decode it to find out."""
    exif: dict[int, Any] = {}
    gps: dict[int, Any] = {}
    packet = None
    # Damaged files raise nearly anything inside the decoders.
    with contextlib.suppress(Exception), Image.open(path) as image:
        packet = image.info.get("xmp")  # It counts even if the EXIF is damaged.
        main = Image.Image.getexif(image) if header_only else image.getexif()
        packet = image.info.get("xmp")
        exif = dict(main) | main.get_ifd(ExifTags.IFD.Exif)
        gps = main.get_ifd(ExifTags.IFD.GPSInfo)
    inside, beside = xmp_in_packet(packet, path), list(map(xmp_in_sidecar, sidecars))
    changed, position = time_of(_text(exif.get(_TAG.DateTime))), _position(gps)
    is_void = _text(gps.get(_GPS.GPSStatus)).upper() == "V"
    taken = _corrected(_time_taken(exif, inside.values, changed), beside)
    tags = Tags(Sighting(taken, *(NOWHERE if is_void else position)), Sighting(changed, *position))
    return Metadata(tags, [inside, *beside])


def _corrected(taken: str, sidecars: list[Xmp]) -> str:
    """Programs that leave a photo untouched write its corrected clock into its sidecar."""
    stated = _first_real(time_of(xmp.values.get(name, "")) for xmp in sidecars for name in _TAKEN)
    # A sidecar may repeat the file's own time, but without its zone or its time of day.
    return taken if taken.startswith(stated) else stated


def _first_real(times: Iterable[str]) -> str:
    return next((time for time in times if time and not time.startswith(_ZERO_OF_UNIX)), "")


def _time_taken(exif: Mapping[int, Any], xmp: Mapping[str, str], changed: str) -> str:
    note = exif.get(_TAG.MakerNote)
    times = (
        _exif_time(exif, _TAG.DateTimeOriginal, _TAG.OffsetTimeOriginal),
        *(time_of(xmp.get(name, "")) for name in _TAKEN),
        time_of(time_in_note(note)) if isinstance(note, bytes) else "",
        _exif_time(exif, _TAG.DateTimeDigitized, _TAG.OffsetTimeDigitized),
        time_of(xmp.get(f"{_XMP_EXIF}DateTimeDigitized", "")),
        _time_created(xmp, changed),
    )
    return _first_real(times)


def _exif_time(exif: Mapping[int, Any], tag: int, offset_tag: int) -> str:
    time, offset = _text(exif.get(tag)), _text(exif.get(offset_tag))
    return time and (time_of(time + offset) or time_of(time))


def _time_created(xmp: Mapping[str, str], changed: str) -> str:
    """An editor gives a new file this date too, so it counts only if it is not a day of editing."""
    created = time_of(xmp.get(f"{_XMP_BASIC}CreateDate", ""))
    edits = changed, time_of(xmp.get(f"{_XMP_BASIC}ModifyDate", ""))
    return "" if day_of(created) in map(day_of, edits) else created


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
