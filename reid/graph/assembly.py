"""From a table to the graph that a method sees. Training, `reid.cluster` and scoring share it."""

from typing import NamedTuple

from torch import Tensor

from reid.graph.enrich import enriched
from reid.graph.search import Search
from reid.graph.view import Graph, repair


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
    epoch: float = float("inf"),
    broken: Tensor | None = None,
) -> Graph:
    """Broken rows of `table` are replaced in place, unless `broken` says that was done."""
    broken = repair(table) if broken is None else broken
    domains = cameras if scenes is None else scenes
    features = enriched(table, domains, *(colour or (None, 0))) if enrich else table
    return Graph(features, cameras, tracks, broken, search, epoch, scenes=scenes)
