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

LOADER_WORKERS = 4  # The public trainers' default.


@dataclasses.dataclass
class Jpegs(Dataset):
    """Decodes and transforms an image each time that it is asked for."""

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


def _loaders(trainer: Trainer, batches: Batches) -> tuple[DataLoader, DataLoader]:
    """One that gives every image plainly, for a refresh, and one that gives augmented batches."""
    size, paths = trainer.encoder.size, [source.path for source in trainer.images.sources]
    resize = transforms.Resize(size)
    to_input = [transforms.ToTensor(), transforms.Normalize(MEAN, STD)]
    flip_and_shift = [
        transforms.RandomHorizontalFlip(),
        transforms.Pad(10),
        transforms.RandomCrop(size),
    ]
    plain = transforms.Compose([resize, *to_input])
    augmented = transforms.Compose([resize, *flip_and_shift, *to_input, transforms.RandomErasing()])
    options = {}
    if trainer.device.type == "cuda":
        options = {
            "num_workers": min(LOADER_WORKERS, os.cpu_count() or 1),
            "pin_memory": True,
            "persistent_workers": True,
            "multiprocessing_context": "spawn",
        }
    slice_size = trainer.settings.refresh.slice_on(trainer.device)
    return (
        DataLoader(Jpegs(paths, plain), slice_size, **options),
        DataLoader(Jpegs(paths, augmented), batch_sampler=batches, **options),
    )


def conventional_steps(trainer: Trainer, stalls: list[float]) -> Iterator[float]:
    """Yields each step's loss, and adds the seconds of each refresh to `stalls`."""
    device, batches = trainer.device, Batches()
    everything, training = _loaders(trainer, batches)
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
