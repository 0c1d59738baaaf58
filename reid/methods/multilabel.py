"""What the methods with one memory row and a set of positives for each image share."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.losses import softmax_multilabel, squared_multilabel
from reid.methods.memory import Memory
from reid.methods.samplers import shuffled
from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import distinct
from reid.support.errors import within

TRACK_REACH = 8  # An image is a known positive for this many others of its track, on each side.


@dataclass(frozen=True)
class MultiLabel:
    """A subclass gives `positives`. conf/method/_multilabel.yaml explains the settings."""

    start: float
    momentum: float
    first_momentum: float
    positive_weight: float
    negative_weight: float
    hard_share: float
    temperature: float | None = field(default=None, kw_only=True)

    per_image = True

    def __post_init__(self) -> None:
        for key in ("momentum", "first_momentum", "hard_share"):
            within(f"method.{key}", getattr(self, key), 0, 1)
        for key in ("start", "positive_weight", "negative_weight"):
            within(f"method.{key}", getattr(self, key), 0)
        within("method.temperature", self.temperature, 0.005)

    def positives(self, graph: Graph) -> Tensor:
        """(N, k) lists, padded with −1 anywhere."""
        raise NotImplementedError

    def build(self, graph: Graph) -> Targets:
        own = torch.arange(len(graph), device=graph.features.device)
        lists = [mates(graph.tracks)]
        if graph.epoch >= self.start:
            lists.append(self.positives(graph))
        found = torch.cat(lists, 1)
        found.masked_fill_(graph.broken[found] | graph.broken[:, None], -1)
        positives = distinct(torch.cat([own[:, None], found], 1))
        if positives.shape[1] == 1:  # torch.compile would take a size of 1 for a constant.
            positives = F.pad(positives, (0, 1), value=-1)
        statistics, warnings = self.review(graph) if graph.epoch >= self.start else ({}, [])
        return Targets(own, positives=positives, statistics=statistics, warnings=warnings)

    def review(self, graph: Graph) -> tuple[dict[str, float], list[str]]:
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
        within("method.cap", self.cap, 1, 2000)
        within("method.min_neighbours", self.min_neighbours, 1, self.cap)

    def candidates(self, graph: Graph) -> tuple[Neighbours, Tensor]:
        """Lists of `cap` + 1 neighbours, and each image's count c of candidates, at most `cap`."""
        neighbours = graph.nearest(self.cap + 1)
        return neighbours, (neighbours.similarities[:, : self.cap] >= self.tau).sum(1)

    def looked_at(self, graph: Graph) -> Tensor:
        """(N, cap) similarities of the other images that τ chooses among."""
        return graph.nearest(self.cap + 1).similarities[:, 1:]

    def review(self, graph: Graph) -> tuple[dict[str, float], list[str]]:
        similarities = self.looked_at(graph)
        passing = (similarities >= self.tau).sum(1)
        crowded = float((passing == similarities.isfinite().sum(1)).float().mean())
        warnings = []
        if crowded > 0.5:
            warnings.append(
                f"For {crowded:.0%} of the images, all the neighbours looked at pass "
                f"method.tau={self.tau}; only the nearest {self.cap} count. "
                "Raise method.tau to choose among them; early on, graph.enrich=true helps too."
            )
        elif float((passing == 0).float().mean()) > 0.9:
            warnings.append(
                f"Hardly any image has a neighbour that passes method.tau={self.tau}, so each is "
                "its own only positive. Lower method.tau."
            )
        return {"capped_rows": int((passing == self.cap).sum())}, warnings


def first(lists: Tensor, counts: Tensor) -> Tensor:
    """Keep the first `counts[i]` entries of each list."""
    return lists.masked_fill(
        torch.arange(lists.shape[1], device=lists.device) >= counts[:, None], -1
    )


def mates(tracks: Tensor) -> Tensor:
    """For each image, some others with its number; none where that is −1."""
    reach = TRACK_REACH if bool((tracks >= 0).any()) else 0
    order = tracks.argsort(stable=True)
    around = order.argsort()[:, None] + torch.arange(-reach, reach + 1, device=tracks.device)
    others = order[around.clamp(0, len(tracks) - 1)]
    return others.masked_fill((tracks[others] != tracks[:, None]) | (tracks[:, None] < 0), -1)
