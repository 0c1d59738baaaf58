"""A graph whose tracks are mended by its own features: cut, and linked again."""

import dataclasses

import numpy as np
import torch

from reid.graph.view import Graph
from reid.knowledge.constraints import on_tracks
from reid.support.trees import map_tensors
from reid.tracks.cutting import cut
from reid.tracks.footage import Footage
from reid.tracks.linking import link


def mended_tracks(graph: Graph, footage: Footage) -> tuple[np.ndarray, np.ndarray]:
    """Each image's piece and its individual; −1 without a track."""
    features = graph.features.cpu().numpy()
    pieces = cut(features, footage)
    return pieces, link(features, footage, pieces, graph.search, graph.features.device)


def mended(graph: Graph, footage: Footage) -> Graph:
    """For training, where the graph's constraints hold only what people have said."""
    pieces, linked = mended_tracks(graph, footage)
    known = on_tracks(graph.constraints, linked, footage.divided_by(pieces)[1])
    tracks, known = map_tensors(
        lambda t: t.to(graph.features.device), (torch.from_numpy(linked), known)
    )
    found = graph.statistics | {"pieces": int(pieces.max()) + 1}
    return dataclasses.replace(graph, tracks=tracks, constraints=known, statistics=found)
