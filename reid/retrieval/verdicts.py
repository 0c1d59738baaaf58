"""Whether a query is the same as its best match, is new, or lies between the two."""

from typing import Literal

import numpy as np

Verdict = Literal["same", "no sure match", "new", "new on this side"]


def verdicts_of(
    found: tuple[np.ndarray, np.ndarray],
    threshold: float,
    new_below: float,
    other_sides: np.ndarray | None = None,
) -> list[Verdict]:
    """Each query's verdict. `found` is what `best_matches` returns.

    `other_sides` is what `may_be_known_by_another_side` returns.
    """
    similarities, rows = found
    similarities = np.where(rows >= 0, similarities, -np.inf)
    verdicts: list[Verdict] = []
    for query, scores in enumerate(similarities.tolist()):
        if scores[0] >= threshold:
            verdicts.append("same")
        elif max(scores) >= new_below:  # With time, a later match may look more alike.
            verdicts.append("no sure match")
        elif other_sides is not None and other_sides[query]:
            verdicts.append("new on this side")
        else:
            verdicts.append("new")
    return verdicts
