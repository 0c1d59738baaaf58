"""`dataset.deployments`: a list of when each camera ran, and where it stood."""

from pathlib import Path

from reid.data.date_column import read_dates
from reid.data.dates import day_of, from_serial
from reid.data.list_cells import label
from reid.data.placeholders import is_placeholder
from reid.data.places import NOWHERE, place_of
from reid.data.records import Deployment, Listing, Reading
from reid.data.usual_names import USUAL_NAMES
from reid.data.zones import in_zone, zone_named
from reid.support.delimited import Sheet, find_header, no_column, read_content
from reid.support.errors import require
from reid.support.rows import Worksheet
from reid.support.sheets import plain_name

# The names that each column may have, as `plain_name` spells them. The earliest is taken.
_NAMES = {
    "camera": (*USUAL_NAMES["camera"], "camera id", "station", "site", "location"),
    "start": ("start", "start date", "setup date", "deploymentstart", "from"),
    "end": ("end", "end date", "retrieval date", "deploymentend", "to"),
    "latitude": USUAL_NAMES["latitude"],
    "longitude": USUAL_NAMES["longitude"],
}
_CURE = "Give dataset.deployments a list with the columns camera, start and end."


def read_deployments(listing: Listing, reading: Reading) -> None:
    """Give the listing those of `dataset.deployments`, if that is set, in place of its own."""
    if not reading.deployments:
        return
    path = Path(reading.deployments).expanduser()
    rows = _rows(path, listing)
    cells = [
        (place, from_serial(row[column]) or row[column])
        for place, row in rows
        for column in ("start", "end")
    ]
    zone = zone_named(reading.time_zone)
    dates = [in_zone(date, zone) for date in read_dates(cells, reading.day_first, listing)]
    for (place, text), date in zip(cells, dates, strict=True):
        require(
            date,
            f"{place}: {text!r} is not read as a date. Write the start and the end as in "
            "2025-03-04. For a camera that still runs, the end is the day of its last check.",
        )
    cameras = {record.camera for record in listing.records} - {""}
    listing.deployments = []
    for (place, row), start, end in zip(rows, dates[::2], dates[1::2], strict=True):
        require(day_of(start) <= day_of(end), f"{place} ends before it starts. Correct its dates.")
        camera = _camera(place, label(row["camera"]), cameras)
        listing.deployments.append(Deployment(camera, start, end, *_place(place, row)))
    if lacking := sorted(cameras - {one.camera for one in listing.deployments}):
        listing.warn(
            f"{path} has no row for {len(lacking):,} camera(s), such as {lacking[0]!r}, so their "
            "idle days are not known.",
            "Add them, spelled as the photos' cameras are.",
        )


def _rows(path: Path, listing: Listing) -> list[tuple[str, dict[str, str]]]:
    """The place of each row, and its cells by our names for the columns."""
    sheet = _sheet(path)
    names = [plain_name(name) for name in sheet.header]
    positions = {}
    for ours, accepted in _NAMES.items():
        if found := [name for name in accepted if name in names]:
            require(names.count(found[0]) == 1, f"{path} has several columns {ours}. Keep one.")
            positions[ours] = names.index(found[0])
    for ours in ("start", "end"):
        require(ours in positions, f"{path} has no column named {ours!r}. {_CURE}")
    if unread := [n for at, n in enumerate(sheet.header) if n and at not in positions.values()]:
        listing.notes.append(f"Did not read {', '.join(unread)} in {path}.")
    rows = [
        (place, {ours: cells[at] for ours, at in positions.items()})
        for place, cells in sheet.body()
    ]
    require(rows, f"{path} has a header but no rows. Add one for each time that a camera ran.")
    return rows


def _sheet(path: Path) -> Sheet:
    def columns_found(sheet: Worksheet) -> int:
        """A workbook's list of photos has cameras too, but no starts."""
        return sum(
            any(find_header(path, sheet, name) for name in _NAMES[column])
            for column in ("camera", "start")
        )

    content = read_content(path, None, columns_found, "Hide or delete all but one of them.")
    for name in _NAMES["camera"]:
        if sheet := find_header(path, content, name):
            return sheet
    raise no_column(path, content, "camera", _CURE)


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
