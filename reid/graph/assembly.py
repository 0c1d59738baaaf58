"""From a table to the graph that a method sees. Training, `reid.cluster` and scoring share it."""

from typing import NamedTuple

from torch import Tensor

from reid.graph.enrich import enriched
from reid.graph.marks import with_marks
from reid.graph.view import Graph, repair
from reid.knowledge.constraints import Constraints
from reid.neighbours.search import Search
from reid.neighbours.sparse import Sparse
from reid.support.trees import map_tensors


class Colour(NamedTuple):
    rows: Tensor  # (N, d), from `standardised_colour`
    share: float  # Of the similarity.


def assemble(
    table: Tensor,
    cameras: Tensor,
    tracks: Tensor,
    search: Search,
    *,
    enrich: bool,
    scenes: Tensor | None = None,
    colour: Colour | None = None,
    whiten: float | None = None,
    epoch: float = float("inf"),
    broken: Tensor | None = None,
    constraints: Constraints | None = None,
    marks: Sparse | None = None,
    insist: bool = False,
) -> Graph:
    """Broken rows of `table` are replaced in place, unless `broken` says that was done.

    `marks` are passed over if they only follow the cameras, unless you `insist`.
    """
    broken = repair(table) if broken is None else broken
    constraints, marks = map_tensors(lambda tensor: tensor.to(table.device), (constraints, marks))
    domains = cameras if scenes is None else scenes
    rows, share = colour or (None, 0)
    features = enriched(table, domains, rows, share, whiten) if enrich else table
    graph = Graph(
        features, cameras, tracks, broken, search, epoch, scenes=scenes, constraints=constraints
    )
    return graph if marks is None else with_marks(graph, marks, insist)
