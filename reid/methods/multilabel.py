"""What the methods with one memory row and a set of positives for each image share."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.view import Graph
from reid.methods.base import LEAST_TEMPERATURE, MOST_NEIGHBOURS, Targets
from reid.methods.losses import softmax_multilabel, squared_multilabel
from reid.methods.memory import Memory
from reid.methods.samplers import shuffled
from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import distinct
from reid.support.errors import within

# These numbers were chosen by hand.
GROUP_REACH = 8  # An image's known positives are this many of its track or unit, on each side.
CROWDED_SHARE = 0.5  # τ is too low if, for this share of the images, all the neighbours pass it.
LONELY_SHARE = 0.9  # It is too high if, for this share, none does.


@dataclass(frozen=True)
class MultiLabel:
    """A subclass gives `positives`. conf/method/_multilabel.yaml explains the settings."""

    start: float
    momentum: float
    first_momentum: float
    positive_weight: float
    negative_weight: float
    hard_share: float
    temperature: float | None

    per_image = True

    def __post_init__(self) -> None:
        for key in ("momentum", "first_momentum", "hard_share"):
            within(f"method.{key}", getattr(self, key), 0, 1)
        for key in ("start", "positive_weight", "negative_weight"):
            within(f"method.{key}", getattr(self, key), 0)
        within("method.temperature", self.temperature, LEAST_TEMPERATURE)

    def positives(self, graph: Graph) -> Tensor:
        """(N, k) lists, padded with −1 anywhere."""
        raise NotImplementedError

    def build(self, graph: Graph) -> Targets:
        own = torch.arange(len(graph), device=graph.features.device)
        started = graph.epoch >= self.start
        others = group_mates(graph.tracks)
        if started:
            others = torch.cat([others, self.positives(graph)], 1)
        others = others.masked_fill(graph.broken[others] | graph.broken[:, None], -1)
        positives = merged_lists(own[:, None], others)
        statistics, warnings = self.diagnose(graph) if started else ({}, [])
        return Targets(own, positives=positives, statistics=statistics, warnings=warnings)

    def diagnose(self, graph: Graph) -> tuple[dict[str, float], list[str]]:
        """Statistics and warnings about the positives."""
        return {}, []

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        return shuffled(len(targets.slots), steps * size, rng).reshape(steps, size)

    def loss(self, features: Tensor, images: Tensor, targets: Targets, memory: Memory) -> Tensor:
        assert targets.positives is not None
        similarities, positives = features @ memory.rows.T, targets.positives[images]
        if self.temperature is not None:
            return softmax_multilabel(similarities / self.temperature, positives)
        weights = (self.positive_weight, self.negative_weight)
        return squared_multilabel(similarities, positives, weights, self.hard_share)

    def momentum_at(self, progress: float) -> float:
        return self.first_momentum + progress * (self.momentum - self.first_momentum)


@dataclass(frozen=True)
class Thresholded(MultiLabel):
    """For methods whose candidates are the images with a similarity of at least τ."""

    tau: float
    cap: int
    min_neighbours: int

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.tau", self.tau, -1, 1)
        within("method.cap", self.cap, 1, MOST_NEIGHBOURS)
        within("method.min_neighbours", self.min_neighbours, 1, self.cap)

    def candidates(self, graph: Graph) -> tuple[Neighbours, Tensor]:
        """Lists of `cap` + 1 neighbours, and how many of each list's first `cap` pass τ."""
        neighbours = graph.nearest(self.cap + 1)
        return neighbours, (neighbours.similarities[:, : self.cap] >= self.tau).sum(1)

    def candidate_similarities(self, graph: Graph) -> Tensor:
        """(N, cap) similarities of the other images that τ chooses among."""
        return graph.nearest(self.cap + 1).similarities[:, 1:]

    def diagnose(self, graph: Graph) -> tuple[dict[str, float], list[str]]:
        similarities = self.candidate_similarities(graph)
        passing = (similarities >= self.tau).sum(1)
        crowded = float((passing == similarities.isfinite().sum(1)).float().mean())
        lonely = float((passing == 0).float().mean())
        warnings = []
        if crowded > CROWDED_SHARE:
            warnings.append(
                f"For {crowded:.0%} of the images, all the neighbours looked at pass "
                f"method.tau={self.tau}; only the nearest {self.cap} count. "
                "Raise method.tau to choose among them; early on, graph.enrich=true helps too."
            )
        elif lonely > LONELY_SHARE:
            warnings.append(
                f"Hardly any image has a neighbour that passes method.tau={self.tau}, so each is "
                "its own only positive. Lower method.tau."
            )
        return {"capped_rows": int((passing == self.cap).sum())}, warnings


def keep_first(lists: Tensor, counts: Tensor) -> Tensor:
    """The lists with all but the first `counts[i]` entries of list i set to −1."""
    places = torch.arange(lists.shape[1], device=lists.device)
    return lists.masked_fill(places >= counts[:, None], -1)


def merged_lists(*lists: Tensor) -> Tensor:
    """Each row's entries from all of these padded lists, without repeats."""
    merged = distinct(torch.cat(lists, 1))
    if merged.shape[1] == 1:  # torch.compile would take a size of 1 for a constant.
        merged = F.pad(merged, (0, 1), value=-1)
    return merged


def group_mates(groups: Tensor) -> Tensor:
    """Padded lists of each image's group, up to `GROUP_REACH` images on either side of it.

    `groups` is (N,), such as the tracks. An image with −1 is in no group, and gets an empty list.
    """
    reach = GROUP_REACH if bool((groups >= 0).any()) else 0
    order = groups.argsort(stable=True)
    places = order.argsort()[:, None] + torch.arange(-reach, reach + 1, device=groups.device)
    others = order[places.clamp(0, len(groups) - 1)]
    return others.masked_fill((groups[others] != groups[:, None]) | (groups[:, None] < 0), -1)
