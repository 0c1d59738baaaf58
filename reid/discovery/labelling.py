"""Pseudo-labels outside training, and how good they are where identities are known."""

import dataclasses
from typing import Any

import torch

from reid.graph.clustering import pair_counts, renumber
from reid.graph.enrich import graph_features
from reid.graph.search import GraphConfig, Search
from reid.graph.view import Graph, repair
from reid.methods import health
from reid.methods.base import Method, Targets
from reid.retrieval.features import Features
from reid.support.devices import graph_device
from reid.support.errors import require


def graph_of(data: Features, config: GraphConfig, device: torch.device) -> Graph:
    """Colour is a help for an untrained encoder, so it has no part here."""
    device = graph_device(device)
    table = torch.from_numpy(data.features).to(device)
    if not table.sum().isfinite():
        table = table.clone()  # The caller's array stays as it is.
    cameras, tracks = (
        torch.from_numpy(data.coded(name)).to(device) for name in ("cameras", "tracks")
    )
    broken, cameras = repair(table), renumber(cameras + 1)
    if data.tracks is not None:  # Trackers restart their numbers in each camera.
        tracks = renumber((tracks * len(data) + cameras).masked_fill(tracks < 0, -1))
    features = graph_features(table, cameras, None, 0) if config.enrich else table
    return Graph(features, cameras, tracks, broken, Search.configured(config, device))


def variants(method: Any, values: list[float]) -> list[tuple[dict[str, float], Method]]:
    """The method at each of several eps or τ. Building them on one graph shares its searches."""
    key = next((key for key in ("eps", "tau") if hasattr(method, key)), "")
    require(key or not values, "preview=… varies eps or tau, and this method has neither.")
    return [({key: value}, dataclasses.replace(method, **{key: value})) for value in sorted(values)]


def review(graph: Graph, targets: Targets, data: Features) -> dict[str, float]:
    """The graph's health; with identities, the precision and recall of its pairs too."""
    found = health.statistics(graph, targets, None)
    identities = torch.from_numpy(data.coded("identities")).to(graph.features.device)
    known = identities >= 0
    if not known.any():
        return found
    if targets.labels is not None:
        right, claimed, true = pair_counts(targets.labels.masked_fill(~known, -1), identities)
    else:
        lists = targets.positives
        assert lists is not None
        counted = (lists >= 0) & known[lists] & known[:, None]
        # Pairs have a direction here, and every image lists itself.
        claimed = int(counted.sum() - known.sum())
        right = int((counted & (identities[lists] == identities[:, None])).sum() - known.sum())
        true = 2 * pair_counts(identities, identities)[0]
    return found | {"pair_precision": right / max(1, claimed), "pair_recall": right / max(1, true)}
