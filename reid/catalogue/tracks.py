"""What a catalogue knows of tracks: where each was seen, and which cannot be one individual."""

import json
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from reid.catalogue.database import readable, storable
from reid.catalogue.record import Catalogue, Photo
from reid.constraints.subjects import Subjects
from reid.tracks.spans import ALWAYS


class Track(NamedTuple):
    key: str  # By which it is found again, also in another copy of the catalogue.
    name: str  # As its tracker or its list has it.
    clip: str = ""  # The short name. A list's tracks have none.
    camera: str = ""  # Empty if it is not known.
    start: str = ""  # When its clip began, as ISO 8601 writes it. Empty if that is not known.
    shift: int = 0  # The catalogue's frames count from 1, so this is 1 if its file counts from 0.

    @property
    def title(self) -> str:
        return f"{self.clip or self.camera} track {self.name}".strip()


def keep_track(catalogue: Catalogue, track: Track) -> int:
    """Store a track, or what is now known of it. Returns its id."""
    texts = map(storable, (track.name, track.clip, track.camera))
    catalogue.database.run(
        """INSERT INTO tracks (key, name, clip, camera, start, shift)
        VALUES (?1, ?2, ?3, ?4, ?5, ?6)
        ON CONFLICT (key) DO UPDATE SET clip = ?3, camera = ?4, start = ?5, shift = ?6""",
        *(track.key, *texts, track.start, track.shift),
    )
    return catalogue.database.value("SELECT id FROM tracks WHERE key = ?", track.key)


def tracks_of(catalogue: Catalogue, ids: Iterable[int | None] | None = None) -> dict[int, Track]:
    """By id, these tracks or else all."""
    sql = "SELECT id, key, name, clip, camera, start, shift FROM tracks"
    if ids is None:
        rows = catalogue.database.run(sql)
    else:
        among = "WHERE id IN (SELECT value FROM json_each(?))"
        rows = catalogue.database.run(f"{sql} {among}", json.dumps(list(set(ids))))
    return {
        id: Track(key, readable(name), readable(clip), readable(camera), start, shift)
        for id, key, name, clip, camera, start, shift in rows
    }


def has_overlaps(catalogue: Catalogue) -> bool:
    return catalogue.database.value("SELECT 1 FROM overlaps LIMIT 1") is not None


def subjects_of(catalogue: Catalogue, photos: Sequence[Photo]) -> Subjects:
    """These photos as rows, with their tracks and nothing that people have said."""
    tracks = np.array([-1 if photo.track is None else photo.track for photo in photos], np.int64)
    spans = [ALWAYS if p.first_frame is None else (p.first_frame, p.last_frame) for p in photos]
    row_of_track = {track: row for row, track in enumerate(tracks.tolist()) if track >= 0}
    overlaps = catalogue.database.run(
        "SELECT a, b FROM overlaps WHERE a IN (SELECT value FROM json_each(?))",
        json.dumps(list(row_of_track)),
    )
    return Subjects(
        paths=[photo.path for photo in photos],
        contents=np.zeros(len(photos), np.int64),
        tracks=tracks,
        names=[""] * len(photos),
        together=[(row_of_track[a], row_of_track[b]) for a, b in overlaps if b in row_of_track],
        spans=np.array(spans, np.int64).reshape(-1, 2),
    )


def clash_among(catalogue: Catalogue, photos: Sequence[Photo]) -> str:
    """Why these photos cannot be of one individual; empty if they can."""
    tracked = [photo for photo in photos if photo.track is not None]
    if not tracked:
        return ""
    subjects = subjects_of(catalogue, tracked)
    meetings = subjects.split_by(np.zeros(len(tracked), np.int64)).together
    if not meetings:
        return ""
    ids = [int(subjects.tracks[row]) for row in meetings[0]]
    tracks = tracks_of(catalogue, ids)
    titles = [tracks[id].title for id in ids]
    return f"{titles[0]} and {titles[1]} share a frame, so they are two individuals."


def clash_around(catalogue: Catalogue, photos: Iterable[int]) -> str:
    """Why what people have said of these photos cannot hold; empty if it can."""
    if not has_overlaps(catalogue):
        return ""
    checked: set[int] = set()
    for photo in sorted(photos):
        if photo not in checked:
            known = catalogue.decisions.known_with(photo)
            checked.update(known)
            if clash := clash_among(catalogue, list(catalogue.photos_by_id(known).values())):
                return clash
    return ""
