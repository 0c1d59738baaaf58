"""The weights of one step and their gradients, handled many tensors to an operation."""

from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from reid.methods.objective import Objective
from reid.model.batchnorm import norm_layers
from reid.model.folding import castable_layers


class StepWeights:
    """What an eager forward pass uses in place of some of the objective's own tensors.

    Autocast would cast each weight, and each group's gradient of it, by an operation of its own.
    """

    def __init__(self, objective: Objective, precision: torch.dtype) -> None:
        layers = castable_layers(objective.encoder) if precision != torch.float32 else {}
        self._own = {
            name: parameter
            for prefix, layer in layers.items()
            for name, parameter in layer.named_parameters(f"encoder.{prefix}")
        }
        self._cast = {
            name: torch.empty_like(own, dtype=precision).requires_grad_(own.requires_grad)
            for name, own in self._own.items()
        }
        # A norm with a momentum never reads its count of batches.
        norms = norm_layers(objective).items()
        counts = [f"{name}.num_batches_tracked" for name, n in norms if n.momentum is not None]
        self.stand_ins = {**self._cast, **dict.fromkeys(counts)}

    @torch.no_grad()
    def cast(self) -> None:
        if self._cast:
            torch._foreach_copy_(list(self._cast.values()), list(self._own.values()))


class Gradients:
    """One float32 buffer of which each parameter's `grad` is a view, so ranks reduce it at once."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        # Fused kernels are fastest on tensors that start at a multiple of 16 bytes.
        self._lengths = [-(-parameter.numel() // 4) * 4 for parameter in parameters]
        self.flat, self._spare = (parameters[0].new_zeros(sum(self._lengths)) for _ in range(2))
        self._views, self._spare_views = self._views_of(self.flat), self._views_of(self._spare)
        self._empty = True

    def begin(self) -> None:
        self._empty = True
        for parameter, view in zip(self.parameters, self._views, strict=True):
            parameter.grad = view

    def add(self, found: Sequence[Tensor]) -> None:
        """Add one gradient for each parameter, in any precision."""
        # A foreach operation is one launch only where each of its lists has one type.
        kinds: dict[torch.dtype, list[tuple[Tensor, Tensor]]] = defaultdict(list)
        for view, one in zip(self._views if self._empty else self._spare_views, found, strict=True):
            kinds[one.dtype].append((view, one))
        for pairs in kinds.values():
            torch._foreach_copy_([view for view, _ in pairs], [one for _, one in pairs])
        if not self._empty:
            self.flat += self._spare
        self._empty = False

    def add_some(self, found: Sequence[Tensor | None]) -> None:
        """After `add`: add the gradients that are there."""
        for view, one in zip(self._views, found, strict=True):
            if one is not None:
                view += one

    def _views_of(self, flat: Tensor) -> list[Tensor]:
        parts = zip(flat.split(self._lengths), self.parameters, strict=True)
        return [part.as_strided(like.shape, like.stride()) for part, like in parts]
