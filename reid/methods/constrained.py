"""The one place where any method's targets are made to obey what is known."""

from dataclasses import replace

import torch
from torch import Tensor

from reid.constraints.applying import apply_constraints, satisfies_constraints
from reid.constraints.units import Constraints
from reid.graph.clustering import renumber
from reid.graph.view import Graph
from reid.methods.base import Method, Targets
from reid.methods.multilabel import group_mates, merged_lists


def build_targets(method: Method, graph: Graph) -> Targets:
    """`method.build`, corrected by the graph's constraints unless it has obeyed them itself."""
    targets = method.build(graph)
    known = graph.constraints
    if known is None:
        return targets
    if targets.positives is not None:
        targets = replace(targets, positives=_corrected_positives(targets.positives, known))
        if targets.labels is None:
            return targets
    if satisfies_constraints(targets.clusters, known):
        return targets

    labels = apply_constraints(targets.clusters, graph.features, known)
    if torch.equal(targets.slots, targets.clusters):
        slots = labels
    elif method.per_image:
        slots = targets.slots
    else:  # A slot is part of a cluster, so each old slot in each new cluster becomes a slot.
        keys = labels * (len(graph) + 1) + targets.slots + 1
        slots = renumber(keys.masked_fill(labels < 0, -1))
    return replace(targets, slots=slots, labels=labels)


def _corrected_positives(positives: Tensor, known: Constraints) -> Tensor:
    """The lists without the images known to differ, and with some that are known to be the same."""
    images = torch.arange(len(positives), device=positives.device)[:, None]
    allowed = positives.masked_fill(known.differ(images, positives), -1)
    vouched_units = known.units.masked_fill(~known.vouched[known.units], -1)
    return merged_lists(allowed, group_mates(vouched_units))
