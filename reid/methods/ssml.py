"""Dictionary-based positive label mining (Yu and Oh, SSML, 2021)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reid.graph.view import Graph
from reid.methods.mmcl import Mmcl
from reid.methods.multilabel import keep_first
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
        subgraphs = neighbours.indices[:, : min(self.subgraph, len(graph))]
        alike = keep_first(_by_adjacency(graph, subgraphs), counts.clamp(min=self.min_neighbours))
        return common(super().positives(graph), alike)


def _by_adjacency(graph: Graph, subgraphs: Tensor) -> Tensor:
    """Sort each image's list by how near its members' adjacency rows are to the image's own.

    `subgraphs` is (N, k), and each list starts with its image. Adjacency is within the list.
    """
    ranked = torch.empty_like(subgraphs)
    for block in row_blocks(len(graph), subgraphs.shape[1] * graph.features.shape[1]):
        graph.search.check()
        members = subgraphs[block]
        absent = members < 0
        nodes = gather_rows(graph.features, members)  # (block, k, d)
        adjacency = (nodes @ nodes.mT).masked_fill_(absent[:, None], 0)  # (block, k, k)
        adjacency.diagonal(dim1=1, dim2=2).zero_()
        distances = (adjacency - adjacency[:, :1]).norm(dim=2).masked_fill_(absent, torch.inf)
        ranked[block] = members.gather(1, distances.argsort(dim=1, stable=True))
    return ranked
