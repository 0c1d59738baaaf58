"""The rows that the loss reads, and the rule that keeps them fresh."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.support.devices import upload


def blend(rows: Tensor, features: Tensor, places: Tensor, momentum: Tensor) -> None:
    """Move n of the rows towards a feature each, in place. A feature of zero moves nothing.

    `places` is (2, n): a feature's number, and the row that it moves. `momentum` is (n, 1).
    """
    fresh, old = features[places[0]], rows[places[1]]
    new = F.normalize(torch.lerp(fresh, old, momentum))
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
        `momentum` is one number, or one for each image. `compiled` is a compiled `blend`.
        """
        slots = self.slots[images]
        rounds = _rounds(slots)
        if not rounds:
            return
        if compiled:  # It needs one shape. A repeated entry only writes the same value again.
            rounds = [np.resize(places, len(images)) for places in rounds]

        # All the rounds are uploaded together, and divided again on the device.
        order = np.concatenate(rounds)
        sizes = [len(places) for places in rounds]
        places = upload(np.stack([order, slots[order]], 1), self.rows.device)
        per_image = np.broadcast_to(momentum, len(images))
        momenta = upload(per_image[order, None].astype("float32"), self.rows.device)
        apply = compiled or blend
        for some_places, some_momenta in zip(
            places.split(sizes), momenta.split(sizes), strict=True
        ):
            apply(self.rows, features, some_places.T, some_momenta)


def _rounds(slots: np.ndarray) -> list[np.ndarray]:
    """The places in a batch, divided so that no round moves a row twice.

    Round r has the r-th image of every slot. Images with the slot −1 are in none.
    """
    order = np.argsort(slots, kind="stable")
    order = order[slots[order] >= 0]
    if not len(order):
        return []
    turns = np.arange(len(order)) - np.searchsorted(slots[order], slots[order])
    by_turn = order[np.argsort(turns, kind="stable")]
    return np.split(by_turn, np.bincount(turns).cumsum()[:-1])
