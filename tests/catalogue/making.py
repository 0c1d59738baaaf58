"""Small catalogues, and the events that a page would send for them."""

import csv
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import flask
import numpy as np
from flask.testing import FlaskClient

from reid.catalogue import enrolment, fold, log, proposals
from reid.catalogue.admission import submit
from reid.catalogue.decisions import Kind
from reid.catalogue.events import Edit, Undo, Verdict, new_id
from reid.catalogue.opening import new_catalogue
from reid.catalogue.record import Catalogue
from reid.web.api import blueprint
from tests.helpers import read_csv

LABELS = [0, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3]


def image(number: int) -> enrolment.Image:
    return enrolment.Image(f"/photos/{number}.jpg", f"h{number + 1:016x}")


def add_folder(catalogue: Catalogue, numbers: Iterable[int]) -> list[int]:
    numbers = list(numbers)
    ids = enrolment.add(catalogue, [image(number) for number in numbers])
    rows = [np.random.default_rng(number).normal(size=4).astype("<f2") for number in numbers]
    sql = "REPLACE INTO features VALUES (?, ?)"
    catalogue.database.run_many(sql, zip(ids, map(np.ndarray.tobytes, rows), strict=True))
    return ids


def group_by(catalogue: Catalogue, labels: Iterable[int], regroup: bool = False) -> None:
    """Do as if a model had given these labels to all photos."""
    photos = catalogue.photos()
    free = proposals.movable(catalogue, photos, regroup)
    ids = [photo.id for photo in photos]
    proposals.take_labels(catalogue, ids, np.array(list(labels)), free, regroup)


def share_a_frame(catalogue: Catalogue, a: int, b: int) -> None:
    """Make each of two photos a track, and let the two be seen together."""
    for photo in (a, b):
        sql = "REPLACE INTO tracks (id, key, name) VALUES (?1, ?1, '' || ?1)"
        catalogue.database.run(sql, photo)
        catalogue.database.run("UPDATE photos SET track = id WHERE id = ?", photo)
    catalogue.database.run("REPLACE INTO overlaps VALUES (?, ?)", a, b)


def made(catalogue: Catalogue | None = None) -> Catalogue:
    """Twelve photos, proposed as four groups of three."""
    catalogue = catalogue or new_catalogue()
    add_folder(catalogue, range(len(LABELS)))
    group_by(catalogue, LABELS)
    return catalogue


def serving(host: SimpleNamespace) -> FlaskClient:
    """A client of the app's routes. They serve whatever `host.catalogue` is at the time."""
    app = flask.Flask(__name__)
    app.testing = True
    app.register_blueprint(blueprint(host))
    return app.test_client()


class State(NamedTuple):
    """All that is shown."""

    places: dict[int, tuple[int, bool]]  # Each photo's number, and whether a person decided that.
    names: dict[int, str]


def state(catalogue: Catalogue) -> State:
    numbers = catalogue.numbers()
    places = {p.id: (numbers[p.group_id], bool(p.decided)) for p in catalogue.photos()}
    return State(places, {group.number: group.name for group in catalogue.groups() if group.name})


def numbers(catalogue: Catalogue) -> list[int]:
    return [number for number, _ in state(catalogue).places.values()]


def dump(catalogue: Catalogue) -> dict[str, list]:
    """All that is stored."""
    tables = catalogue.database.column("SELECT name FROM sqlite_master WHERE type = 'table'")
    return {table: catalogue.database.run(f"SELECT * FROM {table}") for table in tables}


def assert_is_the_fold(catalogue: Catalogue) -> None:
    events, afresh = [found.event for found in log.entries(catalogue)], new_catalogue().decisions
    fold.fold(events, afresh)
    for kind in Kind:
        assert catalogue.decisions.items(kind) == afresh.items(kind)
    lapsed = {found.event.id: found.lapsed for found in log.entries(catalogue) if found.lapsed}
    assert lapsed == fold.lapses(events)
    for photo in catalogue.photos():
        place = afresh.get(Kind.PLACE, photo.id)
        group = afresh.survivor(photo.proposed if place is None else place) or None
        assert (photo.group_id, photo.decided) == (group, place is not None)


def edit(catalogue: Catalogue, photos: Iterable[int], beside: int | None, **more) -> Edit:
    """Confirm some photos in the group of the photo `beside`, or else in a new one."""
    seen = [catalogue.photo(photo).seen() for photo in photos]
    group = None if beside is None else catalogue.group(catalogue.photo(beside).group_id)
    if group is None:
        return Edit(id=new_id(), group=new_id(), photos=seen, **more)
    return Edit(id=new_id(), group=group.id, photos=seen, groups=[group.seen()], **more)


def put(catalogue: Catalogue, photos: Iterable[int], beside: int | None, **more) -> str:
    return submit(catalogue, edit(catalogue, photos, beside, **more))


def name(catalogue: Catalogue, photo: int, text: str) -> str:
    members = catalogue.members(catalogue.photo(photo).group_id)
    return put(catalogue, [member.id for member in members], photo, name=text)


def answer(catalogue: Catalogue, a: int, b: int, word: str) -> str:
    before = log.answer_on(catalogue, a, b)
    return submit(catalogue, Verdict(id=new_id(), a=a, b=b, answer=word, before=before))


def undo(catalogue: Catalogue, redo: bool = False) -> str:
    offered = log.to_redo(catalogue) if redo else log.to_undo(catalogue)
    return submit(catalogue, Undo(id=new_id(), event=offered.event.id, redo=redo))


def type_into(sheet: Path, rows: Iterable[int], **cells: object) -> None:
    table = read_csv(sheet)
    for row in rows:
        table[row].update(cells)
    with open(sheet, "w", newline="") as out:
        csv.writer(out).writerows([table[0], *(row.values() for row in table)])
