"""Inter-instance contrastive encoding (Chen et al., ICE, 2021).

A teacher makes the tables, and is the run's model. The student contrasts its features with
centroids and camera proxies, and with the teacher's features of the same batch.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.graph.view import Graph
from reid.methods.base import LEAST_TEMPERATURE, Loss, Targets
from reid.methods.clustered import Clustered
from reid.methods.losses import HIDDEN, contrast_each, smoothed_cross_entropy, top_mask
from reid.methods.memory import Memory
from reid.methods.objective import Objective, Outputs
from reid.methods.proxies import cluster_batches, with_proxies
from reid.support.errors import within

TRUST = 0.9  # The released code smooths its labels by 0.1.


class StudentAndTeacher(Objective):
    views = ("augmented", "augmented", "plain")
    whole_batch = True
    teacher_keeps_statistics = True

    def forward(self, *views: Tensor) -> Outputs:
        first, second, plain = views
        student = self.encoder.details(first)
        # Each view still has BatchNorm groups of its own.
        keys, plain_keys = self.teacher(torch.cat([second, plain])).chunk(2)
        return student.features, student.unscaled, keys, plain_keys


@dataclass(frozen=True)
class Ice(Clustered):
    """conf/method/ice.yaml explains the settings."""

    teacher: float
    negatives: int
    camera_weight: float
    soft_weight: float
    centroid_temperature: float
    hard_temperature: float
    soft_temperature: float

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.teacher", self.teacher, 0, 1)
        within("method.negatives", self.negatives, 1)
        for key in ("camera_weight", "soft_weight"):
            within(f"method.{key}", getattr(self, key), 0)
        for key in ("centroid_temperature", "hard_temperature", "soft_temperature"):
            within(f"method.{key}", getattr(self, key), LEAST_TEMPERATURE)

    def objective(self, encoder: Any) -> Objective:
        return StudentAndTeacher(encoder, self, self.teacher)

    def build(self, graph: Graph) -> Targets:
        clusters, table = self.group(graph), graph.tables[0]
        places = clusters.slots + 1  # The outliers go to a first row, which is then dropped.
        sizes = places.bincount()[:, None]
        sums = table.new_zeros((len(sizes), table.shape[1])).index_add_(0, places, table)
        clusters = replace(clusters, extras={"centroids": sums[1:] / sizes[1:]})
        return with_proxies(clusters, graph.domains)

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        return cluster_batches(targets, steps, size, self.instances, rng)

    def loss(self, outputs: Any, images: Tensor, targets: Targets, memory: Memory) -> Loss:
        features, unscaled, keys, plain_keys = outputs
        own = targets.slots[images]  # (batch,) each image's proxy
        labels = targets.extras["cluster"][own]
        logits = unscaled @ targets.extras["centroids"].T / self.centroid_temperature
        similarities = features @ keys.T  # (batch, batch)
        return {
            "centroid": smoothed_cross_entropy(logits, labels, TRUST).mean(),
            "camera": self.camera_weight * self._across_cameras(features, own, targets, memory),
            "hard": self._hard(similarities, labels),
            "soft": self.soft_weight * self._soft(similarities, plain_keys @ plain_keys.T),
        }

    def _across_cameras(
        self, features: Tensor, own: Tensor, targets: Targets, memory: Memory
    ) -> Tensor:
        """The cluster's proxies against the hardest others: the sum of each camera's mean."""
        cluster, cameras = targets.extras["cluster"], targets.extras["camera"][own]
        logits = features @ memory.rows.T / self.temperature
        positive = cluster == cluster[own, None]
        losses = contrast_each(logits, positive, top_mask(logits, ~positive, self.negatives))
        return (losses / (cameras == cameras[:, None]).sum(1)).sum()

    def _hard(self, similarities: Tensor, labels: Tensor) -> Tensor:
        """The least similar key of the image's cluster, against the keys of the other clusters."""
        logits, same = similarities / self.hard_temperature, labels == labels[:, None]
        hardest = logits.masked_fill(~same, -HIDDEN).amin(1, keepdim=True)
        return (
            -torch.cat([hardest, logits.masked_fill(same, HIDDEN)], 1).log_softmax(1)[:, 0].mean()
        )

    def _soft(self, similarities: Tensor, plain_similarities: Tensor) -> Tensor:
        """How far augmentation moves the batch's similarities, as a KL divergence."""
        wanted = (plain_similarities / self.soft_temperature).log_softmax(1)
        found = (similarities / self.soft_temperature).log_softmax(1)
        return (wanted.exp() * (wanted - found)).sum(1).mean()
