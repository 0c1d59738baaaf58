"""Pictures of image files for pages, each in its own shape, and the marks that two share."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from PIL import Image

from reid.data.decode import map_images
from reid.data.records import Source
from reid.marks.matching import shared_marks
from reid.marks.points import Points, points_of, usual_side, working_side
from reid.pages.html import THUMBNAIL_HEIGHT, thumbnail
from reid.support.console import progress

MOST_PAIRS, MOST_RINGS = 1000, 16
Rings = list[list[list[float]]]  # For each of two pictures, each mark's x and y in percent.


def pictures_of(names: Iterable[str], tall: int = THUMBNAIL_HEIGHT) -> dict[str, dict[str, str]]:
    """A picture for each of these paths, as a feature file spells them. A lost file has no data."""
    found = {name: {"name": name, "data": ""} for name in names}
    order, sources = list(found), [Source.parse(name) for name in found]
    with progress("Making pictures", len(order), "image") as advance:
        for rows, parts in map_images(sources, lambda image: [thumbnail(image, tall)], least=tall):
            for row, part in zip(rows, parts, strict=True):
                found[order[row]]["data"] = "" if isinstance(part, str) else part[0]
            advance(len(rows))
    return found


def rings_of(pairs: Sequence[tuple[str, str]], upright: bool | None) -> list[Rings]:
    """Where the first `MOST_PAIRS` pairs match. With `upright` None, marks are not in use."""
    shown = pairs[: MOST_PAIRS * (upright is not None)]
    names = list(dict.fromkeys(name for pair in shown for name in pair))
    sources = [Source.parse(name) for name in names]
    side, points = working_side(usual_side(sources)), dict[str, tuple[Points, np.ndarray]]()

    def find(image: Image.Image) -> tuple[Points, np.ndarray]:
        own = points_of(image, side, bool(upright))
        return own, 100 * own.places[:, :2] * math.sqrt(image.width * image.height) / image.size

    for rows, parts in map_images(sources, find, least=side):
        points |= {names[r]: p for r, p in zip(rows, parts, strict=True) if not isinstance(p, str)}
    found: list[Rings] = [[[], []] for _ in pairs]
    for at, (a, b) in enumerate(shown):
        if a in points and b in points:
            marks = zip((a, b), shared_marks(points[a][0], points[b][0]), strict=True)
            found[at] = [points[name][1][own[:MOST_RINGS]].round(1).tolist() for name, own in marks]
    return found
