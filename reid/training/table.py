"""The encoding half of a refresh: from stored pixels to a table, and to colour descriptors."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.data.augment import prepare
from reid.data.images import TrainingImages
from reid.graph.enrich import colour_descriptor
from reid.model.encoder import Encoder, encode
from reid.model.folding import FoldedEncoder, FoldedModule
from reid.support.console import progress
from reid.support.devices import autocast, free_memory, pick_precision
from reid.support.errors import require
from reid.training.distributed import World
from reid.training.settings import Settings
from reid.training.workload import cached_bytes, is_plain, prefix_output_size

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
        table_encoder: Any,
        device: torch.device,
        world: World,
    ) -> None:
        self.images, self.device, self.world = images, device, world
        self.precision = pick_precision(settings.train.precision, device)
        self.slice, self.size = settings.refresh.slice_on(device), encoder.size
        self.folded: FoldedEncoder | FoldedModule
        if is_plain(table_encoder):
            self.folded = FoldedEncoder(table_encoder, device, self.precision)
            prefix_output = prefix_output_size(table_encoder)
        else:
            self.folded, prefix_output = FoldedModule(table_encoder, device, self.precision), 0
        self._widths: list[int] = []  # Those of a method's own tables, once they have been made.
        needed = cached_bytes(settings, prefix_output, len(images), world.size, self.precision)
        self.keeps_prefix = 0 < needed < free_memory(device) / 2
        self._prefixes: dict[int, Tensor] = {}  # a slice's first store row → its prefix's output

    def table(self, weights: Mapping[str, Tensor], title: str, check: Check) -> Tensor:
        """The features (images, dim) under these weights. An empty `title` shows no progress.

        Any further tables follow as more columns, which `split` takes apart.
        """
        self.folded.load(weights)
        if isinstance(self.folded, FoldedModule):
            model = functools.partial(self._side_by_side, self.folded.module)
            return self._encode_all(model, self._inputs, self.precision, title, check)
        encoder = self.folded.encoder
        prefix = functools.partial(self._prefix, encoder)
        return self._encode_all(encoder.suffix, prefix, self.precision, title, check)

    def split(self, table: Tensor) -> tuple[Tensor, ...]:
        """The tables in a result of `table`. The further ones have 0 for all that is not finite."""
        if len(self._widths) < 2:
            return (table,)
        first, *further = table.split(self._widths, 1)
        return first.contiguous(), *(one.nan_to_num(0, 0, 0).contiguous() for one in further)

    def colour(self, check: Check) -> Tensor:
        """The colour descriptors (images, COLOUR_DIM)."""
        return self._encode_all(colour_descriptor, self._pixels, torch.float32, "", check)

    def _side_by_side(self, module: Callable[[Tensor], Any], inputs: Tensor) -> Tensor:
        """The outputs of a method's own table encoder as one tensor, the first at unit length."""
        outputs = module(inputs)
        tables = outputs if isinstance(outputs, tuple | list) else [outputs]
        require(
            tables
            and all(isinstance(one, Tensor) and one.shape[:-1] == (len(inputs),) for one in tables),
            f"The table_encoder {type(module).__name__} must return a tensor of shape (images, "
            "width), or a tuple of such tensors. Flatten any further dimensions.",
        )
        first, *further = (one.float() for one in tables)
        self._widths = [one.shape[1] for one in tables]
        return torch.cat([F.normalize(first), *further], 1)

    def _inputs(self, rows: np.ndarray) -> Tensor:
        return prepare(self._pixels(rows), self.size)

    def _prefix(self, encoder: Encoder, rows: np.ndarray) -> Tensor:
        hidden = self._prefixes.get(rows[0])
        if hidden is None:
            inputs = prepare(self._pixels(rows), encoder.size)
            with autocast(self.device, self.precision):
                hidden = encoder.prefix(inputs)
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
