"""AddaxAI's table of detections: results_detections.csv, or results.xlsx. It was EcoAssist."""

import contextlib
import itertools
import os
import posixpath
import re
from datetime import datetime
from pathlib import Path

from reid.data.annotations import find_images
from reid.data.boxes import is_video
from reid.data.corners import from_corners
from reid.data.heads import first_letters, head_of, workbook_letters
from reid.data.list_cells import locate
from reid.data.placeholders import is_placeholder
from reid.data.records import DatasetConfig, Listing, Record, Source
from reid.data.shapes import Shape, Shapes
from reid.support.delimited import WORKBOOK_SUFFIXES, Sheet, find_header, open_sheet
from reid.support.errors import UserError, require
from reid.support.sheets import Numbers, plain_name

Row = dict[str, str]  # By the columns' names, as `_key` spells them.

_CORNERS = ("bboxleft", "bboxtop", "bboxright", "bboxbottom")
_NEEDED = ("relativepath", "label", *_CORNERS)
# AddaxAI's own columns, most of which are copies of EXIF tags. The user may have added others.
_OWN = re.compile(
    r"(absolute|relative)path|datatype|label|confidence|humanverified|bbox\w+|file(height|width)"
    r"|datetime(original|digitized)?|latitude|longitude|gps(link|info)|altitude|make|model|flash"
    r"|exif\w+|resolutionunit|ycbcrpositioning|[xy]resolution|componentsconfiguration|software"
    r"|flashpixversion|colorspace|isospeedratings|exposure(mode|time)|whitebalance|sharpness"
    r"|scenecapturetype|saturation|referenceblackwhite"
    r"|(shutterspeed|(max)?aperture|exposurebias)value"
)
_NO_ANIMAL = re.compile(r"person|human|(species )?homo sapiens|vehicle|false detection|blank|empty")
_OWN_TIME = re.compile(r"\d\d/\d\d/\d\d \d\d:\d\d:\d\d")
_CURE = "Name AddaxAI's results_detections.csv or results.xlsx."


def read_addaxai(root: Path, config: DatasetConfig) -> Listing:
    """`root` is the table, or the folder that holds it."""
    path = _table_in(root) if root.is_dir() else root
    sheet = _open(path, config.worksheet)
    keys = list(map(_key, sheet.header))
    require(
        set(_NEEDED) <= set(keys),
        f"{path} lacks some of the columns relative_path, label and bbox_left to bbox_bottom. "
        f"{_CURE}",
    )
    added = [name for name in sheet.header if name and not _OWN.fullmatch(_key(name))]
    body = [(place, dict(zip(keys, cells, strict=True))) for place, cells in sheet.body()]
    shapes, numbers = Shapes(config), Numbers(sheet.delimiter)
    rows = [row for _, row in body]
    photos = _find_photos(path, rows, config, shapes.listing)
    times = _capture_times(rows, config.day_first)

    left_out, seen = shapes.sieve.left_out, set()
    for (place, row), photo, time in zip(body, photos, times, strict=True):
        require(row["relativepath"], f"{place} has no path. Fill it in, or delete the row.")
        box = from_corners(*(numbers.read(row[corner], place) for corner in _CORNERS))
        kind = plain_name(row["label"])
        if is_video(photo):
            cure = "Give its video_recognition_file.json with +dataset=megadetector."
            left_out.add("in a video, with no frame", cure, place)
        elif config.classes is None and _NO_ANIMAL.fullmatch(kind):
            left_out.add(f"of the class {kind}", "Add it to dataset.classes to keep them.", place)
        elif (photo, box, kind) in seen:  # AddaxAI adds to the table that an earlier export left.
            left_out.add("that repeat an earlier row", "Export into an empty folder.", place)
        else:
            seen.add((photo, box, kind))
            attributes = {key: _known(row, key) for key in ("latitude", "longitude")}
            attributes |= {"DateTimeOriginal": time} | {name: row[_key(name)] for name in added}
            shape = Shape(place, row["label"], box, attributes, score=_score(row, numbers, place))
            width, height = (_known(row, side) or "0" for side in ("filewidth", "fileheight"))
            size = numbers.read(width, place), numbers.read(height, place)
            shapes.add(Record(Source(photo), camera=os.path.dirname(photo)), size, [shape])
    numbers.check()
    shapes.listing.notes.append("Each folder of photos counts as one camera.")
    return shapes.finish(path)


def is_addaxai(path: Path, worksheet: str | None) -> bool:
    """Whether a list has AddaxAI's columns, and no column of paths that we would read."""
    # A long list is not decoded twice only to find that it is an ordinary one.
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    letters = workbook_letters(path) if is_workbook else first_letters(path)
    if not re.search(r"(?i)bbox[\s_-]*left", letters):
        return False
    try:
        keys = set(map(_key, _open(path, worksheet).header))
    except UserError:  # The reader of lists says what is wrong.
        return False
    return set(_NEEDED) <= keys and "path" not in keys


def _open(path: Path, worksheet: str | None) -> Sheet:
    if head_of(path).startswith(b"absolute_path,") and b"\0" in (data := path.read_bytes()):
        # AddaxAI writes UTF-8, and copies the NULs with which some cameras pad their tags.
        text = data.replace(b"\0", b"").decode("utf-8", "replace")
        if sheet := find_header(path, text, "bbox_left"):
            return sheet
    return open_sheet(path, "bbox_left", _CURE, worksheet)


def _table_in(folder: Path) -> Path:
    tables = [folder / "results_detections.csv", folder / "results.xlsx"]
    found = [table for table in tables if table.is_file()]
    require(len(found) == 1, f"{folder} has {len(found)} tables of detections. {_CURE}")
    return found[0]


def _key(name: str) -> str:
    """Earlier versions wrote datetime_original for DateTimeOriginal."""
    return plain_name(name).replace(" ", "")


def _known(row: Row, key: str) -> str:
    cell = row.get(key, "")
    return "" if is_placeholder(cell) else cell


def _score(row: Row, numbers: Numbers, place: str) -> float | None:
    """AddaxAI gives no confidence for a box that a person has checked."""
    if confidence := _known(row, "confidence"):
        return numbers.read(confidence, place)
    return 1.0 if "confidence" in row else None


def _capture_times(rows: list[Row], day_first: bool | str | None) -> list[str]:
    """The column DateTime is when the file was last changed, so it is not read.

    AddaxAI writes the day first. A spreadsheet that saved some dates in another form may have put
    the month first, so then they are all left to be read as any list's.
    """
    times = [_known(row, "datetimeoriginal") or _known(row, "datetimedigitized") for row in rows]
    if day_first is not False and all(map(_OWN_TIME.fullmatch, filter(None, times))):
        with contextlib.suppress(ValueError):
            return [t and datetime.strptime(t, "%d/%m/%y %H:%M:%S").isoformat() for t in times]
    return times


def _find_photos(path: Path, rows: list[Row], config: DatasetConfig, listing: Listing) -> list[str]:
    """absolute_path is the folder that was analysed, perhaps on another computer."""
    folders = [row.get("absolutepath", "").replace("\\", "/").rstrip("/") for row in rows]
    names = [posixpath.join(f, row["relativepath"]) for f, row in zip(folders, rows, strict=True)]
    as_written = [locate(path.parent, name).path for name in names]
    if not config.image_folder and any(map(os.path.isfile, as_written)):
        return as_written
    # Several folders may have the same names in them, so what tells those apart is kept.
    levels = zip(*(folder.split("/") for folder in set(folders)), strict=False)
    alike = itertools.takewhile(lambda level: len(set(level)) == 1, levels)
    shared = "/".join(level[0] for level in alike)
    below = [name.removeprefix(shared).lstrip("/") for name in names]
    with_folder = [f"{posixpath.basename(shared) or '.'}/{name}" for name in below]
    for spelled in (below, with_folder):
        photos = find_images(path, spelled, config, listing)
        if any(map(os.path.isfile, photos)):
            return photos
    return find_images(path, below, config, listing) if config.image_folder else as_written
