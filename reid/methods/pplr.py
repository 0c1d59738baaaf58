"""Part-based pseudo label refinement (Cho et al., PPLR, 2022).

The feature and each horizontal *part* of the last map have a classifier of the clusters. A part's
*agreement* says how far its neighbours are the feature's, and so how far it and its label count.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reid.graph.clustering import renumber
from reid.graph.view import Graph
from reid.methods.base import MOST_NEIGHBOURS, Loss, Targets
from reid.methods.clustered import Clustered
from reid.methods.losses import HIDDEN, contrast_each, smoothed_cross_entropy, top_mask
from reid.methods.memory import Memory
from reid.methods.objective import Objective, Outputs
from reid.methods.proxies import cluster_batches, with_proxies
from reid.model.pooling import pool_stripes
from reid.neighbours.sparse import common, mean_rows
from reid.support.errors import require, within

FIRST_TRUST = 0.9  # At first, the released code smooths the parts' labels by 0.1.


class WithParts(nn.Module):
    """An encoder with a neck for each part. Its tables are the feature's, and then the parts'."""

    def __init__(self, encoder: Any, parts: int) -> None:
        super().__init__()
        self.encoder, self.parts = encoder, parts
        self.necks = nn.BatchNorm1d(parts * encoder.channels)
        self.necks.bias.requires_grad_(False)

    def outputs(self, inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The features, the same unscaled, and the unscaled parts (batch, parts, channels)."""
        found = self.encoder.details(inputs)
        parts = self.necks(pool_stripes(found.maps, self.parts, None))
        return found.features, found.unscaled, parts.unflatten(1, (self.parts, -1))

    def forward(self, inputs: Tensor) -> Outputs:
        features, _, parts = self.outputs(inputs)
        return features, *F.normalize(parts, dim=2).unbind(1)


class Classified(NamedTuple):
    """What the loss reads of a batch."""

    features: Tensor  # (batch, dim) unit rows
    unscaled: Tensor  # (batch, dim)
    parts: Tensor  # (parts, batch, channels), unscaled
    logits: Tensor  # (batch, clusters)
    part_logits: Tensor  # (parts, batch, clusters)


class Classifiers(Objective):
    whole_batch = True

    def __init__(self, encoder: Any, method: "Pplr") -> None:
        super().__init__(encoder, method)
        self.with_parts = WithParts(encoder, method.parts)
        # A generation uses as many of their rows as it has clusters.
        self.classifier = nn.Parameter(torch.zeros(method.classes, encoder.dim))
        shape = method.parts, method.classes, encoder.channels
        self.part_classifiers = nn.Parameter(torch.zeros(shape))

    @property
    def table_encoder(self) -> nn.Module:
        return self.with_parts

    def forward(self, *views: Tensor) -> Outputs:
        return self.with_parts.outputs(*views)

    def install(self, targets: Targets, memory: Memory) -> None:
        count = len(targets.extras["centroids"])
        self.classifier[:count].copy_(targets.extras["centroids"])
        self.part_classifiers[:, :count].copy_(targets.extras["part_centroids"])

    def loss(self, outputs: Any, images: Tensor, targets: Targets, memory: Memory) -> Loss:
        features, unscaled, parts = outputs
        count, parts = len(targets.extras["centroids"]), parts.transpose(0, 1)
        logits = unscaled @ self.classifier[:count].T
        part_logits = parts @ self.part_classifiers[:, :count].mT
        classified: Any = Classified(features, unscaled, parts, logits, part_logits)
        return self.method.loss(classified, images, targets, memory)


@dataclass(frozen=True)
class Pplr(Clustered):
    """conf/method/pplr.yaml explains the settings."""

    parts: int
    classes: int
    neighbours: int
    label_weight: float
    smooth_from: float
    negatives: int
    camera_weight: float

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("parts", "neighbours", "negatives"):
            within(f"method.{key}", getattr(self, key), 1, MOST_NEIGHBOURS)
        within("method.classes", self.classes, 2)
        within("method.label_weight", self.label_weight, 0, 1)
        for key in ("smooth_from", "camera_weight"):
            within(f"method.{key}", getattr(self, key), 0)

    @property
    def searches(self) -> int:
        return 2 + self.parts  # One for the clusters, and one in each table.

    def objective(self, encoder: Any) -> Objective:
        require(
            encoder.channels,
            "method=pplr takes its parts from a feature map, and with model.pooling=token this "
            "backbone gives none. Set model.pooling=average.",
        )
        return Classifiers(encoder, self)

    def build(self, graph: Graph) -> Targets:
        clusters = self.group(graph)
        if len(graph.tables) == 1:  # Outside training there are no parts, and only labels count.
            return clusters
        clusters = self._that_fit(clusters)
        targets, (table, *parts) = with_proxies(clusters, graph.domains), graph.tables
        agreement = self._agreement(graph)
        is_early = graph.epoch < self.smooth_from
        extras = {
            "centroids": mean_rows(table, clusters.slots),
            "part_centroids": torch.stack([mean_rows(part, clusters.slots) for part in parts]),
            "part_proxies": torch.stack([mean_rows(part, targets.slots) for part in parts]),
            "part_weights": agreement.softmax(0),
            "trust": torch.full_like(agreement, FIRST_TRUST) if is_early else agreement,
        }
        statistics = targets.statistics | {"part_agreement": float(agreement.mean())}
        return replace(targets, extras=targets.extras | extras, statistics=statistics)

    def _that_fit(self, clusters: Targets) -> Targets:
        """The targets with slots for as many of the largest clusters as the classifiers hold."""
        sizes = (clusters.slots + 1).bincount()[1:]
        if len(sizes) <= self.classes:
            return clusters
        ranks = sizes.argsort(descending=True, stable=True).argsort()
        slots = renumber(clusters.slots.masked_fill(ranks[clusters.slots] >= self.classes, -1))
        warning = f"Only the largest {self.classes:,} of {len(sizes):,} clusters train."
        if not clusters.warnings:  # Else the graph is degenerate, and has its own cure.
            warning += " Raise method.classes."
        return replace(clusters, slots=slots, warnings=[*clusters.warnings, warning])

    def _agreement(self, graph: Graph) -> Tensor:
        """(parts, N) intersection over union of an image's neighbours by feature and by part."""
        k = self.neighbours + 1
        lists = (graph.search.nearest(table, k, sides=graph.sides) for table in graph.tables)
        whole, *parts = (found.indices[:, 1:] for found in lists)
        shared = torch.stack([(common(whole, part) >= 0).sum(1) for part in parts])
        return shared / (2 * (whole >= 0).sum(1) - shared).clamp(min=1)

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        return cluster_batches(targets, steps, size, self.instances, rng)

    def loss(self, outputs: Any, images: Tensor, targets: Targets, memory: Memory) -> Loss:
        features, unscaled, parts, logits, part_logits = outputs
        extras, own = targets.extras, targets.slots[images]
        labels = extras["cluster"][own]

        weights = extras["part_weights"][:, images, None]
        guessed = (weights * part_logits.detach().softmax(2)).sum(0)
        by_parts = -(guessed * logits.log_softmax(1)).sum(1)
        by_label = smoothed_cross_entropy(logits, labels, 1)
        of_parts = smoothed_cross_entropy(
            part_logits.flatten(0, 1),
            labels.repeat(self.parts),
            extras["trust"][:, images].flatten(),
        )

        to_part_proxies = F.normalize(parts, dim=2) @ extras["part_proxies"].mT
        camera = self._across_cameras((features @ memory.rows.T)[None], own, targets)
        camera = camera + self._across_cameras(to_part_proxies, own, targets)
        return {
            "global": torch.lerp(by_parts, by_label, self.label_weight).mean(),
            "parts": of_parts.mean(),
            "triplet": _triplet(unscaled, labels),
            "camera": self.camera_weight * camera,
        }

    def _across_cameras(self, similarities: Tensor, own: Tensor, targets: Targets) -> Tensor:
        """The cluster's proxies in other cameras, against the hardest of other clusters.

        `similarities` is (tables, batch, proxies), and the mean is over the first two.
        """
        cluster, camera = targets.extras["cluster"], targets.extras["camera"]
        logits, own = similarities.flatten(0, 1) / self.temperature, own.repeat(len(similarities))
        same = cluster == cluster[own, None]
        positive = same & (camera != camera[own, None])
        return contrast_each(logits, positive, top_mask(logits, ~same, self.negatives)).mean()


def _triplet(rows: Tensor, labels: Tensor) -> Tensor:
    """A soft margin between each image's farthest positive and its nearest negative."""
    squares = rows.square().sum(1)
    # The floor keeps the root's gradient finite.
    distances = (squares[:, None] + squares - 2 * rows @ rows.T).clamp(min=1e-12).sqrt()
    same = labels == labels[:, None]
    farthest, nearest = (distances * same).amax(1), distances.masked_fill(same, -HIDDEN).amin(1)
    return F.softplus(farthest - nearest).mean()
