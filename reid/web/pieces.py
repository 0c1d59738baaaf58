"""A catalogue's tracks in pieces, from which the Catalogue page draws its timelines.

static/local_pieces.js does the same for the offline page.
"""

import itertools
import json
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from reid.catalogue.decisions import Kind
from reid.catalogue.followers import origins
from reid.catalogue.record import Catalogue
from reid.catalogue.tracks import Track, tracks_of
from reid.data.dates import seconds_of
from reid.web.views import Json, text

PICTURES_OF_A_PIECE = 8  # As in static/piece_strip.js.


class _Row(NamedTuple):
    """What a piece needs of a photo. There may be very many, and a `Photo` is slow to make."""

    id: int
    track: int
    group_id: str | None
    number: int  # Its group's.
    proposed: str | None
    first_frame: int
    last_frame: int
    first_second: float | None
    last_second: float | None
    time: str | None


def tracks(catalogue: Catalogue) -> dict[int, Json]:
    return {id: _track(track) for id, track in tracks_of(catalogue).items()}


def _track(track: Track) -> Json:
    return {
        "title": text(track.title),
        "name": text(track.name),
        "clip": text(track.clip),
        "camera": text(track.camera),
        "start": seconds_of(track.start),
        "zone": _zone_of(track.start),
    }


def _zone_of(date: str) -> float:
    """The seconds by which its clock is ahead of UTC."""
    offset = datetime.fromisoformat(date).utcoffset() if date else None
    return offset.total_seconds() if offset else 0


def tracking(catalogue: Catalogue, groups: Sequence[str] | None = None) -> Json:
    """The pieces of all tracks, or of just those that have a photo in one of these groups.

    A piece ends where its track goes on in another group, and not where it was only lost.
    """
    with catalogue.transaction():
        rows = _rows(catalogue, groups)
        known = tracks_of(catalogue, (row.track for row in rows))
        runs = itertools.groupby(rows, lambda row: (row.track, row.group_id))
        pieces = [_piece(list(run), known[track]) for (track, _), run in runs]
        ends = [piece["photos"][-1] for piece in pieces]
        return {
            "tracks": {id: _track(track) for id, track in known.items()},
            "pieces": pieces,
            "apart": catalogue.decisions.pairs_from(Kind.APART, ends),
        }


def _rows(catalogue: Catalogue, groups: Sequence[str] | None) -> list[_Row]:
    where, values = "track IS NOT NULL", []
    if groups is not None:
        where += """ AND track IN
            (SELECT track FROM photos WHERE group_id IN (SELECT value FROM json_each(?)))"""
        values = [json.dumps(groups)]
    sql = f"""SELECT photos.id, track, group_id, coalesce(number, -1), proposed,
        first_frame, last_frame, first_second, last_second, time
        FROM photos INDEXED BY photos_by_track LEFT JOIN groups ON groups.id = group_id
        WHERE {where} ORDER BY track, first_frame, group_id, photos.id"""
    rows = [_Row(*cells) for cells in catalogue.database.run(sql, *values)]
    moved = origins(catalogue) if rows else {}
    return [row._replace(proposed=moved[row.id]) if row.id in moved else row for row in rows]


def _piece(rows: list[_Row], track: Track) -> Json:
    first, last = rows[0], rows[-1]
    frames = seconds = None
    if first.first_frame is not None:
        frames = [first.first_frame - track.shift, last.last_frame - track.shift]
    if first.first_second is not None:
        seconds = [first.first_second, last.last_second]
    return {
        "track": first.track,
        "group": first.group_id,
        "number": first.number,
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
