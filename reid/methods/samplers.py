"""A generation's batches, drawn at once on the worker."""

import numpy as np


def shuffled(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """`length` numbers below `count`; each comes once before any comes again."""
    rounds = np.tile(np.arange(count), (-(-length // count), 1))
    return rng.permuted(rounds, axis=1).ravel()[:length]


def grouped_batches(
    slots: np.ndarray,
    steps: int,
    size: int,
    instances: int,
    rng: np.random.Generator,
    cameras: np.ndarray | None = None,
) -> np.ndarray:
    """(steps, size): runs of `instances` images that share a slot.

    With `cameras`, the first of a run is an anchor, and the rest come from other cameras where
    there are any. An image repeats within a run only if there are too few.
    """
    groups = -(-size // instances)
    second_key = np.zeros_like(slots) if cameras is None else cameras
    keys = slots * (second_key.max() + 1) + second_key
    order = rng.permutation(np.flatnonzero(slots >= 0))
    order = order[np.argsort(keys[order], kind="stable")]
    keys, counts = keys[order], np.bincount(slots[order])

    chosen = shuffled(len(counts), steps * groups, rng)
    start, count = (np.cumsum(counts) - counts)[chosen], counts[chosen]
    anchor = start + rng.integers(count)
    # The others are drawn from the slot's range with a gap: the anchor's camera, or the anchor.
    gap_start, gap_end = (np.searchsorted(keys, keys[anchor], side) for side in ("left", "right"))
    one_camera = gap_end - gap_start == count
    gap_start = np.where(one_camera, anchor, gap_start)
    gap = np.where(one_camera, count > 1, gap_end - gap_start)
    others = start[:, None] + _draw(count - gap, instances - 1, rng)
    others += gap[:, None] * (others >= gap_start[:, None])
    return order[np.column_stack([anchor, others])].reshape(steps, -1)[:, :size]


def _draw(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(len(sizes), count) numbers below each size, without repeats while they last (Floyd)."""
    drawn = np.empty((len(sizes), count), dtype=np.int64)
    for at in range(count):
        top = np.minimum(np.maximum(sizes - count, 0) + at, sizes - 1)
        pick = rng.integers(top + 1)
        taken = (drawn[:, :at] == pick[:, None]).any(1) & (at < sizes)
        drawn[:, at] = np.where(taken, top, pick)
    return drawn
