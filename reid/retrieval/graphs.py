"""The graph of a set of features, outside training."""

from pathlib import Path

import torch
from torch import Tensor

from reid.constraints.units import Constraints
from reid.data.listing import cache_folder
from reid.graph.assembly import assemble
from reid.graph.clustering import renumber
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.neighbours.search import Search
from reid.neighbours.sparse import Sparse
from reid.retrieval.features import Features
from reid.retrieval.marks import NO_PATHS, images_in
from reid.retrieval.sides import sides_of
from reid.support.devices import graph_device
from reid.support.errors import require


def graph_of(
    data: Features,
    config: GraphConfig,
    device: torch.device,
    known: Constraints | None = None,
    cache: Path | None = None,
) -> Graph:
    """The graph that `config` describes. Matched marks are kept in the folder `cache`."""
    device = graph_device(device)
    marks_demanded = config.marks is True  # With "auto", they are used only where they help.
    require(data.paths is not None or not marks_demanded, NO_PATHS)
    marks = None
    if data.paths is not None and config.marks:
        sources, contents = images_in(data)
        marks = config.marks_of(sources, contents, cache or cache_folder())
    search = Search.configured(config, device)
    return assemble_graph(
        data,
        search,
        device,
        enrich=config.enrich,
        known=known,
        marks=marks,
        insist=marks_demanded,
        times=config.times_of(data.times, data.coded("cameras"), device),
    )


def assemble_graph(
    data: Features,
    search: Search,
    device: torch.device,
    *,
    enrich: bool,
    known: Constraints | None = None,
    marks: Sparse | None = None,
    insist: bool = False,
    times: Tensor | None = None,
) -> Graph:
    """Call `assemble` on a feature file's columns.

    Unknown cameras count as one camera. Colour, scenes and whitening are left to training.
    """
    table = torch.from_numpy(data.features).to(device)
    if not table.sum().isfinite():
        table = table.clone()  # `assemble` repairs broken rows in place, and these are not ours.
    cameras = renumber(torch.from_numpy(data.coded("cameras")).to(device) + 1)
    tracks = torch.from_numpy(data.coded("tracks")).to(device)
    if data.tracks is not None:
        # Trackers restart their numbers in each camera, so a track is a number and a camera.
        track_and_camera = tracks * len(data) + cameras
        tracks = renumber(track_and_camera.masked_fill(tracks < 0, -1))
    return assemble(
        table,
        cameras,
        tracks,
        search,
        enrich=enrich,
        constraints=known,
        marks=marks,
        insist=insist,
        times=times,
        sides=sides_of(data),
    )
