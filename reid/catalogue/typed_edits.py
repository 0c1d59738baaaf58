"""What a person meant by the cells that they typed into clusters.csv, as edits."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from reid.catalogue import enrolment, log
from reid.catalogue.events import Edit, SeenGroup, SeenPhoto, id_from
from reid.catalogue.names import fault_of_name
from reid.catalogue.proposals import rejoined
from reid.catalogue.record import Catalogue, Photo
from reid.support import sheets
from reid.support.errors import UserError, require

SOURCE = "clusters.csv"  # What the history says of these edits.


@dataclass
class Row:
    """A row as it stands in the file."""

    place: str  # The file and the line, for messages.
    image: enrolment.Image
    number: int
    name: str
    status: str
    shown: str  # The cell that says how the row was written.
    others: dict[str, str]  # The cells of the columns that are only shown, by their plain names.


@dataclass
class Line:
    """A row, beside how it was written."""

    row: Row
    photo: Photo
    written: str  # It tells one writing of the sheet from another.
    unused: int  # The first number that no group had then.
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

    lines: list[Line] = field(default_factory=list)  # Those to confirm in it.
    name: str | None = None


# By the group's number. A name that is typed for photos in no group stands for itself.
Changes = dict[int | str, _Change]


def edits_of(catalogue: Catalogue, lines: list[Line]) -> list[Edit]:
    """An edit for each group that something was typed for, unless the log has it already."""
    changes = _changes(lines)
    return _Reading(catalogue, lines, changes).edits() if changes else []


def _changes(lines: list[Line]) -> Changes:
    changes: Changes = defaultdict(_Change)
    staying = [line for line in lines if not line.is_moved]
    for line in staying:
        if line.is_renamed and line.row.name:
            _give_name(line, changes)
        elif line.row.status == "confirmed" and not line.was_decided and line.old_number >= 0:
            changes[line.old_number].lines.append(line)
    renamed = {key: change.name for key, change in changes.items()}

    for line in lines:
        if line.is_moved:
            # A moved row may still have its old group's name, whether that is new or not.
            came_along = not line.is_renamed or line.row.name == renamed.get(line.old_number)
            if line.row.name and not came_along:
                _give_name(line, changes)
            else:
                changes[line.row.number].lines.append(line)
    _clear_names(staying, changes)
    return dict(changes)


def _give_name(line: Line, changes: Changes) -> None:
    number, name = line.row.number, line.row.name
    if fault := fault_of_name(name):
        raise UserError(f"{line.row.place}: {fault}")
    change = changes[number if number >= 0 else name]
    require(
        change.name in (None, name),
        f"{line.row.place} calls cluster {number} {name!r}, and another row {change.name!r}. "
        "Give it one name, or give those rows another number.",
    )
    change.name = name
    change.lines.append(line)


def _clear_names(staying: list[Line], changes: Changes) -> None:
    for number, own in _by_number(staying, lambda line: line.old_number).items():
        cleared = [line for line in own if line.old_name and not line.row.name]
        if cleared and not changes.get(number, _Change()).name:
            require(
                len(cleared) == len(own),
                f"{cleared[0].row.place} has no name, but other rows of {number} do. "
                "Clear them all, or none.",
            )
            changes[number].name = ""


def _by_number(lines: list[Line], number_of: Callable[[Line], int]) -> dict[int, list[Line]]:
    found = defaultdict(list)
    for line in lines:
        found[number_of(line)].append(line)
    return dict(found)


class _Reading:
    """Turns the changes of one sheet into edits."""

    def __init__(self, catalogue: Catalogue, lines: list[Line], changes: Changes) -> None:
        self._catalogue = catalogue
        self._changes = changes
        self._id_of = {number: id for id, number in catalogue.numbers().items() if id}
        self._old_names = {line.old_number: line.old_name for line in lines}
        self._was_in = _by_number(lines, lambda line: line.old_number)
        self._is_in = _by_number(lines, lambda line: line.row.number)
        self._bearer = self._bearers_afterwards()

    def edits(self) -> list[Edit]:
        """Those that are not in the log yet, in an order in which no name is ever borne twice."""
        edits = []
        # Typed numbers come first, so that none of them is given to an individual without one.
        for key in sorted(self._changes, key=lambda key: isinstance(key, str)):
            edits += self._edits_for(key, self._changes[key])
        # An edit that names nothing may empty a group, and so free its name for a later one.
        return sorted(edits, key=lambda edit: bool(edit.name))

    def _bearers_afterwards(self) -> dict[str, int]:
        """The number of each name, in small letters. No typed name may be another group's too."""
        bearers = defaultdict(list)
        for number in sorted(self._is_in.keys() - {-1}):
            typed = self._changes.get(number, _Change()).name
            if name := self._old_names.get(number) if typed is None else typed:
                bearers[name.casefold()].append(number)
        for change in self._changes.values():
            if change.name and len(numbers := bearers.get(change.name.casefold(), [])) > 1:
                raise UserError(
                    f"{change.lines[0].row.place}: clusters {' and '.join(map(str, numbers))} are "
                    f"both called {change.name!r}. If they are one individual, give them one "
                    "number; else give them two names."
                )
        return {name: numbers[-1] for name, numbers in bearers.items()}

    def _edits_for(self, key: int | str, change: _Change) -> list[Edit]:
        only_clears_name = isinstance(key, int) and not change.lines
        first = self._was_in[int(key)][0] if only_clears_name else change.lines[0]
        typed = [(line.row.image, line.row.number, line.old_number) for line in change.lines]
        id = id_from("sheet", first.written, key, change.name, typed)
        if log.entry(self._catalogue, id):
            return []
        number = self._bearer.get(key.casefold()) if isinstance(key, str) else key
        if number is None or self._is_new(first, number):
            group = self._new_group(key if number is None else number)
            return [self._edit(id, change, group, number, is_new=True)]
        if number < 0:
            return [self._edit(id, change, None, number, is_new=True)]

        edit = self._edit(id, change, self._id_of[number], number, is_new=False)
        old_name = self._old_names.get(number, "")
        if isinstance(key, str) or change.name in (None, old_name):
            return [replace(edit, name=None)]
        if edit.name and self._bearer.get(old_name.casefold(), number) != number:
            # Another group takes its old name, which must be free by then.
            seen = [self._seen(number)]
            free = Edit(id=f"{id}-free", source=SOURCE, group=edit.group, name="", groups=seen)
            return [free, edit]
        return [edit]

    def _edit(
        self, id: str, change: _Change, group: str | None, number: int | None, is_new: bool
    ) -> Edit:
        """`is_new` is for a target that the sheet did not show: a new individual, or no group."""
        sources = sorted({line.old_number for line in change.lines} - {number, -1})
        merged = [source for source in sources if group and self._has_gone_whole(source, number)]
        anchors = {source: _anchor(self._was_in[source]) for source in sources}
        apart = [
            [line.photo.id, anchor.id]
            for line in change.lines
            if (anchor := anchors.get(line.old_number)) and (is_new or line.was_decided)
        ]
        lines = change.lines + ([] if is_new else self._rejoined(change, group, number))
        seen_groups = merged if is_new or number is None else [number, *merged]
        return Edit(
            id=id,
            source=SOURCE,
            group=group,
            photos=[
                SeenPhoto(line.photo.id, self._id_of.get(line.old_number), line.was_decided)
                for line in lines
            ],
            absorbs=[self._id_of[source] for source in merged],
            name=change.name,
            apart=apart,
            groups=[self._seen(one) for one in seen_groups],
        )

    def _rejoined(self, change: _Change, group: str | None, number: int | None) -> list[Line]:
        """The rows that moved ones had been told from. Typing a number back has to hold."""
        moved = {line.photo.id for line in change.lines if line.is_moved}
        partners = {photo.id for photo in rejoined(self._catalogue, moved, group)}
        partners -= {line.photo.id for line in change.lines}
        if number is None:
            return []
        return [line for line in self._is_in.get(number, []) if line.photo.id in partners]

    def _seen(self, number: int) -> SeenGroup:
        return SeenGroup(self._id_of[number], self._old_names.get(number, ""))

    def _has_gone_whole(self, source: int, target: int | None) -> bool:
        """Whether all of a group's photos went to one other, and it got none back: a merge.

        It may have photos that the sheet does not show, if rows were deleted or it is an old one.
        """
        lines = self._was_in[source]
        if source in self._is_in or {line.row.number for line in lines} != {target}:
            return False
        id = self._id_of[source]
        members = {photo.id for photo in self._catalogue.members(id)}
        is_merged_already = self._catalogue.decisions.survivor(id) != id
        return not is_merged_already and members <= {line.photo.id for line in lines}

    def _is_new(self, line: Line, number: int) -> bool:
        """Whether a typed number founds an individual. A retired one is refused."""
        if number < 0 or number in self._was_in:
            return False
        if number >= line.unused or self._catalogue.is_unused(number):
            return True
        require(
            self._catalogue.groups("number = ? AND size > 0", number),
            f"{line.row.place}: the number {number} is retired, and is never used again. For a new "
            f"individual, type {max(line.unused, self._catalogue.unused_number)}.",
        )
        return False

    def _new_group(self, key: int | str) -> str:
        """A new individual's id. It stays the same if the sheet is saved again with more rows."""
        lines = self._changes[key].lines
        ids = [id_from("sheet", line.written, key, line.row.image) for line in lines]
        group = next((id for id in ids if self._catalogue.group(id)), ids[0])
        self._catalogue.number_of(group, wanted=key if isinstance(key, int) else None)
        return group


def _anchor(lines: list[Line]) -> Photo | None:
    """The photo that best stands for those of a group's rows that stay in it."""
    staying = [line.photo for line in lines if not line.is_moved]
    return max(staying, key=lambda photo: (photo.decided, photo.typical), default=None)
