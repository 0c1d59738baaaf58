"""The one place where any method's targets are made to obey what is known."""

import dataclasses

import torch
from torch import Tensor

from reid.graph.clustering import renumber
from reid.graph.view import Graph
from reid.knowledge.obeying import obey, obeys
from reid.methods.base import Method, Targets
from reid.methods.multilabel import mates
from reid.neighbours.sparse import distinct


def build_targets(method: Method, graph: Graph) -> Targets:
    """`method.build`, corrected by the graph's constraints unless it has obeyed them itself."""
    targets, known = method.build(graph), graph.constraints
    if known is None:
        return targets
    if (lists := targets.positives) is not None:
        own = torch.arange(len(graph), device=lists.device)[:, None]
        lists = lists.masked_fill(known.differ(own, lists), -1)
        vouched = known.units.masked_fill(~known.vouched[known.units], -1)
        targets = dataclasses.replace(targets, positives=_padded(lists, mates(vouched)))
        if targets.labels is None:
            return targets
    before = targets.clusters
    if obeys(before, known):
        return targets
    labels, slots = obey(before, graph.features, known), targets.slots
    if torch.equal(slots, before):
        slots = labels
    elif not method.per_image:  # Rows that are parts of clusters are divided as those were.
        slots = renumber((labels * (len(graph) + 1) + slots + 1).masked_fill(labels < 0, -1))
    return dataclasses.replace(targets, slots=slots, labels=labels)


def _padded(*lists: Tensor) -> Tensor:
    """At least two wide, since torch.compile would take a size of 1 for a constant."""
    found = distinct(torch.cat(lists, 1))
    return torch.nn.functional.pad(found, (0, int(found.shape[1] == 1)), value=-1)
