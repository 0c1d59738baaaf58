"""Whether a query is the same as its best match, is new, or lies between the two."""

from typing import Literal

import numpy as np

Verdict = Literal["same", "no sure match", "new"]


def verdicts_of(
    found: tuple[np.ndarray, np.ndarray], threshold: float, new_below: float
) -> list[Verdict]:
    """Each query's verdict. `found` is what `best_matches` returns."""
    similarities, rows = found
    best = np.where(rows[:, 0] >= 0, similarities[:, 0], -np.inf).tolist()
    return [
        "same" if score >= threshold else "new" if score < new_below else "no sure match"
        for score in best
    ]
