"""Targets with one memory row, a *proxy*, for each cluster in each camera."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from reid.graph.clustering import renumber
from reid.methods.base import Targets
from reid.methods.samplers import grouped_batches


def with_proxies(clusters: Targets, cameras: Tensor) -> Targets:
    """The targets with each slot divided by camera.

    The extras `cluster` and `camera` give each proxy's old slot and its camera, both from 0.
    """
    count = int(cameras.max()) + 1
    # An image's key names its cluster and its camera. Each distinct key becomes a proxy.
    keys = (clusters.slots * count + cameras).masked_fill(clusters.slots < 0, -1)
    proxies = keys[keys >= 0].unique()
    extras = {"cluster": proxies // count, "camera": renumber(proxies % count)}
    return replace(clusters, slots=renumber(keys), extras=clusters.extras | extras)


def cluster_batches(
    proxies: Targets, steps: int, size: int, instances: int, rng: np.random.Generator
) -> np.ndarray:
    """`grouped_batches` whose runs share a cluster, and cross its cameras where they can."""
    slots = proxies.slots.cpu().numpy()
    cluster, camera = (proxies.extras[name].cpu().numpy()[slots] for name in ("cluster", "camera"))
    return grouped_batches(np.where(slots < 0, -1, cluster), steps, size, instances, rng, camera)
