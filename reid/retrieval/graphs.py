"""The graph of a set of features, outside training."""

from pathlib import Path
from typing import Any

import torch

from reid.data.listing import cache_folder
from reid.graph.assembly import assemble
from reid.graph.clustering import renumber
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.knowledge.constraints import Constraints
from reid.neighbours.search import Search
from reid.retrieval.features import Features
from reid.retrieval.marks import NO_PATHS, images_in
from reid.support.devices import graph_device
from reid.support.errors import require


def graph_of(
    data: Features,
    config: GraphConfig,
    device: torch.device,
    known: Constraints | None = None,
    cache: Path | None = None,
) -> Graph:
    device, marks = graph_device(device), None
    require(data.paths is not None or config.marks is not True, NO_PATHS)
    if data.paths is not None and config.marks:
        marks = config.marks_of(*images_in(data), cache or cache_folder())
    search = Search.configured(config, device)
    return graph_with(
        data, search, config.enrich, device, known, marks=marks, insist=config.marks is True
    )


def graph_with(
    data: Features,
    search: Search,
    enrich: bool,
    device: torch.device,
    known: Constraints | None = None,
    **more: Any,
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
    return assemble(table, cameras, tracks, search, enrich=enrich, constraints=known, **more)
