"""What a catalogue knows of its photos: their cameras, times, places, sides and details."""

import functools
import json
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from reid.catalogue.database import storable
from reid.catalogue.effort import keep_deployments
from reid.catalogue.record import Catalogue
from reid.cluster import precedence
from reid.constraints.subjects import names_of
from reid.data.capture_tags import Tags, read_capture_tags
from reid.data.dates import day_of, seconds_of
from reid.data.places import as_place
from reid.data.records import Sighting
from reid.data.store import stamp_of
from reid.retrieval.collection import Images
from reid.support.console import counted, log

_TAGS_READ = "tags_read"  # The fact that has, by photo, the last reading of its file's tags.


class _Reading(NamedTuple):
    """What a photo's tags said. A stored value that differs from it came from a list."""

    stamp: int  # Of the file at that time.
    taken: Sighting


class FreshTags(NamedTuple):
    stamp: int
    tags: Tags


def read_tags(
    catalogue: Catalogue, images: Images, ids: Sequence[int | None]
) -> dict[int, FreshTags]:
    """By row, the tags of new and changed files. `ids` has each image's photo, if it has one."""
    stamps = {id: reading.stamp for id, reading in _readings(catalogue).items()}
    tags_of = functools.cache(read_capture_tags)  # A file may have many boxes.
    fresh = {}
    for row, id in enumerate(ids):
        path = images.records[row].source.path
        stamp = stamp_of(path)
        if stamp and (id is None or stamp != stamps.get(id)):
            fresh[row] = FreshTags(stamp, tags_of(path))
    return fresh


def describe(
    catalogue: Catalogue, ids: list[int], images: Images, tags: dict[int, FreshTags]
) -> None:
    """Store what the images say of their photos. A list outranks the file's own tags."""
    photos, identities = catalogue.photos_by_id(ids), names_of(images.records)
    readings = _readings(catalogue)
    seen = {
        id: Sighting(photo.time or "", *as_place(photo.latitude, photo.longitude))
        for id, photo in photos.items()
    }
    rows, doubtful = [], []
    for row, (id, record) in enumerate(zip(ids, images.records, strict=True)):
        before = readings[id].taken if id in readings else None
        if row in tags:
            stamp, fresh = tags[row]
            seen[id] = precedence.after_tags(seen[id], before, fresh)
            readings[id] = _Reading(stamp, precedence.filled(fresh.taken, before or Sighting()))
        tagged = readings[id].taken if id in readings else Sighting()
        listed = images.sightings.get(record.source.path)
        if listed:
            seen[id] = precedence.after_list(seen[id], listed, tagged)
        elif before is None and tagged.time and day_of(tagged.time) != day_of(seen[id].time):
            doubtful.append(record.source.path)
        texts = map(storable, (record.camera, identities[row]))
        cells = photos[id].details | dict(record.details)
        details = json.dumps({name: text for name, text in cells.items() if text})
        rows.append((*texts, *seen[id], record.side or photos[id].side, details, id))
    catalogue.database.run_many(
        """UPDATE photos SET camera = ?, identity = ?, time = ?, latitude = ?, longitude = ?,
        side = ?, details_json = ? WHERE id = ?""",
        rows,
    )
    if tags:
        catalogue.database.set_fact(_TAGS_READ, json.dumps(readings))
    keep_deployments(catalogue, images.deployments)
    if doubtful:
        log.warning(
            f"The catalogue keeps its dates for {counted(len(doubtful), 'photo')}, such as "
            f"{doubtful[0]}, though they are unlike those in their files' tags: a list may have "
            "given them. If the tags are right, give their dates in a list."
        )
    _tell_of_undated({ids[row]: fresh.tags for row, fresh in tags.items()}, seen)


def _readings(catalogue: Catalogue) -> dict[int, _Reading]:
    stored = json.loads(catalogue.database.fact(_TAGS_READ, "{}"))
    return {int(id): _Reading(stamp, Sighting(*taken)) for id, (stamp, taken) in stored.items()}


def _tell_of_undated(read: dict[int, Tags], seen: dict[int, Sighting]) -> None:
    undated = [tags for id, tags in read.items() if not seen[id].time]
    if not undated:
        return
    words = f"There is no time of capture for {len(undated):,} of {counted(len(read), 'photo')}."
    if edited := sum(bool(tags.misleading.time and not tags.taken.time) for tags in undated):
        words += f" The tags of {edited:,} say only when the file was last changed."
    log.info(f"{words} For a capture history, give a list with the columns path and date.")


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
