"""Communities of a weighted graph, by the Louvain method (Blondel et al., 2008).

Nodes move side by side, a random half at a time, so that it is all tensor operations.
"""

import torch
from torch import Tensor

from reid.neighbours.sparse import Sparse, renumber
from reid.support.devices import upload
from reid.support.seeds import generator

# These numbers were all chosen by hand.
_ROUNDS = 40  # The most rounds of moves at one level.
_STAY_BONUS = 1e-6  # Where gains are equal, a node stays in its community.
_FINE_RESOLUTION = 4  # The resolution of the first division, which only measures the graph.
_TINY = 3  # Its communities of up to this size are not counted.
_RESOLUTION_SCALE = 0.7  # The final resolution is this × (the stray share)² × (that count).
_LEAST_STRAY = 0.05  # A smaller share of stray edges counts as this.
_HOME_ONE_IN = 3  # An image with at most one part in so many of its ties at home is an outlier.


def individuals(edges: Sparse) -> tuple[Tensor, dict[str, float]]:
    """Communities, finer the more of them there are and the more edges stray between them.

    Both figures are read off a first, fine division, which cuts few edges of a chain of views and
    many of a dense group. An image with most of its ties elsewhere is an outlier.
    """
    fine = communities(edges, _FINE_RESOLUTION)
    stray = 1 - float(_at_home(edges, fine).sum() / edges.values.sum())
    count = max(1, int((fine.bincount() > _TINY).sum()))
    resolution = _RESOLUTION_SCALE * max(stray, _LEAST_STRAY) ** 2 * count
    labels = communities(edges, resolution)
    shares = _at_home(edges, labels) - edges.values / _HOME_ONE_IN
    loose = edges.values.new_zeros(edges.size).index_add_(0, edges.rows, shares) <= 0
    return renumber(labels.masked_fill(loose, -1)), {"stray_marks": stray}


def _at_home(edges: Sparse, labels: Tensor) -> Tensor:
    """Each edge's weight if it stays within a community, and else 0."""
    return edges.values * (labels[edges.rows] == labels[edges.columns])


def communities(edges: Sparse, resolution: float = 1.0) -> Tensor:
    """A label for every node. Edges are given both ways."""
    labels = torch.arange(edges.size, device=edges.rows.device)
    while len(edges.rows):
        moved = renumber(_move(edges, resolution))
        count = int(moved.max()) + 1
        if count == edges.size:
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
        gains = ties.values - chance[ties.rows] * others + _STAY_BONUS * home
        best = degrees.scatter_reduce(0, ties.rows, gains, "amax", include_self=False)
        winners = ties.columns.masked_fill(gains < best[ties.rows], n)
        wanted = own.scatter_reduce(0, ties.rows, winners, "amin", include_self=False)
        if torch.equal(wanted, labels):
            break
        labels = torch.where(upload(rng.random(n) < 0.5, own.device), wanted, labels)
    return labels
