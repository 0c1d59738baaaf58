"""IDF1 (Ristani et al., 2016) and identity switches (CLEAR MOT), at an overlap of one half."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from reid.data.mot import boxes_in

MIN_IOU = 0.5  # A found box can match a true one from this intersection over union.

# The columns that `boxes_in` gives.
_FRAME = 0
_ID = 1
_BOX = slice(2, 6)  # Left, top, width and height.
_SCORE = 6  # In a file of true boxes, 0 marks one that is to be ignored.

# A frame's assignment first keeps earlier matches, then makes as many as it can, and only then
# looks at their overlaps. These weights are far enough apart to give that order.
_KEPT_MATCH_WEIGHT = 1e5
_MATCH_WEIGHT = 100


def score_tracks(
    truth_file: Path, found_file: Path, shift: int = 0, corners: bool = False
) -> Counter[str]:
    """The counts `matched`, `boxes` and `switches`, which add up over clips.

    IDF1 is `matched` over `boxes`. `shift` is added to the frames of `found_file`, and `corners`
    says that its boxes give right and bottom edges.
    """
    truth = boxes_in(truth_file)
    if truth[0, _FRAME] == 0:  # We count frames from 1.
        truth[:, _FRAME] += 1
    truth = truth[truth[:, _SCORE] != 0]
    found = boxes_in(found_file, corners)
    found = found[found[:, _ID] >= 0]
    found[:, _FRAME] += shift

    shared_frames = Counter[tuple[float, float]]()  # For each true identity and found track.
    last_track: dict[float, float] = {}  # The track that each identity was last matched to.
    switches = 0
    for frame in np.unique(truth[:, _FRAME]):
        true_boxes, found_boxes = _in_frame(truth, frame), _in_frame(found, frame)
        identities, tracks = true_boxes[:, _ID], found_boxes[:, _ID]
        ious = _iou(true_boxes[:, None, _BOX], found_boxes[None, :, _BOX])
        shared_frames.update((identities[i], tracks[j]) for i, j in np.argwhere(ious >= MIN_IOU))

        previous = np.array([last_track.get(identity, -1) for identity in identities])
        for i, j in _matches(ious, matched_before=previous[:, None] == tracks):
            identity, track = identities[i], tracks[j]
            if identity in last_track and last_track[identity] != track:
                switches += 1
            last_track[identity] = track
    matched = 2 * _identity_true_positives(shared_frames)
    return Counter(matched=matched, boxes=len(truth) + len(found), switches=switches)


def _in_frame(boxes: np.ndarray, frame: float) -> np.ndarray:
    start, end = np.searchsorted(boxes[:, _FRAME], [frame, frame + 1])
    return boxes[start:end]


def _matches(ious: np.ndarray, matched_before: np.ndarray) -> list[tuple[int, int]]:
    """One frame's matches as CLEAR MOT makes them. Both arguments are (true, found)."""
    can_match = ious >= MIN_IOU
    weights = np.where(can_match, ious + _MATCH_WEIGHT + _KEPT_MATCH_WEIGHT * matched_before, 0)
    rows, columns = linear_sum_assignment(weights, maximize=True)
    return [(i, j) for i, j in zip(rows, columns, strict=True) if can_match[i, j]]


def _identity_true_positives(shared_frames: Counter[tuple[float, float]]) -> int:
    """The most boxes that can be right if each identity is given one track for the whole clip."""
    if not shared_frames:
        return 0
    _, rows = np.unique([identity for identity, _ in shared_frames], return_inverse=True)
    _, columns = np.unique([track for _, track in shared_frames], return_inverse=True)
    counts = np.zeros((rows.max() + 1, columns.max() + 1))
    counts[rows, columns] = list(shared_frames.values())
    return int(counts[linear_sum_assignment(counts, maximize=True)].sum())


def _iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union. The last axis has the left, top, width and height."""
    top_left = np.maximum(a[..., :2], b[..., :2])
    bottom_right = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    intersection = (bottom_right - top_left).clip(0).prod(-1)
    union = a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - intersection
    return intersection / union.clip(1e-9)
