"""Camera-aware proxies, after Wang et al.'s CAP (2021) and O2CAP (2022). The default method.

The memory has one row for each cluster in each camera. With one camera these are centroids.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from reid.graph.clustering import renumber
from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.clustered import Clustered
from reid.methods.losses import HIDDEN, contrast, top_mask
from reid.methods.memory import Memory
from reid.methods.samplers import grouped_batches
from reid.support.errors import within


@dataclass(frozen=True)
class CameraProxy(Clustered):
    negatives: int
    cluster_weight: float
    online: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.negatives", self.negatives, 1)
        within("method.cluster_weight", self.cluster_weight, 0)

    def build(self, graph: Graph) -> Targets:
        found, cameras = self.group(graph), int(graph.domains.max()) + 1
        keys = (found.slots * cameras + graph.domains).masked_fill(found.slots < 0, -1)
        proxies = keys[keys >= 0].unique()
        extras = {"cluster": proxies // cameras, "camera": renumber(proxies % cameras)}
        return replace(found, slots=renumber(keys), extras=extras)

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        # The proxy of one image of a pair could fill a longer run only with copies.
        instances = 1 if targets.pairs else self.instances
        return grouped_batches(targets.slots.cpu().numpy(), steps, size, instances, rng)

    def loss(self, features: Tensor, images: Tensor, targets: Targets, memory: Memory) -> Tensor:
        cluster, camera, own = (
            targets.extras["cluster"],
            targets.extras["camera"],
            targets.slots[images],
        )
        similarities = features @ memory.rows.T  # (batch, proxies)
        logits = similarities / self.temperature

        same_cluster = cluster == cluster[own, None]
        across = contrast(logits, same_cluster, top_mask(logits, ~same_cluster, self.negatives))
        if self.online:
            scores = 0.15 * similarities.detach() + 0.85 * memory.rows[own] @ memory.rows.T
            positive = top_mask(scores, _best_of_each_camera(scores, camera), 3)
            negative = top_mask(scores, ~positive, self.negatives)
        else:
            negative = camera == camera[own, None]
            positive = negative & same_cluster
        return contrast(logits, positive, negative) + self.cluster_weight * across


def _best_of_each_camera(scores: Tensor, camera: Tensor) -> Tensor:
    places = camera.expand_as(scores)  # There are no more cameras than proxies.
    best = torch.full_like(scores, HIDDEN).scatter_reduce_(1, places, scores, "amax")
    return scores == best.gather(1, places)
