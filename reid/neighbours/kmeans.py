"""k-means in plain tensor operations, so that it runs on the refresh's device and stream."""

from collections.abc import Callable

import torch
from torch import Tensor

ROWS_AT_ONCE = 4096  # Chosen by hand, to bound the memory of the temporary tensors.


def closeness(points: Tensor, centres: Tensor) -> Tensor:
    """(points, centres) scores that are larger the nearer a centre is to a point.

    Each is p·c − |c|²/2, which is −|p − c|²/2 but for a term that is the same for all centres.
    """
    return torch.addmm(centres.square().sum(1), points, centres.T, beta=-0.5)


def kmeans(
    points: Tensor, sample: Tensor, count: int, rounds: int, check: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """The (count, d) centres, and the (N,) number of each point's nearest centre.

    The centres are fitted to the rows in `sample`. They start at the last of those, so it should
    be shuffled. `check` is called in each round, and may raise to stop.
    """

    def nearest_centres(rows: Tensor, centres: Tensor) -> Tensor:
        check()
        blocks = rows.split(ROWS_AT_ONCE)
        return torch.cat([closeness(block, centres).max(1).indices for block in blocks])

    sampled = points[sample]
    centres = sampled[-count:]
    for _ in range(rounds):
        cells = nearest_centres(sampled, centres)
        sums = torch.zeros_like(centres).index_add_(0, cells, sampled)
        sizes = cells.bincount(minlength=count)[:, None]
        centres = torch.where(sizes > 0, sums / sizes, centres)  # An empty cell's centre stays.
    return centres, nearest_centres(points, centres)
