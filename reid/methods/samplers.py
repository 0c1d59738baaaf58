"""A generation's batches, drawn at once on the worker."""

import math

import numpy as np


def shuffled(count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """`length` numbers below `count`; each comes once before any comes again."""
    rounds = np.tile(np.arange(count), (math.ceil(length / count), 1))
    return rng.permuted(rounds, axis=1).ravel()[:length]


def grouped_batches(
    slots: np.ndarray,
    steps: int,
    size: int,
    instances: int,
    rng: np.random.Generator,
    cameras: np.ndarray | None = None,
    repeat_lone: bool = True,
) -> np.ndarray:
    """(steps, size) images, in runs of `instances` that share a slot.

    With `cameras`, the first of a run is an anchor, and the rest come from other cameras where
    there are any. An image repeats within a run only if there are too few. Without
    `repeat_lone`, the run of a slot that has one image is that image, once.
    """
    if cameras is None:
        cameras = np.zeros_like(slots)
    # The images are sorted by slot and then by camera, so that each is a range of places.
    keys = slots * (cameras.max() + 1) + cameras
    images = rng.permutation(np.flatnonzero(slots >= 0))
    images = images[np.argsort(keys[images], kind="stable")]
    keys = keys[images]
    slot_sizes = np.bincount(slots[images])
    slot_starts = np.cumsum(slot_sizes) - slot_sizes

    # From here on, the arrays have a row for each run.
    runs_in_a_batch = math.ceil(size / instances) if repeat_lone else size  # At the most.
    chosen = shuffled(len(slot_sizes), steps * runs_in_a_batch, rng)
    start, count = slot_starts[chosen], slot_sizes[chosen]
    anchor = start + rng.integers(count)

    # The others skip the anchor's camera. In a slot with one camera they skip only the anchor, and
    # in a slot with one image nothing.
    camera_start = np.searchsorted(keys, keys[anchor], "left")
    camera_size = np.searchsorted(keys, keys[anchor], "right") - camera_start
    one_camera = camera_size == count
    skip_start = np.where(one_camera, anchor, camera_start)
    skip_size = np.where(one_camera, np.minimum(count - 1, 1), camera_size)
    others = start[:, None] + _sample(count - skip_size, instances - 1, rng)
    others += np.where(others >= skip_start[:, None], skip_size[:, None], 0)
    runs = images[np.column_stack([anchor, others])]
    if repeat_lone:
        return runs.reshape(steps, -1)[:, :size]
    kept = (count[:, None] > 1) | (np.arange(instances) == 0)
    return runs[kept][: steps * size].reshape(steps, size)


def _sample(sizes: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(len(sizes), count) numbers below each size, which repeat only if there are too few.

    This is Floyd's algorithm for sampling without replacement, on all rows at once.
    """
    drawn = np.empty((len(sizes), count), dtype=np.int64)
    for column in range(count):
        highest = np.minimum(np.maximum(sizes - count, 0) + column, sizes - 1)
        pick = rng.integers(highest + 1)
        taken = (drawn[:, :column] == pick[:, None]).any(1) & (column < sizes)
        drawn[:, column] = np.where(taken, highest, pick)
    return drawn
