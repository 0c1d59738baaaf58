"""A spreadsheet with one row for each image."""

import itertools
import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from reid.data.records import SPLITS, Box, Listing, Record, Source
from reid.support import sheets
from reid.support.errors import UserError, one_of, require

_BOX = ("left", "top", "width", "height")
COLUMNS = ("path", "identity", "camera", "track", "split", *_BOX, "box")
_SHORT_NAMES = {"left": "x", "top": "y", "width": "w", "height": "h", "box": "bbox"}
_TITLE_ROWS = 20
_LIKE_BLANKS = {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "None", "unknown", "Unknown", "?"}


def read_spreadsheet(path: Path, columns: Mapping[str, str] | None = None) -> Listing:
    """`columns` maps our column names to the file's. Paths are relative to the file."""
    mapped = {ours: theirs for ours, theirs in (columns or {}).items() if theirs}
    for ours in mapped:
        one_of("dataset.columns", ours, *COLUMNS)
    require(not path.is_dir(), f"{path} is a folder. Set dataset.root to the CSV file itself.")
    text = sheets.read_text(path)
    delimiter, header_line, header = _header(path, text, mapped.get("path", "path"))
    places = _places(path, header, mapped)
    records, numbers = [], sheets.Numbers()
    for line, cells in sheets.rows(path, text, delimiter):
        if line <= header_line or cells == header:
            continue
        place = f"{path}, line {line}"
        require(
            not any(cells[len(header) :]),
            f"{place} has more cells than the header. Quote the cells that hold {delimiter!r}.",
        )
        row = {ours: cells[at] if at < len(cells) else "" for ours, at in places.items()}
        records.append(_record(row, path.parent, place, numbers))
    numbers.check()
    require(records, f"{path} has a header but no rows. Add one row for each image.")
    notes = [f"Read the columns {', '.join(places)}."]
    if others := [name for at, name in enumerate(header) if name and at not in places.values()]:
        notes.append(
            f"Did not read {', '.join(others)}. "
            f"To read one, map it, as in dataset.columns.identity='{others[0]}'."
        )
    for blank in sorted({record.identity for record in records} & _LIKE_BLANKS):
        notes.append(
            f"{blank!r} is read as one individual. If it means unknown, empty those cells."
        )
    return Listing(records, notes)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def _header(path: Path, text: str, wanted: str) -> tuple[str, int, list[str]]:
    """The widest early row that names the path column, under any delimiter."""
    start = text[:65_536]
    found = [
        (delimiter, line, cells)
        for delimiter in sheets.DELIMITERS
        for line, cells in itertools.islice(sheets.rows(path, start, delimiter), _TITLE_ROWS)
        if _plain(wanted) in map(_plain, cells)
    ]
    require(
        found,
        f"{path} has no column named {wanted!r} in its first {_TITLE_ROWS} rows. "
        "Add a header row, or name the column of file paths with dataset.columns.path=NAME.",
    )
    return max(found, key=lambda candidate: len(candidate[2]))


def _places(path: Path, header: list[str], mapped: Mapping[str, str]) -> dict[str, int]:
    names = [_plain(name) for name in header]
    places = {}
    for ours in COLUMNS:
        accepted = [_plain(mapped[ours])] if ours in mapped else [ours, _SHORT_NAMES.get(ours)]
        found = [at for at, name in enumerate(names) if name in accepted]
        require(len(found) < 2, f"{path} has {len(found)} columns for {ours}. Rename all but one.")
        require(
            found or ours not in mapped,
            f"{path} has no column {mapped.get(ours)!r}; it has {', '.join(header)}. "
            f"Correct dataset.columns.{ours}.",
        )
        if found:
            places[ours] = found[0]
    if not {"left", "top"} & set(places):  # Alone, width and height are the image's size.
        return {ours: at for ours, at in places.items() if ours not in _BOX}
    require(
        set(_BOX) <= set(places),
        f"{path} has only a part of a box. Give all of {', '.join(_BOX)}, or rename the columns.",
    )
    return places


def _record(row: dict[str, str], folder: Path, place: str, numbers: sheets.Numbers) -> Record:
    require(row["path"], f"{place} has no path. Fill it in, or delete the row.")
    require(
        not any("\n" in cell for cell in row.values()),
        f"{place} ends a cell of several lines. "
        "Look above for a quotation mark that is not closed.",
    )
    split = row.get("split", "").casefold()
    if split and split not in SPLITS:
        raise UserError(
            f"{place}: the split {split!r} is not known. "
            "Use train, query, gallery, test or validation."
        )
    source = Source(_locate(folder, row["path"]), _box(row, place, numbers))
    identity, camera, track = (_label(row.get(key, "")) for key in ("identity", "camera", "track"))
    return Record(source, identity, camera, track, SPLITS.get(split, ""))


def _label(cell: str) -> str:
    """Without differences that nobody can see, or the .0 that pandas adds to whole numbers."""
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    return text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text


def _locate(folder: Path, cell: str) -> str:
    path = os.path.normpath(os.path.join(folder, cell.replace("\\", "/")))
    if path.isascii():
        return path
    # macOS and Windows spell accented letters differently.
    spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
    return next(filter(os.path.exists, spellings), path)


def _box(row: dict[str, str], place: str, numbers: sheets.Numbers) -> Box | None:
    cells = [row.get(side, "") for side in _BOX]
    if row.get("box"):
        cells = re.split(r"[\s,;]+", row["box"].strip("[]() "))
    if not any(cells):
        return None
    require(len(cells) == 4, f"{place}: a box is four numbers: {', '.join(_BOX)}. Correct it.")
    left, top, width, height = (numbers.read(cell, place) for cell in cells)
    require(
        width > 1 and height > 1,
        f"{place}: the box is {width:g} by {height:g}. Give it in pixels, "
        "larger than one each way.",
    )
    return left, top, width, height
