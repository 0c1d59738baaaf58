"""The state that the log folds into: all that people have decided, and nothing of the model's.

It is a few maps, kept in one table. Each write notes the value that it overwrote, so the state can
go back to what it was before any event.
"""

import json
from collections.abc import Iterable
from enum import StrEnum
from typing import Any, overload

from reid.catalogue.database import Database

REMOVED = ""  # The place of a photo that a person took out of all groups.
_CIRCLE = "its merges go round in a circle"  # No log folds into that.


class Kind(StrEnum):
    PLACE = "place"  # photo → the group that it is confirmed in, or REMOVED
    NAME = "name"  # group → its name
    MERGED = "merged"  # group → the group that absorbed it
    TIE = "tie"  # Pairs of photos that an answer says are one individual.
    APART = "apart"  # Pairs of photos that an answer or an edit says are two.
    IGNORED = "ignored"  # event → why it could not take effect
    SETTLED = "settled"  # conflict → the event that settled it


class Decisions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.position = 0  # In the log, of the event that is being applied.
        self.changed: set[tuple[str, Any]] = set()  # (kind, key), until a reader clears it.

    def get(self, kind: Kind, key: object) -> Any:
        sql = "SELECT value FROM decisions WHERE kind = ? AND key = ?"
        return self._database.value(sql, kind, key)

    def keys_with(self, kind: Kind, value: object) -> list[Any]:
        sql = "SELECT key FROM decisions WHERE kind = ? AND value = ? ORDER BY key"
        return self._database.column(sql, kind, value)

    def items(self, kind: Kind) -> dict[Any, Any]:
        return dict(self._database.run("SELECT key, value FROM decisions WHERE kind = ?", kind))

    def set(self, kind: Kind, key: object, value: object) -> None:
        """A value of None deletes the key."""
        before = self.get(kind, key)
        if before != value:
            sql = "INSERT INTO overwritten VALUES (?, ?, ?, ?)"
            self._database.run(sql, self.position, kind, key, before)
            self._write(kind, key, value)

    def rewind(self, position: int) -> None:
        """Go back to the state before the event at this position."""
        sql = """SELECT kind, key, value FROM overwritten WHERE position >= ?
            ORDER BY position DESC, rowid DESC"""
        for kind, key, before in self._database.run(sql, position):
            self._write(kind, key, before)
        self._database.run("DELETE FROM overwritten WHERE position >= ?", position)

    def _write(self, kind: str, key: object, value: object) -> None:
        if value is None:
            self._database.run("DELETE FROM decisions WHERE kind = ? AND key = ?", kind, key)
        else:
            self._database.run("REPLACE INTO decisions VALUES (?, ?, ?)", kind, key, value)
        self.changed.add((kind, key))

    # A pair is stored once from each side, as "a b" → a, so that `keys_with` finds the partners.

    def set_pair(self, kind: Kind, a: int, b: int, holds: bool = True) -> None:
        self.set(kind, f"{a} {b}", a if holds else None)
        self.set(kind, f"{b} {a}", b if holds else None)

    def partners(self, kind: Kind, photo: int) -> list[int]:
        return [int(key.split()[1]) for key in self.keys_with(kind, photo)]

    def pairs_from(self, kind: Kind, photos: Iterable[int]) -> list[tuple[int, int]]:
        """Each of these photos with each of its partners."""
        sql = """SELECT decisions.value, decisions.key FROM json_each(?2) AS photos
            CROSS JOIN decisions INDEXED BY decisions_by_value
            WHERE kind = ?1 AND decisions.value = photos.value"""
        rows = self._database.run(sql, kind, json.dumps(list(set(photos))))
        return sorted((photo, int(key.split()[1])) for photo, key in rows)

    def pairs(self, kind: Kind) -> list[tuple[int, int]]:
        both_ways = [(a, int(key.split()[1])) for key, a in self.items(kind).items()]
        return sorted((a, b) for a, b in both_ways if a < b)

    @overload
    def survivor(self, group: str) -> str: ...
    @overload
    def survivor(self, group: None) -> None: ...
    def survivor(self, group: str | None) -> str | None:
        """The group that this one is now part of, after any merges. None stays None."""
        passed = {group}
        while group and (absorber := self.get(Kind.MERGED, group)):
            if absorber in passed:
                raise self._database.damage(_CIRCLE)
            passed.add(absorber)
            group = absorber
        return group

    def family(self, group: str) -> list[str]:
        """A group, and all that were merged into it."""
        found = [group]
        for member in found:
            absorbed = self.keys_with(Kind.MERGED, member)
            if group in absorbed:
                raise self._database.damage(_CIRCLE)
            found += absorbed
        return found

    def individual_of(self, photo: int) -> str | None:
        """The group that a photo is confirmed in."""
        return self.survivor(self.get(Kind.PLACE, photo)) or None

    def confirmed_in(self, group: str) -> list[int]:
        return [photo for part in self.family(group) for photo in self.keys_with(Kind.PLACE, part)]

    def name_of(self, group: str) -> str:
        return self.get(Kind.NAME, group) or ""

    def known_with(self, photo: int) -> list[int]:
        """A photo, and all that people have said show the same individual."""
        individual = self.individual_of(photo)
        return self.confirmed_in(individual) if individual else self.tied_with(photo)

    def tied_with(self, photo: int) -> list[int]:
        """A photo, and all that chains of "same" connect it to."""
        found, seen = [photo], {photo}
        for member in found:
            more = [other for other in self.partners(Kind.TIE, member) if other not in seen]
            found += more
            seen.update(more)
        return found
