"""The graph of a set of features, outside training."""

import torch

from reid.graph.assembly import assemble
from reid.graph.clustering import renumber
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.knowledge.constraints import Constraints
from reid.neighbours.search import Search
from reid.retrieval.features import Features
from reid.support.devices import graph_device


def graph_of(
    data: Features, config: GraphConfig, device: torch.device, known: Constraints | None = None
) -> Graph:
    device = graph_device(device)
    return graph_with(data, Search.configured(config, device), config.enrich, device, known)


def graph_with(
    data: Features,
    search: Search,
    enrich: bool,
    device: torch.device,
    known: Constraints | None = None,
) -> Graph:
    """Unknown cameras count as one. Colour, scenes and whitening are for training."""
    table = torch.from_numpy(data.features).to(device)
    if not table.sum().isfinite():
        table = table.clone()  # The caller's array stays as it is.
    cameras, tracks = (
        torch.from_numpy(data.coded(name)).to(device) for name in ("cameras", "tracks")
    )
    cameras = renumber(cameras + 1)
    if data.tracks is not None:  # Trackers restart their numbers in each camera.
        tracks = renumber((tracks * len(data) + cameras).masked_fill(tracks < 0, -1))
    return assemble(table, cameras, tracks, search, enrich=enrich, constraints=known)
