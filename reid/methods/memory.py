"""The rows that the loss reads, and the rule that keeps them fresh."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.support.devices import upload


class Memory:
    def __init__(self, rows: Tensor, slots: np.ndarray) -> None:
        self.rows = rows  # (rows, d) unit vectors
        self.slots = slots  # (N,) on the host, so that an update is planned without the device

    def update(self, images: np.ndarray, features: Tensor, momentum: float | np.ndarray) -> None:
        """`row ← normalise(momentum·row + (1 − momentum)·feature)`, as if image by image.

        Images without a row are dropped, and so are features of zero, which mark a skipped step.
        """
        slots = self.slots[images]
        order = np.argsort(slots, kind="stable")
        order = order[slots[order] >= 0]
        # Round r applies the r-th feature of every row, so no round writes a row twice.
        rounds = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
        order = order[np.argsort(rounds, kind="stable")]
        sizes, device = np.bincount(rounds).tolist() or [0], self.rows.device
        sources, targets = upload(np.stack([order, slots[order]]), device)
        kept = upload(np.broadcast_to(momentum, len(images))[order, None].astype("float32"), device)
        parts = (part.split(sizes) for part in (targets, features[sources], kept))
        for rows, fresh, weight in zip(*parts, strict=True):
            old = self.rows[rows]
            new = F.normalize(torch.lerp(fresh, old, weight))
            self.rows[rows] = torch.where(fresh.any(1, keepdim=True), new, old)


def mean_rows(table: Tensor, slots: Tensor) -> Tensor:
    """A first memory: the unit mean of the features in each slot."""
    sums = table.new_zeros((int(slots.max()) + 2, table.shape[1]))
    rows = sums.index_add_(0, slots + 1, table)[1:]
    return rows.div_(rows.norm(dim=1, keepdim=True).clamp(min=1e-12))
