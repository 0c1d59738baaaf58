"""`dataset.clips`: a list of each clip's camera and start, and of a folder of frames' rate."""

import os
import re
from collections import defaultdict
from pathlib import Path, PureWindowsPath

from reid.data.clip_facts import GIVE_A_LIST, ClipFacts, Fact, Origin, some
from reid.data.date_column import Cell, read_clocks, read_dates
from reid.data.dates import day_of, from_serial
from reid.data.list_cells import label
from reid.data.placeholders import is_placeholder, is_rounded_number
from reid.data.records import Listing, Reading
from reid.data.short_lists import Row, find_columns, find_sheet, rows_in
from reid.data.walk import VIDEO_SUFFIXES
from reid.support.errors import UserError, require
from reid.support.sheets import Numbers, composed, plain_name

# The names that each column may have, as `plain_name` spells them. The earliest is taken.
_NAMES = {
    "clip": ("clip", "clip name", "video", "file", "file name", "filename", "path", "sequence"),
    "camera": ("camera", "camera id", "camera name", "cam"),
    "start": (
        *("start", "start time", "starttime", "started"),
        *("time", "datetime", "date time", "timestamp"),
    ),
    "date": ("start date", "date"),  # Where the day has a column of its own.
    "fps": ("fps", "frame rate", "framerate"),
}


def read_clip_list(
    path: Path, names: dict[str, str], others: dict[str, str], reading: Reading, listing: Listing
) -> ClipFacts:
    """`names` has each clip's path below the dataset's root.

    A row that fits none of those may be for one of the `others`, which are of other folders.
    """
    require(path.is_file(), f"dataset.clips={path} is not a file. {GIVE_A_LIST}")
    rows = _rows(path, listing)
    row_of = _row_of_each_clip(path, rows, names, others, listing)
    # All rows show whether days come first, also those of clips that are not read.
    starts = _starts(rows, reading, listing)
    facts, numbers = ClipFacts(), Numbers()
    for clip, (place, row) in row_of.items():
        if camera := label(_filled(row, "camera")):
            require(
                not is_rounded_number(camera),
                f"{place}: the camera {camera!r} is a long number that a spreadsheet has rounded. "
                "Format that column as text, and enter the cameras again.",
            )
            facts.cameras[clip] = Fact(camera, Origin.LIST, place)
        if place in starts:
            facts.starts[clip] = Fact(starts[place], Origin.LIST, place)
        if rate := _filled(row, "fps"):
            facts.rates[clip] = _rate(place, rate, numbers)
    _warn_of_spellings(path, facts, listing)
    return facts


def _rows(path: Path, listing: Listing) -> list[Row]:
    sheet = find_sheet(path, _NAMES, ("clip", "camera", "start"), GIVE_A_LIST)
    positions = find_columns(sheet, _NAMES)
    require(len(positions) > 1, f"{path} has no column named 'camera' or 'start'. {GIVE_A_LIST}")
    return rows_in(sheet, positions, "clip", listing)


def _filled(row: dict[str, str], column: str) -> str:
    """The cell, unless it says that nothing is known."""
    cell = row.get(column, "")
    return "" if is_placeholder(cell) else cell


def _row_of_each_clip(
    path: Path, rows: list[Row], names: dict[str, str], others: dict[str, str], listing: Listing
) -> dict[str, Row]:
    finder, elsewhere = (_ClipFinder(among, path.absolute().parent) for among in (names, others))
    every_name = names | others
    row_of: dict[str, Row] = {}
    unknown = []
    for place, row in rows:
        cell = row["clip"]
        require(cell, f"{place} names no clip. Fill it in, or delete the row.")
        clips = finder.clips_called(cell) or elsewhere.clips_called(cell)
        if not clips:
            unknown.append(repr(cell))
            continue
        called = [every_name[one] for one in clips]
        if len(set(called)) < len(called):  # They are in several folders.
            called = clips
        require(
            len(clips) == 1,
            f"{place}: the clip {cell!r} could be any of {some(called)}. "
            "Write the one that is meant.",
        )
        (clip,) = clips
        if clip in row_of:
            raise UserError(
                f"{row_of[clip][0]} and {place} are both for {every_name[clip]}. Keep one of them."
            )
        row_of[clip] = place, row

    lacking = [name for clip, name in names.items() if clip not in row_of]
    require(
        row_of,
        f"{path} names none of the clips that are read. It has {some(unknown)}, and they are "
        f"{some(lacking)}. Write their names, or give another list.",
    )
    if unknown:
        listing.warn(
            f"{path} has {len(unknown):,} row(s) for no clip that is read: {some(unknown)}.",
            "If they are misspelled, correct them.",
        )
    if lacking:
        listing.warn(
            f"{path} has no row for {len(lacking):,} clip(s): {some(lacking)}. Only their files "
            "and folders can tell their cameras and starts.",
            "Add a row for each.",
        )
    return row_of


class _ClipFinder:
    """Finds clips by the names that people give them."""

    def __init__(self, names: dict[str, str], folder: Path) -> None:
        """`folder` is the one that holds the list."""
        self._folder = folder
        self._by_path = defaultdict(set)  # By the whole path, and by the path below the root.
        self._by_end = defaultdict(set)  # By the last parts of the path, spelled plainly.
        self._by_name = defaultdict(set)  # By the path below the root, spelled plainly.
        for clip, name in names.items():
            for path in _spellings(_whole(clip)):
                self._by_path[path].add(clip)
                for end in _ends(path):
                    self._by_end[end].add(clip)
            for path in _spellings(name):
                self._by_path[path].add(clip)
                self._by_name[_plain(path)].add(clip)

    def clips_called(self, cell: str) -> list[str]:
        """Those that fit best: by a path, else by the end of one."""
        text = Path(os.path.normpath(label(cell).replace("\\", "/"))).as_posix()
        beside_list = _whole(os.path.join(self._folder, os.path.expanduser(text)))
        found = (self._by_path[text] | self._by_path[beside_list]) or self._by_end[_plain(text)]
        is_from_elsewhere = PureWindowsPath(text).root and not os.path.exists(text)
        if not found and is_from_elsewhere:  # The list was written before the clips were moved.
            found = next(filter(None, (self._by_name[end] for end in _ends(text))), set())
        return sorted(found)


def _whole(path: str) -> str:
    return composed(Path(os.path.abspath(path)).as_posix())


def _spellings(path: str) -> list[str]:
    """A video goes with its ending or without, and a sequence with its folder img1 or without."""
    stem, ending = os.path.splitext(path)
    return [path, stem if ending.lower() in VIDEO_SUFFIXES else f"{path}/img1"]


def _ends(path: str) -> list[str]:
    """The last parts of a path, spelled plainly, from all of them to one."""
    parts = _plain(path).split("/")
    return ["/".join(parts[first:]) for first in range(len(parts))]


def _plain(path: str) -> str:
    """Without case, and without the zeros that a spreadsheet drops from 007."""
    return re.sub(r"(?<![^/])0+(?=\d+$)", "", path.casefold())


def _starts(rows: list[Row], reading: Reading, listing: Listing) -> dict[str, str]:
    """By place, the start of each row that has one."""
    clocks = read_clocks(_filled(row, "start") for _, row in rows if _filled(row, "date"))
    cells: list[Cell] = []
    for place, row in rows:
        day, time = _filled(row, "date"), _filled(row, "start")
        if day and (clock := clocks[time]):
            cells.append((place, f"{from_serial(day) or day} {clock}"))
        elif time or ":" in day:  # A column of days may stand beside starts that are not known.
            text = time or day
            cells.append((place, from_serial(text, fractions=True) or text))
    dates = read_dates(cells, reading.day_first, listing)
    for (place, text), date in zip(cells, dates, strict=True):
        # A day alone would be its midnight, at which all that day's clips would seem to start.
        require(
            date != day_of(date),
            f"{place}: the start {text!r} is not read as a date with a time of day. Write it as "
            "in 2026-05-04 09:00:26.5, or leave it empty.",
        )
    return {place: date for (place, _), date in zip(cells, dates, strict=True)}


def _rate(place: str, cell: str, numbers: Numbers) -> float:
    """From 25, 29.97 or 30000/1001."""
    above, _, below = cell.lower().removesuffix("fps").partition("/")
    frames, seconds = numbers.read(above, place), numbers.read(below or "1", place)
    require(
        min(frames, seconds) > 0,
        f"{place}: the fps {cell!r} is not above 0. Correct it, or leave it empty.",
    )
    return frames / seconds


def _warn_of_spellings(path: Path, facts: ClipFacts, listing: Listing) -> None:
    spellings = defaultdict(set)
    for camera in facts.cameras.values():
        spellings[plain_name(camera.text).replace(" ", "")].add(camera.text)
    for alike in spellings.values():
        if len(alike) > 1:
            listing.warn(
                f"{path} has the cameras {sorted(alike)}, and each is read as one of its own.",
                "If they are one, spell them alike.",
            )
