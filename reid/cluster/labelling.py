"""Pseudo-labels outside training, and how good they are where identities are known."""

import dataclasses
from typing import Any

from reid.graph.view import Graph
from reid.methods import health
from reid.methods.base import Method, Targets
from reid.methods.truth import against_identities
from reid.retrieval.features import Features
from reid.support.errors import require


def variants(method: Any, values: list[float]) -> list[tuple[dict[str, float], Method]]:
    """The method at each of several eps or τ. Building them on one graph shares its searches."""
    key = next((key for key in ("eps", "tau") if hasattr(method, key)), "")
    require(key or not values, "preview=… varies eps or tau, and this method has neither.")
    return [({key: value}, dataclasses.replace(method, **{key: value})) for value in sorted(values)]


def review(graph: Graph, targets: Targets, data: Features) -> dict[str, float]:
    """The graph's health; with identities, how well its groups match them too."""
    found = health.statistics(graph, targets, None)
    return found | against_identities(graph, targets, data.coded("identities"))
