"""The clips of a catalogue: reading them again as they were read before, and what has changed."""

import dataclasses
import os
from collections.abc import Collection
from typing import Any

from reid.catalogue.record import Catalogue
from reid.catalogue.settings import clip_folders, keep_clip_folder
from reid.catalogue.tracks import tracks_of
from reid.cluster.enrolling import known_photos
from reid.data.clip_facts import some
from reid.data.dates import seconds_of
from reid.data.records import DatasetConfig, Source
from reid.retrieval.collection import Images
from reid.support.console import counted, log
from reid.support.errors import require
from reid.support.runs import anchored_dataset

# The `dataset` settings that give clips their cameras and starts, and those that give their boxes.
_CLOCK = ("clips", "day_first", "time_zone", "pattern", "scoped")
_BOXES = (
    *("name", "root", "mot", "stride", "min_score", "classes", "min_visibility"),
    *("first_frame", "corners", "frame_size"),
)


def as_before(
    catalogue: Catalogue, dataset: DatasetConfig, given: Collection[str]
) -> DatasetConfig:
    """`dataset` with the cameras and starts that the catalogue last had for its folder.

    `given` are the keys that the user sets now, and those win. A run's own settings give way only
    to those that the user once set here.
    """
    folder = clip_folders(catalogue).get(_place(dataset))
    if folder is None:
        return dataset
    kept = {
        key: folder["dataset"][key]
        for key in _CLOCK
        if f"dataset.{key}" not in given
        and (key in folder["given"] or getattr(dataset, key) is None)
        and folder["dataset"][key] != getattr(dataset, key)
    }
    if path := kept.get("clips"):
        require(
            os.path.isfile(path),
            f"The catalogue took its cameras and starts from {path}, which is gone. Give "
            "dataset.clips= the list where it is now, or null to do without one.",
        )
    if kept:
        settings = " ".join(f"dataset.{key}={_spelled(value)}" for key, value in kept.items())
        log.info(f"The catalogue remembers {settings}.")
    return dataclasses.replace(dataset, **kept)


def _spelled(value: Any) -> str:
    return value if isinstance(value, str) else {None: "null", True: "true", False: "false"}[value]


def remember(catalogue: Catalogue, images: Images, given: Collection[str]) -> None:
    """Note how the images' dataset was read, if it has clips."""
    if images.dataset is None:
        return
    place = _place(images.dataset)
    earlier = clip_folders(catalogue).get(place)
    if not (earlier or any(record.clip for record in images.records)):
        return
    settings = anchored_dataset({key: getattr(images.dataset, key) for key in _BOXES + _CLOCK})
    keys = {key for key in _CLOCK if f"dataset.{key}" in given}
    keys.update(earlier["given"] if earlier else ())
    keep_clip_folder(catalogue, place, {"dataset": settings, "given": sorted(keys)})


def other_folders(catalogue: Catalogue, dataset: DatasetConfig) -> list[DatasetConfig]:
    """The catalogue's other folders of a tracker's clips that are still there, the latest first."""
    if dataset.name != "mot" or not dataset.tracks:
        return []
    return [
        dataclasses.replace(dataset, **folder["dataset"])
        for place, folder in reversed(clip_folders(catalogue).items())
        if place != _place(dataset) and folder["dataset"]["name"] == "mot" and os.path.exists(place)
    ]


def is_among(dataset: DatasetConfig, others: list[DatasetConfig]) -> bool:
    return _place(dataset) in map(_place, others)


def _place(dataset: DatasetConfig) -> str:
    return os.path.realpath(os.path.expanduser(dataset.root))


def retimed_clips(catalogue: Catalogue, images: Images) -> list[str]:
    """The names of the clips that the catalogue has already, with another camera or start."""
    tracking = images.tracking
    if not any(record.clip for record in images.records):
        return []
    tracks, found = tracks_of(catalogue), set()
    track_ids = {
        (images.records[row].clip, photo.track)
        for row, photo in known_photos(catalogue, images).items()
    }
    for clip, id in track_ids:
        if clip and id is not None:
            now = tracking.cameras.get(clip, ""), seconds_of(tracking.start_of(clip))
            if now != (tracks[id].camera, seconds_of(tracks[id].start)):
                found.add(tracking.short_names.get(clip, clip))
    return sorted(found)


def warnings_of_unread_clips(catalogue: Catalogue, read: Images | None) -> list[str]:
    """The tables of tracks come from the trackers' files, so they lack clips that are not read."""
    files = set()
    if read:
        files = {record.source.path for record in read.records} | read.tracking.frames.keys()
    tracked = catalogue.photos("track IS NOT NULL")
    unread = {photo.track for photo in tracked if Source.parse(photo.path).path not in files}
    clips = sorted({track.clip for track in tracks_of(catalogue, unread).values()} - {""})
    if not clips:
        return []
    return [
        f"The files of visits, moves, pieces and tracks, and mot/, leave out "
        f"{counted(len(clips), 'clip')} of the catalogue, which this did not read: "
        f"{some(clips)}. Put all clips into one folder, and give that to reid.cluster as "
        "dataset.root."
    ]
