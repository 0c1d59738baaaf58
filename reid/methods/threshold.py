"""A baseline: every image with a similarity of at least τ as a positive."""

from dataclasses import dataclass

from torch import Tensor

from reid.graph.view import Graph
from reid.methods.multilabel import Thresholded, keep_first


@dataclass(frozen=True)
class Threshold(Thresholded):
    def positives(self, graph: Graph) -> Tensor:
        neighbours, counts = self.candidates(graph)
        return keep_first(neighbours.indices, counts)
