"""What a catalogue knows of tracks: two that share a frame cannot be one individual."""

import json
from collections.abc import Iterable, Sequence

import numpy as np

from reid.catalogue.database import readable
from reid.catalogue.record import Catalogue, Photo
from reid.constraints.subjects import Subjects
from reid.tracks.spans import ALWAYS


def has_overlaps(catalogue: Catalogue) -> bool:
    return catalogue.database.value("SELECT 1 FROM overlaps LIMIT 1") is not None


def title_of(catalogue: Catalogue, track: int | None) -> str:
    return readable(catalogue.database.value("SELECT title FROM tracks WHERE id = ?", track))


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
    subjects = subjects_of(catalogue, tracked).split_by(np.zeros(len(tracked), np.int64))
    if not subjects.together:
        return ""
    titles = [title_of(catalogue, tracked[row].track) for row in subjects.together[0]]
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
