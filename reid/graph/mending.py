"""A graph whose tracks are mended by its own features: cut, and linked again."""

import dataclasses

import numpy as np
import torch
from torch.nn import functional as F

from reid.graph.assembly import Colour
from reid.graph.marks import joined
from reid.graph.view import Graph
from reid.graph.whitening import shrinking_axes
from reid.knowledge.constraints import on_tracks
from reid.support.trees import map_tensors
from reid.tracks.cutting import cut
from reid.tracks.footage import Footage
from reid.tracks.linking import link


def mended_tracks(
    graph: Graph, footage: Footage, colour: Colour | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Each image's piece and its individual; −1 without a track. Colour only helps to link."""
    features, device = graph.features, graph.features.device
    pieces = cut(features.cpu().numpy(), footage)
    if colour:
        padded = F.pad(colour.rows, (0, 0, 0, len(graph) - len(colour.rows)))
        features = joined(features, padded.to(device), colour.share)
    # What changes within a piece, such as the pose, says nothing of who it is.
    rows = torch.from_numpy(np.flatnonzero(pieces >= 0)).to(device)
    own = torch.from_numpy(pieces).to(device)[rows]
    sums = features.new_zeros((int(own.max()) + 1, features.shape[1])).index_add_(
        0, own, features[rows]
    )
    axes = shrinking_axes(features[rows] - (sums / own.bincount()[:, None])[own], 2)
    steady = F.normalize(features - features @ axes.T @ axes).cpu().numpy()
    return pieces, link(steady, footage, pieces, graph.search, device)


def mended(graph: Graph, footage: Footage) -> Graph:
    """For training, where the graph's constraints hold only what people have said."""
    pieces, linked = mended_tracks(graph, footage)
    known = on_tracks(graph.constraints, linked, footage.divided_by(pieces)[1])
    tracks, known = map_tensors(
        lambda t: t.to(graph.features.device), (torch.from_numpy(linked), known)
    )
    found = graph.statistics | {"pieces": int(pieces.max()) + 1}
    return dataclasses.replace(graph, tracks=tracks, constraints=known, statistics=found)
