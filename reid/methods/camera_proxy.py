"""Camera-aware proxies, after Wang et al.'s CAP (2021) and O2CAP (2022). The default method.

The memory has one row, a *proxy*, for each cluster in each camera. With one camera these are the
clusters' centroids.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.clustered import Clustered
from reid.methods.losses import HIDDEN, contrast, top_mask
from reid.methods.memory import Memory
from reid.methods.proxies import with_proxies
from reid.methods.samplers import grouped_batches
from reid.support.errors import within

# O2CAP's online association, with its published numbers. A proxy's score mixes its similarity to
# the image with that to the image's own proxy, and the best few, one a camera, are the positives.
IMAGE_WEIGHT = 0.15
OWN_PROXY_WEIGHT = 0.85
ONLINE_POSITIVES = 3


@dataclass(frozen=True)
class CameraProxy(Clustered):
    """conf/method/camera_proxy.yaml explains the settings."""

    negatives: int
    cluster_weight: float
    online: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        within("method.negatives", self.negatives, 1)
        within("method.cluster_weight", self.cluster_weight, 0)

    def build(self, graph: Graph) -> Targets:
        return with_proxies(self.group(graph), graph.domains)

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        slots = targets.slots.cpu().numpy()
        # Where most proxies have one image, a longer run would hold only copies of it.
        is_sparse = self.eps is None and np.median(np.bincount(slots[slots >= 0])) == 1
        instances = 1 if is_sparse else self.instances
        return grouped_batches(slots, steps, size, instances, rng)

    def loss(self, features: Tensor, images: Tensor, targets: Targets, memory: Memory) -> Tensor:
        cluster, camera = targets.extras["cluster"], targets.extras["camera"]  # (proxies,)
        own = targets.slots[images]  # (batch,) each image's proxy
        similarities = features @ memory.rows.T  # (batch, proxies)
        logits = similarities / self.temperature

        # Across cameras: all the proxies of the image's cluster, against the hardest others.
        same_cluster = cluster == cluster[own, None]
        hardest = top_mask(logits, ~same_cluster, self.negatives)
        across = contrast(logits, same_cluster, hardest)

        if self.online:
            scores = (
                IMAGE_WEIGHT * similarities.detach()
                + OWN_PROXY_WEIGHT * memory.rows[own] @ memory.rows.T
            )
            positive = top_mask(scores, _best_of_each_camera(scores, camera), ONLINE_POSITIVES)
            negative = top_mask(scores, ~positive, self.negatives)
        else:  # Within its camera: the image's own proxy, against the camera's others.
            negative = camera == camera[own, None]
            positive = negative & same_cluster
        return contrast(logits, positive, negative) + self.cluster_weight * across


def _best_of_each_camera(scores: Tensor, camera: Tensor) -> Tensor:
    """(batch, proxies) whether a proxy has the highest score among those of its camera."""
    places = camera.expand_as(scores)
    # Column c takes camera c's highest. That fits, since there are no more cameras than proxies.
    best = torch.full_like(scores, HIDDEN).scatter_reduce_(1, places, scores, "amax")
    return scores == best.gather(1, places)
