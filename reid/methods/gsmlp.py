"""Graph-structure based multi-label prediction (Yu and Oh, GSMLP-SMLC, 2021)."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.view import Graph
from reid.methods.multilabel import Thresholded, first
from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import common, mutual
from reid.support.errors import within


@dataclass(frozen=True)
class Gsmlp(Thresholded):
    """Positives pass τ, and also have nearly the same similarities to all the other images."""

    own_camera: int | None = field(default=None, kw_only=True)

    searches = 2  # The second is among the adjacency rows.

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.own_camera", self.own_camera, 1, 2000)

    def looked_at(self, graph: Graph) -> Tensor:
        if self.own_camera and not graph.one_domain:
            return graph.in_other_cameras(self.cap).similarities
        return super().looked_at(graph)

    def positives(self, graph: Graph) -> Tensor:
        if self.own_camera and not graph.one_domain:
            sides = graph.in_own_camera(self.own_camera), graph.in_other_cameras(self.cap)
            kept = [mutual(side.indices) & (side.similarities >= self.tau) for side in sides]
            lists = torch.cat([side.indices for side in sides], 1)
            return common(lists.masked_fill(~torch.cat(kept, 1), -1), _alike(graph, 2 * self.cap))
        neighbours, counts = self.candidates(graph)
        depths = counts.clamp(min=self.min_neighbours) + 1
        alike = _alike(graph, int(depths.max()))
        return common(first(neighbours.indices, counts), first(alike, depths))


def _alike(graph: Graph, k: int) -> Tensor:
    return graph.lists("adjacency", k, lambda: nearest_adjacency_rows(graph, k)).indices


def nearest_adjacency_rows(graph: Graph, k: int) -> Neighbours:
    """Neighbours by the distance between rows of A = MMᵀ with a zero diagonal, without forming A.

    With W = MᵀM − 2I and δ = mᵢ − mⱼ, that squared distance is δᵀWδ + 2. In W's eigenvectors
    δᵀWδ is a signed sum of squares, and its negative an inner product in d + 2 dimensions.
    """
    memory = graph.features
    n, d = memory.shape
    strengths, axes = torch.linalg.eigh(_lower_gram(memory).double())
    strengths -= 2
    basis, signs = (axes * strengths.abs().sqrt()).float(), strengths.sign().float()
    graph.search.check()

    # Centring and scaling leave the order as it is, and keep float32's digits for the differences.
    keys, mean = memory.new_empty((n, d + 2)), memory.mean(0)
    for part, out in zip(memory.split(4096), keys.split(4096), strict=True):
        out[:, :d] = (part - mean) @ basis
    points = keys[:, :d]
    points /= (points.norm(dim=1).square().mean().sqrt()).clamp(min=1e-12)
    halves = torch.cat([part.square() @ signs for part in points.split(4096)]) / 2
    # The last columns subtract both rows' halves: −a − b = ((a − 1)(b − 1) − (a + 1)(b + 1)) / 2.
    keys[:, d], keys[:, d + 1] = (halves - 1) * 0.5**0.5, (halves + 1) * 0.5**0.5
    signs = F.pad(F.pad(signs, (0, 1), value=1), (0, 1), value=-1)
    return graph.search.nearest(keys, k, signs=signs)


def _lower_gram(rows: Tensor, width: int = 256) -> Tensor:
    """The lower triangle of `rows.T @ rows`, which is all that `eigh` reads, in half the time."""
    gram = rows.new_zeros((rows.shape[1], rows.shape[1]))
    for start in range(0, len(gram), width):
        gram[start:, start : start + width] = rows[:, start:].T @ rows[:, start : start + width]
    return gram
