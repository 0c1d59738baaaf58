"""Each image's marks: OpenCV's SIFT points, with RootSIFT descriptors (Arandjelović, Zisserman)."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from reid.data.decode import map_images, upright_size
from reid.data.records import Source
from reid.support.console import progress

# An image's side is the root of its area. All these numbers were chosen by hand.
# SIFT works on an image shrunk by this factor, and brought within these sides. It doubles the image
# itself, and so sees detail of twice that side.
SHRINK, LEAST_SIDE, MOST_SIDE = 0.85, 96, 320
PIXELS_FOR_A_MARK, MOST_MARKS = 100, 400  # Each limits the marks of one image.
# Both keep fainter and more edge-like marks than OpenCV's defaults, which are 0.04 and 10.
_CONTRAST_THRESHOLD, _EDGE_THRESHOLD = 0.02, 20
# Where the subject is expected: the middle and the radii of a Gaussian, as fractions of the image.
_MIDDLE_X, _MIDDLE_Y = 0.5, 0.45
_RADIUS_X, _RADIUS_Y = 0.3, 0.25
_SAMPLED_IMAGES = 64  # About so many images show a set's usual size.
_IMAGES_AT_ONCE = 16

_BYTE_SCALE = 512  # A unit descriptor times this fits in bytes, as in SIFT itself.


class Points(NamedTuple):
    """The marks of one image."""

    descriptors: np.ndarray  # (marks, 128) uint8
    places: np.ndarray  # (marks, 4): x, y and size as fractions of the image's side; then radians


NO_POINTS = Points(np.zeros((0, 128), np.uint8), np.zeros((0, 4), np.float32))


def usual_side(sources: Sequence[Source]) -> float:
    """The median side in a sample of the images, or 0 if none of those can be read."""
    sides = []
    for source in sources[:: max(1, len(sources) // _SAMPLED_IMAGES)]:
        size = source.box[2:] if source.box else upright_size(source.path)
        if size:
            sides.append(math.sqrt(size[0] * size[1]))
    return float(np.median(sides)) if sides else 0.0


def working_side(side: float) -> int:
    """The side at which to look for marks, in a set whose images usually have this one."""
    return round(min(max(SHRINK * side, LEAST_SIDE), MOST_SIDE))


def points_of(image: Image.Image, side: int, upright: bool) -> Points:
    """The strongest marks near the middle of the image, which is first resized to `side`.

    With `upright`, the subject is taken to stand the same way up in all images, so every mark has
    the angle 0.
    """
    import cv2

    grey = _equalised_grey(image, side)
    sift = cv2.SIFT.create(contrastThreshold=_CONTRAST_THRESHOLD, edgeThreshold=_EDGE_THRESHOLD)
    keypoints = list(sift.detect(grey))
    if not keypoints:
        return NO_POINTS
    if upright:
        # SIFT gives a spot once for each of its main angles. Keep one of those.
        keypoints = list({(point.pt, point.size): point for point in keypoints}.values())
        for point in keypoints:
            point.angle = 0
    most = min(MOST_MARKS, side**2 // PIXELS_FOR_A_MARK)
    keypoints, histograms = sift.compute(grey, _best_first(keypoints, grey)[:most])

    places = np.array([(*point.pt, point.size, point.angle) for point in keypoints], np.float32)
    places *= np.array([1 / side, 1 / side, 1 / side, math.pi / 180], np.float32)
    return Points(_root_sift(histograms), places)


def _equalised_grey(image: Image.Image, side: int) -> np.ndarray:
    """(height, width) uint8: the image resized to `side`, with its local contrast evened out."""
    import cv2

    scale = side / math.sqrt(image.width * image.height)
    width, height = (max(8, round(length * scale)) for length in image.size)
    grey = np.asarray(image.convert("L").resize((width, height), reducing_gap=2))
    return cv2.createCLAHE(clipLimit=2.0, tileGridSize=(4, 4)).apply(grey)


def _best_first(keypoints: list[Any], grey: np.ndarray) -> list[Any]:
    """Sort OpenCV's keypoints by their strength, which counts for less away from the subject."""
    height, width = grey.shape
    x, y, strength = np.array([(*point.pt, point.response) for point in keypoints]).T
    across = (x / width - _MIDDLE_X) / _RADIUS_X
    down = (y / height - _MIDDLE_Y) / _RADIUS_Y
    worth = strength * np.exp(-(across**2) - down**2)
    return [keypoints[index] for index in np.argsort(-worth, kind="stable")]


def _root_sift(histograms: np.ndarray) -> np.ndarray:
    """(marks, 128) uint8: the square roots of SIFT's histograms, each scaled to a sum of 1."""
    roots = np.sqrt(histograms / (histograms.sum(1, keepdims=True) + 1e-9))
    return (_BYTE_SCALE * roots).clip(0, 255).astype(np.uint8)


def find_points(sources: Sequence[Source], side: int, upright: bool) -> list[Points]:
    """The marks of each image. One that cannot be read has none."""
    found = [NO_POINTS] * len(sources)
    work = functools.partial(points_of, side=side, upright=upright)
    with progress("Finding marks", len(sources), "image") as advance:
        for rows, results in map_images(sources, work, _IMAGES_AT_ONCE, side):
            for row, result in zip(rows, results, strict=True):
                if isinstance(result, Points):  # Otherwise it says why the image is unreadable.
                    found[row] = result
            advance(len(rows))
    return found
