"""A spreadsheet with one row for each image."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from reid.data.boxes import Sizes
from reid.data.corners import are_corners, form_of, from_corners
from reid.data.list_cells import label, locate
from reid.data.list_columns import BOX, COLUMNS, CORNERS, LABELS, WHEN_AND_WHERE, find_columns
from reid.data.list_details import OwnColumns
from reid.data.list_layout import find_layout
from reid.data.records import SPLITS, Box, Details, Listing, Reading, Record, Source
from reid.data.sightings import Sightings
from reid.support.delimited import Sheet
from reid.support.errors import UserError, one_of, require
from reid.support.rows import require_none_lost
from reid.support.sheets import Numbers, plain_name

# How spreadsheets label a row of totals, as `plain_name` spells it.
_TOTAL = re.compile(
    r"((grand |sub ?|sous )?totals?|total (général|general|geral)|totale( complessivo| generale)?"
    r"|(gesamt|teil|zwischen)?(summe|ergebnis)|(ins)?gesamt|(eind|sub)?totaal|sum|somme|som"
    r"|suma( końcowa)?|(total)?summa|totalt|i alt|yhteensä|razem|celkem|celkový součet"
    r"|(genel )?toplam|итого|всего|общий итог|[合总總総][计計]|합계|총합계) ?:?"
)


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
    require(not path.is_dir(), f"{path} is a folder. Name the CSV or .xlsx file itself.")
    layout = find_layout(path, mapped, reading.worksheet)
    found = find_columns(path, layout, reading)
    listing = Listing([], [f"Read the columns {', '.join(found.ours)}.", *layout.notes()])

    own = OwnColumns(layout, found)
    reader = _RowReader(layout.sheet, reading)
    entries = []
    for place, cells in layout.sheet.unchecked_body(layout.has_header):
        row = {ours: cells[at] for ours, at in found.ours.items()}
        if reader.is_total(row, cells):
            listing.notes.append(f"Passed over {place}, which is a row of totals.")
        else:
            entries.append(reader.read(row, place, own.read(cells, place)))
    reader.numbers.check()
    require(entries, f"{path} has a header but no rows. Add one row for each image.")
    listing.notes += own.notes()

    corners = reading.corners
    if corners is None:
        corners = _look_like_corners(path, entries, listing)
    listing.records = [_with_box(entry, corners) for entry in entries]
    reader.sightings.report(listing)
    return listing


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

    def read(self, row: dict[str, str], place: str, details: Details) -> _Entry:
        require_none_lost(place, row.values())
        require(row["path"], f"{place} has no path. Fill it in, or delete the row.")
        require(
            not any("\n" in cell for cell in row.values()),
            f"{place} has a cell of several lines. Look for a quotation mark that is not closed.",
        )
        identity, camera, track, split = (label(row.get(column, "")) for column in LABELS)
        if split.casefold() not in self.splits:
            raise UserError(
                f"{place}: the split {split!r} is not known. Use train, query, gallery, test or "
                f"validation, translate it as in 'dataset.splits={{{split}:train}}', or pass the "
                "column over with 'dataset.ignore=[split]'."
            )
        source = self._source(row)
        if "time" in row or "date" in row or "latitude" in row:
            date, time, latitude, longitude = (row.get(column, "") for column in WHEN_AND_WHERE)
            self.sightings.add(source.path, place, time, latitude, longitude, date)
        record = Record(source, identity, camera, track, self.splits[split.casefold()])
        record = record._replace(side=label(row.get("side", "")).casefold(), details=details)
        named_corners = "right" in row and not row.get("box")
        return _Entry(place, record, self._box(row, place, named_corners), named_corners)

    def _source(self, row: dict[str, str]) -> Source:
        name = f"{row['folder']}/{row['path']}" if row.get("folder") else row["path"]
        return locate(self.folder, name, self.suffix)

    def _box(self, row: dict[str, str], place: str, named_corners: bool) -> Box | None:
        if row.get("box"):
            cells = re.split(r"[\s,;]+", row["box"].strip("[]() "))
        else:
            cells = [row.get(side, "") for side in (CORNERS if named_corners else BOX)]
        if not any(cells):
            return None
        require(len(cells) == 4, f"{place}: a box is four numbers: {', '.join(BOX)}. Correct it.")
        left, top, third, fourth = (self.numbers.read(cell, place) for cell in cells)
        return left, top, third, fourth
