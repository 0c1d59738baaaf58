"""The marks that two image files share. Rankings count them, and pages draw rings around them."""

import math
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from reid.data.decode import map_images
from reid.data.records import Source
from reid.marks.matching import shared_marks
from reid.marks.points import MOST_SIDE, NO_POINTS, SHRINK, Points, points_of, working_side

# These were chosen by hand.
REMEMBERED = 2000  # The marks of so many images stay in memory, at up to 64 kB each.
_IMAGES_AT_ONCE = 4  # Few, so that one short list keeps several threads busy.


class _Marks(NamedTuple):
    points: Points
    percent: np.ndarray  # (marks, 2): x and y in percent of the picture's width and height.


class _Key(NamedTuple):
    source: Source
    upright: bool
    stamp: tuple[int, ...]  # It changes when the file does.


_NO_MARKS = _Marks(NO_POINTS, np.zeros((0, 2)))
_remembered: OrderedDict[_Key, _Marks] = OrderedDict()  # The last used comes last.
_lock = threading.Lock()


def shared_by(pairs: Sequence[tuple[str, str]], upright: bool) -> list[np.ndarray]:
    """For each pair of paths, (2, marks, 2): x and y in percent of each image, the best mark first.

    A pair's marks do not depend on the other pairs. An unreadable image has none.
    """
    marks = _marks_in((name for pair in pairs for name in pair), upright)
    shared = []
    for a, b in pairs:
        in_a, in_b = shared_marks(marks[a].points, marks[b].points)
        shared.append(np.stack([marks[a].percent[in_a], marks[b].percent[in_b]]))
    return shared


def _marks_in(names: Iterable[str], upright: bool) -> dict[str, _Marks]:
    keys = {name: _key(Source.parse(name), upright) for name in names}
    with _lock:
        known = {key: _remembered[key] for key in keys.values() if key in _remembered}
    known |= _find([key for key in keys.values() if key.stamp and key not in known], upright)
    with _lock:
        for key, marks in known.items():
            _remembered[key] = marks
            _remembered.move_to_end(key)
        while len(_remembered) > REMEMBERED:
            _remembered.popitem(last=False)
    return {name: known.get(key, _NO_MARKS) for name, key in keys.items()}


def _key(source: Source, upright: bool) -> _Key:
    try:
        status = os.stat(source.path)
    except OSError:
        return _Key(source, upright, ())
    return _Key(source, upright, (status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _find(keys: list[_Key], upright: bool) -> dict[_Key, _Marks]:
    """The marks of each image that is readable."""

    def marks_of(image: Image.Image) -> _Marks:
        side = math.sqrt(image.width * image.height)  # The unit of the points' places.
        points = points_of(image, working_side(side), upright)
        return _Marks(points, 100 * points.places[:, :2] * side / image.size)

    found = {}
    sources, least = [key.source for key in keys], math.ceil(MOST_SIDE / SHRINK)
    for rows, results in map_images(sources, marks_of, _IMAGES_AT_ONCE, least):
        for row, result in zip(rows, results, strict=True):
            if isinstance(result, _Marks):  # Otherwise it says why the image is unreadable.
                found[keys[row]] = result
    return found
