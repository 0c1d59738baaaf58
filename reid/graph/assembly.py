"""From a table to the graph that a method sees. Training, `reid.cluster` and scoring share it."""

import dataclasses
from typing import NamedTuple

from torch import Tensor

from reid.constraints.units import Constraints
from reid.graph.enrich import enriched
from reid.graph.sides import assumed_sides
from reid.graph.view import Graph, repair
from reid.graph.weighing import with_marks, with_time
from reid.neighbours.search import Search
from reid.neighbours.sparse import Sparse
from reid.support.trees import map_tensors


class Colour(NamedTuple):
    """The images' colour descriptors, and how much they count."""

    rows: Tensor  # (N, d), from `standardised_colour`
    share: float  # Colour's share of the similarity, from 0 to 1.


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
    times: Tensor | None = None,
    sides: Tensor | None = None,
) -> Graph:
    """The graph of an (N, d) table.

    Rows of `table` that are zero or not finite are replaced in place, unless `broken` says that
    this was done. `colour` and `whiten` count only with `enrich`. `marks` are passed over if they
    only follow the cameras, unless you `insist`. `times` are float64, and NaN where unknown.
    `sides` are −1 where unknown. The other arguments are `Graph`'s fields.
    """
    if broken is None:
        broken = repair(table)
    constraints, marks, sides = map_tensors(
        lambda tensor: tensor.to(table.device), (constraints, marks, sides)
    )
    features = table
    if enrich:
        domains = cameras if scenes is None else scenes
        colour_rows, colour_share = colour or (None, 0)
        features = enriched(table, domains, colour_rows, colour_share, whiten)
    graph = Graph(
        features,
        cameras,
        tracks,
        broken,
        search,
        epoch,
        scenes=scenes,
        constraints=constraints,
        listed_sides=sides,
    )
    if marks is not None:
        graph = with_marks(graph, marks, insist)
    if sides is not None:  # After the marks, which also show what side an image has.
        graph = dataclasses.replace(graph, sides=assumed_sides(graph.features, sides, search))
    return graph if times is None else with_time(graph, times)
