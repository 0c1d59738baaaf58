"""IDF1 (Ristani et al., 2016) and identity switches (CLEAR MOT), at an overlap of one half.

The rules for matching and for distractors are those of TrackEval (Luiten and Hoffhues, 2020).
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.optimize import linear_sum_assignment

from reid.tracks.truth import Truth

# A found box can match a true one from this intersection over union, give or take rounding.
MIN_IOU = 0.5 - np.finfo(float).eps

# The columns that `boxes_in` gives.
_FRAME = 0
_ID = 1
_BOX = slice(2, 6)  # Left, top, width and height.

# A frame's assignment first keeps the matches of the frame before, and only then looks at overlaps.
_KEPT_MATCH_WEIGHT = 1000

_Number = TypeVar("_Number", bound=Hashable)  # A found number, alone or with its clip.


class Score(NamedTuple):
    """What one clip adds to the scores."""

    shared_frames: Counter[tuple[int, int]]  # For each true identity and found number.
    boxes: int  # The true and the found together.
    switches: int


class _Frame(NamedTuple):
    """The boxes of one frame that count."""

    identities: list[int]
    numbers: list[int]
    ious: np.ndarray  # (identities, numbers)


def score_clip(truth: Truth, found: np.ndarray) -> Score:
    """`found` is as `boxes_in` gives it, with its frames counted from 1."""
    shared_frames = Counter[tuple[int, int]]()
    last_number: dict[int, int] = {}  # The one that each identity was last matched to.
    previous: dict[int, int] = {}  # The same, but only from the last frame that had both kinds.
    boxes = switches = 0
    for identities, numbers, ious in _frames(truth, found[found[:, _ID] >= 0]):
        boxes += len(identities) + len(numbers)
        if not ious.size:
            continue
        # A set, so that a number which a tracker gave twice in a frame is right only once.
        shared_frames.update({(identities[i], numbers[j]) for i, j in np.argwhere(ious >= MIN_IOU)})
        is_kept = np.equal.outer([previous.get(identity, -1) for identity in identities], numbers)
        matches = _matches(ious, bonus=_KEPT_MATCH_WEIGHT * is_kept)
        previous = {identities[i]: numbers[j] for i, j in matches}
        switches += sum(last_number.get(one, number) != number for one, number in previous.items())
        last_number |= previous
    return Score(shared_frames, boxes, switches)


def idf1_within(scores: Sequence[Score]) -> float:
    """Each clip is matched with its own truth, so it does not matter who is who across clips."""
    right = sum(_most_right_boxes(score.shared_frames) for score in scores)
    return _idf1(right, scores)


def idf1_across(scores: Sequence[Score], *, numbers_restart: bool) -> float:
    """A true identity is one individual in all clips. So is a found number, unless they restart."""
    shared_frames = Counter[tuple[int, Hashable]]()
    for clip, score in enumerate(scores):
        for (identity, number), count in score.shared_frames.items():
            shared_frames[identity, (clip, number) if numbers_restart else number] += count
    return _idf1(_most_right_boxes(shared_frames), scores)


def _idf1(right_boxes: int, scores: Sequence[Score]) -> float:
    return 2 * right_boxes / max(1, sum(score.boxes for score in scores))


def _frames(truth: Truth, found: np.ndarray) -> Iterator[_Frame]:
    """Each frame, without the true boxes that are not scored and the found ones on distractors."""
    for frame in np.union1d(truth.frames, found[:, _FRAME]):
        true = slice(*np.searchsorted(truth.frames, [frame, frame + 1]))
        here = found[slice(*np.searchsorted(found[:, _FRAME], [frame, frame + 1]))]
        ious = _iou(truth.boxes[true, None], here[None, :, _BOX])
        is_scored, is_distractor = truth.is_scored[true], truth.is_distractor[true]
        counts = np.ones(len(here), bool)
        if is_distractor.any():
            counts[[j for i, j in _matches(ious) if is_distractor[i]]] = False
        yield _Frame(
            truth.identities[true][is_scored].tolist(),
            here[counts, _ID].astype(int).tolist(),
            ious[is_scored][:, counts],
        )


def _matches(ious: np.ndarray, bonus: np.ndarray | float = 0) -> list[tuple[int, int]]:
    """The one-to-one matches of most overlap and bonus. Both are (true, found)."""
    can_match = ious >= MIN_IOU
    rows, columns = linear_sum_assignment(np.where(can_match, ious + bonus, 0), maximize=True)
    return [(i, j) for i, j in zip(rows, columns, strict=True) if can_match[i, j]]


def _most_right_boxes(shared_frames: Mapping[tuple[int, _Number], int]) -> int:
    """How many boxes can be right if each identity is given one found number throughout."""
    rows: dict[int, int] = {}
    columns: dict[_Number, int] = {}
    for identity, number in shared_frames:
        rows.setdefault(identity, len(rows))
        columns.setdefault(number, len(columns))
    counts = np.zeros((len(rows), len(columns)))
    for (identity, number), count in shared_frames.items():
        counts[rows[identity], columns[number]] = count
    return int(counts[linear_sum_assignment(counts, maximize=True)].sum())


def _iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union. The last axis has the left, top, width and height."""
    top_left = np.maximum(a[..., :2], b[..., :2])
    bottom_right = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    intersection = (bottom_right - top_left).clip(0).prod(-1)
    union = a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - intersection
    return intersection / union.clip(1e-9)
