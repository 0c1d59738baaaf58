"""Graph-structure based multi-label prediction (Yu and Oh, GSMLP-SMLC, 2021)."""

from dataclasses import dataclass, field

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.view import Graph
from reid.methods.base import MOST_NEIGHBOURS
from reid.methods.multilabel import Thresholded, keep_first
from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import common, mutual
from reid.support.errors import within

_ROWS_AT_ONCE = 4096  # This bounds the temporary tensors. It and the next were chosen by hand.
_COLUMNS_AT_ONCE = 256


@dataclass(frozen=True)
class Gsmlp(Thresholded):
    """Positives pass τ, and also have nearly the same similarities to all the other images."""

    own_camera: int | None = field(default=None, kw_only=True)

    searches = 2  # The second is among the adjacency rows.

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.own_camera", self.own_camera, 1, MOST_NEIGHBOURS)

    def candidate_similarities(self, graph: Graph) -> Tensor:
        if self.own_camera and not graph.one_domain:
            return graph.in_other_cameras(self.cap).similarities
        return super().candidate_similarities(graph)

    def positives(self, graph: Graph) -> Tensor:
        if self.own_camera and not graph.one_domain:
            return self._positives_by_camera(graph, self.own_camera)
        neighbours, counts = self.candidates(graph)
        depths = counts.clamp(min=self.min_neighbours) + 1
        alike = _alike_by_adjacency(graph, int(depths.max()))
        return common(keep_first(neighbours.indices, counts), keep_first(alike, depths))

    def _positives_by_camera(self, graph: Graph, own_camera: int) -> Tensor:
        """Our own variant, whose candidates are mutual neighbours within and across cameras."""
        candidates = []
        for lists in (graph.in_own_camera(own_camera), graph.in_other_cameras(self.cap)):
            kept = mutual(lists.indices) & (lists.similarities >= self.tau)
            candidates.append(lists.indices.masked_fill(~kept, -1))
        return common(torch.cat(candidates, 1), _alike_by_adjacency(graph, 2 * self.cap))


def _alike_by_adjacency(graph: Graph, k: int) -> Tensor:
    """(N, k) the images whose adjacency rows are nearest to each image's own."""
    return graph.lists("adjacency", k, lambda: nearest_adjacency_rows(graph, k)).indices


def nearest_adjacency_rows(graph: Graph, k: int) -> Neighbours:
    """Neighbours by the distance between rows of A = MMᵀ with a zero diagonal, without forming A.

    M is the (N, d) features. With W = MᵀM − 2I and δ = mᵢ − mⱼ, that squared distance is δᵀWδ + 2.
    Along W's eigenvectors δᵀWδ is a signed sum of squares. Its negative is then a signed inner
    product of keys with d + 2 dimensions, which the usual search can rank.
    """
    features = graph.features
    n, d = features.shape
    eigenvalues, eigenvectors = torch.linalg.eigh(_lower_gram(features).double())
    eigenvalues -= 2
    basis = (eigenvectors * eigenvalues.abs().sqrt()).float()
    signs = eigenvalues.sign().float()
    graph.search.check()

    # Centring and scaling leave the order as it is, and keep float32's digits for the differences.
    keys = features.new_empty((n, d + 2))
    mean = features.mean(0)
    for part, out in zip(features.split(_ROWS_AT_ONCE), keys.split(_ROWS_AT_ONCE), strict=True):
        out[:, :d] = (part - mean) @ basis
    points = keys[:, :d]
    points /= points.norm(dim=1).square().mean().sqrt().clamp(min=1e-12)

    # −δᵀWδ / 2 is two points' signed product, less half of each one's signed square, a and b. The
    # last two columns subtract those, since −a − b = ((a − 1)(b − 1) − (a + 1)(b + 1)) / 2.
    half_squares = torch.cat([part.square() @ signs for part in points.split(_ROWS_AT_ONCE)]) / 2
    keys[:, d] = (half_squares - 1) * 0.5**0.5
    keys[:, d + 1] = (half_squares + 1) * 0.5**0.5
    signs = F.pad(signs, (0, 1), value=1)
    signs = F.pad(signs, (0, 1), value=-1)
    return graph.search.nearest(keys, k, signs=signs, sides=graph.sides)


def _lower_gram(rows: Tensor) -> Tensor:
    """The lower triangle of `rows.T @ rows`, which is all that `eigh` reads, in half the time."""
    gram = rows.new_zeros((rows.shape[1], rows.shape[1]))
    for start in range(0, len(gram), _COLUMNS_AT_ONCE):
        columns = slice(start, start + _COLUMNS_AT_ONCE)
        gram[start:, columns] = rows[:, start:].T @ rows[:, columns]
    return gram
