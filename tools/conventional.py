"""A conventional trainer, for comparison: JPEGs through a DataLoader, and the refresh inline.

It borrows our model, precision, optimiser, graph and loss. So it differs from ours only in the
input pipeline and the overlap, and is faster than trainers with dense graphs.
"""

import dataclasses
import os
import time
from collections.abc import Callable, Iterator

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from reid.data.augment import MEAN, STD
from reid.support.devices import autocast
from reid.training.trainer import Trainer


@dataclasses.dataclass
class Jpegs(Dataset):
    paths: list[str]
    transform: Callable[[Image.Image], Tensor]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        with Image.open(self.paths[index]) as image:
            return self.transform(image.convert("RGB")), index


class Batches:
    """A batch sampler whose batches change with each generation."""

    def __init__(self) -> None:
        self.rows: list[list[int]] = []

    def __iter__(self) -> Iterator[list[int]]:
        return iter(self.rows)


def conventional_steps(trainer: Trainer, stalls: list[float]) -> Iterator[float]:
    """Yields each step's loss, and adds the seconds of each refresh to `stalls`."""
    device, size, settings = trainer.device, trainer.encoder.size, trainer.settings
    paths = [source.path for source in trainer.images.sources]
    finish = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    shake = [transforms.RandomHorizontalFlip(), transforms.Pad(10), transforms.RandomCrop(size)]
    plain = transforms.Compose([transforms.Resize(size), *finish])
    augmented = transforms.Compose(
        [transforms.Resize(size), *shake, *finish, transforms.RandomErasing()]
    )
    shared = {}
    if device.type == "cuda":  # Four workers are the public trainers' default.
        workers = min(4, os.cpu_count() or 1)
        shared = {
            "num_workers": workers,
            "pin_memory": True,
            "persistent_workers": True,
            "multiprocessing_context": "spawn",
        }
    batches = Batches()
    everything = DataLoader(Jpegs(paths, plain), settings.refresh.slice_on(device), **shared)
    training = DataLoader(Jpegs(paths, augmented), batch_sampler=batches, **shared)
    iter(training)  # Start its workers now, so that the first step is not charged for it.

    def move(images: Tensor) -> Tensor:
        return images.to(device, non_blocking=True, memory_format=torch.channels_last)

    @torch.no_grad()
    def table(*_: object) -> Tensor:
        with autocast(device, trainer.learner.precision):
            features = [trainer.encoder.eval()(move(images)).float() for images, _ in everything]
        trainer.encoder.train()
        return torch.cat(features)

    trainer.builder.table = table
    for number in range(trainer.schedule.generations):
        began = time.perf_counter()
        trainer.install(trainer.builder(trainer.snapshot(number), lambda: None))
        stalls.append(time.perf_counter() - began)
        batches.rows = trainer.generation.batches.tolist()
        for images, indices in training:
            passes = [(move(images), indices.to(device))]
            features, loss = trainer.learner.step(passes, trainer.criterion, trainer.lr())
            trainer.memory.update(indices.numpy(), features, trainer.momentum(trainer.step))
            trainer.step += 1
            yield loss.item()
