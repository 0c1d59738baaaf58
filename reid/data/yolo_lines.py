"""What the numbers on a line of a YOLO label file mean.

After its class a line has a box, an outline, or a box with key points. Ultralytics may add a score
and a track to any of them, so one line can be read in several ways. The layout that fits every line
of the dataset is taken.
"""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.data.records import Record
from reid.support.errors import UserError, require

# All of these were chosen by hand.
_OVERHANG = 0.5  # How far outside the image a point may lie, in shares of its side.
_SAMPLE = 2000  # Lines on which an outline is told from key points ...
_PLAUSIBLE_SHARE = 0.9  # ... and the share of them that must look like the layout's shape.


class Line(NamedTuple):
    record: Record  # Its image or frame, still without a box.
    file: Path
    place: str
    class_number: int
    values: list[float]  # The numbers after the class.
    ends_whole: bool  # Whether the last is written as a whole number, as a track's is.


class Fields(NamedTuple):
    numbers: list[float]  # Those of the shape, in shares of the image's sides.
    score: float | None
    track: str


class KeyPoints(NamedTuple):
    points: int
    width: int  # The numbers of one point: x, y and perhaps its visibility.


class Layout(NamedTuple):
    shape: str  # box, outline or pose
    scored: bool
    key_points: KeyPoints | None = None  # Only for a pose.

    def split(self, line: Line) -> Fields | None:
        """The line's fields, or None if it does not fit."""
        unscored = len(line.values) - 1 if self.scored else len(line.values)
        if self.key_points:
            count = 4 + self.key_points.points * self.key_points.width
        elif self.shape == "outline":
            count = unscored - unscored % 2
        else:
            count = 4
        has_track = line.ends_whole and unscored == count + 1
        if count < 4 or not (unscored == count or has_track):
            return None
        numbers = line.values[:count]
        score = line.values[count] if self.scored else None
        shares = numbers[:4] if self.key_points else numbers  # A visibility may be 2.
        if min(shares) < -_OVERHANG or max(shares) > 1 + _OVERHANG:
            return None
        if score is not None and not 0 <= score <= 1:
            return None
        return Fields(numbers, score, f"{line.values[-1]:.0f}" if has_track else "")

    def split_all(self, lines: list[Line]) -> list[Fields]:
        """The fields of each line, up to the first that does not fit."""
        fields = []
        for line in lines:
            found = self.split(line)
            if found is None:
                break
            fields.append(found)
        return fields


def find_layout(lines: list[Line], shape: str | None, key_points: KeyPoints | None) -> Layout:
    """The simplest layout that fits all lines. `shape` and `key_points` narrow the choice."""
    fitted = {
        layout: len(layout.split_all(lines)) for layout in _candidates(lines, shape, key_points)
    }
    fitting = [layout for layout, count in fitted.items() if count == len(lines)]
    if not fitting:
        raise UserError(
            f"{lines[max(fitted.values())].place} is not in shares of the image's size, or is "
            "not laid out as the lines before it. Give numbers from 0 to 1, in one layout."
        )
    if 2 * sum(line.ends_whole for line in lines) > len(lines):
        fitting = _with_most_tracks(fitting, lines)
    if not lines or fitting[0].shape == "box":
        return fitting[0]
    sample = lines[:: math.ceil(len(lines) / _SAMPLE)]
    plausible = [layout for layout in fitting if _is_plausible(layout, sample)] or fitting
    require(
        len({layout.shape for layout in plausible}) == 1,
        f"{lines[0].place} may be an outline, or a box with key points. Say which with "
        "dataset.shape=outline or dataset.shape=pose.",
    )
    return plausible[0]


def _candidates(lines: list[Line], shape: str | None, given: KeyPoints | None) -> list[Layout]:
    """The layouts to try, the simplest first."""
    if given:
        poses = [given]
        shape = shape or "pose"
    else:
        shortest = min((len(line.values) for line in lines), default=4)
        # After the box come the key points, and then perhaps a score and a track.
        lengths = [length for length in range(shortest - 6, shortest - 3) if length > 0]
        poses = []
        for width in (3, 2):
            poses += [KeyPoints(n // width, width) for n in lengths if n % width == 0]
    layouts = [Layout(name, scored) for name in ("box", "outline") for scored in (False, True)]
    layouts += [Layout("pose", scored, pose) for pose in poses for scored in (False, True)]
    if shape is None:
        return layouts
    # Lines that are too short for any key point are plain boxes.
    return [layout for layout in layouts if layout.shape == shape] or [Layout("box", scored=False)]


def _with_most_tracks(layouts: list[Layout], lines: list[Line]) -> list[Layout]:
    """A share is seldom a whole number, so such a last number is a track, or a visibility."""
    tracks = {
        layout: sum(bool(fields.track) for fields in layout.split_all(lines)) for layout in layouts
    }
    most = max(tracks.values())
    return [layout for layout in layouts if layout.shape == "pose" or tracks[layout] == most]


def _is_plausible(layout: Layout, lines: list[Line]) -> bool:
    verdicts = []
    for fields in layout.split_all(lines):
        numbers = np.array(fields.numbers)
        if layout.shape == "outline":
            verdicts.append(_looks_like_outline(numbers.reshape(-1, 2)))
        else:
            width = layout.key_points.width if layout.key_points else 2
            verdicts.append(_looks_like_pose(numbers[:4], numbers[4:].reshape(-1, width)))
    return bool(np.mean(verdicts) >= _PLAUSIBLE_SHARE)


def _looks_like_outline(points: np.ndarray) -> bool:
    """An outline's second point lies near the others, and a box's size in its place does not.

    `points` is (points, 2). The tolerances were chosen by hand.
    """
    if len(points) == 2:  # A plain box among outlines.
        return True
    others = np.delete(points, 1, axis=0)
    reach = 1.5 * np.ptp(others, axis=0) + 0.005
    return bool((abs(points[1] - others.mean(0)) <= reach).all())


def _looks_like_pose(box: np.ndarray, points: np.ndarray) -> bool:
    """A pose's box lies in the image, and most of its visible key points lie in that box.

    `points` is (points, 2 or 3). The tolerances were chosen by hand.
    """
    centre, size = box[:2], box[2:]
    is_visible = (points[:, :2] > 0).any(1) & (points[:, 2:] >= 0.5).all(1)
    in_box = (abs(points[is_visible, :2] - centre) <= 0.6 * size).all(1)
    in_image = (abs(centre - 0.5) + size / 2 <= 0.51).all()
    in_range = points.max() <= 2  # The highest visibility.
    return bool(in_image and in_range and in_box.sum() >= 0.8 * len(in_box))
