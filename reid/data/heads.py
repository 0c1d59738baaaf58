"""What kind a file is, from its first bytes. If it is damaged, its reader says so later."""

import re
import zipfile
from pathlib import Path

_HEAD = 65_536  # The bytes in which a file's kind must show. It was chosen by hand.
_TEXTS = 1 << 26  # The same for a workbook's texts, which all its sheets keep in one part.


def head_of(file: Path) -> bytes:
    try:
        with file.open("rb") as opened:
            return opened.read(_HEAD)
    except OSError:
        return b""


def first_letters(file: Path) -> str:
    """The ASCII letters at the start of a file, in any Unicode encoding."""
    return head_of(file).replace(b"\0", b"").decode("ascii", "ignore")


def workbook_letters(file: Path) -> str:
    """The ASCII letters of a workbook's texts and of each sheet's start, with their markup."""
    heads = []
    try:
        with zipfile.ZipFile(file) as archive:
            for name in archive.namelist():
                with archive.open(name) as part:
                    heads.append(part.read(_TEXTS if "sharedstrings" in name.lower() else _HEAD))
    except Exception:  # Damaged archives raise nearly anything.
        return ""
    return b"".join(heads).decode("ascii", "ignore")


def root_tag(file: Path) -> str:
    """The name of an XML file's outermost element."""
    match = re.search(r"<(\w+)", re.sub(r"(?s)<!--.*?-->", "", first_letters(file)))
    return match[1] if match else ""
