"""BatchNorm's running statistics, moved once a step, and only by a sound step."""

import contextlib
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from reid.model.batchnorm import norm_layers

USUAL_MOMENTUM = 0.1  # torch's default, for a layer that has none.


class Statistics:
    """All the running means and variances of a model, as one vector."""

    def __init__(self, model: nn.Module) -> None:
        self._buffers: list[Tensor] = []
        momenta = []
        for layer in norm_layers(model).values():
            for buffer in (layer.running_mean, layer.running_var):
                if buffer is not None and layer.training:
                    self._buffers.append(buffer)
                    momenta.append(torch.full_like(buffer, layer.momentum or USUAL_MOMENTUM))
        self._momenta = torch.cat(momenta)

    def read(self) -> Tensor:
        return torch.cat(self._buffers)

    def write(self, flat: Tensor) -> None:
        torch._foreach_copy_(self._buffers, flat.split([len(b) for b in self._buffers]))

    @contextlib.contextmanager
    def swapped_for(self, flat: Tensor) -> Iterator[None]:
        """Give the model other statistics for a while."""
        own = self.read()
        self.write(flat)
        try:
            yield
        finally:
            self.write(own)

    def move(self, origin: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """How far a call would have moved the statistics, had it found them at `origin`.

        The call in fact took them from `before` to `after`. With this, each group counts as if it
        had a GPU of its own, although the groups run one after another.
        """
        return (after - before).addcmul_(before - origin, self._momenta)
