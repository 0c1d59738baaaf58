"""IDF1 (Ristani et al., 2016) and identity switches (CLEAR MOT), at an overlap of one half."""

from collections import Counter
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment

from reid.data.mot import boxes_in


def score_tracks(
    truth_file: Path, found_file: Path, shift: int = 0, corners: bool = False
) -> Counter[str]:
    """Counts that add up over clips. `shift` is added to the found frames."""
    truth, found = boxes_in(truth_file), boxes_in(found_file, corners)
    truth, found = truth[truth[:, 6] != 0], found[found[:, 1] >= 0]
    truth[:, 0] += bool(len(truth)) and truth[0, 0] == 0
    found[:, 0] += shift
    shared, last, switches = Counter[tuple[float, float]](), dict[float, float](), 0
    for frame in np.unique(truth[:, 0]):
        a, b = (
            rows[slice(*np.searchsorted(rows[:, 0], [frame, frame + 1]))] for rows in (truth, found)
        )
        overlaps = _overlaps(a[:, None, 2:6], b[None, :, 2:6])
        hits = overlaps >= 0.5
        shared.update(
            zip(
                *(side[at, 1] for side, at in zip((a, b), np.nonzero(hits), strict=True)),
                strict=True,
            )
        )
        kept = np.array([last.get(person, -1) for person in a[:, 1]])[:, None] == b[:, 1]
        worth = hits * (overlaps + 100 + 1e5 * kept)  # A match that still holds is kept.
        for i, j in zip(*linear_sum_assignment(worth, maximize=True), strict=True):
            if hits[i, j]:
                switches += bool(last.setdefault(a[i, 1], b[j, 1]) != b[j, 1])
                last[a[i, 1]] = b[j, 1]
    people, tracks = (
        np.unique([pair[side] for pair in shared], return_inverse=True)[1] for side in (0, 1)
    )
    table = np.zeros((people.max(initial=0) + 1, tracks.max(initial=0) + 1))
    table[people, tracks] = list(shared.values())
    matched = int(table[linear_sum_assignment(table, maximize=True)].sum())
    return Counter(matched=2 * matched, boxes=len(truth) + len(found), switches=switches)


def _overlaps(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    ends = np.minimum(a[..., :2] + a[..., 2:], b[..., :2] + b[..., 2:])
    both = (ends - np.maximum(a[..., :2], b[..., :2])).clip(0).prod(-1)
    return both / (a[..., 2:].prod(-1) + b[..., 2:].prod(-1) - both).clip(1e-9)
