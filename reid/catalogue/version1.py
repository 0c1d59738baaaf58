"""What earlier releases stored, as events: catalogue.sqlite, a bare clusters.csv, a page's file.

Version 1 kept each photo's number and who had placed it, and no replayable log. The ids made here
follow from the contents alone, so two copies that are migrated apart can still be merged.
"""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from reid.catalogue import enrolment, log
from reid.catalogue.answer_files import AnswerFile, whole_number
from reid.catalogue.answers import VERSION_1, images_named, take_answers
from reid.catalogue.database import Database, readable
from reid.catalogue.enrolment import Image
from reid.catalogue.events import Edit, Event, Naming, SeenPhoto, Undo, Verdict, as_word, id_from
from reid.catalogue.proposals import rejoined
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.sheet import listing, read_sheet
from reid.constraints.answers import Answer
from reid.support.errors import one_of, require

_TABLES = ("facts", "photos", "individuals", "origins", "edits", "features")


@dataclass
class _Placed:
    """A photo as version 1 described it."""

    id: int
    image: Image
    number: int
    placed_by: str  # model, answer or edit
    was: int = -1  # The number that a person took it out of.
    new: bool = False


def migrate(database: Database) -> None:
    """Turn a catalogue.sqlite of version 1 into one with today's tables."""
    database.require_tables(_TABLES)
    old = {table: database.run(f"SELECT * FROM {table} ORDER BY 1") for table in _TABLES}
    for table in _TABLES:
        database.run(f"DROP TABLE {table}")
    database.create_tables()
    try:
        with database.transaction():
            _fill(Catalogue(database), old)
    except (KeyError, TypeError, ValueError) as error:
        raise database.damage("its rows are not as version 1 wrote them") from error


def _fill(catalogue: Catalogue, old: dict[str, list[Any]]) -> None:
    """`old` has the rows of each table of version 1."""
    database, facts = catalogue.database, dict(old["facts"])
    for name in ("lineage", "model"):
        database.set_fact(name, facts[name])
    database.run_many("INSERT INTO features VALUES (?, ?)", old["features"])
    for origin, number in old["origins"]:
        catalogue.number_of(id_from("origin", readable(origin)), wanted=number)
    photos = [_copy_photo(database, row) for row in old["photos"]]

    logged = defaultdict(list)
    for _, _, kind, what in old["edits"]:
        logged[kind].append(json.loads(what))
    answers = [Answer(*what) for what in logged["answer"]]
    names = dict(old["individuals"])
    if facts["lineage"] in logged["sheet"]:  # It began as a bare sheet that had names.
        _confirm_named(photos, names)
    _restore(catalogue, photos, names, answers)
    _note_listings(catalogue, old["photos"])
    database.set_fact("unused", facts["unused"])
    database.set_fact("sheet", f"r0n{facts['unused']}")
    for page in logged["page"]:
        database.set_fact(f"page {page['page']}", page["count"])

    # The app had stored these, but had not come to apply them.
    taken = set(answers)
    waiting = [Answer(*what) for what in logged["waiting"] if Answer(*what) not in taken]
    take_answers(catalogue, [(one, id_from(VERSION_1, one)) for one in waiting], "the app")


def _copy_photo(database: Database, row: Sequence[Any]) -> _Placed:
    id, path, content, number, placed_by, was, new, *described, _, _ = row
    database.run(
        """INSERT INTO photos (id, path, content, batch, camera, identity, time, latitude,
        longitude, considered) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 1)""",
        *(id, path, content, new, *described),
    )
    return _Placed(id, Image(readable(path), content), number, placed_by, was, new)


def _note_listings(catalogue: Catalogue, rows: list[Sequence[Any]]) -> None:
    """Keep how clusters.csv last showed each photo, to tell what has been typed into it."""
    decided = {photo.id for photo in catalogue.photos("decided = 1")}
    listings = [
        (listing(number, id in decided, name), id)
        for id, *_, number, name in rows
        if number is not None
    ]
    catalogue.database.run_many("UPDATE photos SET listed = ? WHERE id = ?", listings)


def from_sheet(catalogue: Catalogue, path: Path) -> None:
    """Fill an empty catalogue from a clusters.csv that has no catalogue.sqlite beside it."""
    rows = [row for row in read_sheet(path) if any(row.image)]
    require(rows, f"{path} names no image, so nothing in it can be found again. Check known=.")
    unused = max(row.number for row in rows) + 1
    names: dict[int, str] = {}
    number_of_name: dict[str, int] = {}  # For rows that have a name and no number.
    photos = []
    for row, id in zip(rows, enrolment.add(catalogue, [row.image for row in rows]), strict=True):
        number = row.number
        if row.name and number < 0:
            number = number_of_name.setdefault(row.name, unused + len(number_of_name))
        if row.name:
            require(
                names.setdefault(number, row.name) == row.name,
                f"{row.place} calls cluster {number} {row.name!r}, and an earlier row "
                f"{names[number]!r}. Give it one name.",
            )
        placed_by = "edit" if row.status == "confirmed" else "model"
        photos.append(_Placed(id, row.image, number, placed_by))
    catalogue.database.run("UPDATE photos SET considered = 1")
    catalogue.database.set_fact("lineage", id_from([[*p.image, p.number] for p in photos]))
    _confirm_named(photos, names)
    _restore(catalogue, photos, names, [])
    catalogue.database.set_fact("unused", unused)


def _confirm_named(photos: list[_Placed], names: dict[int, str]) -> None:
    """A bare sheet did not say who placed a photo. Its names were given to all of their rows."""
    vouched = {photo.number for photo in photos if photo.placed_by != "model"}
    for photo in photos:
        if names.get(photo.number) and photo.number not in vouched and not photo.new:
            photo.placed_by = "edit"


def _restore(
    catalogue: Catalogue, photos: list[_Placed], names: dict[int, str], answers: list[Answer]
) -> None:
    """Make the proposals and the events that give these places and names."""
    proposals = {photo.id: _group(catalogue, photo.number) for photo in photos}
    catalogue.propose(proposals)
    log.append(catalogue, _answer_events(catalogue, photos, names, answers))

    members = defaultdict(list)
    for photo in photos:
        members[photo.number].append(photo)
    edits = []
    for number, own in sorted(members.items()):
        group = _group(catalogue, number)
        name = names.get(number, "") if group else ""
        by_person = ("edit", "answer") if name else ("edit",)  # A tie alone confirms nothing.
        decided = [photo for photo in own if photo.placed_by in by_person]
        if decided or name:
            edits.append(_edit(group, decided, name or None, members))
    log.append(catalogue, edits)
    catalogue.propose(proposals)  # They had obeyed all this already.


def _group(catalogue: Catalogue, number: int) -> str | None:
    if number < 0:
        return None
    for group in catalogue.groups("number = ?", number):
        return group.id
    id = id_from(catalogue.database.fact("lineage"), number)
    catalogue.database.run("INSERT INTO groups (id, number) VALUES (?, ?)", id, number)
    return id


def _edit(
    group: str | None, photos: list[_Placed], name: str | None, members: dict[int, list[_Placed]]
) -> Edit:
    """`members` has the photos of each number, to find one that a moved photo was told from."""
    apart = []
    for photo in photos:
        if photo.was not in (-1, photo.number) and members.get(photo.was):
            anchor = min(members[photo.was], key=lambda one: (one.placed_by == "model", one.new))
            apart.append([photo.id, anchor.id])
    return Edit(
        id=id_from(VERSION_1, group, name, [photo.image for photo in photos]),
        source=VERSION_1,
        group=group,
        photos=[SeenPhoto(photo.id, group, decided=False) for photo in photos],
        name=name,
        apart=apart,
    )


def _answer_events(
    catalogue: Catalogue, photos: list[_Placed], names: dict[int, str], answers: list[Answer]
) -> list[Event]:
    """An answer that an edit had outranked stays in the log, as undone."""
    photo_of = enrolment.look_up(catalogue, images_named(answers))
    number = {photo.id: photo.number for photo in photos}
    bearers = Counter(names.get(one) for one in set(number.values()))
    events: list[Event] = []

    def add(event: Event, holds: bool) -> None:
        events.append(event)
        if not holds:
            events.append(Undo(id=f"{event.id}-undone", source=VERSION_1, event=event.id))

    for answer in answers:
        a = photo_of.get(Image(answer.a, answer.a_content))
        b = photo_of.get(Image(answer.b, answer.b_content))
        if a is None or b is None:
            continue  # Version 1 only logged answers on its own photos.
        id = id_from(VERSION_1, answer)
        if answer.name:
            group = _group(catalogue, number[a]) or id
            naming = Naming(
                id=f"{id}-name", source=VERSION_1, photo=a, name=answer.name, group=group
            )
            add(naming, names.get(number[a]) == answer.name and bearers[answer.name] == 1)
        if a != b:
            together = number[a] == number[b] >= 0
            verdict = Verdict(id=id, source=VERSION_1, a=a, b=b, answer=as_word(answer.answer))
            add(verdict, answer.answer != ("different" if together else "same"))
    return events


def take_page(catalogue: Catalogue, file: AnswerFile) -> None:
    """Apply the file that a page of version 1 saved. It lists all photos as they were shown."""
    page, database = _Page(catalogue, file), catalogue.database
    is_empty = enrolment.next_id(catalogue) == 0
    if is_empty:
        database.set_fact("lineage", page.lineage)
    require(
        database.fact("lineage") == page.lineage,
        f"{file.path} was saved from another catalogue, whose numbers mean other individuals. "
        "Give that catalogue as known=, or write to a new out=DIR with no known=.",
    )
    if database.fact(f"page {page.id}", -1) >= page.saves:  # A later save outranks this one.
        return
    database.set_fact(f"page {page.id}", page.saves)

    page.read_rows()
    sql = "UPDATE photos SET considered = 1 WHERE id = ?"
    database.run_many(sql, [[id] for id in page.proposals])
    catalogue.propose(page.proposals)
    if is_empty:  # Otherwise the catalogue has taken the file's answers already.
        shown = [photo for own in page.members.values() for photo in own]
        answers = [answer for answer, _ in file.answers]
        log.append(catalogue, _answer_events(catalogue, shown, page.names, answers))
    log.append(catalogue, page.edits())
    catalogue.propose(page.proposals)  # They had obeyed all this already.
    database.set_fact("unused", max(page.unused, database.fact("unused", 0)))


class _Page:
    """What the file of a page of version 1 says, beside what the catalogue has."""

    def __init__(self, catalogue: Catalogue, file: AnswerFile) -> None:
        self._catalogue = catalogue
        self._rows = file.page_rows["shown"] + file.page_rows["edited"]
        place, end = file.page_rows["end"][-1]
        _, self.lineage, self.id, saves = (end.get("page", "") + "///").split("/")[:4]
        self.saves = whole_number(saves, place)
        self.unused = whole_number(end.get("individual", ""), place)  # Higher ones are the page's.
        self.members: dict[int, list[_Placed]] = defaultdict(list)  # These three are by number.
        self.decided: dict[int, list[_Placed]] = defaultdict(list)
        self.names: dict[int, str] = {}
        self.proposals: dict[int, str | None] = {}

    def read_rows(self) -> None:
        """A row has a photo, or else a name that was typed. New photos join the catalogue."""
        known = {photo.id: photo for photo in self._catalogue.photos()}
        with_photo = [(place, row) for place, row in self._rows if row["a"] or row["a_content"]]
        images = [Image(row["a"], row["a_content"]) for _, row in with_photo]
        ids = enrolment.add(self._catalogue, images)
        for (place, row), image, id in zip(with_photo, images, ids, strict=True):
            number, was = (whole_number(row.get(key, ""), place) for key in ("individual", "was"))
            photo = _Placed(id, image, number, row.get("placed_by") or "model", was)
            one_of(f"{place}: placed_by", photo.placed_by, "model", "answer", "edit")
            self._note(photo, known.get(id), is_edited=row["answer"] == "edited")
            if id not in known and row["name"]:
                self.names[number] = row["name"]
        for place, row in self._rows:
            if not (row["a"] or row["a_content"]):
                self.names[whole_number(row.get("individual", ""), place)] = row["name"]

    def _note(self, photo: _Placed, here: Photo | None, is_edited: bool) -> None:
        self.members[photo.number].append(photo)
        group = self._group(photo.number)
        if here and not is_edited and here.group_id != group:
            return  # The page only showed it, and it has moved since.
        if photo.placed_by == "edit" or (is_edited and here and here.decided):
            self.decided[photo.number].append(photo)
        if here is None or (is_edited and photo.placed_by != "edit"):
            self.proposals[photo.id] = group

    def _group(self, number: int) -> str | None:
        if number < self.unused:
            return _group(self._catalogue, number)
        founded = id_from("origin", f"{self.id} {number}")
        self._catalogue.number_of(founded, wanted=number)
        return founded

    def edits(self) -> list[Edit]:
        edits = []
        for number in sorted({*self.decided, *self.names}):
            photos = self.decided[number]
            name = self.names.get(number) if number >= 0 else None
            edit = _edit(self._group(number), photos, name, self.members)
            ids = {photo.id for photo in photos}
            shown = {photo.id for photo in self.members[number]}
            ids |= shown & {photo.id for photo in rejoined(self._catalogue, ids, edit.group)}
            now = self._catalogue.photos_by_id(ids).values()
            id = id_from(edit.id, self.id, self.saves)
            edits.append(replace(edit, id=id, photos=[photo.seen() for photo in now]))
        return edits
