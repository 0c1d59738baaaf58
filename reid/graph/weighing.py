"""Adding marks and time to a graph, each with the weight that the data give it."""

import dataclasses

from torch import Tensor

from reid.evidence import looks, marks
from reid.evidence.sum import TimeBonus
from reid.evidence.time import learn_timing
from reid.graph.lengths import DEPTH
from reid.graph.view import Graph
from reid.neighbours.search import without_self
from reid.neighbours.sparse import Sparse

MARKS_DIMS = 2048  # The columns that the marks add to a graph's features.


def with_marks(graph: Graph, scores: Sparse, insist: bool) -> Graph:
    """The graph whose features have columns for the marks as well."""
    edges = marks.weights_of(scores, graph.listed_sides)
    if not len(edges.rows):
        return graph
    if marks.follow_cameras(edges, graph.domains, graph.listed_sides) and not insist:
        return graph
    share = marks.share_of(scores, graph.features)
    return dataclasses.replace(
        graph,
        features=marks.joined(graph.features, marks.spread(edges, MARKS_DIMS), share),
        marks=edges,
        found={},
        statistics=graph.statistics | {"marks_share": share},
    )


def with_time(graph: Graph, times: Tensor) -> Graph:
    """The graph whose lists count time as well, if it tells anything.

    It is learnt across cameras, if there are any. Within one, the frames of a burst look alike
    because they are near in time, and so would teach that nobody ever comes back.
    """
    if not times.isfinite().any():
        return graph
    if graph.one_domain:
        anchors_from = without_self(graph.nearest(1 + DEPTH))
    else:  # As deep as the grouping will ask for, so that one search serves both.
        anchors_from = graph.in_other_cameras(DEPTH)
    a, b = looks.sure_pairs(anchors_from, looks.SURE_DEPTH)
    # The frames of a track would only teach that they follow each other.
    counts = (graph.tracks[a] != graph.tracks[b]) | (graph.tracks[a] < 0)
    timing = learn_timing(times, graph.cameras, a[counts], b[counts])
    statistics = graph.statistics | {"time_nats": timing.information if timing else 0.0}
    bonus = TimeBonus(timing, looks.worth_of_a_nat(graph.features, DEPTH)) if timing else None
    return dataclasses.replace(graph, time=bonus, statistics=statistics)
