"""DBSCAN on a sparse graph, and what we do with its labels. −1 marks an outlier."""

import torch
from torch import Tensor

from reid.neighbours.sparse import Sparse, components, renumber


def dbscan(pairs: Sparse, min_samples: int) -> Tensor:
    """Labels from the pairs within eps, each given once. They equal scikit-learn's."""
    n = pairs.size
    a, b = torch.cat([pairs.rows, pairs.columns]), torch.cat([pairs.columns, pairs.rows])
    core = a.bincount(minlength=n) + 1 >= min_samples
    # An edge that does not join two core points becomes a loop, so no shape depends on the data.
    roots = components(a, torch.where(core[a] & core[b], b, a), n).masked_fill(~core, n)
    roots = roots.scatter_reduce(0, a, roots[b], "amin")  # A border point joins a core neighbour.
    return renumber(roots.masked_fill(roots == n, -1))


def first_neighbour_groups(nearest: Tensor) -> Tensor:
    """Labels that join each image with its nearest, if it has one (FINCH; Sarfraz et al., 2019)."""
    own = torch.arange(len(nearest), device=nearest.device)
    nearest = torch.where(nearest < 0, own, nearest)
    return renumber(components(torch.cat([own, nearest]), torch.cat([nearest, own]), len(own)))


def cluster_sizes(labels: Tensor) -> tuple[int, list[int]]:
    """The number of outliers, and the size of each cluster."""
    outliers, *sizes = (labels + 1).bincount().tolist()
    return outliers, sizes


def vote_by_track(labels: Tensor, tracks: Tensor, found_new: bool = True) -> Tensor:
    """Give a whole track its commonest cluster. One of outliers alone may found a new cluster.

    Merging all the clusters that a track touches would let one tracking error chain them together.
    """
    if (last := int(tracks.max())) < 0:
        return renumber(labels)
    n = max(len(labels), last + 1)
    voters = (tracks >= 0) & (labels >= 0)
    keys, votes = (tracks[voters] * n + labels[voters]).unique(return_counts=True)
    best = labels.new_full((n,), -1).scatter_reduce(0, keys // n, votes * n + keys % n, "amax")
    new = torch.arange(n, 2 * n, device=labels.device) if found_new else best
    winners = torch.where(best >= 0, best % n, new)
    several = (tracks + 1).bincount()[tracks + 1] > 1
    return renumber(torch.where((tracks >= 0) & several, winners[tracks], labels))


def pair_counts(first: Tensor, second: Tensor) -> tuple[int, int, int]:
    """How many pairs share a label in both labellings, in the first, and in the second."""

    def pairs(labels: Tensor) -> Tensor:
        """In order, each image pairs with those of its label that stand before it."""
        ordered = labels.sort().values
        before = torch.arange(len(labels), device=labels.device) - torch.searchsorted(
            ordered, ordered
        )
        return (before * (ordered >= 0)).sum()

    both = (first * (second.max() + 1) + second).masked_fill((first < 0) | (second < 0), -1)
    shared, in_first, in_second = torch.stack([pairs(x) for x in (both, first, second)]).tolist()
    return shared, in_first, in_second


def adjusted_rand(first: Tensor, second: Tensor) -> float:
    """Agreement of two labellings, from 0 by chance to 1. Each outlier is a cluster of its own."""
    both, a, b = pair_counts(first, second)
    chance = a * b / max(1, len(first) * (len(first) - 1) // 2)
    return (both - chance) / ((a + b) / 2 - chance) if (a + b) / 2 != chance else 1.0
