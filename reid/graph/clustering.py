"""DBSCAN on a sparse graph, and what we do with its labels. −1 marks an outlier."""

import torch
from torch import Tensor

from reid.neighbours.sparse import Sparse, components, renumber


def dbscan(pairs: Sparse, min_samples: int) -> Tensor:
    """Labels from the pairs within eps, each given once. They equal scikit-learn's."""
    n = pairs.size  # It also stands for "no cluster" below, since it is above every root.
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


def vote_by_track(labels: Tensor, tracks: Tensor, outliers_form_clusters: bool = True) -> Tensor:
    """Give a whole track its commonest cluster.

    Merging all the clusters that a track touches would let one tracking error chain them together.
    With `outliers_form_clusters`, a track of two or more images, all outliers, becomes a cluster.
    """
    track_count = int(tracks.max()) + 1
    if not track_count:
        return renumber(labels)
    n = max(len(labels), track_count)  # Two numbers below n are packed as `first * n + second`.
    voters = (tracks >= 0) & (labels >= 0)
    keys, votes = (tracks[voters] * n + labels[voters]).unique(return_counts=True)
    voting_tracks, voted_labels = keys // n, keys % n
    # Each track's largest packed (votes, label) names its winner, or stays −1 without any votes.
    best = labels.new_full((n,), -1)
    best = best.scatter_reduce(0, voting_tracks, votes * n + voted_labels, "amax")
    if outliers_form_clusters:
        without_votes = torch.arange(n, 2 * n, device=labels.device)
    else:
        without_votes = torch.full_like(best, -1)
    winners = torch.where(best >= 0, best % n, without_votes)
    track_sizes = (tracks + 1).bincount()[tracks + 1]
    return renumber(torch.where((tracks >= 0) & (track_sizes > 1), winners[tracks], labels))


def pair_counts(first: Tensor, second: Tensor) -> tuple[int, int, int]:
    """How many pairs share a label in both labellings, in the first, and in the second."""
    both = (first * (second.max() + 1) + second).masked_fill((first < 0) | (second < 0), -1)
    counts = torch.stack([_pair_count(labels) for labels in (both, first, second)])
    in_both, in_first, in_second = counts.tolist()
    return in_both, in_first, in_second


def _pair_count(labels: Tensor) -> Tensor:
    """How many pairs share a label. Once sorted, each image pairs with its like before it."""
    ordered = labels.sort().values
    places = torch.arange(len(labels), device=labels.device)
    before = places - torch.searchsorted(ordered, ordered)
    return (before * (ordered >= 0)).sum()


def adjusted_rand(first: Tensor, second: Tensor) -> float:
    """Agreement of two labellings, from 0 by chance to 1. Each outlier is a cluster of its own."""
    in_both, in_first, in_second = pair_counts(first, second)
    all_pairs = len(first) * (len(first) - 1) // 2
    by_chance = in_first * in_second / max(1, all_pairs)
    at_best = (in_first + in_second) / 2
    return 1.0 if at_best == by_chance else (in_both - by_chance) / (at_best - by_chance)
