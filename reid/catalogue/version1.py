"""What earlier releases stored, as events: catalogue.sqlite, a bare clusters.csv, a page's file.

Version 1 kept each photo's number and who had placed it, and no replayable log. The ids made here
follow from the contents alone, so two copies that are migrated apart can still be merged.
"""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from reid.catalogue import enrolment, log
from reid.catalogue.answer_files import AnswerFile, whole_number
from reid.catalogue.answers import VERSION_1, images_named, take_answers
from reid.catalogue.database import Database, readable
from reid.catalogue.enrolment import Image
from reid.catalogue.events import Edit, Event, Naming, SeenPhoto, Undo, Verdict, id_from
from reid.catalogue.record import Catalogue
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
    """Turn a catalogue.sqlite of version 1 into one of version 2."""
    old = {table: database.run(f"SELECT * FROM {table} ORDER BY 1") for table in _TABLES}
    for table in _TABLES:
        database.run(f"DROP TABLE {table}")
    database.create_tables()
    catalogue, facts = Catalogue(database), dict(old["facts"])
    for name in ("lineage", "model"):
        database.set_fact(name, facts[name])
    database.run_many("INSERT INTO features VALUES (?, ?)", old["features"])
    for origin, number in old["origins"]:
        catalogue.number_of(id_from("origin", readable(origin)), wanted=number)

    photos = []
    for id, path, content, number, placed_by, was, new, *described, listed, name in old["photos"]:
        database.run(
            """INSERT INTO photos (id, path, content, batch, camera, identity, time, latitude,
            longitude, listed, considered) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1)""",
            *(id, path, content, new, *described),
            None if listed is None else listing(listed, placed_by == "edit", name),
        )
        photos.append(_Placed(id, Image(readable(path), content), number, placed_by, was, new))

    logged = defaultdict(list)
    for _, _, kind, what in old["edits"]:
        logged[kind].append(json.loads(what))
    answers = [Answer(*what) for what in logged["answer"]]
    _restore(catalogue, photos, dict(old["individuals"]), answers)
    database.set_fact("unused", facts["unused"])
    database.set_fact("sheet", f"r0n{facts['unused']}")
    for page in logged["page"]:
        database.set_fact(f"page {page['page']}", page["count"])

    # The app had stored these, but had not come to apply them.
    waiting = [Answer(*what) for what in logged["waiting"] if Answer(*what) not in answers]
    take_answers(catalogue, [(one, id_from(VERSION_1, one)) for one in waiting], "the app")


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
    _restore(catalogue, photos, names, [])
    catalogue.database.set_fact("unused", unused)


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
        group, name = _group(catalogue, number), names.get(number, "")
        decided = [photo for photo in own if photo.placed_by == "edit"]
        if name and not any(photo.placed_by != "model" for photo in own):
            decided = [photo for photo in own if not photo.new]  # The name was given to these.
        elif name:
            decided = [photo for photo in own if photo.placed_by != "model"]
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
        photos=[SeenPhoto(photo.id, None, decided=False) for photo in photos],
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
            verdict = Verdict(id=id, source=VERSION_1, a=a, b=b, answer=answer.answer)  # type: ignore[arg-type]
            add(verdict, answer.answer != ("different" if together else "same"))
    return events


def take_page(catalogue: Catalogue, file: AnswerFile) -> None:
    """Apply the file that a page of version 1 saved. It lists all photos as they were shown."""
    place, end = file.page_rows["end"][-1]
    _, lineage, page, count = (end["page"] + "///").split("/")[:4]
    unused, saves = whole_number(end.get("individual", ""), place), whole_number(count, place)
    database = catalogue.database
    if not catalogue.photos("1 LIMIT 1"):
        database.set_fact("lineage", lineage)
    require(
        database.fact("lineage") == lineage,
        f"{file.path} was saved from another catalogue, whose numbers mean other individuals. "
        "Give that catalogue as known=, or write to a new out=DIR with no known=.",
    )
    if database.fact(f"page {page}", -1) >= saves:  # A later save of one page outranks this one.
        return
    database.set_fact(f"page {page}", saves)

    def group_of(number: int) -> str | None:
        if number < unused:
            return _group(catalogue, number)
        catalogue.number_of(founded := id_from("origin", f"{page} {number}"), wanted=number)
        return founded

    rows = file.page_rows["shown"] + file.page_rows["edited"]
    with_photo = [(place, row) for place, row in rows if row["a"] or row["a_content"]]
    known = {photo.id: photo for photo in catalogue.photos()}
    images = [Image(row["a"], row["a_content"]) for _, row in with_photo]
    members, decided = defaultdict(list), defaultdict(list)
    proposals, names = {}, {}
    for (place, row), image, id in zip(
        with_photo, images, enrolment.add(catalogue, images), strict=True
    ):
        number, was = (whole_number(row.get(key, ""), place) for key in ("individual", "was"))
        photo = _Placed(id, image, number, row.get("placed_by") or "model", was)
        one_of(f"{place}: placed_by", photo.placed_by, "model", "answer", "edit")
        members[number].append(photo)
        here, is_edited = known.get(id), row["answer"] == "edited"
        if here is None and row["name"]:
            names[number] = row["name"]
        if here and not is_edited and here.group_id != group_of(number):
            continue  # The page only showed it, and it has moved since.
        if photo.placed_by == "edit" or (is_edited and here and here.decided):
            decided[number].append(photo)
        if here is None or (is_edited and photo.placed_by != "edit"):
            proposals[id] = group_of(number)
    for place, row in rows:
        if not (row["a"] or row["a_content"]):
            names[whole_number(row.get("individual", ""), place)] = row["name"]

    database.run_many("UPDATE photos SET considered = 1 WHERE id = ?", [[id] for id in proposals])
    catalogue.propose(proposals)
    if not known:  # Otherwise the catalogue has taken the file's answers already.
        shown = [photo for own in members.values() for photo in own]
        answers = [answer for answer, _ in file.answers]
        log.append(catalogue, _answer_events(catalogue, shown, names, answers))
    edits = []
    for number in sorted({*decided, *names}):
        edit = _edit(group_of(number), decided[number], names.get(number), members)
        seen = catalogue.photos_by_id(photo.id for photo in decided[number]).values()
        id = id_from(edit.id, page, saves)
        edits.append(replace(edit, id=id, photos=[photo.seen() for photo in seen]))
    log.append(catalogue, edits)
    database.set_fact("unused", max(unused, database.fact("unused", 0)))
