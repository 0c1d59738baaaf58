"""The answers.csv that a catalogue's offline page saves. It is a whole copy of the catalogue.

The copy is one JSON text, cut into the `event` cells of rows whose `answer` is `page`. Each piece
stands between < and >, so that a spreadsheet leaves it as it is. A last row, `end`, has the
format's version and the number of pieces, as in `v3/17`. web/static/saving.js writes the file.
"""

import json
from dataclasses import dataclass
from typing import Any

from reid.catalogue import log
from reid.catalogue.answer_files import AnswerFile
from reid.catalogue.database import Database, storable
from reid.catalogue.events import from_plain, photos_of, to_plain
from reid.catalogue.record import Catalogue
from reid.support.errors import UserError, require
from reid.support.typed import typed


@dataclass
class _Photo:
    id: int
    path: str
    content: str
    proposed: str | None
    batch: int


@dataclass
class _Copy:
    photos: list[_Photo]
    numbers: dict[str, int]  # By the id of each group, those that the page founded included.
    events: list[Any]
    unused: int


def copy_for_page(catalogue: Catalogue) -> dict[str, Any]:
    """What the page saves again, after it has added its own events and groups."""
    photos = [_Photo(p.id, p.path, p.content, p.proposed, p.batch) for p in catalogue.photos()]
    return {
        "photos": [vars(photo) for photo in photos],
        "numbers": {group.id: group.number for group in catalogue.groups("1")},
        "events": [to_plain(found.event) for found in log.entries(catalogue)],
        "unused": catalogue.database.fact("unused", 0),
    }


def open_saved_copy(file: AnswerFile, pieces: int) -> Catalogue:
    damaged = f"{file.path} is cut short or altered. Save it again from the catalogue's page."
    cells = [row["event"] for _, row in file.page_rows["page"]]
    require(len(cells) == pieces, damaged)
    try:
        copy = typed(_Copy, json.loads("".join(cell[1:-1] for cell in cells)))
        numbers = [(id, typed(int, number)) for id, number in dict(copy.numbers).items()]
        events = [from_plain(plain) for plain in copy.events]
    except (ValueError, TypeError, RecursionError, UserError) as error:
        raise UserError(damaged) from error
    ids = {photo.id for photo in copy.photos}
    require(len(ids) == len(copy.photos), damaged)
    require(all(photos_of(event) <= ids for event in events), damaged)

    database = Database()
    database.name = str(file.path)
    database.create_tables()
    database.set_fact("unused", copy.unused)
    database.run_many("INSERT INTO groups (id, number) VALUES (?, ?)", numbers)
    database.run_many(
        "INSERT INTO photos (id, path, content, batch, considered) VALUES (?, ?, ?, ?, 1)",
        [(photo.id, storable(photo.path), photo.content, photo.batch) for photo in copy.photos],
    )
    catalogue = Catalogue(database)
    proposals = {photo.id: photo.proposed for photo in copy.photos}
    catalogue.propose(proposals)
    log.append(catalogue, events)
    catalogue.propose(proposals)  # They had followed the page's earlier answers already.
    return catalogue
