"""A spreadsheet with one row for each image."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from reid.data.boxes import from_corners, warn_of_corners
from reid.data.records import SPLITS, Box, Listing, Reading, Record, Source
from reid.data.sightings import Sightings
from reid.support import sheets
from reid.support.errors import UserError, one_of, require
from reid.support.sheets import plain_name

_BOX, _CORNERS = ("left", "top", "width", "height"), ("left", "top", "right", "bottom")
_WHEN_AND_WHERE = ("date", "time", "latitude", "longitude")
COLUMNS = (
    "path",
    "identity",
    "camera",
    "track",
    "split",
    *_BOX,
    "box",
    "right",
    "bottom",
    "folder",
    *_WHEN_AND_WHERE,
)
_SHORT_NAMES = {"left": "x", "top": "y", "width": "w", "height": "h", "box": "bbox"}
_OTHER_NAMES = {
    "left": ("xmin", "x min", "x1"),
    "top": ("ymin", "y min", "y1"),
    "right": ("xmax", "x max", "x2"),
    "bottom": ("ymax", "y max", "y2"),
    "time": ("datetime", "date time", "timestamp"),
    "latitude": ("lat", "decimallatitude"),
    "longitude": ("lon", "lng", "long", "decimallongitude"),
}


def read_spreadsheet(
    path: Path, columns: Mapping[str, str] | None = None, reading: Reading | None = None
) -> Listing:
    """`columns` maps our column names to the file's. Paths are relative to the file."""
    reading = reading or Reading()
    mapped = {ours: str(theirs) for ours, theirs in (columns or {}).items() if theirs}
    for ours in mapped:
        one_of("dataset.columns", ours, *COLUMNS)
    require(not path.is_dir(), f"{path} is a folder. Set dataset.root to the CSV file itself.")
    text = sheets.read_text(path)
    delimiter, header_line, header = _header(path, text, mapped)
    places, rows = _places(path, header, mapped, reading), _Rows(path, reading)
    records = [
        rows.record({ours: cells[at] for ours, at in places.items()}, place)
        for place, cells in sheets.body(path, text, delimiter, header_line, header)
    ]
    rows.numbers.check()
    require(records, f"{path} has a header but no rows. Add one row for each image.")
    listing = Listing(records, [f"Read the columns {', '.join(places)}."])
    rows.sightings.report(listing)
    if others := [name for at, name in enumerate(header) if name and at not in places.values()]:
        free = next((ours for ours in COLUMNS[1:5] if ours not in places), None)
        name = "NAME" if header_line else others[0]
        how = f" To read one, map it, as in dataset.columns.{free}={name}." * bool(free)
        listing.notes.append(f"Did not read {', '.join(others)}.{how}")
    if "right" not in places and not reading.corners:
        warn_of_corners([r.source.box for r in records if r.source.box], path, listing)
    return listing


def _header(path: Path, text: str, mapped: dict[str, str]) -> tuple[str, int, list[str]]:
    """Without a header, columns are named by their numbers. `mapped` gets what is recognised."""
    delimiter = max(sheets.DELIMITERS, key=text.lstrip().partition("\n")[0].count)
    first = next(sheets.rows(path, text[:65_536], delimiter, False), (0, []))[1]
    files = [at for at, cell in enumerate(first, 1) if sheets.FILE_NAME.search(cell)]
    if files and mapped.get("path", "1").isdecimal() and "path" not in map(plain_name, first):
        mapped.setdefault("path", str(files[0]))
        return delimiter, 0, [str(at + 1) for at in range(len(first))]
    if (
        "path" not in mapped
        and re.search(r"(?i)\brelative ?path\b", text[:4096])
        and not re.search(r'(?im)(^|[,;\t|])"?path\b', text[:4096])
    ):
        mapped |= {"path": "File", "folder": "RelativePath"} | mapped  # As Timelapse writes it.
    cure = "Name the column of file paths with dataset.columns.path=NAME."
    cure = "Correct dataset.columns.path." if "path" in mapped else cure
    return sheets.find_header(path, text, mapped.get("path", "path"), cure)


def locate(folder: Path, cell: str, suffix: str = "") -> Source:
    """What a cell names: a file, or a box or a frame of one as our own CSV files write them."""
    source = Source.parse(cell) if "#" in cell else Source(cell)
    name = source.path.replace("\\", "/")
    name += suffix * (not name.lower().endswith(suffix.lower()))
    path = os.path.normpath(os.path.join(folder, name))
    if not path.isascii():  # macOS and Windows spell accented letters differently.
        spellings = (path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path))
        path = next(filter(os.path.exists, spellings), path)
    return source._replace(path=path)


def label(cell: str) -> str:
    """Without differences that nobody can see, or the .0 that pandas adds to whole numbers.

    −1 is how programs, ours too, write "not known".
    """
    text = unicodedata.normalize("NFC", cell).replace("\xa0", " ")
    text = text[:-2] if text.endswith(".0") and text[:-2].lstrip("-").isdecimal() else text
    return "" if text == "-1" else text


def _places(
    path: Path, header: list[str], mapped: Mapping[str, str], reading: Reading
) -> dict[str, int]:
    names, ignored = [plain_name(name) for name in header], set(map(plain_name, reading.ignore))
    for name in ignored - set(names) - set(COLUMNS):
        raise UserError(f"{path} has no column {name!r} to ignore. Correct dataset.ignore.")
    names, places = ["" if name in ignored else name for name in names], {}
    for ours in (ours for ours in COLUMNS if ours not in ignored):
        accepted = [plain_name(mapped[ours])] if ours in mapped else [ours, _SHORT_NAMES.get(ours)]
        found = [at for at, name in enumerate(names) if name in accepted]
        found = found * (ours != "folder" or ours in mapped)  # Paths often include it already.
        if not found and ours not in mapped:
            found = [at for at, name in enumerate(names) if name in _OTHER_NAMES.get(ours, ())]
        found = found[:1] if ours in _WHEN_AND_WHERE else found
        require(len(found) < 2, f"{path} has {len(found)} columns for {ours}. Rename all but one.")
        require(
            found or ours not in mapped,
            f"{path} has no column {mapped.get(ours)!r}; it has {', '.join(header)}. "
            f"Correct dataset.columns.{ours}.",
        )
        if found:
            places[ours] = found[0]
    require("path" in places, f"{path} needs its column of paths. Take it out of dataset.ignore.")
    # Alone or beside corners, width and height are the image's size.
    corners = {"right", "bottom"} <= set(places) and not {"width", "height"} & set(mapped)
    sides = () if not {"left", "top"} & set(places) else _CORNERS if corners else _BOX
    require(
        set(sides) <= set(places),
        f"{path} has only a part of a box. Give all of {', '.join(_BOX)}, or of "
        f"{', '.join(_CORNERS)}; or name those columns in dataset.ignore.",
    )
    return {k: at for k, at in places.items() if k in sides or k not in {*_BOX, *_CORNERS}}


class _Rows:
    def __init__(self, path: Path, reading: Reading) -> None:
        self.folder = Path(reading.image_folder or path.parent).expanduser().absolute()
        self.suffix = "." + reading.suffix.lstrip(".") if reading.suffix else ""
        own = {label(str(word)).casefold(): ours for word, ours in (reading.splits or {}).items()}
        self.splits = {"": "", "database": "train", **SPLITS, **own}
        self.corners, self.numbers = reading.corners, sheets.Numbers()
        self.sightings = Sightings()

    def record(self, row: dict[str, str], place: str) -> Record:
        require(row["path"], f"{place} has no path. Fill it in, or delete the row.")
        require(
            not any("\n" in cell for cell in row.values()),
            f"{place} has a cell of several lines. Look for a quotation mark that is not closed.",
        )
        split, *labels = (label(row.get(k, "")) for k in ("split", "identity", "camera", "track"))
        if split.casefold() not in self.splits:
            raise UserError(
                f"{place}: the split {split!r} is not known. Use train, query, gallery, test or "
                f"validation, translate it as in 'dataset.splits={{{split}:train}}', or pass the "
                "column over with 'dataset.ignore=[split]'."
            )
        name = f"{row['folder']}/{row['path']}" if row.get("folder") else row["path"]
        source = locate(self.folder, name, self.suffix)
        if "time" in row or "date" in row or "latitude" in row:
            date, time, north, east = (row.get(column, "") for column in _WHEN_AND_WHERE)
            self.sightings.add(source.path, place, time, north, east, date)
        if box := self._box(row, place):
            source = source._replace(box=box)
        identity, camera, track = labels
        return Record(source, identity, camera, track, self.splits[split.casefold()])

    def _box(self, row: dict[str, str], place: str) -> Box | None:
        sides = _CORNERS if "right" in row and not row.get("box") else _BOX
        cells = [row.get(side, "") for side in sides]
        if row.get("box"):
            cells = re.split(r"[\s,;]+", row["box"].strip("[]() "))
        if not any(cells):
            return None
        require(len(cells) == 4, f"{place}: a box is four numbers: {', '.join(_BOX)}. Correct it.")
        a, b, c, d = (self.numbers.read(cell, place) for cell in cells)
        box = from_corners(a, b, c, d) if self.corners or sides is _CORNERS else (a, b, c, d)
        require(
            min(box[2:]) > 1,
            f"{place}: the box is {box[2]:g} by {box[3]:g}. Give it in pixels, "
            "larger than one each way.",
        )
        return box
