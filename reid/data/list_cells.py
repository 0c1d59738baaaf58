"""What a cell means that names a file, or an identity, a camera or a track."""

import os
import unicodedata
from pathlib import Path

from reid.data.records import Source


def locate(folder: Path, cell: str, suffix: str = "") -> Source:
    """What a cell names: a file, or a box or a frame of one as our own CSV files write them."""
    source = Source.parse(cell) if "#" in cell else Source(cell)
    name = source.path.replace("\\", "/")
    if not name.lower().endswith(suffix.lower()):
        name += suffix
    path = os.path.normpath(os.path.join(folder, name))
    if not path.isascii():  # macOS and Windows spell accented letters differently.
        spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        path = next(filter(os.path.exists, spellings), path)
    return source._replace(path=path)


def label(cell: str) -> str:
    """An identity, a camera or a track, spelled in one way.

    Differences that nobody can see are removed, and so is the .0 that pandas adds to whole numbers.
    The result is empty for −1, which is how programs, ours too, write "not known".
    """
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    if text.endswith(".0") and text[:-2].lstrip("-").isdecimal():
        text = text[:-2]
    return "" if text == "-1" else text
