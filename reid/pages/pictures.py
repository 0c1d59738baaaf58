"""Pictures of image files for pages, each in its own shape, and the marks that two share."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from reid.data.decode import map_images
from reid.data.records import Source
from reid.marks.matching import shared_marks
from reid.marks.points import Points, points_of, usual_side, working_side
from reid.pages.html import THUMBNAIL_HEIGHT, thumbnail
from reid.support.console import progress

# A ring is drawn around a mark that two pictures share. These limits were chosen by hand.
MOST_PAIRS = 1000  # Later pairs get no rings.
MOST_RINGS = 16  # For each pair.

Rings = list[list[list[float]]]  # For each of two pictures, each mark's x and y in percent.


class _Marks(NamedTuple):
    points: Points
    percent: np.ndarray  # (marks, 2): x and y in percent of the picture's width and height.

    def rings(self, marks: list[int]) -> list[list[float]]:
        return self.percent[marks[:MOST_RINGS]].round(1).tolist()


def pictures_of(names: Iterable[str], tall: int = THUMBNAIL_HEIGHT) -> dict[str, dict[str, str]]:
    """For each path, as a feature file spells it, a picture at most `tall` pixels high.

    A picture has a `name`, and a JPEG in base64 as its `data`, which is empty if it is unreadable.
    """
    pictures = {name: {"name": name, "data": ""} for name in names}
    distinct = list(pictures)
    sources = [Source.parse(name) for name in distinct]

    def shrink(image: Image.Image) -> dict[str, str]:
        return {"data": thumbnail(image, tall)}

    with progress("Making pictures", len(distinct), "image") as advance:
        for rows, results in map_images(sources, shrink, least=tall):
            for row, result in zip(rows, results, strict=True):
                if isinstance(result, dict):  # Otherwise it says why the image is unreadable.
                    pictures[distinct[row]] |= result
            advance(len(rows))
    return pictures


def rings_of(pairs: Sequence[tuple[str, str]], upright: bool | None) -> list[Rings]:
    """For each pair of paths, where the marks are that the two images share.

    `upright` is the setting that marks are found with, or None if they are not in use.
    """
    rings: list[Rings] = [[[], []] for _ in pairs]
    if upright is None:
        return rings
    pairs = pairs[:MOST_PAIRS]
    marks = _marks_in(list(dict.fromkeys(name for pair in pairs for name in pair)), upright)
    for index, (a, b) in enumerate(pairs):
        if a in marks and b in marks:
            in_a, in_b = shared_marks(marks[a].points, marks[b].points)
            rings[index] = [marks[a].rings(in_a), marks[b].rings(in_b)]
    return rings


def _marks_in(names: list[str], upright: bool) -> dict[str, _Marks]:
    """The marks of each image that is readable."""
    sources = [Source.parse(name) for name in names]
    side = working_side(usual_side(sources))

    def find(image: Image.Image) -> _Marks:
        points = points_of(image, side, upright)
        unit = math.sqrt(image.width * image.height)  # In which `points` gives its places.
        return _Marks(points, 100 * points.places[:, :2] * unit / image.size)

    marks = {}
    for rows, results in map_images(sources, find, least=side):
        for row, result in zip(rows, results, strict=True):
            if isinstance(result, _Marks):
                marks[names[row]] = result
    return marks
