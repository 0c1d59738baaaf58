"""A survey's results: how many photos are confirmed, its sightings and its capture history."""

import math
from dataclasses import dataclass, replace
from datetime import datetime, tzinfo
from operator import itemgetter
from pathlib import Path

from reid.catalogue import history_files
from reid.catalogue.details import ListedColumns
from reid.catalogue.history import History, Who, history_of
from reid.catalogue.history_files import MARK, SECR_CAPTURES, SECR_TRAPS
from reid.catalogue.local_days import time_zone_of
from reid.catalogue.record import Catalogue, Photo
from reid.data.dates import day_of, seconds_of, time_of
from reid.data.places import as_place
from reid.data.zones import in_zone
from reid.support.files import write_text
from reid.support.sheets import write_csv

SIGHTINGS, CAPTURES, EFFORT = "sightings.csv", "captures.csv", "camera_effort.csv"
OPTIONAL = (EFFORT, MARK, SECR_CAPTURES, SECR_TRAPS)
OCCASIONS = ("day", "month", "year")


@dataclass(frozen=True)
class Counts:
    """Of photos, but for `groups`. The next three add up to `photos`."""

    photos: int
    groups: int
    confirmed: int
    proposed: int
    unplaced: int
    waiting: int  # Came after the first folder, and nobody has looked at them.
    captures_confirmed: int  # What captures.csv counts ...
    captures_proposed: int
    captures_unchecked: int  # ... and what it leaves out.
    captures_undated: int
    # Only `counts_and_remarks` finds these. Else they are among the counted.
    captures_far_off: int = 0


def counts(catalogue: Catalogue) -> Counts:
    sql = """SELECT total(photos), (SELECT value FROM facts WHERE name = 'groups'),
        total(photos) FILTER (WHERE placed AND decided),
        total(photos) FILTER (WHERE placed AND NOT decided),
        total(photos) FILTER (WHERE NOT placed),
        total(photos) FILTER (WHERE later AND NOT decided),
        total(photos) FILTER (WHERE placed AND dated AND decided),
        total(photos) FILTER (WHERE placed AND dated AND NOT decided AND NOT later),
        total(photos) FILTER (WHERE placed AND dated AND NOT decided AND later),
        total(photos) FILTER (WHERE placed AND NOT dated)
        FROM tally"""
    return Counts(*map(int, catalogue.database.run(sql)[0]))


def counts_and_remarks(catalogue: Catalogue, occasion: str) -> tuple[Counts, list[str]]:
    """Those of a capture history, with what its reader must know. This reads every photo."""
    with catalogue.transaction():
        found, history = counts(catalogue), history_of(catalogue, occasion, catalogue.photos())
    confirmed = sum(photo.decided for photo in history.far_off)
    found = replace(
        found,
        captures_confirmed=found.captures_confirmed - confirmed,
        captures_proposed=found.captures_proposed - (len(history.far_off) - confirmed),
        captures_far_off=len(history.far_off),
    )
    return found, history.remarks


def account_of_captures(found: Counts) -> str:
    """What captures.csv counts and leaves out, in words."""
    dated = found.captures_confirmed + found.captures_proposed + found.captures_unchecked
    if not dated:
        return "No placed photo has a date, so the capture history has no occasions."
    text = (
        f"The capture history counts {found.captures_confirmed:,} confirmed photos, and "
        f"{found.captures_proposed:,} of the first folder that are only proposed."
    )
    if found.captures_unchecked:
        text += f" It leaves out {found.captures_unchecked:,} later ones until they are confirmed."
    if found.captures_undated:
        text += f" It leaves out {found.captures_undated:,} that have no date."
    if found.captures_far_off:
        text += f" It leaves out {found.captures_far_off:,} dated years away from the others."
    if found.unplaced:
        text += f" It leaves out {found.unplaced:,} that are in no group, such as lone sightings."
    return text


def write_survey(catalogue: Catalogue, out: Path, occasion: str) -> None:
    with catalogue.transaction():
        photos = catalogue.photos()
        groups = {group.id: (group.number, group.name) for group in catalogue.groups()}
        history, zone = history_of(catalogue, occasion, photos), time_zone_of(catalogue)
    placed = [(groups[photo.group_id], photo) for photo in photos if photo.group_id]
    _write_sightings(out / SIGHTINGS, placed, zone)
    write_csv(
        out / CAPTURES,
        ["individual", "name", *history.occasions.names],
        ([*who, *history.row(who)] for who in history.captures),
    )
    written = files_of(history)
    for name in OPTIONAL:
        if name not in written:
            (out / name).unlink(missing_ok=True)
    if EFFORT in written:
        write_csv(out / EFFORT, ["camera", *history.occasions.names], history.effort.rows())
    if MARK in written:
        write_text(out / MARK, history_files.for_mark(history))
    if SECR_TRAPS in written:
        write_text(out / SECR_TRAPS, history_files.secr_traps(history))
        write_text(out / SECR_CAPTURES, history_files.secr_captures(history))


def files_of(history: History) -> list[str]:
    """Those of the `OPTIONAL` files for which there is something to write."""
    names = [MARK] if any(history.captures.values()) else []
    if history.effort.is_known:
        names.append(EFFORT)
    if history.detections:
        names += [SECR_CAPTURES, SECR_TRAPS]
    return names


def _write_sightings(path: Path, placed: list[tuple[Who, Photo]], zone: tzinfo | None) -> None:
    own = ["individual", "name", "time", "camera", "latitude", "longitude", "path", "status"]
    listed = ListedColumns([photo for _, photo in placed], own)
    rows = []
    for who, photo in placed:
        time = in_zone(time_of(photo.time or ""), zone)
        if photo.first_second is not None and time != day_of(time):
            # Most frames have a fraction of a second, and programs expect one form in a column.
            time = datetime.fromisoformat(time).isoformat(timespec="milliseconds")
        place = as_place(photo.latitude, photo.longitude)
        cells = [*who, time, photo.camera, *place, photo.path, photo.status, *listed.cells(photo)]
        rows.append(((who, seconds_of(time) or -math.inf, photo.path), cells))
    rows.sort(key=itemgetter(0))
    write_csv(path, [*own, *listed.header], (cells for _, cells in rows))
