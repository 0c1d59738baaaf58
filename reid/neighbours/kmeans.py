"""k-means in plain tensor operations, so that it runs on the refresh's device and stream."""

from collections.abc import Callable

import torch
from torch import Tensor


def closeness(points: Tensor, centres: Tensor) -> Tensor:
    """Orders the centres as the Euclidean distance does, largest first."""
    return torch.addmm(centres.square().sum(1), points, centres.T, beta=-0.5)


def kmeans(
    points: Tensor, sample: Tensor, count: int, rounds: int, check: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """The centres, and each point's cell. They are fitted to the shuffled rows in `sample`."""

    def assign(rows: Tensor) -> Tensor:
        check()
        return torch.cat([closeness(part, centres).max(1).indices for part in rows.split(4096)])

    fitted = points[sample]
    centres = fitted[-count:]
    for _ in range(rounds):
        cells = assign(fitted)
        sums = torch.zeros_like(centres).index_add_(0, cells, fitted)
        sizes = cells.bincount(minlength=count)[:, None]
        centres = torch.where(sizes > 0, sums / sizes, centres)
    return centres, assign(points)
