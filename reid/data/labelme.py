"""LabelMe: one JSON file of shapes for each image. AnyLabeling writes the same."""

import json
import math
from pathlib import Path
from typing import Any

from reid.data.annotations import MALFORMED, Json
from reid.data.boxes import as_box
from reid.data.pairing import Pairing
from reid.data.records import Box, DatasetConfig, Listing, Record, Source
from reid.data.shapes import Shape, Shapes, add_what_paths_say, box_around
from reid.data.sides import side_of
from reid.data.walk import tree_at
from reid.support.errors import UserError, require
from reid.support.sheets import read_text

_TURNED = ("oriented_rectangle", "rotation")  # LabelMe's word, and X-AnyLabeling's.
_WITH_AREA = ("rectangle", "polygon", "circle", "mask", *_TURNED)


def read_labelme(root: Path, config: DatasetConfig) -> Listing:
    """`root` is a folder that holds the JSON files, or one of them."""
    names = tree_at(root).files
    files = [root / name for name in names if name.lower().endswith(".json")]
    files = [root] if root.is_file() else files
    require(files, f"{root} holds no JSON files. Name the folder that holds LabelMe's.")
    shapes, pairing = Shapes(config), Pairing(config)
    others = []
    for file in files:
        try:
            tree = json.loads(read_text(file))
            if not _is_labelme(tree):
                others.append(file)
                continue
            image = pairing.image_of(file, tree["imagePath"] or f"{file.stem}.jpg")
            size = tree.get("imageWidth"), tree.get("imageHeight")
            shapes.add(Record(Source(image)), size, _shapes_in(file, tree, shapes))
        except MALFORMED as error:
            raise UserError(
                f"{file} is not a whole LabelMe file ({error!r:.200}). Save it again."
            ) from error
    notes = shapes.listing.notes
    if others:
        notes.append(f"Passed over {len(others):,} files that are not LabelMe's, as {others[0]}.")
    shapes.count_unlabelled(root, names)
    pairing.report(shapes.listing)
    listing = shapes.finish(root)
    add_what_paths_say(root if root.is_dir() else root.parent, config, listing)
    return listing


def has_labelme_shapes(file: Path) -> bool:
    """Whether this is a file of LabelMe's that gives a box."""
    try:
        tree = json.loads(read_text(file))
        return _is_labelme(tree) and any(_kind(entry) in _WITH_AREA for entry in tree["shapes"])
    except (UserError, *MALFORMED):
        return False


def _is_labelme(tree: Any) -> bool:
    return isinstance(tree, dict) and "shapes" in tree and "imagePath" in tree


def _kind(entry: Json) -> str:
    return entry.get("shape_type") or "polygon"  # The first versions had only polygons.


def _shapes_in(file: Path, tree: Json, shapes: Shapes) -> list[Shape]:
    found = []
    for at, entry in enumerate(tree["shapes"], 1):
        place, kind = f"{file}, shape {at}", _kind(entry)
        if kind not in _WITH_AREA:
            shapes.pass_over(kind, place)
            continue
        box, turn = _box(kind, [(float(x), float(y)) for x, y in entry["points"]])
        group = "" if entry.get("group_id") is None else str(entry["group_id"])
        score = None if entry.get("score") is None else float(entry["score"])
        attributes = _attributes(tree, entry)
        found.append(Shape(place, str(entry["label"]), box, attributes, turn, group, score))
    return found


def _box(kind: str, points: list[tuple[float, float]]) -> tuple[Box, float]:
    """The box and its turn. A rectangle's corners are in the order in which they were drawn."""
    if kind == "circle":
        (x, y), radius = points[0], math.dist(*points)
        return box_around([(x - radius, y - radius), (x + radius, y + radius)]), 0
    left, top, width, height = box_around(points)
    if kind == "mask":  # Its corners are its first and last pixels.
        return (left, top, width + 1, height + 1), 0
    if kind not in _TURNED:
        return (left, top, width, height), 0
    x, y = left + width / 2, top + height / 2
    first, second, third, _ = points
    width, height = math.dist(first, second), math.dist(second, third)
    turn = math.degrees(math.atan2(second[1] - first[1], second[0] - first[0]))
    # The first edge may be any of the four, so take the least turn that gives this rectangle.
    quarters = round(turn / 90)
    if quarters % 2:
        width, height = height, width
    box = as_box([round(n, 2) for n in (x - width / 2, y - height / 2, width, height)])
    return box, turn - 90 * quarters


def _attributes(tree: Json, entry: Json) -> dict[str, Any]:
    """Flags are boxes to tick, for the image and for each shape. Some of them may name sides."""
    flags = (tree.get("flags") or {}) | (entry.get("flags") or {})
    sides = {
        name: is_ticked for name, is_ticked in flags.items() if side_of(name) in ("left", "right")
    }
    ticked = [name for name, is_ticked in sides.items() if is_ticked]
    attributes = {name: value for name, value in flags.items() if name not in sides}
    if ticked:
        attributes["side"] = ticked[0] if len(ticked) == 1 else "both"
    return attributes | {"description": entry.get("description")} | (entry.get("attributes") or {})
