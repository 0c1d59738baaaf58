"""BatchNorm's running statistics, moved once a step, and only by a sound step."""

import torch
from torch import Tensor, nn

from reid.model.batchnorm import norm_layers


class Statistics:
    """All the running means and variances of a model, as one vector."""

    def __init__(self, model: nn.Module) -> None:
        found = [
            (buffer, layer.momentum or 0.1)
            for layer in norm_layers(model).values()
            for buffer in (layer.running_mean, layer.running_var)
            if buffer is not None and layer.training
        ]
        self._buffers = [buffer for buffer, _ in found]
        self._momenta = torch.cat([torch.full_like(buffer, share) for buffer, share in found])

    def read(self) -> Tensor:
        return torch.cat(self._buffers)

    def write(self, flat: Tensor) -> None:
        torch._foreach_copy_(self._buffers, flat.split([len(b) for b in self._buffers]))

    def move(self, origin: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """How far the call that took them from `before` to `after` would move them from `origin`.

        So each group counts as if it had a GPU of its own, although they run one after another.
        """
        return (after - before).addcmul_(before - origin, self._momenta)
