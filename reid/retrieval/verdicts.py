"""Whether a query is the same as its best match, is new, or lies between the two."""

from typing import Literal

import numpy as np

Verdict = Literal["same", "no sure match", "new"]


def verdicts_of(
    found: tuple[np.ndarray, np.ndarray], threshold: float, new_below: float
) -> list[Verdict]:
    """Each query's verdict. `found` is what `best_matches` returns."""
    similarities, rows = found
    similarities = np.where(rows >= 0, similarities, -np.inf)
    # Where time counts in the order, a later match may look more alike than the first.
    return [
        "same" if scores[0] >= threshold else "new" if max(scores) < new_below else "no sure match"
        for scores in similarities.tolist()
    ]
