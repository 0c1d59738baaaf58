"""Whether groups can be taken for individuals, by evidence that did not make them.

The feature's dimensions are divided into two halves at random. Each half ranks all the images for
a sample of them, the *probes*. A probe's *mates* are the other images of its group.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from reid.graph.view import Graph
from reid.graph.weighing import MARKS_DIMS
from reid.methods.base import Targets
from reid.neighbours.sparse import row_blocks
from reid.support.devices import upload
from reid.support.seeds import generator

# These bound the work, and were chosen by hand.
PROBES = 512
MOST_MATES = 2000  # A half ranks at most this many images for a probe.
BLOCK = 1 << 24  # The elements of a (probes, N) tensor that are held at once.

# The limits below were chosen on the suite of docs/results.md.
LEAST_PROBES = 20  # With fewer probes that have mates, `confirmed` is lowered in proportion.
LEAST_AGREED = 0.5  # Halves that agree on a smaller share of the pairs have shown little.
MOST_ALONE = 0.3  # The share of the images that may be in no group.
LEAST_NAMED = 0.9  # Once people have named this share of the images, no doubt counts.
LEAST_LEARNED_GROUPS = 50  # A model can learn fewer groups than this by heart.

NO_SECOND_CAMERA = (
    "The groups cannot be checked without images from a second camera. They may still be right: "
    "answering the review's questions gives an estimate."
)


class Limits(NamedTuple):
    least_confirmed: float
    most_edge: float


WITH_CAMERAS = Limits(least_confirmed=0.83, most_edge=0.8)
WITHOUT_CAMERAS = Limits(least_confirmed=0.95, most_edge=0.5)


def evidence(graph: Graph, targets: Targets) -> dict[str, float]:
    """Two figures on the groups. Only pairs across cameras count, if there are cameras.

    `confirmed` is the share of the pairs that both halves rank first which the groups hold.
    `edge` is how alike the second half finds the first half's nearest outsiders, where 0 is as
    alike as strangers and 1 as mates. Pairs that a track or a person has joined do not count.
    """
    features = graph.features
    if graph.marks is not None:  # The marks' columns made the groups, and so prove nothing.
        features = features[:, :-MARKS_DIMS]
    half = upload(generator(0, "halves").random(features.shape[1]) < 0.5, features.device)
    sample = torch.arange(len(graph), device=features.device)[:: math.ceil(len(graph) / PROBES)]
    sums = torch.cat(
        [
            _probe(graph, targets, features, half, sample[block])
            for block in row_blocks(len(sample), len(graph), BLOCK)
        ]
    )
    held, agreed, claimed, mates_lead, outsiders_lead = sums.sum(0).tolist()
    confirmed = held / max(agreed, LEAST_AGREED * claimed, 1) * min(1, len(sums) / LEAST_PROBES)
    edge = outsiders_lead / mates_lead if mates_lead > 0 else 1
    return {"confirmed": confirmed, "edge": edge}


def _probe(
    graph: Graph, targets: Targets, features: Tensor, half: Tensor, probes: Tensor
) -> Tensor:
    """(probes with mates, 5) the sums that `evidence` needs. `half` is a mask of dimensions."""
    units = graph.constraints.units if graph.constraints else graph.tracks
    # With one camera, each image counts as a camera of its own.
    cameras = torch.arange(len(graph), device=probes.device) if graph.one_camera else graph.cameras

    # The masks and scores are all (probes, N).
    given = (units[probes, None] == units) & (units >= 0)
    counted = ~given & (cameras[probes, None] != cameras)
    if graph.sides is not None:
        counted &= graph.sides[probes, None] == graph.sides
    in_group = targets.grouping.mates(probes)
    itself = (units[probes] < 0).long()  # A probe in no unit is among `in_group & ~given`.
    has_mates = (in_group & ~given).sum(1) > itself
    mates = in_group & counted

    first_scores = (features[probes] * half) @ features.T
    second_scores = (features[probes] * ~half) @ features.T
    if graph.time:  # Else the pairs that time has rightly parted would count against the groups.
        bonus = graph.time(probes[:, None], torch.arange(len(graph), device=probes.device)) / 2
        first_scores, second_scores = first_scores + bonus, second_scores + bonus
    count = mates.sum(1, keepdim=True).clamp(1, MOST_MATES)
    agreed = _highest(first_scores, counted, count) & _highest(second_scores, counted, count)
    outsiders = _highest(first_scores, counted & ~mates, count)
    lead = second_scores - _row_medians(second_scores)  # The median image is a stranger.

    terms = [agreed & mates, agreed, mates, lead * mates, lead * outsiders]
    return torch.stack([term.sum(1) for term in terms], 1)[has_mates]


def _highest(scores: Tensor, allowed: Tensor, count: Tensor) -> Tensor:
    """A mask of the `count[i]` highest allowed scores in each row i, with any that tie."""
    scores = scores.masked_fill(~allowed, -torch.inf)
    threshold = scores.topk(int(count.max())).values.gather(1, count - 1)
    return allowed & (scores >= threshold)


def _row_medians(scores: Tensor) -> Tensor:
    """(rows, 1). CUDA refuses `torch.median` along a dimension with `deterministic=true`."""
    lower = scores.topk((scores.shape[1] + 1) // 2, largest=False, sorted=False)
    return lower.values.amax(1, keepdim=True)


def judge(found: Mapping[str, Any], learned: bool = False) -> dict[str, Any]:
    """`reliability`, and the reasons for a low one, from the figures of `health.statistics`.

    `learned` says that the features come from a model which may have trained on these groups.
    """
    named = found.get("named", 0) >= LEAST_NAMED * found["images"]
    reasons = [] if named else _doubts(found, learned)
    return {"reliability": "low" if reasons else "high", "reliability_reasons": reasons}


def _doubts(found: Mapping[str, Any], learned: bool) -> list[str]:
    images = found["images"]
    has_cameras = found.get("cameras", 1) > 1
    doubts = []

    alone = found.get("outliers", found.get("alone", 0)) / images
    if alone > MOST_ALONE:
        doubts.append(f"{alone:.0%} of the images are in no group.")
    if found.get("largest", 0) > images / 2:
        doubts.append("One group holds most of the images.")
    if learned and not has_cameras:  # Nothing that the features show can count then.
        return [*doubts, NO_SECOND_CAMERA]

    limits = WITH_CAMERAS if has_cameras else WITHOUT_CAMERAS
    confirmed = found.get("confirmed", 0)
    if confirmed < limits.least_confirmed:
        across = " across cameras" if has_cameras else ""
        doubts.append(
            f"A second test of which images look most alike{across} agrees with the groups on "
            f"only {math.floor(100 * confirmed)}% of the pairs, where "
            f"{limits.least_confirmed:.0%} is needed."
        )
    if found.get("edge", 0) > limits.most_edge:
        doubts.append(
            "Images just outside a group look much like its members, so an individual may be in "
            "several groups."
        )
    groups = found.get("clusters", images / found.get("positives", 1))
    if learned and groups < LEAST_LEARNED_GROUPS:
        doubts.append(
            f"There are fewer than {LEAST_LEARNED_GROUPS} groups. A model can learn so few by "
            "heart, right or wrong, so they cannot be checked."
        )
    return doubts
