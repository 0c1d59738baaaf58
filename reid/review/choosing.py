"""Choosing the questions to ask about some images."""

import torch
from torch import Tensor

from reid.catalogue.questions import Question, QuestionChooser
from reid.cli.config import create_method
from reid.cli.grouping import GroupingOptions
from reid.cli.launch import compose
from reid.constraints.answers import Answer
from reid.constraints.applying import apply_constraints
from reid.data.listing import cache_folder
from reid.graph.clustering import first_neighbour_groups
from reid.graph.view import Graph
from reid.methods import health
from reid.methods.base import Method
from reid.methods.constrained import build_targets
from reid.methods.reliability import judge
from reid.retrieval.collection import Images
from reid.retrieval.graphs import graph_of
from reid.support.console import log


def choose_questions(
    options: GroupingOptions,
    images: Images,
    answers: list[Answer],
    count: int,
    device: torch.device,
) -> tuple[list[Question], bool | None]:
    """The questions, and whether marks are upright; None where no marks are used."""
    method = options.method
    if method.per_image:  # Questions are about groups, which such a method does not make.
        method = create_method(compose("cluster", [])["method"])
    known = images.subjects.knowing(answers)
    for warning in known.warnings:
        log.warning(warning)
    cache = cache_folder(options.dataset)
    graph = graph_of(images.data, options.graph, device, known.constraints, cache)
    questions = QuestionChooser(graph, groups_to_ask_about(method, graph)).questions(
        count, known.verdicts
    )
    return questions, None if graph.marks is None else options.graph.upright


def groups_to_ask_about(method: Method, graph: Graph) -> Tensor:
    """The clusters, if reliable or from marks. Else far smaller groups, which are seldom mixed."""
    targets = build_targets(method, graph)
    reliable = judge(health.statistics(graph, targets, None))["reliability"] == "high"
    if reliable or graph.marks is not None:
        return targets.clusters
    small = first_neighbour_groups(graph.in_own_camera(2).indices[:, 1])
    return (
        apply_constraints(small, graph.features, graph.constraints) if graph.constraints else small
    )
