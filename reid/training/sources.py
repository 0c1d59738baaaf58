"""Learning from labelled sources beside the unlabelled target, after SpCL (Ge et al., 2020).

A source shares the encoder's weights with the target. It has a memory, batches, a loss and
BatchNorm statistics of its own, and no method or graph ever sees it.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from reid.data.images import TrainingImages
from reid.data.labelled import LabelledSet
from reid.methods.base import Targets
from reid.methods.losses import contrast
from reid.methods.memory import Memory
from reid.methods.proxies import with_proxies
from reid.methods.samplers import grouped_batches
from reid.neighbours.sides import split_by_side
from reid.support.devices import upload
from reid.training.table import Check, TableMaker

# SpCL's published numbers.
TEMPERATURE = 0.05
MOMENTUM = 0.2
INSTANCES = 4  # The images of one class that stand together in a batch.


def classes_of(labelled: LabelledSet) -> np.ndarray:
    """(N,) each side of an identity is a class. One with an image of unknown side stays whole."""
    identities, sides = labelled.identities, labelled.images.sides
    if sides is None:
        return identities
    sides = np.where(np.isin(identities, identities[sides < 0]), -1, sides)
    return split_by_side(torch.from_numpy(identities), torch.from_numpy(sides)).numpy()


def proxies_of(labelled: LabelledSet) -> Targets:
    """On the host. There is a memory row for each class in each camera."""
    classes, cameras = map(torch.from_numpy, (classes_of(labelled), labelled.images.cameras))
    return with_proxies(Targets(classes), cameras)


def exemplars_of(labelled: LabelledSet) -> TrainingImages:
    """One image for each memory row, in the rows' order. A refresh encodes only these.

    A row is mostly its latest image's feature anyway, since `MOMENTUM` is low. Encoding them all
    would make the refresh several times as long, and so the target's clusters staler.
    """
    _, firsts = np.unique(proxies_of(labelled).slots.numpy(), return_index=True)
    return labelled.images.only(firsts)


def source_loss(features: Tensor, classes: Tensor, rows: Tensor, owners: Tensor) -> Tensor:
    """Each image against all the rows, of which those that its class owns are positive."""
    positive = classes[:, None] == owners
    return contrast(features @ rows.T / TEMPERATURE, positive, ~positive)


class SourceBuilder:
    """The worker's part: a source's rows and batches for each generation."""

    def __init__(self, labelled: LabelledSet, maker: TableMaker) -> None:
        """`maker` must encode the source's exemplars."""
        self.labelled, self.maker = labelled, maker

    def rows(self, weights: Mapping[str, Tensor], title: str, check: Check) -> Tensor:
        """Every rank encodes its share, and only rank 0 gets the rows."""
        return self.maker.table(weights, title, check).nan_to_num_(0, 0, 0)

    def batches(self, steps: int, size: int, rng: np.random.Generator) -> Tensor:
        classes, cameras = classes_of(self.labelled), self.labelled.images.cameras
        return torch.from_numpy(grouped_batches(classes, steps, size, INSTANCES, rng, cameras))


class SourceDomain:
    """Training's part: what changes from step to step."""

    memory: Memory
    batches: np.ndarray  # (refresh.every, batch) image numbers

    def __init__(self, labelled: LabelledSet, statistics: Tensor) -> None:
        proxies = proxies_of(labelled)
        self.images, self.slots = labelled.images, proxies.slots.numpy()
        self.statistics = statistics  # BatchNorm's, as one vector. A step moves it in place.
        self.classes = upload(classes_of(labelled), statistics.device)
        self.owners = proxies.extras["cluster"].to(statistics.device)  # Each row's class.

    def batch(self, step: int) -> np.ndarray:
        return self.batches[step % len(self.batches)]

    def remember(self, step: int, features: Tensor) -> None:
        self.memory.update(self.batch(step), features, MOMENTUM)

    def take(self, rows: Tensor, batches: Tensor, missed: list[tuple[int, Tensor]]) -> None:
        """Swap the memory, and replay on it the (step, features) that its snapshot missed."""
        self.memory = Memory(rows, self.slots)
        for step, features in missed:
            self.remember(step, features)
        self.batches = batches.numpy()
