"""The user's own columns of a list, such as sex and observer, which travel with its images."""

import functools
import itertools
from typing import NamedTuple

from reid.data.list_columns import LABELS, Columns
from reid.data.list_layout import Layout
from reid.data.records import Details
from reid.support.rows import require_none_lost
from reid.support.sheets import plain_name


class _Export(NamedTuple):
    """A list that we write. Its columns say what a catalogue concluded, and are no details."""

    signs: set[str]  # The columns by which it is known.
    more: set[str]


_CLUSTERS = {"row", "cluster", "name", "content", "new", "placed by", "identity", "status", "shown"}
_EXPORTS = (
    _Export({"cluster", "content"}, _CLUSTERS),
    _Export({"cluster", "shown"}, _CLUSTERS),
    _Export({"positives", "content"}, {"row", "name"}),
    _Export({"individual", "name", "time", "camera", "latitude", "longitude", "status"}, set()),
)
_RENAMED = "listed "  # An export puts this before a user's column that is named like its own.
# These often give the side, but as often something else, so they are not read as it unasked.
_MAYBE_SIDES = ("orientation", "view", "aspect")
_REMEMBERED = 1 << 16  # Rows and cells that later ones may share. It was chosen by hand.


class OwnColumns:
    """Gives each row its details. An empty cell is kept, so that it clears an earlier text."""

    def __init__(self, layout: Layout, columns: Columns) -> None:
        self._layout, self._columns = layout, columns
        self._names = _names_of(layout.names, columns.others) if layout.has_header else {}
        self._nameless = [at for at in columns.others if not layout.names[at]]
        self._filled_but_nameless: set[int] = set()
        # Such columns have few different texts, so a million rows share the same few tuples.
        self._shared = functools.lru_cache(_REMEMBERED)(lambda equal: equal)

    def read(self, cells: list[str], place: str) -> Details:
        self._filled_but_nameless.update(at for at in self._nameless if cells[at])
        require_none_lost(place, (cells[at] for at in self._names))
        pairs = (self._shared((name, cells[at])) for at, name in self._names.items())
        return self._shared(tuple(pairs))

    def notes(self) -> list[str]:
        """What became of the columns, after the last row."""
        layout, ours = self._layout, self._columns.ours
        notes = []
        if "side" in ours:
            notes.append(
                f"The column {layout.names[ours['side']]} says which side of an individual each "
                "image shows. If it does not, set dataset.sides=false."
            )
        elif maybe := [name for name in self._names.values() if plain_name(name) in _MAYBE_SIDES]:
            notes.append(
                f"If the column {maybe[0]} says which side of an individual each image shows, "
                f"set dataset.columns.side={maybe[0]}."
            )
        if self._filled_but_nameless:
            numbers = ", ".join(str(at + 1) for at in sorted(self._filled_but_nameless))
            notes.append(f"Did not read the column(s) {numbers}, which have no name in the header.")
        if self._names:
            kept = ", ".join(self._names.values())
            notes.append(f"Kept {kept} as text, for the catalogue.{self._how_to_map('NAME')}")
        elif self._columns.others and not layout.has_header:
            unread = [layout.names[at] for at in self._columns.others]
            notes.append(f"Did not read {', '.join(unread)}.{self._how_to_map(unread[0])}")
        return notes

    def _how_to_map(self, example: str) -> str:
        free = [ours for ours in LABELS if ours not in self._columns.ours]
        if not free:
            return ""
        return f" If one is the {free[0]}, give dataset.columns.{free[0]}={example}."


def _names_of(header: list[str], others: list[int]) -> dict[int, str]:
    """By position, the names of the columns that travel."""
    present = set(map(plain_name, header))
    exported: set[str] = set()
    for export in _EXPORTS:
        if export.signs <= present:
            exported |= export.signs | export.more | {"path"}
    names: dict[int, str] = {}
    for at in others:
        name = " ".join(header[at].split())  # A header's cell may be wrapped by hand.
        if not name or plain_name(name) in exported:
            continue
        if plain_name(name.removeprefix(_RENAMED)) in exported:
            name = name.removeprefix(_RENAMED)
        # Two columns may have one name, and both are kept.
        spellings = itertools.chain([name], (f"{name} {n}" for n in itertools.count(2)))
        names[at] = next(free for free in spellings if free not in names.values())
    return names
