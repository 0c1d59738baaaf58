"""What a method is: it builds targets, draws batches from them, and gives a loss."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from torch import Tensor

from reid.graph.view import Graph
from reid.methods.groupings import Clusters, Positives
from reid.methods.memory import Memory

Loss = Tensor | dict[str, Tensor]  # Named terms are added up, and each is logged.


@dataclass(frozen=True)
class Targets:
    """What training aims at for one generation. Give `labels` or `positives`."""

    slots: Tensor  # (N,) each image's memory row, from 0; −1 leaves the image out
    labels: Tensor | None = None  # (N,) each image's cluster; −1 for an outlier
    positives: Tensor | None = None  # (N, most positives), padded with −1
    extras: dict[str, Tensor] = field(default_factory=dict)  # Anything else that the loss needs.
    statistics: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    pairs: bool = False  # Whether the clusters were found as individuals of two images each.

    @property
    def clusters(self) -> Tensor:
        """The labels; without them, the memory's rows."""
        return self.slots if self.labels is None else self.labels

    @property
    def grouping(self) -> Clusters | Positives:
        """Whichever of the two is given. With neither, the memory's rows are the clusters."""
        if self.labels is None and self.positives is not None:
            return Positives(self.positives)
        return Clusters(self.clusters)


class Method(Protocol):
    """Its fields are settings and never change, so the worker and training can share it.

    One with heads or a teacher also has `objective(encoder)`; see `reid.methods.objective`.
    The lag counts two more members, if it has them: `searches`, for more than one search of all the
    images, and `build_steps`, the training steps that the rest of a slow `build` lasts.
    """

    @property
    def per_image(self) -> bool:
        """Whether the memory has one row for each image, and so can stand in for a table."""
        ...

    def build(self, graph: Graph) -> Targets:
        """Runs on the worker. Each memory row starts as the mean feature of its images."""
        ...

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(steps, size) images for a whole generation. Runs on the worker."""
        ...

    def loss(self, features: Tensor, images: Tensor, targets: Targets, memory: Memory) -> Loss:
        """The mean over a batch. It must not read values to the host."""
        ...

    def momentum_at(self, progress: float) -> float:
        """The old row's weight in a memory update, as `progress` goes from 0 to 1."""
        ...
