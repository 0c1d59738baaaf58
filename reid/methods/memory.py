"""The rows that the loss reads, and the rule that keeps them fresh."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.support.devices import upload


def blend(rows: Tensor, features: Tensor, places: Tensor, kept: Tensor) -> None:
    """One round of an update. `places` is (2, n): a feature's number, and the row that it moves."""
    fresh, old = features[places[0]], rows[places[1]]
    new = F.normalize(torch.lerp(fresh, old, kept))
    rows[places[1]] = torch.where(fresh.any(1, keepdim=True), new, old)


class Memory:
    def __init__(self, rows: Tensor, slots: np.ndarray) -> None:
        self.rows = rows  # (rows, d) unit vectors
        self.slots = slots  # (N,) on the host, so that an update is planned without the device

    def update(
        self,
        images: np.ndarray,
        features: Tensor,
        momentum: float | np.ndarray,
        compiled: Callable[[Tensor, Tensor, Tensor, Tensor], None] | None = None,
    ) -> None:
        """`row ← normalise(momentum·row + (1 − momentum)·feature)`, as if image by image.

        Images without a row are dropped, and so are features of zero, which mark a skipped step.
        `compiled` stands in for `blend`; it gets rounds of one size, filled up by repetition.
        """
        slots = self.slots[images]
        order = np.argsort(slots, kind="stable")
        order = order[slots[order] >= 0]
        if not len(order):
            return
        # Round r applies the r-th feature of every row, so no round gives a row two values.
        turns = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
        rounds = np.split(order[np.argsort(turns, kind="stable")], np.bincount(turns).cumsum()[:-1])
        if compiled:
            rounds = [np.resize(one, len(images)) for one in rounds]
        order, sizes, device = np.concatenate(rounds), [len(r) for r in rounds], self.rows.device
        places = upload(np.stack([order, slots[order]], 1), device)
        kept = upload(np.broadcast_to(momentum, len(images))[order, None].astype("float32"), device)
        for where, weights in zip(places.split(sizes), kept.split(sizes), strict=True):
            (compiled or blend)(self.rows, features, where.T, weights)
