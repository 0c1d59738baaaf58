"""The encoding half of a refresh: from stored pixels to a table, and to colour descriptors."""

import math
from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor

from reid.data.augment import prepare
from reid.data.images import TrainingImages
from reid.graph.enrich import colour_descriptor
from reid.model.encoder import Encoder, encode
from reid.model.folding import FoldedEncoder
from reid.support.console import progress
from reid.support.devices import autocast, free_memory, pick_precision
from reid.training.distributed import World
from reid.training.settings import Settings
from reid.training.workload import cached_bytes, prefix_output_size

Check = Callable[[], None]  # It is called between slices of work, and raises to cancel the rest.


class TableMaker:
    """Each rank encodes its share of the images, and rank 0 gets all the rows.

    The frozen prefix's output for each slice is kept where it fits. That changes no result.
    """

    def __init__(
        self,
        settings: Settings,
        images: TrainingImages,
        encoder: Encoder,
        device: torch.device,
        world: World,
    ) -> None:
        self.images, self.device, self.world = images, device, world
        self.precision = pick_precision(settings.train.precision, device)
        self.folded = FoldedEncoder(encoder, device, self.precision)
        self.slice = settings.refresh.slice_on(device)
        prefix_output = prefix_output_size(encoder)
        needed = cached_bytes(settings, prefix_output, len(images), world.size, self.precision)
        self.keeps_prefix = 0 < needed < free_memory(device) / 2
        self._prefixes: dict[int, Tensor] = {}  # a slice's first store row → its prefix's output

    def table(self, weights: Mapping[str, Tensor], title: str, check: Check) -> Tensor:
        """The features (images, dim) under these weights. An empty `title` shows no progress."""
        self.folded.load(weights)
        return self._encode_all(
            self.folded.encoder.suffix, self._prefix, self.precision, title, check
        )

    def colour(self, check: Check) -> Tensor:
        """The colour descriptors (images, COLOUR_DIM)."""
        return self._encode_all(colour_descriptor, self._pixels, torch.float32, "", check)

    def _prefix(self, rows: np.ndarray) -> Tensor:
        hidden = self._prefixes.get(rows[0])
        if hidden is None:
            inputs = prepare(self._pixels(rows), self.folded.encoder.size)
            with autocast(self.device, self.precision):
                hidden = self.folded.encoder.prefix(inputs)
            if self.keeps_prefix:
                self._prefixes[rows[0]] = hidden
        return hidden

    def _pixels(self, rows: np.ndarray) -> Tensor:
        return self.images.store.read(rows, self.device)

    def _encode_all(
        self,
        model: Callable[[Tensor], Tensor],
        load: Callable[[np.ndarray], Tensor],
        precision: torch.dtype,
        title: str,
        check: Check,
    ) -> Tensor:
        def my_share(share: slice) -> Tensor:
            rows = self.images.rows[share]
            # Slices of equal size leave the last one little padding.
            slices = math.ceil(len(rows) / self.slice)
            size = math.ceil(len(rows) / slices)
            with progress(title, len(rows), "image") as advance:

                def between_slices(count: int) -> None:
                    check()
                    advance(count)

                return encode(model, load, rows, size, precision, between_slices)

        return self.world.worker_gather(my_share, len(self.images))
