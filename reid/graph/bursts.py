"""Bursts: near-identical frames from one camera, which count as one view.

They would fill each other's neighbour lists, and so hide the individual's other pictures.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from reid.graph.clustering import components, renumber
from reid.graph.view import Graph
from reid.neighbours.search import Neighbours

# These numbers were chosen by hand.
ALIKE = 0.97  # The similarity of two frames of a burst.
LEAST_SHARE = 0.1  # With fewer repeated frames, a second search is not worth its time.
PROBES = 256  # The rows that `have_matches` looks at.
MARGIN = 0.5  # A match must beat chance by this many standard deviations.

MAD_TO_DEVIATION = 1.48  # A normal's standard deviation, over its median absolute deviation.


class Views(NamedTuple):
    graph: Graph  # It has one row for each view.
    of_image: Tensor  # (N,) each image's row in that graph


def views_of(graph: Graph, near: Neighbours) -> Views | None:
    """The graph with each burst reduced to its first frame, or None if there are few bursts."""
    n, lists = len(graph), near.indices
    alike = (near.similarities > ALIKE) & (graph.cameras[lists] == graph.cameras[:, None])
    a, place = alike.nonzero(as_tuple=True)
    b = lists[a, place]
    first_frames = components(torch.cat([a, b]), torch.cat([b, a]), n)
    rows = first_frames.unique()
    if not 2 < len(rows) < (1 - LEAST_SHARE) * n:
        return None
    views = Graph(
        features=graph.features[rows],
        cameras=graph.cameras[rows],
        tracks=graph.tracks[rows],
        broken=graph.broken[rows],
        search=graph.search,
        epoch=graph.epoch,
        scenes=None if graph.scenes is None else graph.scenes[rows],
    )
    return Views(views, renumber(first_frames)) if have_matches(views.features) else None


def have_matches(features: Tensor) -> bool:
    """Whether a row's nearest is nearer than chance makes it. If not, each is an individual."""
    similarities = features[:: math.ceil(len(features) / PROBES)] @ features.T
    middle = similarities.median()
    deviation = MAD_TO_DEVIATION * (similarities - middle).abs().median()
    # The largest of n normal draws lies about √(2 ln n) deviations above their middle.
    by_chance = middle + (math.sqrt(2 * math.log(len(features))) + MARGIN) * deviation
    return bool(similarities.topk(2).values[:, 1].median() > by_chance)
