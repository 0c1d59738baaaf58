"""Graph-structure based multi-label prediction (Yu and Oh, GSMLP-SMLC, 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reid.graph.search import Neighbours
from reid.graph.view import Graph
from reid.methods.multilabel import Thresholded, common, first


@dataclass(frozen=True)
class Gsmlp(Thresholded):
    """Positives pass τ, and also have nearly the same similarities to all the other images."""

    def positives(self, graph: Graph) -> Tensor:
        neighbours, counts = self.candidates(graph)
        depths = counts.clamp(min=self.min_neighbours) + 1
        k = int(depths.max())
        alike = graph.lists("adjacency", k, lambda: nearest_adjacency_rows(graph, k))
        return common(first(neighbours.indices, counts), first(alike.indices, depths))


def nearest_adjacency_rows(graph: Graph, k: int) -> Neighbours:
    """Neighbours by the distance between rows of A = MMᵀ with a zero diagonal, without forming A.

    With W = MᵀM − 2I and δ = mᵢ − mⱼ, that squared distance is δᵀWδ + 2. In W's eigenvectors
    δᵀWδ is a signed sum of squares, and its negative an inner product in d + 2 dimensions.
    """
    memory = graph.features
    n, d = memory.shape
    strengths, axes = torch.linalg.eigh((memory.T @ memory).double())
    strengths -= 2
    basis, signs = (axes * strengths.abs().sqrt()).float(), strengths.sign().float()
    graph.search.check()

    # Centring and scaling leave the order as it is, and keep float32's digits for the differences.
    keys, mean = memory.new_ones((n, d + 2)), memory.mean(0)
    for part, out in zip(memory.split(4096), keys.split(4096), strict=True):
        out[:, :d] = (part - mean) @ basis
    points = keys[:, :d]
    points /= (points.norm(dim=1).square().mean().sqrt()).clamp(min=1e-12)
    keys[:, d] = torch.cat([part.square() @ signs for part in points.split(4096)]) / 2
    queries = keys * torch.cat([signs, signs.new_ones(2)])
    queries[:, d], queries[:, d + 1] = -1, -keys[:, d]
    return graph.search.nearest(keys, k, queries)
