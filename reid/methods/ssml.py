"""Dictionary-based positive label mining (Yu and Oh, SSML, 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reid.graph.view import Graph
from reid.methods.mmcl import Mmcl
from reid.methods.multilabel import first
from reid.neighbours.sparse import common, gather_rows, row_blocks
from reid.support.errors import within


@dataclass(frozen=True)
class Ssml(Mmcl):
    """MMCL's positives, if they also relate alike to the image's nearest `subgraph` images."""

    subgraph: int

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.subgraph", self.subgraph, 1, self.cap + 1)

    def positives(self, graph: Graph) -> Tensor:
        neighbours, counts = self.candidates(graph)
        members = neighbours.indices[:, : min(self.subgraph, len(graph))]
        ranked = torch.empty_like(members)
        for block in row_blocks(len(graph), members.shape[1] * graph.features.shape[1]):
            graph.search.check()
            nodes, absent = gather_rows(graph.features, members[block]), members[block] < 0
            adjacency = (nodes @ nodes.mT).masked_fill_(absent[:, None], 0)
            adjacency.diagonal(dim1=1, dim2=2).zero_()
            distances = (adjacency - adjacency[:, :1]).norm(dim=2).masked_fill_(absent, torch.inf)
            ranked[block] = members[block].gather(1, distances.argsort(dim=1, stable=True))
        return common(
            super().positives(graph), first(ranked, counts.clamp(min=self.min_neighbours))
        )
