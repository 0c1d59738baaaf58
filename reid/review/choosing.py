"""Choosing the questions to ask about some images."""

import torch
from torch import Tensor

from reid.catalogue.estimate import with_fair_questions
from reid.catalogue.questions import Question, QuestionChooser
from reid.cli.config import create_method
from reid.cli.grouping import GroupingOptions
from reid.cli.launch import compose
from reid.cli.sampling import fair_sample, links_tracks, own_groups
from reid.constraints.answers import Answer
from reid.constraints.applying import apply_constraints
from reid.data.listing import cache_folder
from reid.graph.clustering import first_neighbour_groups
from reid.graph.view import Graph
from reid.methods import health
from reid.methods.base import Method, makes_clusters
from reid.methods.constrained import build_targets
from reid.methods.reliability import judge
from reid.retrieval.collection import Images
from reid.retrieval.graphs import graph_of
from reid.support.console import log


def choose_questions(
    options: GroupingOptions,
    images: Images,
    answers: list[Answer],
    replies: list[Answer] | None,
    count: int,
    device: torch.device,
) -> tuple[list[Question], bool | None]:
    """The questions, and whether marks are upright; None where no marks are used.

    `replies` are those of the `answers` that were given to questions. With None in their place, no
    fair sample is asked about.
    """
    method = options.method
    if not makes_clusters(method):  # Questions are about groups.
        method = create_method(compose("cluster", [])["method"])
    known = images.subjects.knowing(answers)
    for warning in known.warnings:
        log.warning(warning)
    cache = cache_folder(options.dataset)
    graph = graph_of(images.data, options.graph, device, known.constraints, cache)
    # Held-out images are in a catalogue, and so in the sample. But answers on them teach nothing.
    chooser = QuestionChooser(graph, groups_to_ask_about(method, graph))
    questions = chooser.questions(count, known.verdicts, spared=images.subjects.held_out)
    if replies is not None and not links_tracks(images):
        sample = fair_sample(images, graph, own_groups(method, graph), known, replies)
        questions = with_fair_questions(questions, sample, count)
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
