"""A survey's results: how many photos are confirmed, sightings.csv and captures.csv."""

from dataclasses import dataclass
from pathlib import Path

from reid.catalogue.record import Catalogue, Photo
from reid.support.sheets import write_csv

SIGHTINGS, CAPTURES = "sightings.csv", "captures.csv"
OCCASIONS = {"day": 10, "month": 7, "year": 4}  # The length of a time that names one.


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
    return text


def write_survey(catalogue: Catalogue, out: Path, occasion: str) -> None:
    with catalogue.transaction():
        photos = catalogue.photos()
        groups = {group.id: (group.number, group.name) for group in catalogue.groups()}
    placed = [(groups[photo.group_id], photo) for photo in photos if photo.group_id]
    placed.sort(key=lambda pair: (pair[0], pair[1].time or "", pair[1].path))
    write_csv(
        out / SIGHTINGS,
        ["individual", "name", "time", "camera", "latitude", "longitude", "path", "status"],
        ([*who, p.time, p.camera, p.latitude, p.longitude, p.path, p.status] for who, p in placed),
    )

    def occasion_of(photo: Photo) -> str:
        return (photo.time or "")[: OCCASIONS[occasion]]

    occasions = sorted({occasion_of(photo) for photo in photos} - {""})
    seen: dict[tuple[int, str], set[str]] = {}
    for who, photo in placed:
        if not photo.waiting:  # An unchecked guess would be a recapture, or a new animal.
            seen.setdefault(who, set()).add(occasion_of(photo))
    write_csv(
        out / CAPTURES,
        ["individual", "name", *occasions],
        ([*who, *(int(when in own) for when in occasions)] for who, own in seen.items()),
    )
