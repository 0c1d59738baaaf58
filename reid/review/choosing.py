"""From a command's settings and images to its questions."""

import torch
from torch import Tensor

from reid.cli import grouping, inputs
from reid.cli.config import create_method
from reid.cli.launch import Config, compose
from reid.graph.clustering import first_neighbour_groups
from reid.graph.view import Graph
from reid.knowledge.obeying import obey
from reid.knowledge.questions import Doubts, Question
from reid.methods import health
from reid.methods.base import Method
from reid.methods.constrained import build_targets
from reid.methods.reliability import judge
from reid.retrieval.graphs import graph_of
from reid.support.console import log


def with_marking(
    config: Config, images: grouping.Images, count: int, device: torch.device
) -> tuple[list[Question], bool | None]:
    """The questions, and whether marks are upright; None where they are not used."""
    method, graph_config = grouping.method_of(config)
    if method.per_image:  # Questions are about groups, which such a method does not make.
        method = create_method(compose("cluster", [])["method"])
    known = images.subjects.knowing(images.answers)
    for warning in known.warnings:
        log.warning(warning)
    graph = graph_of(
        images.data, graph_config, device, known.constraints, inputs.marking(config)[0]
    )
    questions = Doubts(graph, groups_to_ask_about(method, graph)).questions(count, known.verdicts)
    return questions, None if graph.marks is None else graph_config.upright


def groups_to_ask_about(method: Method, graph: Graph) -> Tensor:
    """The clusters, if reliable or from marks. Else far smaller groups, which are seldom mixed."""
    targets = build_targets(method, graph)
    reliable = judge(health.statistics(graph, targets, None))["reliability"] == "high"
    if reliable or graph.marks is not None:
        return targets.clusters
    small = first_neighbour_groups(graph.in_own_camera(2).indices[:, 1])
    return obey(small, graph.features, graph.constraints) if graph.constraints else small
