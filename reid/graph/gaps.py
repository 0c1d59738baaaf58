"""Individuals that one similarity tells apart. Ranks cannot see that if their sizes differ."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.bursts import have_matches
from reid.graph.view import Graph
from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import components, mean_rows, renumber

# These numbers were all chosen by hand.
_BINS = 100  # The steps of the histogram of similarities from 0 to 1.
_WIDTH = 5  # So many steps in a row make a gap.
_PROBES = 64  # The images that are compared with all the others.
_MOST_INSIDE = 0.002  # The pairs in a gap, as a share of those above it.
_MOST_CHAINED = 0.05  # The share of the pairs within groups that may lie below the gap.
_COPY = 0.9  # Two cameras' images that are more alike may be one picture, filed under both.


class Gap(NamedTuple):
    labels: Tensor  # (N,) the groups that the pairs above the gap form; −1 for a lone image
    similarity: float  # The middle of the gap.


def across_a_gap(graph: Graph, lists: list[Neighbours]) -> Gap | None:
    """The groups above a similarity that hardly any pair is near. None if there is no such gap."""
    n, features = len(graph), graph.features
    similarities = torch.cat([part.similarities for part in lists], 1)
    others = torch.cat([part.indices for part in lists], 1)
    own = torch.arange(n, device=others.device)[:, None].expand_as(others)
    real = (others >= 0) & (others != own)
    stride = math.ceil(n / _PROBES)
    sample = features[::stride] @ features.T  # Lists may hold no stranger at all.
    counts = _histogram(torch.cat([similarities[real], sample.flatten()]))
    # For each window of `_WIDTH` steps: the pairs inside it, and those above it.
    inside = F.avg_pool1d(counts[None].float(), _WIDTH, 1)[0] * _WIDTH
    above = _from_each_step_up(counts)[: len(inside)] - inside
    empty = (inside <= _MOST_INSIDE * above) & (above > n)
    empty[: max(0, int(_BINS * sample.min()))] = False
    if not empty.any():
        return None
    # A burst stays within one camera. So the highest gap with many pairs from different cameras
    # above it is the individuals', and any lower one parts families of look-alikes.
    two_views = (graph.cameras[own] != graph.cameras[others]) & (similarities < _COPY)
    crossing = _histogram(similarities[real & two_views])
    across_cameras = empty & (_from_each_step_up(crossing)[: len(inside)] > n / 2)
    if across_cameras.any():
        gaps = (~empty).cumsum(0)  # The steps of one gap have the same number.
        empty &= gaps == gaps[across_cameras].max()
    at = int(torch.where(empty, inside, torch.inf).argmin())
    level = (at + _WIDTH / 2) / _BINS
    a, b = (side[real & (similarities > level)] for side in (own, others))
    labels = renumber(components(torch.cat([a, b]), torch.cat([b, a]), n))
    means, sizes = mean_rows(features, labels), labels.bincount()
    # The groups must be whole: no chains, and no bursts of individuals that are seen again.
    together = labels[::stride, None] == labels
    chained = (sample[together] < level).float().mean() > _MOST_CHAINED
    bursts = not across_cameras.any() and len(means) > 2 and have_matches(means)
    if chained or bursts or len(means) < 2:
        return None
    return Gap(renumber(labels.masked_fill(sizes[labels] < 2, -1)), level)


def _histogram(similarities: Tensor) -> Tensor:
    steps = (similarities[similarities > 0] * _BINS).long().clamp(max=_BINS - 1)
    return steps.bincount(minlength=_BINS).cpu()


def _from_each_step_up(counts: Tensor) -> Tensor:
    return counts.flip(0).cumsum(0).flip(0)
