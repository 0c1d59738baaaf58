"""A spreadsheet with one row for each image."""

import os
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from reid.data.boxes import Sizes, numbered_sides
from reid.data.corners import are_corners, form_of, from_corners
from reid.data.records import SPLITS, Box, Listing, Reading, Record, Source
from reid.data.sightings import Sightings
from reid.support.delimited import FILE_NAME, Sheet, find_header, find_sheet, no_column
from reid.support.errors import UserError, one_of, require
from reid.support.sheets import Numbers, plain_name, read_text

_LABELS = ("identity", "camera", "track", "split")
_BOX = ("left", "top", "width", "height")
_CORNERS = ("left", "top", "right", "bottom")
_WHEN_AND_WHERE = ("date", "time", "latitude", "longitude")
COLUMNS = ("path", *_LABELS, *_BOX, "box", "right", "bottom", "folder", "side", *_WHEN_AND_WHERE)
# These count as much as a column's own name, so a file may not have both.
_SHORT_NAMES = {"left": "x", "top": "y", "width": "w", "height": "h", "box": "bbox"}
# These are tried only if the file has neither of those, and so are numbered corners such as x1.
_OTHER_NAMES = {
    "left": ("xmin", "x min"),
    "top": ("ymin", "y min"),
    "right": ("xmax", "x max"),
    "bottom": ("ymax", "y max"),
    "time": ("datetime", "date time", "timestamp"),
    "latitude": ("lat", "decimallatitude"),
    "longitude": ("lon", "lng", "long", "decimallongitude"),
}
# How spreadsheets label a row of totals, as `plain_name` spells it.
_TOTAL = re.compile(
    r"((grand |sub ?|sous )?totals?|total (général|general|geral)|totale( complessivo| generale)?"
    r"|(gesamt|teil|zwischen)?(summe|ergebnis)|(ins)?gesamt|(eind|sub)?totaal|sum|somme|som"
    r"|suma( końcowa)?|(total)?summa|totalt|i alt|yhteensä|razem|celkem|celkový součet"
    r"|(genel )?toplam|итого|всего|общий итог|[合总總総][计計]|합계|총합계) ?:?"
)
_TIMELAPSE = {"path": "File", "folder": "RelativePath"}  # That program's names for the columns.


class _Layout(NamedTuple):
    sheet: Sheet
    has_header: bool
    mapped: dict[str, str]  # Our names for columns → the file's, as given or recognised.

    @property
    def names(self) -> list[str]:
        """Without a header, columns are named by their numbers."""
        if self.has_header:
            return self.sheet.header
        return [str(at + 1) for at in range(len(self.sheet.first.cells))]


class _Entry(NamedTuple):
    """A row that has been read, but for the meaning of its box."""

    place: str
    record: Record
    box: Box | None  # The four numbers of its box columns.
    named_corners: bool  # Whether those columns are named as corners.


def read_spreadsheet(
    path: Path, columns: Mapping[str, str] | None = None, reading: Reading | None = None
) -> Listing:
    """`columns` maps our column names to the file's. Paths are relative to the file."""
    reading = reading or Reading()
    mapped = {ours: str(theirs) for ours, theirs in (columns or {}).items() if theirs}
    for ours in mapped:
        one_of("dataset.columns", ours, *COLUMNS)
    require(not path.is_dir(), f"{path} is a folder. Name the CSV file itself.")
    layout = _find_layout(path, mapped)
    positions = _find_columns(path, layout, reading)
    listing = Listing([], [f"Read the columns {', '.join(positions)}."])

    if layout.sheet.titles and not layout.has_header:
        title = layout.sheet.titles[0]
        listing.notes.append(f"Passed over the title {title.filled[0]!r}, and found no header.")

    reader = _RowReader(layout.sheet, reading)
    entries = []
    for place, cells in layout.sheet.body(layout.has_header):
        row = {ours: cells[at] for ours, at in positions.items()}
        if reader.is_total(row, cells):
            listing.notes.append(f"Passed over {place}, which is a row of totals.")
        else:
            entries.append(reader.read(row, place))
    reader.numbers.check()
    require(entries, f"{path} has a header but no rows. Add one row for each image.")
    _note_unread_columns(layout, positions, listing)

    corners = reading.corners
    if corners is None:
        corners = _look_like_corners(path, entries, listing)
    listing.records = [_with_box(entry, corners) for entry in entries]
    reader.sightings.report(listing)
    return listing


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


def _find_layout(path: Path, mapped: dict[str, str]) -> _Layout:
    """A list starts with a file's name, or has a header: with our `path`, or Timelapse's."""
    text = read_text(path)
    column = mapped.get("path", "path")
    bare = _without_header(path, text, mapped)
    if bare and not bare.sheet.titles and not _is_title_above_header(bare.sheet):
        return bare
    if sheet := find_header(path, text, column):
        return _Layout(sheet, has_header=True, mapped=mapped)
    if bare and bare.sheet.titles and _has_only_titles_above(bare.sheet):
        return bare
    if "path" in mapped:
        raise no_column(path, text, column, "Correct dataset.columns.path.")
    if sheet := find_header(path, text, _TIMELAPSE["folder"]):
        return _Layout(sheet, has_header=True, mapped=_TIMELAPSE | mapped)
    cure = "Name the column of file paths with dataset.columns.path=NAME."
    raise no_column(path, text, column, cure)


def _without_header(path: Path, text: str, mapped: dict[str, str]) -> _Layout | None:
    """The list as it reads from the first row that names a file, unless a header is asked for."""
    if "path" in mapped and not mapped["path"].isdecimal():
        return None
    sheet = find_sheet(path, text, lambda row: any(map(FILE_NAME.search, row.cells)))
    if sheet is None:
        return None
    files = [at for at, cell in enumerate(sheet.first.cells, 1) if FILE_NAME.search(cell)]
    return _Layout(sheet, has_header=False, mapped={"path": str(files[0])} | mapped)


def _has_only_titles_above(sheet: Sheet) -> bool:
    """A row of one cell is no header of rows that have several."""
    return len(sheet.first.cells) > 1 and all(len(row.filled) == 1 for row in sheet.titles)


def _is_title_above_header(sheet: Sheet) -> bool:
    """Whether a first row that names a file, as in "Crops of may.mp4", has a header under it."""
    with_header = find_header(sheet.path, sheet.text, "path")
    return with_header is not None and not any(map(FILE_NAME.search, with_header.header))


def _find_columns(path: Path, layout: _Layout, reading: Reading) -> dict[str, int]:
    """The position in a row of each of our columns that is read."""
    mapped = layout.mapped
    names = [plain_name(name) for name in layout.names]
    ignored = {plain_name(name) for name in reading.ignore}
    if unknown := ignored - set(names) - set(COLUMNS):
        raise UserError(f"{path} has no column {min(unknown)!r} to ignore. Correct dataset.ignore.")
    names = ["" if name in ignored else name for name in names]

    positions = {}
    for ours in COLUMNS:
        if ours in ignored:
            continue
        found = _columns_for(ours, names, mapped)
        require(len(found) < 2, f"{path} has {len(found)} columns for {ours}. Rename all but one.")
        require(
            found or ours not in mapped,
            f"{path} has no column {mapped.get(ours)!r}; it has {', '.join(layout.names)}. "
            f"Correct dataset.columns.{ours}.",
        )
        if found:
            positions[ours] = found[0]
    require(
        "path" in positions, f"{path} needs its column of paths. Take it out of dataset.ignore."
    )
    sides = _box_columns(positions, mapped)
    require(
        set(sides) <= set(positions),
        f"{path} has only a part of a box. Give all of {', '.join(_BOX)}, or of "
        f"{', '.join(_CORNERS)}; or name those columns in dataset.ignore.",
    )
    if sides == _CORNERS and "right" not in mapped:
        # Beside xmin and xmax, a plain x is some other point, such as the centre.
        for side in ("left", "top"):
            if side not in mapped and names[positions[side]] == _SHORT_NAMES[side]:
                positions[side] = next(iter(_otherwise_named(side, names, mapped)), positions[side])
    unused = {*_BOX, *_CORNERS} - set(sides)
    return {ours: at for ours, at in positions.items() if ours not in unused}


def _columns_for(ours: str, names: list[str], mapped: Mapping[str, str]) -> list[int]:
    """The positions of the file's columns that could be this one of ours."""

    def named(*accepted: str) -> list[int]:
        return [at for at, name in enumerate(names) if name in accepted]

    if ours in mapped:
        found = named(plain_name(mapped[ours]))
    elif ours == "folder":  # Paths often include the folder already, so it is read only if asked.
        found = []
    else:
        found = named(ours, _SHORT_NAMES.get(ours, ours)) or _otherwise_named(ours, names, mapped)
    return found[:1] if ours in _WHEN_AND_WHERE else found


def _otherwise_named(ours: str, names: list[str], mapped: Mapping[str, str]) -> list[int]:
    """The positions of the columns that have another usual name for ours, and are not mapped."""
    accepted = set(_OTHER_NAMES.get(ours, ()))
    if numbered := numbered_sides(names).get(ours):
        accepted.add(numbered)
    accepted -= set(map(plain_name, mapped.values()))
    return [at for at, name in enumerate(names) if name in accepted]


def _box_columns(positions: Mapping[str, int], mapped: Mapping[str, str]) -> tuple[str, ...]:
    """Which columns make the box. Alone or beside corners, width and height are the image's."""
    if "left" not in positions and "top" not in positions:
        return ()
    size_is_asked_for = "width" in mapped or "height" in mapped
    if "right" in positions and "bottom" in positions and not size_is_asked_for:
        return _CORNERS
    return _BOX


def _note_unread_columns(layout: _Layout, positions: Mapping[str, int], listing: Listing) -> None:
    unread = [name for at, name in enumerate(layout.names) if name and at not in positions.values()]
    if not unread:
        return
    note = f"Did not read {', '.join(unread)}."
    if free := [ours for ours in _LABELS if ours not in positions]:
        example = "NAME" if layout.has_header else unread[0]
        note += f" To read one, map it, as in dataset.columns.{free[0]}={example}."
    listing.notes.append(note)


def _look_like_corners(path: Path, entries: list[_Entry], listing: Listing) -> bool:
    """Whether the boxes that should end in a width and a height end in edges instead."""
    boxes, images = [], []
    for entry in entries:
        if entry.box and not entry.named_corners:
            boxes.append(entry.box)
            images.append(entry.record.source.path)
    sizes = Sizes()
    return are_corners({str(path): form_of(boxes, lambda at: sizes.of(images[at]))}, listing)


def _with_box(entry: _Entry, corners: bool) -> Record:
    if entry.box is None:
        return entry.record
    box = from_corners(*entry.box) if corners or entry.named_corners else entry.box
    require(
        min(box[2:]) > 1,
        f"{entry.place}: the box is {box[2]:g} by {box[3]:g}. Give it in pixels, "
        "larger than one each way.",
    )
    return entry.record._replace(source=entry.record.source._replace(box=box))


class _RowReader:
    """Reads the rows of one list, and gathers their times and places."""

    def __init__(self, sheet: Sheet, reading: Reading) -> None:
        self.folder = Path(reading.image_folder or sheet.path.parent).expanduser().absolute()
        self.suffix = "." + reading.suffix.lstrip(".") if reading.suffix else ""
        own = {label(str(word)).casefold(): ours for word, ours in (reading.splits or {}).items()}
        self.splits = {"": "", "database": "train", **SPLITS, **own}
        self.numbers = Numbers(sheet.delimiter)
        self.sightings = Sightings(reading)

    def is_total(self, row: dict[str, str], cells: list[str]) -> bool:
        """Whether this is the row that a spreadsheet adds under a table, and no image.

        Its label is in place of the path, or else comes first, with a count or nothing for a path.
        """
        has_no_path = not row["path"] or row["path"].isdecimal()
        caption = next(filter(None, cells), "") if has_no_path else row["path"]
        if not _TOTAL.fullmatch(plain_name(caption)):
            return False
        return not os.path.isfile(self._source(row).path)

    def read(self, row: dict[str, str], place: str) -> _Entry:
        require(row["path"], f"{place} has no path. Fill it in, or delete the row.")
        require(
            not any("\n" in cell for cell in row.values()),
            f"{place} has a cell of several lines. Look for a quotation mark that is not closed.",
        )
        identity, camera, track, split = (label(row.get(column, "")) for column in _LABELS)
        if split.casefold() not in self.splits:
            raise UserError(
                f"{place}: the split {split!r} is not known. Use train, query, gallery, test or "
                f"validation, translate it as in 'dataset.splits={{{split}:train}}', or pass the "
                "column over with 'dataset.ignore=[split]'."
            )
        source = self._source(row)
        if "time" in row or "date" in row or "latitude" in row:
            date, time, latitude, longitude = (row.get(column, "") for column in _WHEN_AND_WHERE)
            self.sightings.add(source.path, place, time, latitude, longitude, date)
        record = Record(source, identity, camera, track, self.splits[split.casefold()])
        record = record._replace(side=label(row.get("side", "")).casefold())
        named_corners = "right" in row and not row.get("box")
        return _Entry(place, record, self._box(row, place, named_corners), named_corners)

    def _source(self, row: dict[str, str]) -> Source:
        name = f"{row['folder']}/{row['path']}" if row.get("folder") else row["path"]
        return locate(self.folder, name, self.suffix)

    def _box(self, row: dict[str, str], place: str, named_corners: bool) -> Box | None:
        if row.get("box"):
            cells = re.split(r"[\s,;]+", row["box"].strip("[]() "))
        else:
            cells = [row.get(side, "") for side in (_CORNERS if named_corners else _BOX)]
        if not any(cells):
            return None
        require(len(cells) == 4, f"{place}: a box is four numbers: {', '.join(_BOX)}. Correct it.")
        left, top, third, fourth = (self.numbers.read(cell, place) for cell in cells)
        return left, top, third, fourth
