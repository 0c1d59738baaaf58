"""What a catalogue knows of its photos: their cameras, times, places, sides and details."""

import json
from collections.abc import Sequence

import numpy as np

from reid.catalogue.database import storable
from reid.catalogue.record import Catalogue
from reid.constraints.subjects import names_of
from reid.data.records import Sighting
from reid.data.sightings import from_exif, seconds_of
from reid.retrieval.collection import Images


def read_tags(
    catalogue: Catalogue, images: Images, ids: Sequence[int | None]
) -> dict[int, Sighting]:
    """By row, what the files' own tags say. `ids` has each image's photo, if it has one yet."""
    dated = {photo.id for photo in catalogue.photos("time IS NOT NULL")}
    return {
        row: from_exif(images.records[row].source.path)
        for row, id in enumerate(ids)
        if id not in dated
    }


def describe(
    catalogue: Catalogue, ids: list[int], images: Images, tags: dict[int, Sighting]
) -> None:
    """Store what the images say of their photos. A list outranks the file's own tags."""
    photos, identities = catalogue.photos_by_id(ids), names_of(images.records)
    rows = []
    for row, record in enumerate(images.records):
        photo = photos[ids[row]]
        time, *place = tags.get(row) or (photo.time, photo.latitude, photo.longitude)
        listed = images.sightings.get(record.source.path, Sighting())
        if listed.latitude is not None:
            place = [listed.latitude, listed.longitude]
        texts = map(storable, (record.camera, identities[row]))
        details = json.dumps(photo.details | dict(record.details))
        side = record.side or photo.side
        rows.append((*texts, listed.time or time or "", *place, side, details, photo.id))
    catalogue.database.run_many(
        """UPDATE photos SET camera = ?, identity = ?, time = ?, latitude = ?, longitude = ?,
        side = ?, details_json = ? WHERE id = ?""",
        rows,
    )
    sql = "REPLACE INTO deployments VALUES (?, ?, ?, ?, ?)"
    catalogue.database.run_many(sql, images.deployments)


def times_on_one_clock(
    catalogue: Catalogue, ids: list[int], given: np.ndarray | None
) -> np.ndarray | None:
    """Each photo's time, or None if none has one. The first photos may have `given` times.

    Those may be frames or any other numbers. So the stored dates only join them where the photos
    that have both show that the two are one clock.
    """
    photos = catalogue.photos_by_id(ids)
    times = np.array([seconds_of(photos[id].time or "") for id in ids], np.float64)
    if given is not None:
        gaps = times[: len(given)] - given
        if 2 * (gaps == 0).sum() <= np.isfinite(gaps).sum():
            times[:] = np.nan
        times[: len(given)] = given
    return times if np.isfinite(times).any() else None
