"""The time in the maker note of a Reconyx camera trap, which may write it nowhere else.

The layouts are those of ExifTool's Reconyx tag tables. Their numbers have the low byte first.
"""

import struct
from datetime import datetime

_HYPERFIRE, _HYPERFIRE_2, _ULTRAFIRE = b"\x01\xf1", b"RECONYXH2\0", b"RECONYXUF\0"


def time_in_note(note: bytes) -> str:
    """As ISO 8601. Nothing for another maker's note, or for one that is damaged."""
    try:
        if note.startswith(_HYPERFIRE):
            # Some of these cameras write the time, and only that, with the high byte first.
            month_has_high_byte = note[29:30] != b"\0"
            form = ">6H" if month_has_high_byte else "<6H"
            second, minute, hour, month, day, year = struct.unpack_from(form, note, 22)
        elif note.startswith(_HYPERFIRE_2):
            second, minute, hour, day, month, year = struct.unpack_from("<6H", note, 62)
        elif note.startswith(_ULTRAFIRE):
            second, minute, hour, day, month, year = struct.unpack_from("<5BH", note, 59)
        else:
            return ""
        return datetime(year, month, day, hour, minute, second).isoformat()
    except (struct.error, ValueError):
        return ""
