"""Time zones: as they are written after a time, and as `dataset.time_zone` names one."""

import re
from datetime import datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from reid.support.errors import UserError

OFFSET = r"(?:UTC|GMT)?\s?[+-]\d\d?(?::?[0-5]\d)?|(?:Z|UTC|GMT)\b"
_SIGNED = re.compile(r"([+-])(\d\d??):?(\d\d)?$")


def offset_of(text: str) -> timezone:
    """From a text that matches `OFFSET`. Raises ValueError if no place on Earth has it."""
    signed = _SIGNED.search(text)
    if signed is None:
        return timezone(timedelta())
    sign, hours, minutes = signed.groups()
    if int(hours) > 14:
        raise ValueError(f"{text} is too far from UTC")
    offset = timedelta(hours=int(hours), minutes=int(minutes or 0))
    return timezone(-offset if sign == "-" else offset)


def zone_named(name: str | None) -> tzinfo | None:
    if not name:
        return None
    try:
        return offset_of(name) if re.fullmatch(OFFSET, name, re.IGNORECASE) else ZoneInfo(name)
    except (ValueError, OSError, ZoneInfoNotFoundError) as error:
        raise UserError(
            f"dataset.time_zone={name} is not a time zone. Give a name such as Africa/Nairobi, "
            "or an offset such as +03:00."
        ) from error


def in_zone(date: str, zone: tzinfo | None) -> str:
    """The same moment on the clocks of `zone`. A time without a zone is on those already."""
    if not date or zone is None:
        return date
    moment = datetime.fromisoformat(date)
    return moment.astimezone(zone).isoformat() if moment.tzinfo else date
