"""The settings that a catalogue remembers: those for all its photos, and those of its clips."""

import json
from typing import Any

from reid.catalogue.boxes import BOXES_APART
from reid.catalogue.local_days import TIME_ZONE, keep_time_zone
from reid.catalogue.record import Catalogue
from reid.data.records import DatasetConfig

USUAL_VISIT_GAP = 5.0  # Seconds. It was chosen by hand.
_VISIT_GAP, _CLIP_FOLDERS = "visit_gap", "clip_folders"  # Names of facts.


def keep_settings(catalogue: Catalogue, dataset: DatasetConfig) -> None:
    keep_time_zone(catalogue, dataset.time_zone)
    catalogue.database.set_fact(BOXES_APART, dataset.boxes_apart)


def keep_visit_gap(catalogue: Catalogue, seconds: float | None) -> None:
    """It holds until another is given."""
    if seconds is not None:
        catalogue.database.set_fact(_VISIT_GAP, seconds)


def visit_gap_of(catalogue: Catalogue) -> float:
    return float(catalogue.database.fact(_VISIT_GAP, USUAL_VISIT_GAP))


def clip_folders(catalogue: Catalogue) -> dict[str, dict[str, Any]]:
    """By its place, how each folder of clips was last read. They are in the order of coming.

    Each has its `dataset` settings, and as `given` the names of those that the user set.
    """
    return json.loads(catalogue.database.fact(_CLIP_FOLDERS, "{}"))


def keep_clip_folder(catalogue: Catalogue, place: str, folder: dict[str, Any]) -> None:
    folders = clip_folders(catalogue) | {place: folder}
    catalogue.database.set_fact(_CLIP_FOLDERS, json.dumps(folders))


def adopt_settings(catalogue: Catalogue, other: Catalogue) -> None:
    """Take those of another copy that this one has not been given."""
    for name in (TIME_ZONE, BOXES_APART, _VISIT_GAP):
        if catalogue.database.fact(name) is None:
            catalogue.database.set_fact(name, other.database.fact(name))
    for place, folder in clip_folders(other).items():
        if place not in clip_folders(catalogue):
            keep_clip_folder(catalogue, place, folder)
