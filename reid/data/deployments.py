"""`dataset.deployments`: a list of when each camera ran, and where it stood."""

import re
from datetime import date, timedelta
from pathlib import Path

from reid.data.date_column import read_dates
from reid.data.dates import day_of, from_serial
from reid.data.list_cells import label
from reid.data.placeholders import is_placeholder
from reid.data.places import NOWHERE, place_of
from reid.data.records import Deployment, Listing, Reading
from reid.data.short_lists import Row, find_columns, find_sheet, rows_in
from reid.data.usual_names import USUAL_NAMES
from reid.data.zones import in_zone, zone_named
from reid.support.errors import require
from reid.support.sheets import plain_name

# The names that each column may have, as `plain_name` spells them. The earliest is taken.
_NAMES = {
    "camera": (*USUAL_NAMES["camera"], "camera id", "station", "site", "location"),
    "start": ("start", "start date", "setup date", "deploymentstart", "from"),
    "end": ("end", "end date", "retrieval date", "deploymentend", "to"),
    "latitude": USUAL_NAMES["latitude"],
    "longitude": USUAL_NAMES["longitude"],
}
_IDLE = re.compile(r"problem ?\d+ ?(from|to)")  # camtrapR's columns for a camera's idle spells.
_CURE = "Give dataset.deployments a list with the columns camera, start and end."


def read_deployments(listing: Listing, reading: Reading) -> None:
    """Give the listing those of `dataset.deployments`, if that is set, in place of its own."""
    if not reading.deployments:
        return
    path = Path(reading.deployments).expanduser()
    rows = _rows(path, listing)
    dates = iter(_dates(rows, reading, listing))
    cameras = {record.camera for record in listing.records} - {""}
    listing.deployments = []
    for place, row in rows:
        days = {column: next(dates) for column in _dated_columns(row)}
        camera = _camera(place, label(row["camera"]), cameras)
        for start, end in _running_spans(place, days):
            listing.deployments.append(Deployment(camera, start, end, *_place(place, row)))
    if lacking := sorted(cameras - {one.camera for one in listing.deployments}):
        listing.warn(
            f"{path} has no row for {len(lacking):,} camera(s), such as {lacking[0]!r}, so it "
            "does not say when they were idle.",
            "Unless the catalogue has their deployments already, add them, spelled as the photos' "
            "cameras are.",
        )


def _dated_columns(row: dict[str, str]) -> list[str]:
    idle = [name for name, cell in row.items() if name not in _NAMES and not is_placeholder(cell)]
    return ["start", "end", *(name for name in idle if row[name])]


def _dates(rows: list[Row], reading: Reading, listing: Listing) -> list[str]:
    """Those of each row's `_dated_columns`, in turn. Together they show whether days come first."""
    cells = [
        (place, from_serial(row[column]) or row[column])
        for place, row in rows
        for column in _dated_columns(row)
    ]
    zone = zone_named(reading.time_zone)
    dates = [in_zone(one, zone) for one in read_dates(cells, reading.day_first, listing)]
    for (place, text), found in zip(cells, dates, strict=True):
        require(
            found,
            f"{place}: {text!r} is not read as a date. Write the start and the end as in "
            "2025-03-04. For a camera that still runs, the end is the day of its last check.",
        )
    return dates


def _running_spans(place: str, days: dict[str, str]) -> list[tuple[str, str]]:
    """From start to end, without the idle spells. Their first and last days count as idle."""
    start, end = days["start"], days["end"]
    require(day_of(start) <= day_of(end), f"{place} ends before it starts. Correct its dates.")
    spells = []
    for spell in {re.sub("(from|to)$", "", name) for name in days.keys() - _NAMES.keys()}:
        first, last = days.get(f"{spell}from", ""), days.get(f"{spell}to", "")
        require(
            first and day_of(first) <= day_of(last) <= day_of(end),
            f"{place}: {spell.strip()} needs a first and a last day, in that order and no later "
            "than the camera's end. Correct them.",
        )
        spells.append((first, last))
    spans = []
    for first, last in sorted(spells):
        spans.append((start, _days_after(first, -1)))
        start = max(start, _days_after(last, 1))
    return [(a, b) for a, b in [*spans, (start, end)] if day_of(a) <= day_of(b)]


def _days_after(time: str, days: int) -> str:
    return (date.fromisoformat(day_of(time)) + timedelta(days)).isoformat()


def _rows(path: Path, listing: Listing) -> list[Row]:
    # A workbook's list of photos has cameras too, but no starts.
    sheet = find_sheet(path, _NAMES, ("camera", "start"), _CURE)
    positions = find_columns(sheet, _NAMES)
    names = map(plain_name, sheet.header)
    positions |= {name: at for at, name in enumerate(names) if _IDLE.fullmatch(name)}
    for ours in ("start", "end"):
        require(ours in positions, f"{path} has no column named {ours!r}. {_CURE}")
    return rows_in(sheet, positions, "time that a camera ran", listing)


def _camera(place: str, name: str, cameras: set[str]) -> str:
    """The photos' spelling of a camera, which may have its folders in front. It may have none."""
    require(name, f"{place} has no camera. Fill it in, or delete the row.")
    if name in cameras:
        return name
    alike = sorted(camera for camera in cameras if _plain(camera).endswith(_plain(name)))
    require(
        len(alike) < 2,
        f"{place}: the camera {name!r} could be any of {alike}. Write the one that is meant.",
    )
    return alike[0] if alike else name


def _plain(camera: str) -> str:
    """With a slash before each part, and without the zeros that a spreadsheet drops from 007."""
    parts = plain_name(camera).replace("\\", "/").split("/")
    return "".join(f"/{part.lstrip('0')}" for part in parts)


def _place(place: str, row: dict[str, str]) -> tuple[float | None, float | None]:
    cells = row.get("latitude", ""), row.get("longitude", "")
    found = place_of(*cells)
    require(
        found != NOWHERE or all(cell in ("", "0") or is_placeholder(cell) for cell in cells),
        f"{place}: {' '.join(cells)!r} is not read as a place. Write both in degrees, as in "
        "-25.5 or 25°30'S, or leave both empty.",
    )
    return found
