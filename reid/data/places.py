"""Latitudes and longitudes, as people type them, and which of them are no place."""

import re

Place = tuple[float, float] | tuple[None, None]  # Degrees north and east.
NOWHERE: Place = None, None

_NUMBER = r"\d{1,3}(?:\.\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW])?\s*(?P<sign>[-+])?(?P<degrees>{_NUMBER}|\.\d+|\d(?:\.\d+)?E[-+]\d\d?)"
    rf"(?:(?:\s*(?:[°º˚:]|DEG)\s*|\s+)(?P<minutes>{_NUMBER})"
    rf"(?:(?:\s*['′’´:]\s*|\s+)(?P<seconds>{_NUMBER}))?)?"
    r"[\s°º˚'′’´\"″”]*(?P<after>[NSEW])?"
)


def place_of(latitude: str, longitude: str) -> Place:
    """From decimal degrees, or from degrees, minutes and seconds such as 25°30'15"S."""
    return as_place(_degrees(latitude, "N", "S"), _degrees(longitude, "E", "W"))


def as_place(north: float | None, east: float | None) -> Place:
    """Receivers without a fix write 0 and 0, so that spot in the Atlantic is no place either."""
    if north is None or east is None or north == east == 0:
        return NOWHERE
    return (north, east) if abs(north) <= 90 and abs(east) <= 180 else NOWHERE


def _degrees(cell: str, plus: str, minus: str) -> float | None:
    angle = _ANGLE.fullmatch(re.sub("[−–]", "-", cell).replace(",", ".").strip().upper())
    if angle is None:
        return None
    side = (angle["before"] or "") + (angle["after"] or "")
    is_negative = angle["sign"] == "-"
    if side not in ("", plus, minus) or (is_negative and side == plus):
        return None
    parts = [float(part) for part in angle.group("degrees", "minutes", "seconds") if part]
    if any(part >= 60 for part in parts[1:]) or not all(part.is_integer() for part in parts[:-1]):
        return None
    degrees = sum(part / 60**at for at, part in enumerate(parts))
    if len(parts) > 1:
        degrees = round(degrees, 7)  # About a centimetre.
    return -degrees if is_negative or side == minus else degrees
