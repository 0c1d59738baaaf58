"""Self-paced contrastive learning (Ge et al., SpCL, 2020).

The memory has a row for each image. Each reliable cluster is a *class*, and so is each outlier.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from reid.graph.clustering import renumber
from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.clustered import Clustered
from reid.methods.memory import Memory
from reid.methods.samplers import grouped_batches
from reid.support.errors import require, within

LEAST_PROBABILITY = 1e-6  # The released code adds this before it takes the logarithm.


@dataclass(frozen=True)
class Spcl(Clustered):
    """conf/method/spcl.yaml explains the settings."""

    eps: float
    eps_gap: float
    independent_share: float

    per_image = True
    outliers_train = True

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.eps_gap", self.eps_gap, 0)
        within("method.independent_share", self.independent_share, 0, 1)
        require(
            self.eps_gap <= self.eps < 1 - self.eps_gap,
            f"method.eps={self.eps:g} ± method.eps_gap={self.eps_gap:g} must stay between 0 and 1. "
            "Lower method.eps_gap.",
        )

    def cluster(self, graph: Graph) -> tuple[Tensor, dict[str, float]]:
        """DBSCAN's clusters, as far as a looser and a tighter radius confirm them."""
        radii = self.eps - self.eps_gap, self.eps, self.eps + self.eps_gap
        tight, labels, loose = self.dbscan(graph, *radii)
        # The first generation that has clusters sets the bar for the rest of the run.
        bar = graph.previous.statistics.get("independence") if graph.previous else None
        if labels.max() < 0:
            return labels, {"eps": self.eps} | ({} if bar is None else {"independence": bar})
        own = torch.arange(len(graph), device=labels.device)
        tight, usual, loose = (_or_else(found, own) for found in (tight, labels, loose))
        compactness = _overlap(usual, tight)  # For each image.
        independence = _highest(_overlap(usual, loose), usual)  # For each group.

        if bar is None:
            ranked = independence[: int(labels.max()) + 1].sort(descending=True).values
            bar = float(ranked[min(len(ranked) - 1, round(self.independent_share * len(ranked)))])
        stays = (independence[usual] >= bar) & (compactness == _highest(compactness, usual)[usual])
        labels = labels.masked_fill(~stays, -1)
        is_alone = (labels + 1).bincount()[labels + 1] == 1
        return labels.masked_fill(is_alone, -1), {"eps": self.eps, "independence": bar}

    def build(self, graph: Graph) -> Targets:
        clusters = self.group(graph)
        own = torch.arange(len(graph), device=clusters.slots.device)
        # Outliers that are known to be one individual must not be pushed apart.
        units = graph.constraints.units if graph.constraints else _or_else(graph.tracks, own)
        classes = _or_else(clusters.slots, units)
        extras = {"class": classes, "sizes": classes.bincount(), "cameras": graph.domains}
        return replace(clusters, slots=own, extras=extras)

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        classes, cameras = (targets.extras[name].cpu().numpy() for name in ("class", "cameras"))
        return grouped_batches(
            classes, steps, size, self.instances, rng, cameras, repeat_lone=False
        )

    def loss(self, features: Tensor, images: Tensor, targets: Targets, memory: Memory) -> Tensor:
        classes, sizes = targets.extras["class"], targets.extras["sizes"]
        similarities = memory.rows @ features.T  # (N, batch)
        sums = features.new_zeros((len(sizes), len(features))).index_add(0, classes, similarities)
        probabilities = (sums.T / (sizes * self.temperature)).softmax(1)
        return -(probabilities.gather(1, classes[images, None]) + LEAST_PROBABILITY).log().mean()


def _or_else(labels: Tensor, others: Tensor) -> Tensor:
    """The labels, with the outliers grouped by `others` and numbered after all the clusters."""
    return renumber(torch.where(labels >= 0, labels, len(labels) + others))


def _overlap(first: Tensor, second: Tensor) -> Tensor:
    """(N,) the intersection over the union of each image's groups in two labellings."""
    both = renumber(first * len(first) + second)
    in_first, in_second, in_both = (labels.bincount()[labels] for labels in (first, second, both))
    return in_both / (in_first + in_second - in_both)


def _highest(scores: Tensor, labels: Tensor) -> Tensor:
    """(N,) whose entry c is the highest score in group c."""
    return torch.zeros_like(scores).scatter_reduce(0, labels, scores, "amax")
