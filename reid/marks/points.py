"""Each image's marks: OpenCV's SIFT points, with RootSIFT descriptors (Arandjelović, Zisserman)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from reid.data.decode import map_images, upright_size
from reid.data.records import Source
from reid.support.console import progress

LEAST_SIDE, MOST_SIDE = 96, 320  # SIFT itself doubles an image, so these see detail of twice that.
PIXELS_FOR_A_MARK, MOST_MARKS = 100, 400


class Points(NamedTuple):
    descriptors: np.ndarray  # (marks, 128) uint8
    places: np.ndarray  # (marks, 4): x, y and size over the root of the image's area; the angle


NO_POINTS = Points(np.zeros((0, 128), np.uint8), np.zeros((0, 4), np.float32))


def usual_side(sources: Sequence[Source]) -> float:
    """The root of the median area in a sample of the images."""
    sample = sources[:: max(1, len(sources) // 64)]
    sizes = (source.box[2:] if source.box else upright_size(source.path) for source in sample)
    return float(np.median([math.sqrt(size[0] * size[1]) for size in sizes if size] or [0]))


def working_side(side: float) -> int:
    return round(min(max(0.85 * side, LEAST_SIDE), MOST_SIDE))


def points_of(image: Image.Image, side: int, upright: bool) -> Points:
    """The strongest marks near the middle, where the subject is. `upright` ones have no angle."""
    import cv2

    scale = side / math.sqrt(image.width * image.height)
    width, height = (max(8, round(length * scale)) for length in image.size)
    grey = np.asarray(image.convert("L").resize((width, height), reducing_gap=2))
    grey = cv2.createCLAHE(2.0, (4, 4)).apply(grey)
    sift = cv2.SIFT.create(contrastThreshold=0.02, edgeThreshold=20)
    if not (found := list(sift.detect(grey))):
        return NO_POINTS
    if upright:
        found = list({(point.pt, point.size): point for point in found}.values())
    x, y, strength = np.array([(*point.pt, point.response) for point in found]).T
    worth = strength * np.exp(-(((x / width - 0.5) / 0.3) ** 2) - ((y / height - 0.45) / 0.25) ** 2)
    most = min(MOST_MARKS, side**2 // PIXELS_FOR_A_MARK)
    found = [found[at] for at in np.argsort(-worth, kind="stable")[:most]]
    for point in found if upright else ():
        point.angle = 0
    kept, counts = sift.compute(grey, found)
    roots = np.sqrt(counts / (counts.sum(1, keepdims=True) + 1e-9))
    places = np.array([(*point.pt, point.size, point.angle) for point in kept], np.float32)
    places *= np.array([1 / side, 1 / side, 1 / side, math.pi / 180], np.float32)
    return Points((512 * roots).clip(0, 255).astype(np.uint8), places)


def find_points(sources: Sequence[Source], side: int, upright: bool) -> list[Points]:
    """An image that cannot be read has none."""
    found = [NO_POINTS] * len(sources)
    with progress("Finding marks", len(sources), "image") as advance:
        for rows, parts in map_images(sources, lambda i: points_of(i, side, upright), 16, side):
            for row, points in zip(rows, parts, strict=True):
                found[row] = NO_POINTS if isinstance(points, str) else points
            advance(len(rows))
    return found
