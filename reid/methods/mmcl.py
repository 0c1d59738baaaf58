"""Memory-based positive label prediction (Wang and Zhang, MMCL, 2020)."""

from dataclasses import dataclass

from torch import Tensor

from reid.graph.view import Graph
from reid.methods.multilabel import Thresholded, keep_first
from reid.neighbours.sparse import mutual


@dataclass(frozen=True)
class Mmcl(Thresholded):
    """Positives are the candidates up to the first that does not rank the image highly in turn."""

    def positives(self, graph: Graph) -> Tensor:
        neighbours, counts = self.candidates(graph)
        depths = counts.clamp(min=self.min_neighbours)
        lists = neighbours.indices[:, : int(depths.max()) + 1].contiguous()
        leading_mutual = mutual(lists, depths).cumprod(1).sum(1)
        # As in the released code, the image and its nearest stay in any case, if they pass τ.
        return keep_first(lists, leading_mutual.clamp(min=2).minimum(counts))
