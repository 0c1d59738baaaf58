"""Communities of a weighted graph, by the Louvain method (Blondel et al., 2008).

Nodes move side by side, a random half at a time, so that it is all tensor operations.
"""

import torch
from torch import Tensor

from reid.neighbours.sparse import Sparse, renumber
from reid.support.devices import upload
from reid.support.seeds import generator

_ROUNDS, _LEAD, _FINE, _LEAST_STRAY = 40, 0.7, 4, 0.05


def individuals(edges: Sparse) -> tuple[Tensor, dict[str, float]]:
    """Communities, finer the more of them there are and the more edges stray between them.

    That is read off a fine division, which cuts few edges of a chain of views and many of a dense
    group. An image with most of its ties elsewhere is an outlier.
    """
    fine = communities(edges, _FINE)
    stray = 1 - float(_at_home(edges, fine).sum() / edges.values.sum())
    count = max(1, int((fine.bincount() > 3).sum()))
    labels = communities(edges, _LEAD * max(stray, _LEAST_STRAY) ** 2 * count)
    shares = _at_home(edges, labels) - edges.values / 3
    loose = edges.values.new_zeros(edges.size).index_add_(0, edges.rows, shares) <= 0
    return renumber(labels.masked_fill(loose, -1)), {"stray_marks": stray}


def _at_home(edges: Sparse, labels: Tensor) -> Tensor:
    return edges.values * (labels[edges.rows] == labels[edges.columns])


def communities(edges: Sparse, resolution: float = 1.0) -> Tensor:
    """A label for every node. Edges are given both ways."""
    labels = torch.arange(edges.size, device=edges.rows.device)
    while len(edges.rows):
        moved = renumber(_move(edges, resolution))
        if (count := int(moved.max()) + 1) == edges.size:
            break
        labels = moved[labels]
        edges = Sparse.summed(moved[edges.rows], moved[edges.columns], edges.values, count)
    return labels


def _move(edges: Sparse, resolution: float) -> Tensor:
    """Each node goes to the community that it is tied to most beyond chance."""
    n, rng = edges.size, generator(0, "communities")
    labels = own = torch.arange(n, device=edges.rows.device)
    degrees = edges.values.new_zeros(n).index_add_(0, edges.rows, edges.values)
    chance = resolution * degrees / degrees.sum()
    rows, columns = torch.cat([edges.rows, own]), torch.cat([edges.columns, own])
    weights = torch.cat([edges.values, degrees]) * (rows != columns)
    for _ in range(_ROUNDS):
        ties = Sparse.summed(rows, labels[columns], weights, n)
        totals = torch.zeros_like(degrees).index_add_(0, labels, degrees)
        home = ties.columns == labels[ties.rows]
        others = totals[ties.columns] - home * degrees[ties.rows]
        gains = ties.values - chance[ties.rows] * others + 1e-6 * home
        best = degrees.scatter_reduce(0, ties.rows, gains, "amax", include_self=False)
        winners = ties.columns.masked_fill(gains < best[ties.rows], n)
        wanted = own.scatter_reduce(0, ties.rows, winners, "amin", include_self=False)
        if torch.equal(wanted, labels):
            break
        labels = torch.where(upload(rng.random(n) < 0.5, own.device), wanted, labels)
    return labels
