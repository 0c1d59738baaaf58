"""Which of a list's columns are which of ours."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from reid.data.boxes import numbered_sides
from reid.data.list_layout import Layout
from reid.data.records import Reading
from reid.data.usual_names import USUAL_NAMES
from reid.support.errors import UserError, require
from reid.support.sheets import plain_name

LABELS = ("identity", "camera", "track", "split")
BOX = ("left", "top", "width", "height")
CORNERS = ("left", "top", "right", "bottom")
WHEN_AND_WHERE = ("date", "time", "latitude", "longitude")
COLUMNS = ("path", *LABELS, *BOX, "box", "right", "bottom", "folder", "side", *WHEN_AND_WHERE)
# These count as much as a column's own name, so a file may not have both.
_SHORT_NAMES = {"left": "x", "top": "y", "width": "w", "height": "h", "box": "bbox"}
# These are tried only if the file has neither of those, and so are numbered corners such as x1.
_OTHER_NAMES = {
    "left": ("xmin", "x min"),
    "top": ("ymin", "y min"),
    "right": ("xmax", "x max"),
    "bottom": ("ymax", "y max"),
    **{ours: USUAL_NAMES[ours] for ours in WHEN_AND_WHERE},
}


class Columns(NamedTuple):
    ours: dict[str, int]  # The position in a row of each of our columns that is read.
    others: list[int]  # The positions of the rest, but for those that are to be ignored.


def find_columns(path: Path, layout: Layout, reading: Reading) -> Columns:
    mapped = layout.mapped
    names = [plain_name(name) for name in layout.names]
    ignored = {plain_name(name) for name in reading.ignore}
    if unknown := ignored - set(names) - set(COLUMNS):
        raise UserError(f"{path} has no column {min(unknown)!r} to ignore. Correct dataset.ignore.")
    left_out = {at for at, name in enumerate(names) if name in ignored}
    for ours in ignored.intersection(COLUMNS):  # The file may have it under another name.
        left_out.update(_columns_for(ours, names, mapped))
    names = ["" if name in ignored else name for name in names]

    # With `sides` off, a column of that name is one of the user's own.
    positions = _positions(path, layout, names, ignored if reading.sides else ignored | {"side"})
    left_out.update(positions.values())
    return Columns(positions, [at for at in range(len(names)) if at not in left_out])


def _positions(path: Path, layout: Layout, names: list[str], ignored: set[str]) -> dict[str, int]:
    mapped = layout.mapped
    positions = {}
    for ours in COLUMNS:
        if ours in ignored:
            continue
        found = _columns_for(ours, names, mapped)
        require(len(found) < 2, f"{path} has {len(found)} columns for {ours}. Rename all but one.")
        require(
            found or ours not in mapped,
            f"{path} has no column {mapped.get(ours)!r}; it has {', '.join(layout.names)}. "
            f"Correct dataset.columns.{ours}.",
        )
        if found:
            positions[ours] = found[0]
    require(
        "path" in positions, f"{path} needs its column of paths. Take it out of dataset.ignore."
    )
    sides = _box_columns(positions, mapped)
    require(
        set(sides) <= set(positions),
        f"{path} has only a part of a box. Give all of {', '.join(BOX)}, or of "
        f"{', '.join(CORNERS)}; or name those columns in dataset.ignore.",
    )
    if sides == CORNERS and "right" not in mapped:
        # Beside xmin and xmax, a plain x is some other point, such as the centre.
        for side in ("left", "top"):
            if side not in mapped and names[positions[side]] == _SHORT_NAMES[side]:
                positions[side] = next(iter(_otherwise_named(side, names, mapped)), positions[side])
    unused = {*BOX, *CORNERS} - set(sides)
    return {ours: at for ours, at in positions.items() if ours not in unused}


def _columns_for(ours: str, names: list[str], mapped: Mapping[str, str]) -> list[int]:
    """The positions of the file's columns that could be this one of ours."""

    def named(*accepted: str) -> list[int]:
        return [at for at, name in enumerate(names) if name in accepted]

    if ours in mapped:
        found = named(plain_name(mapped[ours]))
    elif ours == "folder":  # Paths often include the folder already, so it is read only if asked.
        found = []
    elif ours == "side":
        taken = set(map(plain_name, mapped.values()))
        free = [name for name in USUAL_NAMES["side"] if name not in taken]
        found = next(filter(None, map(named, free)), [])
    else:
        found = named(ours, _SHORT_NAMES.get(ours, ours)) or _otherwise_named(ours, names, mapped)
    return found[:1] if ours in WHEN_AND_WHERE else found


def _otherwise_named(ours: str, names: list[str], mapped: Mapping[str, str]) -> list[int]:
    """The positions of the columns that have another usual name for ours, and are not mapped."""
    accepted = set(_OTHER_NAMES.get(ours, ()))
    if numbered := numbered_sides(names).get(ours):
        accepted.add(numbered)
    accepted -= set(map(plain_name, mapped.values()))
    return [at for at, name in enumerate(names) if name in accepted]


def _box_columns(positions: Mapping[str, int], mapped: Mapping[str, str]) -> tuple[str, ...]:
    """Which columns make the box. Alone or beside corners, width and height are the image's."""
    if "left" not in positions and "top" not in positions:
        return ()
    size_is_asked_for = "width" in mapped or "height" in mapped
    if "right" in positions and "bottom" in positions and not size_is_asked_for:
        return CORNERS
    return BOX
