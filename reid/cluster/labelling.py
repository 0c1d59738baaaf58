"""Pseudo-labels outside training, and how good they are where identities are known."""

import dataclasses
from typing import Any

import torch

from reid.graph.view import Graph
from reid.methods import health
from reid.methods.base import Method, Targets
from reid.retrieval.features import Features
from reid.support.errors import require


def variants(method: Any, values: list[float]) -> list[tuple[dict[str, float], Method]]:
    """The method at each of several eps or τ. Building them on one graph shares its searches."""
    key = next((key for key in ("eps", "tau") if hasattr(method, key)), "")
    require(key or not values, "preview=… varies eps or tau, and this method has neither.")
    return [({key: value}, dataclasses.replace(method, **{key: value})) for value in sorted(values)]


def review(graph: Graph, targets: Targets, data: Features) -> dict[str, float]:
    """The graph's health; with identities, the precision and recall of its pairs too.

    Named images do not count for those, since the groups were made to follow their names.
    """
    found = health.statistics(graph, targets, None)
    identities = torch.from_numpy(data.coded("identities")).to(graph.features.device)
    if graph.constraints:
        identities = identities.masked_fill(graph.constraints.named(), -1)
    if not (identities >= 0).any():
        return found
    right, claimed, true = targets.grouping.pair_counts(identities)
    return found | {"pair_precision": right / max(1, claimed), "pair_recall": right / max(1, true)}
