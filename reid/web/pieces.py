"""A catalogue's tracks in pieces, from which the Catalogue page draws its timelines.

static/local_pieces.js does the same for the offline page.
"""

import itertools
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from reid.catalogue.decisions import Kind
from reid.catalogue.record import Catalogue
from reid.catalogue.tracks import Track, tracks_of
from reid.data.dates import seconds_of
from reid.web.views import Json, text

PICTURES_OF_A_PIECE = 8  # As in static/piece_strip.js.


class _Row(NamedTuple):
    """What a piece needs of a photo. All tracked photos are read, and a `Photo` is slow to make."""

    id: int
    track: int
    group_id: str | None
    proposed: str | None
    first_frame: int
    last_frame: int
    first_second: float | None
    last_second: float | None
    time: str | None


def tracks(catalogue: Catalogue) -> dict[int, Json]:
    return {
        id: {
            "title": text(track.title),
            "name": text(track.name),
            "clip": text(track.clip),
            "camera": text(track.camera),
            "start": seconds_of(track.start),
            "zone": _zone_of(track.start),
        }
        for id, track in tracks_of(catalogue).items()
    }


def _zone_of(date: str) -> float:
    """The seconds by which its clock is ahead of UTC."""
    offset = datetime.fromisoformat(date).utcoffset() if date else None
    return offset.total_seconds() if offset else 0


def tracking(catalogue: Catalogue) -> Json:
    """A piece ends where its track goes on in another group, and not where it was only lost."""
    sql = f"""SELECT {", ".join(_Row._fields)} FROM photos INDEXED BY photos_by_track
        WHERE track IS NOT NULL ORDER BY track, first_frame, group_id, id"""
    with catalogue.transaction():
        rows = [_Row(*cells) for cells in catalogue.database.run(sql)]
        if not rows:
            return {"tracks": {}, "pieces": [], "apart": []}
        known, numbers = tracks_of(catalogue), catalogue.numbers()
        runs = itertools.groupby(rows, lambda row: (row.track, row.group_id))
        pieces = [_piece(list(run), known[track], numbers[group]) for (track, group), run in runs]
        apart = catalogue.decisions.pairs(Kind.APART)
        return {"tracks": tracks(catalogue), "pieces": pieces, "apart": apart}


def _piece(rows: list[_Row], track: Track, number: int) -> Json:
    first, last = rows[0], rows[-1]
    frames = seconds = None
    if first.first_frame is not None:
        frames = [first.first_frame - track.shift, last.last_frame - track.shift]
    if first.first_second is not None:
        seconds = [first.first_second, last.last_second]
    return {
        "track": first.track,
        "group": first.group_id,
        "number": number,
        "photos": [row.id for row in rows],
        "proposed": [first.proposed, last.proposed],
        "frames": frames,
        "seconds": seconds,
        "time": first.time or "",
    }


def shown_first(pieces: Iterable[Json]) -> dict[int, int]:
    """The photos that these pieces show until they are opened, each with its rank among its own."""
    ranks: dict[int, int] = {}
    for piece in pieces:
        photos, steps = piece["photos"], PICTURES_OF_A_PIECE - 1
        for rank in range(PICTURES_OF_A_PIECE):
            ranks.setdefault(photos[rank * (len(photos) - 1) // steps], rank)
    return ranks
