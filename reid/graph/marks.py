"""Marks as evidence: edges between images, weighed against the features by how they agree."""

import dataclasses

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.view import Graph
from reid.neighbours.sparse import Sparse, mutual
from reid.support.devices import upload
from reid.support.seeds import generator

# These numbers were all chosen by hand.
NEAR = 10  # The neighbours by features that are compared with the marks.
GRAPH_DIMS = 512  # The columns that the marks add to a graph's features.
MOST_DIMS = 4096  # The most columns of `spread`.
_EVENNESS = 0.25  # How strongly the graph damps images that match many others; see `weights_of`.
_MARKS_PER_FEATURES = 10  # At full agreement, the marks' edges weigh so many times the features'.
_TWO_STEP_WEIGHT = 1.5  # What matching the same others counts for, beside a direct match.


def with_marks(graph: Graph, scores: Sparse, insist: bool) -> Graph:
    """The graph with edges from marks and features, which are added to its features as well."""
    if not len(scores.rows) or (follow_cameras(scores, graph.domains) and not insist):
        return graph
    marks = weights_of(scores, _EVENNESS)
    lists = graph.nearest(NEAR + 1).indices[:, 1:].contiguous()
    listed = (lists[marks.rows] == marks.columns[:, None]).any(1)
    agreement = float((marks.values * listed).sum() / marks.values.sum())

    rows, places = mutual(lists).nonzero(as_tuple=True)
    weight = agreement**2 / _MARKS_PER_FEATURES * marks.values.sum() / max(1, len(rows))
    edges = Sparse.summed(
        torch.cat([marks.rows, rows]),
        torch.cat([marks.columns, lists[rows, places]]),
        torch.cat([marks.values, weight.expand(len(rows))]),
        len(graph),
    )
    features = joined(graph.features, spread(edges, GRAPH_DIMS), 1 - agreement / 2)
    statistics = {"marks_agreement": agreement}
    return dataclasses.replace(
        graph, features=features, marks=edges, found={}, statistics=statistics
    )


def follow_cameras(scores: Sparse, cameras: Tensor) -> bool:
    """Whether marks cross from one camera to another under half as often as chance would."""
    edges, shares = weights_of(scores, _EVENNESS), cameras.bincount() / len(cameras)
    crossing = (edges.values * (cameras[edges.rows] != cameras[edges.columns])).sum()
    return bool(2 * crossing < (1 - shares.square().sum()) * edges.values.sum())


def weights_of(scores: Sparse, evenness: float) -> Sparse:
    """Damp the scores that are weak for this set, and those of images that match many others."""
    rows, columns, values = scores.rows, scores.columns, scores.values
    values = values.square() / (values + _largest(scores).median())
    factors = values.new_zeros(scores.size).index_add_(0, rows, values).clamp(min=1e-6) ** -evenness
    return Sparse(rows, columns, values * factors[rows] * factors[columns], scores.size)


def spread(edges: Sparse, dims: int = MOST_DIMS) -> Tensor:
    """Unit rows that are alike where two images match, or match the same others.

    A row has a number for each image. Past `MOST_DIMS` images, several share one.
    """
    n, device = edges.size, edges.rows.device
    own, width = torch.arange(n, device=device), min(n, MOST_DIMS)
    rows, columns = torch.cat([edges.rows, own]), torch.cat([edges.columns, own])
    step = Sparse.summed(rows, columns, torch.cat([edges.values, _largest(edges) + 1e-6]), n)
    near = step.values.new_zeros((n, width))
    near.index_put_((step.rows, step.columns % width), step.values, accumulate=True)
    far = F.embedding_bag(
        step.columns, near, step.indptr()[:-1], mode="sum", per_sample_weights=step.values
    )
    both = F.normalize(near, out=near).add_(
        F.normalize(far.sqrt_(), out=far), alpha=_TWO_STEP_WEIGHT
    )
    both.sub_(F.normalize(both, out=both).mean(0))  # What all images share tells none apart.
    if dims < MOST_DIMS:
        signs = upload(generator(0, "spread").choice([-1, 1], width).astype("float32"), device)
        both = both.new_zeros((n, dims)).index_add_(1, own[:width] % dims, both * signs)
    return F.normalize(both, out=both)


def joined(features: Tensor, more: Tensor, share: float) -> Tensor:
    """Two sets of unit rows side by side, so that `share` of the similarity comes from `more`."""
    return torch.cat([features * (1 - share) ** 0.5, more * share**0.5], 1)


def _largest(edges: Sparse) -> Tensor:
    """(N,) the weight of each image's heaviest edge."""
    return edges.values.new_zeros(edges.size).scatter_reduce_(0, edges.rows, edges.values, "amax")
