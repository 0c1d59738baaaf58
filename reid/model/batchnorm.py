"""Two changes to BatchNorm layers: fixed groups of images, and rescaled convolutions."""

import copy
import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def norm_layers(model: nn.Module) -> dict[str, _BatchNorm]:
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, _BatchNorm)}


def use_groups(model: nn.Module, size: int) -> None:
    """Take training statistics over each run of `size` images, as if each had its own GPU."""
    layer: Any
    for layer in norm_layers(model).values():
        if not isinstance(layer, _Grouped):
            layer.__class__ = _grouped(layer.__class__)
        layer.group_size = size


class _Grouped(_BatchNorm):
    group_size: int

    def forward(self, input: Tensor) -> Tensor:
        if not self.training or len(input) <= self.group_size:
            return super().forward(input)
        groups, momentum = input.split(self.group_size), self.momentum or 0.1
        share, outputs = momentum / len(groups), []
        try:
            for done, group in enumerate(groups, 1):
                # These momenta add up to one update by the mean of all the groups' statistics.
                self.momentum = share / (1 - momentum + done * share)
                outputs.append(super().forward(group))
        finally:
            self.momentum = momentum
        return torch.cat(outputs)


@functools.cache
def _grouped(kind: type) -> type:
    """timm fuses activations into subclasses of BatchNorm, so each kind gets its own subclass."""
    return type(kind.__name__, (_Grouped, kind), {})


@torch.no_grad()
def rescale_convolutions(backbone: nn.Module, size: tuple[int, int]) -> nn.Module:
    """A copy whose filters before each BatchNorm have a root-mean-square norm of 1.

    The function stays the same, but Adam's steps count for more: timm's `a1` weights are about ten
    times the usual size, and hardly move at the usual learning rate. If a backbone's function would
    change, it is returned as it came.
    """
    scaled = copy.deepcopy(backbone).eval()
    probe = torch.linspace(0, 1e3, 3 * size[0] * size[1]).sin().view(1, 3, *size)
    pairs: dict[nn.Conv2d, _BatchNorm] = {}
    latest: list[Any] = [None, None]

    def watch(layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            latest[:] = layer, output
        elif isinstance(layer, _BatchNorm) and inputs[0] is latest[1]:
            pairs[latest[0]] = layer

    hooks = [layer.register_forward_hook(watch) for layer in scaled.modules()]
    before = scaled(probe)
    for hook in hooks:
        hook.remove()
    for convolution, norm in pairs.items():
        scale = float(convolution.weight.flatten(1).square().sum(1).mean().sqrt()) or 1.0
        for tensor in (*convolution.parameters(), norm.running_mean):
            if tensor is not None:
                tensor /= scale
        if norm.running_var is not None:
            norm.running_var /= scale**2
        norm.eps /= scale**2
    unchanged = (scaled(probe) - before).norm() <= 1e-3 * before.norm()
    return scaled.train(backbone.training) if unchanged else backbone
