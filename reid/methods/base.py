"""What a method is: it builds targets, draws batches from them, and gives a loss."""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from torch import Tensor

from reid.graph.view import Graph
from reid.methods.groupings import Clusters, Positives
from reid.methods.memory import Memory

Loss = Tensor | dict[str, Tensor]  # Named terms are added up, and each is logged.

# Bounds on the methods' settings. They were chosen by hand, far outside any useful value.
MOST_NEIGHBOURS = 2000
LEAST_TEMPERATURE = 0.005


@dataclass(frozen=True)
class Targets:
    """What training aims at for one generation. Give `labels` or `positives`."""

    slots: Tensor  # (N,) each image's memory row, from 0; −1 leaves the image out
    labels: Tensor | None = None  # (N,) each image's cluster; −1 for an outlier
    positives: Tensor | None = None  # (N, most positives), padded with −1
    extras: dict[str, Tensor] = field(default_factory=dict)  # Anything else that the loss needs.
    statistics: dict[str, float] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def clusters(self) -> Tensor:
        """(N,) the labels, or the slots if there are no labels."""
        return self.slots if self.labels is None else self.labels

    @property
    def grouping(self) -> Clusters | Positives:
        """The positives if only those are given, and else the clusters."""
        if self.labels is None and self.positives is not None:
            return Positives(self.positives)
        return Clusters(self.clusters)


class Method(Protocol):
    """A way to train without labels. docs/extending.md shows how to write one.

    Its fields are settings and never change, so the worker and training can share it. It may have
    four more members:

    - `objective(encoder)` adds heads or a teacher; see `reid.methods.objective`.
    - `searches` tells the lag how often `build` searches all the images, if that is more than once.
    - `build_steps` tells the lag how many training steps the rest of a slow `build` lasts.
    - `makes_clusters` says that its targets have labels, although it is `per_image`.
    """

    @property
    def per_image(self) -> bool:
        """Whether the memory has one row for each image, and so can stand in for a table."""
        ...

    def build(self, graph: Graph) -> Targets:
        """A generation's targets. Runs on the worker.

        Each memory row then starts as the mean feature of the images in its slot.
        """
        ...

    def batches(
        self, targets: Targets, steps: int, size: int, rng: np.random.Generator
    ) -> np.ndarray:
        """(steps, size) images for a whole generation. Runs on the worker."""
        ...

    def loss(self, features: Tensor, images: Tensor, targets: Targets, memory: Memory) -> Loss:
        """The mean over a batch, which must be found without reading values to the host.

        `features` are (batch, d) unit rows, and `images` are their (batch,) numbers.
        """
        ...

    def momentum_at(self, progress: float) -> float:
        """The old row's weight in a memory update, as `progress` goes from 0 to 1."""
        ...


def makes_clusters(method: Method) -> bool:
    """Whether its targets can become a catalogue, which sets of positives cannot."""
    return getattr(method, "makes_clusters", not method.per_image)
