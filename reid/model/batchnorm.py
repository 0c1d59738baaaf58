"""BatchNorm over fixed groups of images, so that training does not depend on the number of GPUs."""

import functools
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

_KNOWN_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, BatchNormAct2d)
_DEFAULT_MOMENTUM = 0.1  # It is torch's, and serves for a layer that has none.


def norm_layers(model: nn.Module) -> dict[str, _BatchNorm]:
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, _BatchNorm)}


def can_group(model: nn.Module) -> bool:
    """Whether `use_groups` knows what each of the model's BatchNorm layers computes."""
    return all(type(layer) in _KNOWN_NORMS for layer in norm_layers(model).values())


def use_groups(model: nn.Module, size: int) -> None:
    """Take training statistics over each `size` consecutive images, as if they had their own GPU.

    The groups are a view of the batch, and a compiler fuses the arithmetic. Without a compiler, it
    is faster to give a large model one group at a time.
    """
    layer: Any
    for layer in norm_layers(model).values():
        if type(layer) in _KNOWN_NORMS:
            # Rescaling gives each layer its own eps. As a number, that would be part of a compiled
            # kernel; as a tensor, it lets repeated blocks share their kernels.
            eps = next(model.parameters()).new_full((), layer.eps, dtype=torch.float32)
            layer.forward = functools.partial(_grouped_forward, layer, size, eps)


def stop_groups(model: nn.Module) -> None:
    """Undo `use_groups`: give each layer the `forward` of its class again."""
    for layer in norm_layers(model).values():
        vars(layer).pop("forward", None)


def _grouped_forward(layer: Any, size: int, eps: Tensor, x: Tensor) -> Tensor:
    """`x` is (batch, channels) or (batch, channels, h, w), and `size` divides the batch."""
    if not layer.training or len(x) <= size:
        return type(layer).forward(layer, x)
    groups = x.float().unflatten(0, (-1, size))  # (groups, size, channels, ...)
    images_and_pixels = (1, *range(3, groups.ndim))
    variance, mean = torch.var_mean(groups, images_and_pixels, correction=0, keepdim=True)

    if layer.track_running_stats:
        momentum = layer.momentum or _DEFAULT_MOMENTUM
        count = groups[0, :, 0].numel()  # The values behind each mean.
        layer.running_mean.lerp_(mean.detach().mean(0).flatten(), momentum)
        unbiased_variance = variance.detach().mean(0).flatten() * count / (count - 1)
        layer.running_var.lerp_(unbiased_variance, momentum)

    y = (groups - mean) * (variance + eps).rsqrt()
    if layer.affine:
        per_channel = (-1,) + (1,) * (x.ndim - 2)
        y = torch.addcmul(layer.bias.view(per_channel), y, layer.weight.view(per_channel))
    y = y.flatten(0, 1).to(x.dtype)
    return layer.act(layer.drop(y)) if isinstance(layer, BatchNormAct2d) else y
