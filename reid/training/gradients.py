"""A step's weights and gradients, laid out so that one operation handles many tensors."""

import math
from collections import defaultdict
from collections.abc import Sequence

import torch
from torch import Tensor

from reid.methods.objective import Objective
from reid.model.batchnorm import norm_layers
from reid.model.folding import castable_layers

ALIGNMENT = 4  # In float32 numbers. Fused kernels are fastest at multiples of 16 bytes.


class StepWeights:
    """Copies of the weights in the run's precision, for an uncompiled forward pass to use.

    They are all cast in one operation. Autocast would take one for each weight, and another for
    each group's gradient of it.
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
        # name → the tensor that takes its place in `functional_call`
        self.stand_ins: dict[str, Tensor | None] = dict(self._cast)
        for name, norm in norm_layers(objective).items():
            if norm.momentum is not None:  # It never reads its count of batches, so skip counting.
                self.stand_ins[f"{name}.num_batches_tracked"] = None

    @torch.no_grad()
    def cast(self) -> None:
        if self._cast:
            torch._foreach_copy_(list(self._cast.values()), list(self._own.values()))


class Gradients:
    """One float32 buffer of which each parameter's `grad` is a view, so ranks reduce it at once."""

    def __init__(self, parameters: list[Tensor]) -> None:
        self.parameters = parameters
        self._lengths = [ALIGNMENT * math.ceil(one.numel() / ALIGNMENT) for one in parameters]
        self.flat = parameters[0].new_zeros(sum(self._lengths))
        self._views = self._views_of(self.flat)
        # Every gradient after a step's first is copied here, and then added in one operation.
        self._spare = parameters[0].new_zeros(sum(self._lengths))
        self._spare_views = self._views_of(self._spare)
        self._empty = True

    def begin(self) -> None:
        """Start a step. Nothing is zeroed, since the first `add` overwrites the buffer."""
        self._empty = True
        for parameter, view in zip(self.parameters, self._views, strict=True):
            parameter.grad = view

    def add(self, gradients: Sequence[Tensor]) -> None:
        """Add one gradient for each parameter, in any precision."""
        views = self._views if self._empty else self._spare_views
        # A foreach operation is one launch only where each of its lists has one type.
        places_by_type: dict[torch.dtype, list[int]] = defaultdict(list)
        for at, gradient in enumerate(gradients):
            places_by_type[gradient.dtype].append(at)
        for places in places_by_type.values():
            torch._foreach_copy_([views[at] for at in places], [gradients[at] for at in places])
        if not self._empty:
            self.flat += self._spare
        self._empty = False

    def add_some(self, gradients: Sequence[Tensor | None]) -> None:
        """Add gradients that only some parameters have. `add` must have run in this step."""
        for view, gradient in zip(self._views, gradients, strict=True):
            if gradient is not None:
                view += gradient

    def _views_of(self, flat: Tensor) -> list[Tensor]:
        parts = zip(flat.split(self._lengths), self.parameters, strict=True)
        return [part.as_strided(like.shape, like.stride()) for part, like in parts]
