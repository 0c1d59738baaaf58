"""A baseline: a fixed number of nearest neighbours as positives."""

from dataclasses import dataclass

from torch import Tensor

from reid.graph.view import Graph
from reid.methods.base import MOST_NEIGHBOURS
from reid.methods.multilabel import MultiLabel
from reid.support.errors import within


@dataclass(frozen=True)
class Knn(MultiLabel):
    k: int

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.k", self.k, 1, MOST_NEIGHBOURS)

    def positives(self, graph: Graph) -> Tensor:
        return graph.nearest(self.k).indices

    def diagnose(self, graph: Graph) -> tuple[dict[str, float], list[str]]:
        if self.k < len(graph):
            return {}, []
        too_many = (
            f"method.k={self.k} covers all {len(graph)} images, so every pair is positive and "
            "nothing is pushed apart. Lower method.k."
        )
        return {}, [too_many]
