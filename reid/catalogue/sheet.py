"""clusters.csv: writing the catalogue as a sheet, and turning what is typed into it into events.

Each row has a `shown` cell that says how the row was written. So typed cells can be told from the
others, even in a sheet that somebody kept open while the catalogue went on.
"""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import get_args

from reid.catalogue import enrolment
from reid.catalogue.admission import require_no_clash
from reid.catalogue.answer_files import whole_number
from reid.catalogue.decisions import Kind
from reid.catalogue.details import ListedColumns
from reid.catalogue.events import signed
from reid.catalogue.merging import take
from reid.catalogue.record import Catalogue, Status
from reid.catalogue.typed_edits import Line, Row, edits_of
from reid.support import sheets
from reid.support.console import log as messages
from reid.support.delimited import open_sheet
from reid.support.errors import UserError, require

SHEET = "clusters.csv"
HEADER = [
    *("row", "path", "cluster", "name", "content", "new", "placed_by", "identity"),
    *("status", "shown"),
]
_OWN_COLUMNS = set(map(sheets.plain_name, HEADER))
# The catalogue's revision and first unused number; then the row's number, who placed it, its name.
_SHOWN = re.compile(r"(r\d+n(\d+))\|(-?\d+)\|([pm])\|(.*)", re.DOTALL)


def listing(number: int, decided: bool, name: str) -> str:
    """The part of a `shown` cell that belongs to the photo."""
    return f"{number}|{'p' if decided else 'm'}|{name}"


def write_sheet(catalogue: Catalogue, path: Path, row_of: Mapping[int, int] | None = None) -> None:
    """`row_of` has the cell `row` of the photos that lead, in their order. The others follow."""
    with catalogue.transaction():
        photos = {photo.id: photo for photo in catalogue.photos()}
        groups = {group.id: group for group in catalogue.groups()}
        tied = {photo for pair in catalogue.decisions.pairs(Kind.TIE) for photo in pair}
        written = f"r{catalogue.revision}n{catalogue.unused_number}"
    row_of = row_of or {}
    extra = ListedColumns(photos.values(), HEADER)
    rows, changed = [], []
    for photo in map(photos.__getitem__, [*row_of, *sorted(photos.keys() - row_of.keys())]):
        group = groups.get(photo.group_id or "")
        number, name = (group.number, group.name) if group else (-1, "")
        listed = listing(number, photo.decided, name)
        placed_by = "person" if photo.decided or photo.id in tied else "model"
        cells = [photo.path, number, name, photo.content, int(photo.waiting), placed_by]
        cells += [photo.identity, photo.status, f"{written}|{listed}", *extra.cells(photo)]
        rows.append([row_of.get(photo.id, ""), *cells])
        if listed != photo.listed:
            changed.append((listed, photo.id))
    sheets.write_csv(path, HEADER + extra.header, rows)
    with catalogue.transaction():  # For a sheet from which somebody deletes the column `shown`.
        catalogue.database.run_many("UPDATE photos SET listed = ? WHERE id = ?", changed)
        catalogue.database.set_fact("sheet", written)


def read_sheet(path: Path) -> list[Row]:
    sheet = open_sheet(path, "cluster", "Restore it, or delete it to have it written again.")
    columns, rows = [sheets.plain_name(name) for name in sheet.header], []
    for place, cells in sheet.body():
        cell = defaultdict(str, zip(columns, cells, strict=True))
        row = Row(
            place,
            enrolment.Image(cell["path"], cell["content"]),
            whole_number(cell["cluster"], place),
            sheets.composed(cell["name"]),
            cell["status"].casefold(),
            cell["shown"],
            {name: text for name, text in cell.items() if name not in _OWN_COLUMNS},
        )
        require(
            row.status in ("", *get_args(Status)),
            f"{place}: the status {cell['status']!r} is not known. Type confirmed, or leave it.",
        )
        if "name" not in columns and (shown := _SHOWN.fullmatch(row.shown)):
            row.name = shown[5]  # Deleting the column clears no name.
        rows.append(row)
    return rows


def take_sheet(catalogue: Catalogue, path: Path) -> None:
    """Add an event for each group that something was typed for. Each counts once."""
    with catalogue.transaction():
        lines = _lines(catalogue, read_sheet(path))
        _warn_of_unread_edits(catalogue, lines)
        _warn_of_resaved_names(path, lines)
        edits = edits_of(catalogue, lines)
        for edit in edits:
            require_no_clash(catalogue, edit)
            take(catalogue, signed(edit))
        if edits:
            catalogue.database.set_fact("typed", catalogue.database.fact("typed", 0) + len(edits))


def typed_count(catalogue: Catalogue) -> int:
    """How many edits have been taken from sheets so far. A page announces each rise."""
    return catalogue.database.fact("typed", 0)


def _lines(catalogue: Catalogue, rows: list[Row]) -> list[Line]:
    photos = {photo.id: photo for photo in catalogue.photos()}
    last_written, lines = catalogue.database.fact("sheet", "r0n0"), []
    numbers = set(catalogue.numbers().values())
    for row, id in zip(rows, enrolment.find(catalogue, [row.image for row in rows]), strict=True):
        if id is None:
            raise UserError(
                f"{row.place} names a photo that the catalogue lacks. Restore or delete it."
            )
        photo = photos[id]
        if not row.shown and photo.listed is None:  # No sheet has listed it yet.
            continue
        shown = _SHOWN.fullmatch(row.shown or f"{last_written}|{photo.listed}")
        if shown is None or int(shown[3]) not in numbers:
            raise UserError(
                f"{row.place}: its cell `shown` was changed, or is from another catalogue. "
                "Restore it, or empty it."
            )
        written, unused, number, by, name = shown.groups()
        line = Line(
            row,
            photo,
            written=written,
            unused=int(unused),
            old_number=int(number),
            was_decided=by == "p",
            old_name=name,
        )
        lines.append(line)
    return lines


def _warn_of_unread_edits(catalogue: Catalogue, lines: list[Line]) -> None:
    """The side and the user's own columns belong to the list, and are only shown here."""
    listed = ListedColumns(catalogue.photos(), HEADER)
    keys = [sheets.plain_name(name) for name in listed.header]
    for line in lines:
        for name, key, stored in zip(listed.header, keys, listed.cells(line.photo), strict=True):
            typed = line.row.others.get(key, stored)
            if typed.split() != stored.split():
                messages.warning(
                    f"{line.row.place} has {typed!r} under {name}, and the catalogue {stored!r}. "
                    "That column is not read back. Change it in your list, and give that again."
                )
                return


def _warn_of_resaved_names(path: Path, lines: list[Line]) -> None:
    resaved = {
        f"{line.old_name!r} to {line.row.name!r}": None
        for line in lines
        if not line.is_moved and not line.is_renamed and line.row.name != line.old_name
    }
    if resaved:
        messages.warning(
            f"{path} changes {len(resaved):,} name(s) as a spreadsheet does unasked, such as "
            f"{next(iter(resaved))}. The names are kept. If you meant it, rename on the page."
        )
