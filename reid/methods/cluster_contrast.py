"""Cluster Contrast (Dai et al., 2021): one memory row for each cluster."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor
from torch.nn import functional as F

from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.clustered import Clustered
from reid.methods.memory import Memory
from reid.methods.samplers import grouped_batches


@dataclass(frozen=True)
class ClusterContrast(Clustered):
    def build(self, graph: Graph) -> Targets:
        return replace(self.group(graph), extras={"cameras": graph.domains})

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        slots, cameras = targets.slots.cpu().numpy(), targets.extras["cameras"].cpu().numpy()
        return grouped_batches(slots, steps, size, self.instances, rng, cameras)

    def loss(self, features: Tensor, images: Tensor, targets: Targets, memory: Memory) -> Tensor:
        log_probabilities = F.log_softmax(features @ memory.rows.T / self.temperature, 1)
        return -log_probabilities.gather(1, targets.slots[images, None]).mean()
