"""From a command's settings and images to its questions."""

import torch

from reid.cli import grouping
from reid.cli.config import create_method
from reid.cli.launch import Config, compose
from reid.graph.questions import Doubts, Question
from reid.methods.constrained import build_targets
from reid.retrieval.graphs import graph_of
from reid.support.console import log


def choose(
    config: Config, images: grouping.Images, count: int, device: torch.device
) -> list[Question]:
    method, graph_config = grouping.method_of(config)
    if method.per_image:  # Questions are about groups, which such a method does not make.
        method = create_method(compose("cluster", [])["method"])
    known = images.subjects.knowing(images.answers)
    for warning in known.warnings:
        log.warning(warning)
    graph = graph_of(images.data, graph_config, device, known.constraints)
    return Doubts(graph, build_targets(method, graph).clusters).questions(count, known.verdicts)
