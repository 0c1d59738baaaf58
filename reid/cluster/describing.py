"""What a catalogue knows of its photos: their cameras, times, places, sides and details."""

import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.catalogue.database import storable
from reid.catalogue.effort import keep_deployments
from reid.catalogue.enrolment import first_contents
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.tracks import tracks_of
from reid.cluster import precedence
from reid.constraints.subjects import names_of
from reid.data.capture_tags import Tags, read_capture_tags
from reid.data.dates import day_of, seconds_of
from reid.data.photo_tags import stamp_of_tags
from reid.data.places import as_place
from reid.data.records import Record, Sighting, Tracking
from reid.retrieval.collection import Images
from reid.support.console import counted, log

_TAGS_READ = "tags_read"  # The fact that has, by photo, the last reading of its file's tags.
_ROUNDING = 0.001  # Seconds. A frame's date is stored to the millisecond.


class _Reading(NamedTuple):
    """What a photo's tags said. A stored value that differs from it came from a list."""

    stamp: int  # Of the file at that time.
    taken: Sighting


class _Labels(NamedTuple):
    camera: str
    identity: str
    side: str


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
        stamp = stamp_of_tags(path)
        if stamp and (id is None or stamp != stamps.get(id)):
            fresh[row] = FreshTags(stamp, tags_of(path))
    return fresh


def describe(
    catalogue: Catalogue, ids: list[int], images: Images, tags: dict[int, FreshTags]
) -> None:
    """Store what the images say of their photos. A list outranks the file's own tags."""
    photos = catalogue.photos_by_id(ids)
    labels = _labels(catalogue, [photos[id] for id in ids], images)
    readings = _readings(catalogue)
    seen = {
        id: Sighting(photo.time or "", *as_place(photo.latitude, photo.longitude))
        for id, photo in photos.items()
    }
    with_a_start = {id for id, track in tracks_of(catalogue).items() if track.start}
    rows, doubtful = [], []
    for row, (id, record) in enumerate(zip(ids, images.records, strict=True)):
        before = readings[id].taken if id in readings else None
        if row in tags:
            stamp, fresh = tags[row]
            seen[id] = precedence.after_tags(seen[id], before, fresh)
            readings[id] = _Reading(stamp, precedence.filled(fresh.taken, before or Sighting()))
        tagged = readings[id].taken if id in readings else Sighting()
        if record.clip and photos[id].track in with_a_start:  # Its date goes if that start has.
            seen[id] = seen[id]._replace(time=tagged.time)
        listed = images.sightings.get(record.source.path)
        if date := _date_of_frame(record, images.tracking):
            listed = precedence.filled(listed or Sighting(), Sighting(date))
        if listed:
            seen[id] = precedence.after_list(seen[id], listed, tagged)
        elif before is None and tagged.time and day_of(tagged.time) != day_of(seen[id].time):
            doubtful.append(record.source.path)
        camera, identity, side = labels[row]
        cells = photos[id].details | dict(record.details)
        details = json.dumps({name: text for name, text in cells.items() if text})
        rows.append((storable(camera), storable(identity), *seen[id], side, details, id))
    catalogue.database.run_many(
        """UPDATE photos SET camera = ?, identity = ?, time = ?, latitude = ?, longitude = ?,
        side = ?, details_json = ? WHERE id = ?""",
        rows,
    )
    if tags:
        catalogue.database.set_fact(_TAGS_READ, json.dumps(readings))
    if images.deployments:
        cameras = {record.camera for record in images.records}
        keep_deployments(catalogue, images.deployments, _file_of_deployments(images), cameras)
    if doubtful:
        log.warning(
            f"The catalogue keeps its dates for {counted(len(doubtful), 'photo')}, such as "
            f"{doubtful[0]}, though they are unlike those in their files' tags: a list may have "
            "given them. If the tags are right, give their dates in a list."
        )
    are_frames = all(images.records[row].clip for row in tags)
    _tell_of_undated({ids[row]: fresh.tags for row, fresh in tags.items()}, seen, are_frames)


def _date_of_frame(record: Record, tracking: Tracking) -> str:
    """Empty unless its clip is on the shared clock."""
    if record.clip not in tracking.starts:
        return ""
    moments = tracking.moments(record.clip, [tracking.frame_of(record.source)])
    return tracking.date_of(moments[0]) if moments else ""


def _labels(catalogue: Catalogue, photos: list[Photo], images: Images) -> list[_Labels]:
    """Each row's, from its record and its photo. Silence takes nothing away.

    An empty identity or side is no silence where other images have one: somebody has emptied it.
    """
    identities, first = names_of(images.records), first_contents(catalogue)
    gives_identities, gives_sides = any(identities), any(one.side for one in images.records)
    is_list = images.dataset is not None and images.dataset.name == "csv"
    keeps_sides = images.dataset is None or images.dataset.sides
    labels = []
    for photo, record, identity in zip(photos, images.records, identities, strict=True):
        is_copy = first[photo.content] != photo.content
        is_listed = is_list or record.clip in images.tracking.cameras
        if is_copy and not is_listed:  # The folder that a copy was exported to is not its camera.
            camera, identity = photo.camera or record.camera, photo.identity or identity
            side = record.side or photo.side
        else:
            camera = record.camera or photo.camera
            identity = identity if gives_identities else photo.identity
            side = record.side if gives_sides else photo.side
        labels.append(_Labels(camera, identity, side if keeps_sides else ""))
    return labels


def _file_of_deployments(images: Images) -> str:
    if images.dataset is None:
        return ""
    return str(Path(images.dataset.deployments or images.dataset.root).expanduser().resolve())


def _readings(catalogue: Catalogue) -> dict[int, _Reading]:
    stored = json.loads(catalogue.database.fact(_TAGS_READ, "{}"))
    return {int(id): _Reading(stamp, Sighting(*taken)) for id, (stamp, taken) in stored.items()}


def _tell_of_undated(read: dict[int, Tags], seen: dict[int, Sighting], are_frames: bool) -> None:
    undated = [tags for id, tags in read.items() if not seen[id].time]
    if not undated:
        return
    words = f"There is no time of capture for {len(undated):,} of {counted(len(read), 'photo')}."
    if edited := sum(bool(tags.misleading.time and not tags.taken.time) for tags in undated):
        words += f" The tags of {edited:,} say only when the file was last changed."
    cure = "a list with the columns path and date"
    if are_frames:
        cure = "their clips' starts with dataset.clips"
    log.info(f"{words} For a capture history, give {cure}.")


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
        if 2 * (abs(gaps) < _ROUNDING).sum() <= np.isfinite(gaps).sum():
            times[:] = np.nan
        times[: len(given)] = given
    return times if np.isfinite(times).any() else None
