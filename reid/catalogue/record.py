"""A catalogue's photos and groups: people's decisions, over the model's proposals.

A *group* is some photos that are shown together under one number. It is an *individual* once a
person has confirmed a photo in it. No number is ever given to a second group.
"""

import dataclasses
import functools
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from reid.catalogue.database import Database, readable
from reid.catalogue.decisions import Decisions, Kind
from reid.catalogue.events import SeenGroup, SeenPhoto, id_from

Status = Literal["confirmed", "proposed", "unplaced"]


@dataclass(slots=True)
class Photo:
    id: int
    path: str
    content: str  # A hash, by which it is known after a rename; empty if there is none.
    camera: str
    identity: str  # As the data spells it. It is shown, and binds nothing.
    time: str | None  # None until its tags have been read, and empty if they give no time.
    latitude: float | None
    longitude: float | None
    batch: int  # 0 for the first folder, and one more for each later addition.
    missing: bool  # Whether its file is gone, or now holds another picture.
    track: int | None
    first_frame: int | None  # The part of its track that it stands for.
    last_frame: int | None
    first_second: float | None
    last_second: float | None
    considered: bool  # Whether the model has looked for its place yet.
    proposed: str | None
    typical: float  # Its similarity to the mean of its side of its group.
    group_id: str | None  # Where it is shown: by a person's decision, or else as proposed.
    decided: bool
    listed: str | None  # How clusters.csv last showed it.
    side: str
    details_json: str  # The user's own columns; see `details`.

    @property
    def details(self) -> dict[str, str]:
        """The text of each of the user's own columns, by its name."""
        return json.loads(self.details_json)

    @property
    def status(self) -> Status:
        if self.group_id is None:
            return "unplaced"
        return "confirmed" if self.decided else "proposed"

    @property
    def waiting(self) -> bool:
        """Whether it came after the first folder, and nobody has looked at it yet."""
        return self.batch > 0 and not self.decided

    def seen(self) -> SeenPhoto:
        return SeenPhoto(self.id, self.group_id, bool(self.decided))


@dataclass(slots=True)
class Group:
    id: str
    number: int
    name: str
    size: int
    confirmed: int  # How many of its photos are.

    @property
    def is_held(self) -> bool:
        """Whether a person has had a hand in it. Regrouping then leaves it alone."""
        return bool(self.confirmed or self.name)

    @property
    def title(self) -> str:
        return self.name or f"Group {self.number}"

    def seen(self) -> SeenGroup:
        return SeenGroup(self.id, self.name, self.size)


@dataclass
class Change:
    """What differs in the way that a catalogue is shown."""

    photos: dict[int, Photo] = dataclasses.field(default_factory=dict)  # As they were before.
    names: set[str] = dataclasses.field(default_factory=set)  # Those that a group newly shows.


_PHOTO_COLUMNS = ", ".join(field.name for field in dataclasses.fields(Photo))


class Catalogue:
    """Reads the state, and stores proposals. People's events go in through `log.append`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.decisions = Decisions(database)
        self.transaction = database.transaction

    @property
    def revision(self) -> int:
        """It grows with every change, so a page can tell when to catch up."""
        return self.database.fact("revision", 0)

    def note_change(self) -> None:
        self.database.set_fact("revision", self.revision + 1)

    @property
    def is_untouched(self) -> bool:
        return self.database.value("SELECT 1 FROM events LIMIT 1") is None

    def photos(self, where: str = "1 ORDER BY id", *values: object) -> list[Photo]:
        """All photos, or those that an SQL condition selects."""
        rows = self.database.run(f"SELECT {_PHOTO_COLUMNS} FROM photos WHERE {where}", *values)
        return [
            Photo(id, readable(path), content, readable(camera), readable(identity), *rest)
            for id, path, content, camera, identity, *rest in rows
        ]

    def photos_by_id(self, ids: Iterable[int]) -> dict[int, Photo]:
        """Those of these photos that exist."""
        found = self.photos("id IN (SELECT value FROM json_each(?))", json.dumps(list(ids)))
        return {photo.id: photo for photo in found}

    def photo(self, id: int) -> Photo:
        return self.photos("id = ?", id)[0]

    def members(self, group: str | None) -> list[Photo]:
        """The confirmed first, and the most typical first among those alike."""
        return self.photos("group_id IS ? ORDER BY decided DESC, typical DESC, id", group)

    def groups(self, where: str = "size > 0 ORDER BY number", *values: object) -> list[Group]:
        """The groups that have photos, or those that an SQL condition selects."""
        sql = f"SELECT id, number, name, size, confirmed FROM groups WHERE {where}"
        return [Group(*row) for row in self.database.run(sql, *values)]

    def group(self, id: str | None) -> Group | None:
        return next(iter(self.groups("id = ?", id)), None)

    def bearers(self, name: str) -> list[Group]:
        """The groups that have photos and this name, in capitals or not."""
        return self.groups("caseless_name = ? AND size > 0 ORDER BY number", name.casefold())

    def numbers(self) -> dict[str | None, int]:
        """The number of every group by its id, and −1 for None."""
        return {None: -1} | dict(self.database.run("SELECT id, number FROM groups"))

    @property
    def unused_number(self) -> int:
        highest = self.database.value("SELECT max(number) FROM groups")
        return max(0 if highest is None else highest + 1, self.database.fact("unused", 0))

    def number_of(self, group: str, wanted: int | None = None) -> int:
        """A group's number. A group that has none gets the `wanted` one, if that was never used."""
        number = self.database.value("SELECT number FROM groups WHERE id = ?", group)
        if number is None:
            number = wanted if wanted is not None and self.is_unused(wanted) else self.unused_number
            self.database.run("INSERT INTO groups (id, number) VALUES (?, ?)", group, number)
        return number

    def is_unused(self, number: int) -> bool:
        # Numbers below the fact `unused` were given before groups had ids.
        is_taken = self.database.value("SELECT 1 FROM groups WHERE number = ?", number)
        return not is_taken and number >= self.database.fact("unused", 0)

    def number_for(self, origin: str) -> int:
        """A lasting number for something that has no photo, such as a track without a kept box."""
        return self.number_of(id_from("origin", origin))

    def new_group(self, photos: Iterable[Photo]) -> str:
        """Its id follows from its photos, so the same run on the same photos gives the same ids."""
        group = id_from(self.unused_number, [photo.content or photo.path for photo in photos])
        self.number_of(group)
        return group

    def features(self, photos: Iterable[int] | None = None) -> dict[int, np.ndarray]:
        """By photo, for those that have some. All are of the model in the fact `model`."""
        if photos is None:
            rows = self.database.run("SELECT * FROM features")
        else:
            sql = "SELECT * FROM features WHERE photo IN (SELECT value FROM json_each(?))"
            rows = self.database.run(sql, json.dumps(list(photos)))
        return {photo: np.frombuffer(data, "<f2").astype(np.float32) for photo, data in rows}

    def keep_features(self, features: Mapping[int, np.ndarray]) -> None:
        """By photo. They must be of the model in the fact `model`."""
        rows = [(photo, row.astype("<f2").tobytes()) for photo, row in features.items()]
        self.database.run_many("REPLACE INTO features VALUES (?, ?)", rows)

    def propose(self, groups: Mapping[int, str | None]) -> None:
        """Store the model's group for some photos. A decided photo stays where it is shown."""
        with self.transaction():
            sql = "UPDATE photos SET proposed = ? WHERE id = ?"
            self.database.run_many(sql, [(group, photo) for photo, group in groups.items()])
            self._show(groups, renamed=set())

    def catch_up(self) -> Change:
        """Show the decisions that have changed."""
        photos: set[int] = set()
        renamed: set[str] = set()
        for kind, key in self.decisions.changed:
            if kind == Kind.PLACE:
                photos.add(key)
            elif kind == Kind.NAME:
                renamed.add(key)
            elif kind == Kind.MERGED:
                photos.update(self.decisions.confirmed_in(key))
                for part in self.decisions.family(key):
                    sql = "SELECT id FROM photos WHERE proposed = ?"
                    photos.update(self.database.column(sql, part))
        self.decisions.changed.clear()
        return self._show(photos, renamed)

    def _show(self, photos: Iterable[int], renamed: set[str]) -> Change:
        """Work out again where these photos are shown, and the rows of the groups concerned."""
        survivor = functools.cache(self.decisions.survivor)
        change, groups, rows = Change(), set(renamed), []
        for photo in self.photos_by_id(photos).values():
            place = self.decisions.get(Kind.PLACE, photo.id)
            decided = place is not None
            group = survivor(place if decided else photo.proposed) or None
            if (group, decided) != (photo.group_id, photo.decided):
                rows.append((group, decided, photo.id))
                groups.update(filter(None, (group, photo.group_id)))
                change.photos[photo.id] = photo
        self.database.run_many("UPDATE photos SET group_id = ?, decided = ? WHERE id = ?", rows)
        for id in sorted(groups):
            if name := self._show_group(id):
                change.names.add(name)
        self.note_change()
        return change

    def _show_group(self, id: str) -> str:
        """Bring a group's row up to date. Returns its name, if it did not show that before."""
        self.number_of(id)
        name = self.decisions.name_of(id)
        had_name = self.groups("id = ? AND name = ? AND size > 0", id, name)
        self.database.run(
            """UPDATE groups SET name = ?, caseless_name = ?, (size, confirmed) =
            (SELECT count(*), total(decided) FROM photos WHERE group_id = groups.id)
            WHERE id = ?""",
            *(name, name.casefold(), id),
        )
        return "" if had_name else name
