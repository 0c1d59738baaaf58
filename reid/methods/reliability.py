"""Whether groups can be taken for individuals, by evidence that did not make them."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from reid.graph.marks import GRAPH_DIMS
from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.neighbours.sparse import row_blocks
from reid.support.devices import upload
from reid.support.seeds import generator

LEAST_PROBES, PROBES, MOST_MATES = 20, 512, 2000
LEAST_AGREED = 0.5  # Halves that agree on a smaller share of the pairs have shown little.
MOST_ALONE, LEAST_NAMED, LEAST_LEARNED_GROUPS = 0.3, 0.9, 50
# With cameras, and without: the least share of confirmed pairs, and the most that `edge` may be.
LIMITS = {True: (0.83, 0.8), False: (0.95, 0.5)}


def evidence(graph: Graph, targets: Targets) -> dict[str, float]:
    """Two disjoint halves of the feature each rank all images for a sample of them.

    `confirmed` is the share of the pairs that both rank first which the groups hold, across cameras
    if there are any. `edge` is how alike the second half finds the first half's nearest outsiders,
    where 0 is as strangers and 1 as mates. Mates by a track or a person do not count.
    """
    features, found = graph.features[:, : None if graph.marks is None else -GRAPH_DIMS], []
    half = upload(generator(0, "halves").random(features.shape[1]) < 0.5, features.device)
    units = graph.constraints.units if graph.constraints else graph.tracks
    everyone = torch.arange(len(graph), device=features.device)
    sample = everyone[:: -(-len(graph) // PROBES)]
    for block in row_blocks(len(sample), len(graph), 1 << 24):
        probes = sample[block]
        given = (units[probes, None] == units) & (units >= 0)
        cameras = everyone if graph.one_camera else graph.cameras
        counted = ~given & (cameras[probes, None] != cameras)
        mates = targets.grouping.mates(probes)
        asked = (mates & ~given).sum(1) > (units[probes] < 0)
        mates &= counted
        a, b = ((features[probes] * side) @ features.T for side in (half, ~half))
        count = mates.sum(1, keepdim=True).clamp(1, MOST_MATES)
        both, leads = _first(a, counted, count) & _first(b, counted, count), b - _medians(b)
        parts = both & mates, both, mates, leads * mates, leads * _first(a, counted & ~mates, count)
        found.append(torch.stack([part.sum(1) for part in parts], 1)[asked])
    rows = torch.cat(found)
    held, agreed, claimed, inside, outside = rows.sum(0).tolist()
    confirmed = held / max(agreed, LEAST_AGREED * claimed, 1) * min(1, len(rows) / LEAST_PROBES)
    return {"confirmed": confirmed, "edge": outside / inside if inside > 0 else 1}


def _first(scores: Tensor, allowed: Tensor, count: Tensor) -> Tensor:
    scores = scores.masked_fill(~allowed, -torch.inf)
    return allowed & (scores >= scores.topk(int(count.max())).values.gather(1, count - 1))


def _medians(scores: Tensor) -> Tensor:
    """Of each row. With `deterministic=true`, CUDA refuses torch's own."""
    lower = scores.topk((scores.shape[1] + 1) // 2, largest=False, sorted=False)
    return lower.values.amax(1, keepdim=True)


def judge(found: Mapping[str, Any], learned: bool = False) -> dict[str, Any]:
    """`reliability`, and the reasons for a low one. `learned`: the features may know the groups."""
    images, cameras = found["images"], bool(found.get("cameras", 1) > 1)
    alone, (least, most) = found.get("outliers", found.get("alone", 0)) / images, LIMITS[cameras]
    groups = found.get("clusters", images / found.get("positives", 1))
    confirmed, across = found.get("confirmed", 0), " across cameras" * cameras
    doubts = [
        (alone > MOST_ALONE, f"{alone:.0%} of the images belong with no other."),
        (2 * found.get("largest", 0) > images, "One group holds most of the images."),
    ]
    if learned and not cameras:  # Nothing that the features show can count then.
        doubts.append((True, "There is no second camera to check them by."))
    else:
        doubts += [
            (
                confirmed < least,
                f"The feature's halves confirm {confirmed:.0%} of the pairs{across}.",
            ),
            (found.get("edge", 0) > most, "An individual may be in several groups."),
            (
                learned and groups < LEAST_LEARNED_GROUPS,
                "A model can learn so few groups by heart.",
            ),
        ]
    named = found.get("named", 0) >= LEAST_NAMED * images
    reasons = [reason for holds, reason in doubts if holds and not named]
    return {"reliability": "low" if reasons else "high", "reliability_reasons": reasons}
