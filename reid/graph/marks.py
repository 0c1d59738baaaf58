"""Marks as evidence: edges between images, weighed against the features by how they agree."""

import dataclasses

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.view import Graph
from reid.neighbours.sparse import Sparse, mutual
from reid.support.devices import upload
from reid.support.seeds import generator

NEAR = 10  # The neighbours by features that are compared with the marks.
GRAPH_DIMS, MOST_DIMS = 512, 4096


def with_marks(graph: Graph, scores: Sparse, insist: bool) -> Graph:
    """The graph with edges from both, and features that hold those edges for any method to see."""
    if not len(scores.rows) or (follow_cameras(scores, graph.domains) and not insist):
        return graph
    marks, lists = weights_of(scores, 0.25), graph.nearest(NEAR + 1).indices[:, 1:].contiguous()
    listed = (lists[marks.rows] == marks.columns[:, None]).any(1)
    agreement = float((marks.values * listed).sum() / marks.values.sum())
    rows, places = mutual(lists).nonzero(as_tuple=True)
    weight = agreement**2 / 10 * marks.values.sum() / max(1, len(rows))
    parts = zip(vars(marks).values(), (rows, lists[rows, places], weight.expand(len(rows))))  # noqa: B905
    ends, others, values = map(torch.cat, parts)
    edges = Sparse.summed(ends, others, values, len(graph))
    features = joined(graph.features, spread(edges, GRAPH_DIMS), 1 - agreement / 2)
    found = {"marks_agreement": agreement}
    return dataclasses.replace(graph, features=features, marks=edges, found={}, statistics=found)


def follow_cameras(scores: Sparse, cameras: Tensor) -> bool:
    """Whether marks cross from one camera to another under half as often as chance would."""
    edges, shares = weights_of(scores, 0.25), cameras.bincount() / len(cameras)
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
    both = F.normalize(near, out=near).add_(F.normalize(far.sqrt_(), out=far), alpha=1.5)
    both.sub_(F.normalize(both, out=both).mean(0))  # What all images share tells none apart.
    if dims < MOST_DIMS:
        signs = upload(generator(0, "spread").choice([-1, 1], width).astype("float32"), device)
        both = both.new_zeros((n, dims)).index_add_(1, own[:width] % dims, both * signs)
    return F.normalize(both, out=both)


def joined(features: Tensor, more: Tensor, share: float) -> Tensor:
    return torch.cat([features * (1 - share) ** 0.5, more * share**0.5], 1)


def _largest(edges: Sparse) -> Tensor:
    return edges.values.new_zeros(edges.size).scatter_reduce_(0, edges.rows, edges.values, "amax")
