"""VehicleID and VERI-Wild, whose splits are the lists in a folder named train_test_split."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reid.data.date_column import Cell
from reid.data.public import find_home
from reid.data.records import Listing, Record, Source
from reid.data.sightings import read_times
from reid.support import delimited
from reid.support.errors import UserError, require
from reid.support.sheets import read_text

LISTS = "train_test_split"
VEHICLEID_DRAWS = 10
_RESTORE = "Restore the list from the archive."


class LineForm(NamedTuple):
    """How a list names an image."""

    pattern: re.Pattern[str]  # It has the groups `name`, without the ending, and `identity`.
    example: str


class Row(NamedTuple):
    name: str  # The image's path in the folder of images, without its ending.
    identity: str
    split: str


class Capture(NamedTuple):
    camera: str
    time: Cell


_VEHICLEID_LINE = LineForm(
    re.compile(r"(?P<name>\w+)(\.jpg)? (?P<identity>\d{1,9})", re.ASCII), "0012345 678"
)
# A later release adds an identity and a camera, numbered afresh. The folder and vehicle_info.txt
# say the same, so those two numbers are not read.
_WILD_LINE = LineForm(
    re.compile(r"(?P<name>(?P<identity>\d{1,9})/\w+)(\.jpg)?( \d+ \d+)?", re.ASCII), "00001/000123"
)
_GAPS = re.compile(r'[\s,;"]+')


def vehicleid(root: Path, size: str) -> Listing:
    """`size` is the number of test identities. There are no cameras, and no fixed queries."""
    home = find_home(
        root, "VehicleID", f"{LISTS}/test_list_{size}.txt", lambda f: _has(f, "test_list_*.txt")
    )
    lists = {"train": _list(home, "train_list.txt"), "test": _list(home, f"test_list_{size}.txt")}
    listing = Listing([], [_origin(home, size)], draws=VEHICLEID_DRAWS)
    rows = _rows(lists, _VEHICLEID_LINE, listing)
    folder = _image_folder(home, "image", rows)
    listing.records = [
        Record(Source(f"{folder}/{row.name}.jpg"), row.identity, split=row.split) for row in rows
    ]
    return listing


def veri_wild(root: Path, size: str) -> Listing:
    """`size` is the number of test identities. Each list has the names of two releases."""
    marker = f"{LISTS}/test_{size}_query.txt"
    home = find_home(root, "VERI-Wild", marker, lambda f: _has(f, "test_*000*_query.txt"))
    lists = {
        "train": _list(home, "train_list.txt", "train_list_start0.txt"),
        "query": _list(home, f"test_{size}_query.txt", f"test_{size}_id_query.txt"),
        "gallery": _list(home, f"test_{size}.txt", f"test_{size}_id.txt"),
    }
    listing = Listing([], [_origin(home, size)])
    rows = _rows(lists, _WILD_LINE, listing)
    folder = _image_folder(home, "images", rows)
    info = _list(home, "vehicle_info.txt")
    captures = dict(_captures(info))
    if missing := [row.name for row in rows if row.name not in captures]:
        raise UserError(
            f"{info} gives no camera number for {len(missing):,} listed image(s), such as "
            f"{missing[0]}. {_RESTORE}"
        )
    listing.records = [
        Record(Source(f"{folder}/{name}.jpg"), identity, captures[name].camera, split=split)
        for name, identity, split in rows
    ]
    read_times([captures[row.name].time for row in rows], f"The lines of {info.name}", listing)
    return listing


def _origin(home: Path, size: str) -> str:
    return f"The dataset is read from {home}, with the test set of {size} identities."


def _has(folder: Path, pattern: str) -> bool:
    return any((folder / LISTS).glob(pattern))


def _list(home: Path, *names: str) -> Path:
    """The first of these lists that is there."""
    for name in names:
        if (home / LISTS / name).is_file():
            return home / LISTS / name
    raise UserError(f"{home / LISTS} has no {' or '.join(names)}. {_RESTORE}")


def _rows(lists: dict[str, Path], form: LineForm, listing: Listing) -> list[Row]:
    """The images of each split's list, in turn. `listing` is told of those that are repeated."""
    rows = []
    for split, path in lists.items():
        names, repeats = set(), []
        for number, line in enumerate(read_text(path).split("\n"), 1):
            fields = _plain(line)
            if not fields:
                continue
            match = form.pattern.fullmatch(fields)
            if not match:
                raise UserError(
                    f"{path}, line {number}: {line[:80]!r} is not like {form.example!r}. {_RESTORE}"
                )
            name = match["name"]
            if name in names:
                repeats.append(number)
            else:
                names.add(name)
                rows.append(Row(name, str(int(match["identity"])), split))
        require(names, f"{path} is empty. {_RESTORE}")
        if repeats:
            listing.warn(
                f"{path} repeats an image in {len(repeats):,} line(s), such as line {repeats[0]}. "
                "Only its first line is read.",
                _RESTORE,
            )
    return rows


def _image_folder(home: Path, name: str, rows: list[Row]) -> Path:
    """The folder with the listed images. An archive that is unpacked into its own name nests it."""
    for folder in (home / name / name, home / name):
        if folder.is_dir() and any(os.path.exists(f"{folder}/{row.name}.jpg") for row in rows):
            return folder
    raise UserError(
        f"None of the {len(rows):,} images that {home / LISTS} lists exists; the first would be "
        f"{home / name / rows[0].name}.jpg. Unpack the images into {name}/, beside {LISTS}/."
    )


def _captures(path: Path) -> Iterator[tuple[str, Capture]]:
    """The images of vehicle_info.txt that have a camera. Some copies lack its header."""

    def is_image(row: delimited.Row) -> bool:
        return len(row.cells) > 1 and bool(_WILD_LINE.pattern.fullmatch(_plain(row.cells[0])))

    sheet = delimited.find_sheet(path, read_text(path), is_image)
    if sheet is None:
        raise UserError(
            f"{path} has no line like '00001/000123;45;2018-03-11 08:30:00'. {_RESTORE}"
        )
    for place, cells in sheet.rows():
        name, camera, time = [*cells, "", ""][:3]
        if camera.isascii() and camera.isdecimal():
            yield (
                _plain(name).removesuffix(".jpg"),
                Capture(camera.lstrip("0") or "0", (place, time)),
            )


def _plain(line: str) -> str:
    """With forward slashes, and one space between fields, however a spreadsheet saved them."""
    return _GAPS.sub(" ", line).strip().replace("\\", "/")
