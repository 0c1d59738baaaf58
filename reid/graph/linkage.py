"""Joining the two groups that are most closely tied, again and again.

The *closeness* of groups A and B is W(A, B) / √(W(A, A) · W(B, B)), where W sums the ties between
their images. It is 1 for two halves of one tight group, whatever its size, and near 0 for groups
that only a few stray neighbours connect.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import Sparse, components, renumber

# An image is tied to itself as this quantile of the images are to their best match, or more. So a
# best match that is poor for this set joins nothing. Chosen by hand.
SELF_QUANTILE = 0.9


@dataclass
class Linkage:
    """The groups so far, and the ties between them."""

    ties: Sparse
    groups: Tensor  # (N,) each image's row in `ties`

    @classmethod
    def of(cls, lists: Neighbours, good: float = 0) -> "Linkage":
        """Each image alone. The lists must lack the image itself.

        `good` is the least similarity that can count as a good match, whatever the set holds.
        """
        return cls(
            _ties_of(lists, good), torch.arange(len(lists.indices), device=lists.indices.device)
        )

    def join(
        self, least: float, check: Callable[[], None] = lambda: None, even: bool = False
    ) -> None:
        """Go on until no two groups have a closeness of `least`. `check` is called between rounds.

        Each round joins all the pairs that are each other's closest. With `even`, closeness counts
        for less between groups that are larger than the mean, as in modularity (Newman, 2004).
        """
        while True:
            check()
            a, b = _closest_pairs(self.ties, least, even)
            if not len(a):
                return
            merged = renumber(components(torch.cat([a, b]), torch.cat([b, a]), self.ties.size))
            self.groups = merged[self.groups]
            self.ties = _between_groups(self.ties, merged, int(merged.max()) + 1)

    def stray_share(self) -> float:
        """The share of the ties that lead from one group to another."""
        ties = self.ties
        within = ties.values[ties.rows == ties.columns].sum()
        return float(1 - within / (2 * ties.values.sum() - within))


def _ties_of(lists: Neighbours, good: float) -> Sparse:
    """Each pair's tie once, with row ≤ column.

    A tie is the squared similarity, of which each of the two lists that may hold it gives half.
    """
    n = len(lists.indices)
    own = torch.arange(n, device=lists.indices.device)
    strengths = lists.similarities.clamp(min=0).square().masked_fill_(lists.indices < 0, 0)
    best = strengths.amax(1)
    to_itself = best.clamp(min=best.sort().values[int(SELF_QUANTILE * (n - 1))])
    to_itself.clamp_(min=max(good**2, 1e-9))
    a, places = strengths.nonzero(as_tuple=True)
    b = lists.indices[a, places]
    return Sparse.summed(
        torch.cat([a.minimum(b), own]),
        torch.cat([a.maximum(b), own]),
        torch.cat([strengths[a, places] / 2, to_itself]),
        n,
    )


def _closest_pairs(ties: Sparse, least: float, even: bool) -> tuple[Tensor, Tensor]:
    if even:
        sizes = ties.values.new_zeros(ties.size).index_add_(0, ties.rows, ties.values)
        sizes.index_add_(0, ties.columns, ties.values * (ties.rows != ties.columns))
        scales = sizes.mean().sqrt() / sizes
    else:
        scales = ties.values[ties.rows == ties.columns].rsqrt()
    closeness = ties.values * scales[ties.rows] * scales[ties.columns]
    close = Sparse(ties.rows, ties.columns, closeness, ties.size)
    close = close.where((closeness >= least) & (ties.rows != ties.columns))
    best = torch.zeros_like(scales).scatter_reduce_(
        0, torch.cat([close.rows, close.columns]), close.values.repeat(2), "amax"
    )
    # Copies of one image are all equally close, and so are joined in one round.
    chosen = close.where((close.values == best[close.rows]) & (close.values == best[close.columns]))
    return chosen.rows, chosen.columns


def _between_groups(ties: Sparse, groups: Tensor, count: int) -> Sparse:
    a, b = groups[ties.rows], groups[ties.columns]
    # W(A, A) counts a tie within A from both its ends.
    now_within = (a == b) & (ties.rows != ties.columns)
    return Sparse.summed(a.minimum(b), a.maximum(b), ties.values * (1 + now_within), count)
