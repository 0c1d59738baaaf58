"""Bursts: near-identical frames from one camera, which count as one view.

They would fill each other's neighbour lists, and so hide the individual's other pictures.
"""

import math

import torch
from torch import Tensor

from reid.graph.clustering import components, renumber
from reid.graph.view import Graph
from reid.neighbours.search import Neighbours

ALIKE = 0.97  # The similarity of two frames of a burst.
LEAST_SHARE = 0.1  # With fewer repeated frames, a second search is not worth its time.


def views_of(graph: Graph, near: Neighbours) -> tuple[Graph, Tensor] | None:
    """A graph with one row for each view, and each image's row in it; None without bursts."""
    n, lists = len(graph), near.indices
    alike = (near.similarities > ALIKE) & (graph.cameras[lists] == graph.cameras[:, None])
    a, place = alike.nonzero(as_tuple=True)
    b = lists[a, place]
    first = components(torch.cat([a, b]), torch.cat([b, a]), n)
    rows, view = first.unique(), renumber(first)
    if not 2 < len(rows) < (1 - LEAST_SHARE) * n:
        return None
    scenes = None if graph.scenes is None else graph.scenes[rows]
    names = ("features", "cameras", "tracks", "broken")
    parts = {name: getattr(graph, name)[rows] for name in names}
    views = Graph(**parts, search=graph.search, epoch=graph.epoch, scenes=scenes)
    return (views, view) if have_matches(views.features) else None


def have_matches(features: Tensor) -> bool:
    """Whether a row's nearest is nearer than chance makes it. If not, each is an individual."""
    step = -(-len(features) // 256)
    similarities = features[::step] @ features.T
    middle = similarities.median()
    spread = 1.48 * (similarities - middle).abs().median()
    by_chance = middle + (math.sqrt(2 * math.log(len(features))) + 0.5) * spread
    return bool(similarities.topk(2).values[:, 1].median() > by_chance)
