"""A graph whose tracks are mended by its own features: cut, and linked again."""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.constraints.units import on_tracks
from reid.evidence.marks import joined
from reid.graph.assembly import Colour
from reid.graph.view import Graph
from reid.graph.whitening import shrinking_axes
from reid.support.trees import map_tensors
from reid.tracks.cutting import cut
from reid.tracks.footage import Footage
from reid.tracks.linking import link

_DAMPING = 2  # That of the whitening within pieces; see `shrinking_axes`. Chosen by hand.


class Mended(NamedTuple):
    """The two arrays are (N,), with −1 for an image without a track."""

    pieces: np.ndarray  # Each image's piece of a track ...
    individuals: np.ndarray  # ... and its individual, once the pieces are linked.
    overlapping: list[tuple[int, int]]  # The cameras whose views were found to overlap.


def mended_tracks(graph: Graph, footage: Footage, colour: Colour | None = None) -> Mended:
    """Cut the tracks, and link their pieces. Colour helps to link, but not to cut."""
    features, device = graph.features, graph.features.device
    pieces = cut(features.cpu().numpy(), footage)
    if colour:
        padded = F.pad(colour.rows, (0, 0, 0, len(graph) - len(colour.rows)))
        features = joined(features, padded.to(device), colour.share)
    whitened = _whitened_within(features, pieces).cpu().numpy()
    return Mended(pieces, *link(whitened, footage, pieces, graph.search, device))


def mended(graph: Graph, footage: Footage) -> Graph:
    """The graph with mended tracks, for training.

    Its constraints must hold only what people have said. Those of the new tracks are added.
    """
    pieces, linked, _ = mended_tracks(graph, footage)
    _, together = footage.split_by(pieces)
    known = on_tracks(graph.constraints, linked, together)
    device = graph.features.device
    return dataclasses.replace(
        graph,
        tracks=torch.from_numpy(linked).to(device),
        constraints=map_tensors(lambda tensor: tensor.to(device), known),
        statistics=graph.statistics | {"pieces": int(pieces.max()) + 1},
    )


def _whitened_within(features: Tensor, pieces: np.ndarray) -> Tensor:
    """Shrink what changes within a piece, such as the pose, since it says nothing of who it is."""
    rows = torch.from_numpy(np.flatnonzero(pieces >= 0)).to(features.device)
    piece_of_row = torch.from_numpy(pieces).to(features.device)[rows]
    sums = features.new_zeros((int(piece_of_row.max()) + 1, features.shape[1]))
    sums.index_add_(0, piece_of_row, features[rows])
    means = sums / piece_of_row.bincount()[:, None]
    axes = shrinking_axes(features[rows] - means[piece_of_row], _DAMPING)
    return F.normalize(features - features @ axes.T @ axes)
