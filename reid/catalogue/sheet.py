"""clusters.csv: writing the catalogue as a sheet, and turning what is typed into it into events.

Each row has a `shown` cell that says how the row was written. So typed cells can be told from the
others, even in a sheet that somebody kept open while the catalogue went on.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from reid.catalogue import enrolment, log
from reid.catalogue.answer_files import whole_number
from reid.catalogue.decisions import Kind
from reid.catalogue.events import Edit, SeenGroup, SeenPhoto, id_from, signed
from reid.catalogue.merging import take
from reid.catalogue.record import Catalogue, Photo
from reid.support import sheets
from reid.support.console import log as messages
from reid.support.delimited import open_sheet
from reid.support.errors import UserError, require

SHEET = "clusters.csv"
HEADER = [
    *("row", "path", "cluster", "name", "content", "new", "placed_by", "identity"),
    *("status", "shown"),
]
# The catalogue's revision and first unused number; then the row's number, who placed it, its name.
_SHOWN = re.compile(r"(r\d+n(\d+))\|(-?\d+)\|([pm])\|(.*)", re.DOTALL)


def listing(number: int, decided: bool, name: str) -> str:
    """The part of a `shown` cell that belongs to the photo."""
    return f"{number}|{'p' if decided else 'm'}|{name}"


def write_sheet(catalogue: Catalogue, path: Path, first: Sequence[int] = ()) -> None:
    """The photos `first` lead in that order, and `row` counts them. The others follow."""
    with catalogue.transaction():
        photos = {photo.id: photo for photo in catalogue.photos()}
        groups = {group.id: group for group in catalogue.groups()}
        tied = {photo for pair in catalogue.decisions.pairs(Kind.TIE) for photo in pair}
        written = f"r{catalogue.revision}n{catalogue.unused_number}"
    row_of = {id: row for row, id in enumerate(first)}
    rows, changed = [], []
    for photo in map(photos.__getitem__, [*row_of, *sorted(photos.keys() - row_of.keys())]):
        group = groups.get(photo.group_id or "")
        number, name = (group.number, group.name) if group else (-1, "")
        listed = listing(number, photo.decided, name)
        placed_by = "person" if photo.decided or photo.id in tied else "model"
        cells = [photo.path, number, name, photo.content, int(photo.waiting), placed_by]
        shown = f"{written}|{listed}"
        rows.append([row_of.get(photo.id, ""), *cells, photo.identity, photo.status, shown])
        if listed != photo.listed:
            changed.append((listed, photo.id))
    sheets.write_csv(path, HEADER, rows)
    with catalogue.transaction():  # For a sheet from which somebody deletes the column `shown`.
        catalogue.database.run_many("UPDATE photos SET listed = ? WHERE id = ?", changed)
        catalogue.database.set_fact("sheet", written)


@dataclass
class Row:
    """A row as it stands in the file."""

    place: str
    image: enrolment.Image
    number: int
    name: str
    status: str
    shown: str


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
        )
        if "name" not in columns and (shown := _SHOWN.fullmatch(row.shown)):
            row.name = shown[5]  # Deleting the column clears no name.
        rows.append(row)
    return rows


@dataclass
class _Line:
    """A row, beside how it was written."""

    row: Row
    photo: Photo
    written: str
    unused: int
    old_number: int
    was_decided: bool
    old_name: str

    @property
    def is_moved(self) -> bool:
        return self.row.number != self.old_number

    @property
    def is_renamed(self) -> bool:
        return not sheets.is_resaved(self.row.name, self.old_name)


@dataclass
class _Change:
    """All that was typed for one group."""

    lines: list[_Line] = field(default_factory=list)  # Those to confirm in it.
    name: str | None = None


def take_sheet(catalogue: Catalogue, path: Path) -> None:
    """Add an event for each group that something was typed for. Each counts once."""
    with catalogue.transaction():
        lines = _lines(catalogue, read_sheet(path))
        _warn_of_resaved_names(path, lines)
        changes = _changes(lines)
        if changes:
            for edit in _edits(catalogue, lines, changes):
                take(catalogue, signed(edit))


def _lines(catalogue: Catalogue, rows: list[Row]) -> list[_Line]:
    photos = {photo.id: photo for photo in catalogue.photos()}
    last_written, lines = catalogue.database.fact("sheet", "r0n0"), []
    for row, id in zip(rows, enrolment.find(catalogue, [row.image for row in rows]), strict=True):
        require(
            id is not None,
            f"{row.place} names a photo that the catalogue lacks. Restore or delete it.",
        )
        photo = photos[id]  # type: ignore[index]
        if not row.shown and photo.listed is None:  # No sheet has listed it yet.
            continue
        shown = _SHOWN.fullmatch(row.shown or f"{last_written}|{photo.listed}")
        require(shown, f"{row.place}: its cell `shown` was changed. Restore it, or empty it.")
        assert shown is not None
        written, unused, number, by, name = shown.groups()
        lines.append(_Line(row, photo, written, int(unused), int(number), by == "p", name))
    return lines


def _warn_of_resaved_names(path: Path, lines: list[_Line]) -> None:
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


def _changes(lines: list[_Line]) -> dict[int | str, _Change]:
    """By the group's number. A name that is typed for photos in no group stands for itself."""
    changes: dict[int | str, _Change] = defaultdict(_Change)

    def give_name(line: _Line) -> None:
        number, name = line.row.number, line.row.name
        change = changes[number if number >= 0 else name]
        require(
            change.name in (None, name),
            f"{line.row.place} calls cluster {number} {name!r}, and another row {change.name!r}. "
            "Give it one name, or give those rows another number.",
        )
        change.name = name
        change.lines.append(line)

    staying = defaultdict(list)
    for line in lines:
        if line.is_moved:
            continue
        staying[line.old_number].append(line)
        if line.is_renamed and line.row.name:
            give_name(line)
        elif line.row.status == "confirmed" and not line.was_decided and line.old_number >= 0:
            changes[line.old_number].lines.append(line)
    renamed = {key: change.name for key, change in changes.items()}

    for line in lines:
        if line.is_moved:
            # A moved row may still have its old group's name, whether that is new or not.
            came_along = not line.is_renamed or line.row.name == renamed.get(line.old_number)
            if line.row.name and not came_along:
                give_name(line)
            else:
                changes[line.row.number].lines.append(line)

    for number, own in staying.items():
        cleared = [line for line in own if line.old_name and not line.row.name]
        if cleared and not changes.get(number, _Change()).name:
            require(
                len(cleared) == len(own),
                f"{cleared[0].row.place} has no name, but other rows of {number} do. "
                "Clear them all, or none.",
            )
            changes[number].name = ""
    return dict(changes)


def _edits(
    catalogue: Catalogue, lines: list[_Line], changes: dict[int | str, _Change]
) -> list[Edit]:
    id_of = {number: id for id, number in catalogue.numbers().items()}
    old_names = {line.old_number: line.old_name for line in lines}
    was_in, is_in = defaultdict(list), defaultdict(list)
    for line in lines:
        was_in[line.old_number].append(line)
        is_in[line.row.number].append(line)
    names = _names_afterwards(old_names, is_in, changes)
    bearer = {name: number for number, name in names.items()}

    edits = []
    for key, change in changes.items():
        number = bearer.get(key) if isinstance(key, str) else key  # None for a new name.
        first = (change.lines or was_in[key])[0]
        typed = [(line.row.image, line.row.number, line.old_number) for line in change.lines]
        id = id_from("sheet", first.written, key, change.name, typed)
        if log.entry(catalogue, id):
            continue
        is_new = number is None or _is_new(catalogue, first, number, was_in)
        if is_new:
            group = id_from("sheet", first.written, key, first.row.image)
            catalogue.number_of(group, wanted=number)
        else:
            group = id_of[number]

        sources = {line.old_number for line in change.lines} - {number, -1}
        # A group whose rows have all gone to one other, and that gets none back, is merged.
        merged = [
            source
            for source in sorted(sources)
            if group
            and not is_in[source]
            and {line.row.number for line in was_in[source]} == {number}
        ]
        apart = [
            [line.photo.id, anchor]
            for line in change.lines
            if line.old_number in sources and (is_new or group is None or line.was_decided)
            if (anchor := _anchor(was_in[line.old_number])) is not None
        ]
        seen_groups = merged if is_new or group is None else [number, *merged]
        name = change.name if change.name != old_names.get(number, "") or is_new else None
        if name is not None and not is_new and old_names.get(number) in bearer:
            # Another group takes its old name, which must be free by then.
            seen = [SeenGroup(id_of[number], old_names[number])]
            edits.insert(0, Edit(id=f"{id}-free", source=SHEET, group=group, name="", groups=seen))
        edits.append(
            Edit(
                id=id,
                source=SHEET,
                group=group,
                photos=[
                    SeenPhoto(line.photo.id, id_of.get(line.old_number), line.was_decided)
                    for line in change.lines
                ],
                absorbs=[id_of[source] for source in merged],
                name=name,
                apart=apart,
                groups=[SeenGroup(id_of[one], old_names.get(one, "")) for one in seen_groups],
            )
        )
    # An edit that names nothing may empty a group, and so free its name for a later one.
    return sorted(edits, key=lambda edit: bool(edit.name))


def _names_afterwards(
    old_names: dict[int, str], is_in: dict[int, list[_Line]], changes: dict[int | str, _Change]
) -> dict[int, str]:
    """The name of each group that keeps some rows. No typed name may be another group's too."""
    typed = {key: change.name for key, change in changes.items() if change.name is not None}
    names = {number: typed.get(number, old_names.get(number)) for number in is_in if number >= 0}
    bearers = defaultdict(list)
    for number, name in sorted(names.items()):
        bearers[name].append(number)
    for key, name in typed.items():
        if name and len(bearers[name]) > 1:
            raise UserError(
                f"{changes[key].lines[0].row.place}: clusters "
                f"{' and '.join(map(str, bearers[name]))} are both called {name!r}. "
                "If they are one individual, give them one number; else give them two names."
            )
    return {number: name for number, name in names.items() if name}


def _is_new(catalogue: Catalogue, line: _Line, number: int, was_in: dict[int, list[_Line]]) -> bool:
    """Whether a typed number founds an individual. One that was used and is empty is refused."""
    if number < 0 or was_in.get(number):
        return False
    if number >= line.unused or catalogue.is_unused(number):
        return True
    require(
        catalogue.groups("number = ? AND size > 0", number),
        f"{line.row.place}: the number {number} is retired, and is never used again. For a new "
        f"individual, type {max(line.unused, catalogue.unused_number)}.",
    )
    return False


def _anchor(lines: list[_Line]) -> int | None:
    """The photo that best stands for those of a group's rows that stay in it."""
    staying = [line.photo for line in lines if not line.is_moved]
    return max(staying, key=lambda photo: (photo.decided, photo.typical)).id if staying else None
