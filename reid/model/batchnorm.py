"""Two changes to BatchNorm layers: fixed groups of images, and rescaled convolutions."""

import copy
import functools
from typing import Any

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

_KNOWN_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, BatchNormAct2d)


def norm_layers(model: nn.Module) -> dict[str, _BatchNorm]:
    return {name: layer for name, layer in model.named_modules() if isinstance(layer, _BatchNorm)}


def can_group(model: nn.Module) -> bool:
    """Whether `use_groups` knows what each of the model's BatchNorm layers computes."""
    return all(type(layer) in _KNOWN_NORMS for layer in norm_layers(model).values())


def use_groups(model: nn.Module, size: int) -> None:
    """Take training statistics over each run of `size` images, as if each had its own GPU.

    The groups are a view of the batch, and a compiler fuses the arithmetic. Without one, it is
    faster to give a large model one group at a time.
    """
    layer: Any
    for layer in norm_layers(model).values():
        if type(layer) in _KNOWN_NORMS:
            # Rescaling gives each layer its own eps. As a number, that would be part of a compiled
            # kernel; as a tensor, it lets repeated blocks share their kernels.
            eps = next(model.parameters()).new_full((), layer.eps, dtype=torch.float32)
            layer.forward = functools.partial(_grouped_forward, layer, size, eps)


def stop_groups(model: nn.Module) -> None:
    for layer in norm_layers(model).values():
        vars(layer).pop("forward", None)


def _grouped_forward(layer: Any, size: int, eps: Tensor, x: Tensor) -> Tensor:
    if not layer.training or len(x) <= size:
        return type(layer).forward(layer, x)
    groups, spatial = x.float().unflatten(0, (-1, size)), (1,) * (x.ndim - 2)
    variance, mean = torch.var_mean(groups, (1, *range(3, groups.ndim)), correction=0, keepdim=True)
    if layer.track_running_stats:
        count, momentum = groups[0, :, 0].numel(), layer.momentum or 0.1
        layer.running_mean.lerp_(mean.detach().mean(0).flatten(), momentum)
        layer.running_var.lerp_(variance.detach().mean(0).flatten() * count / (count - 1), momentum)
    y = (groups - mean) * (variance + eps).rsqrt()
    if layer.affine:
        y = torch.addcmul(layer.bias.view(-1, *spatial), y, layer.weight.view(-1, *spatial))
    y = y.flatten(0, 1).to(x.dtype)
    return layer.act(layer.drop(y)) if isinstance(layer, BatchNormAct2d) else y


def probe_image(size: tuple[int, int]) -> Tensor:
    """A fixed input, for comparing two forms of a model."""
    return torch.linspace(0, 1e3, 3 * size[0] * size[1]).sin().view(1, 3, *size)


@torch.no_grad()
def conv_norm_pairs(model: nn.Module, probe: Tensor) -> dict[str, str]:
    """The name of each convolution whose output goes straight into a BatchNorm, with that one's."""
    pairs: dict[str, str] = {}
    latest: list[Any] = [None, None]

    def watch(name: str, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if isinstance(layer, nn.Conv2d):
            latest[:] = name, output
        elif isinstance(layer, _BatchNorm) and inputs[0] is latest[1]:
            pairs[latest[0]] = name

    hooks = [m.register_forward_hook(functools.partial(watch, n)) for n, m in model.named_modules()]
    model(probe)
    for hook in hooks:
        hook.remove()
    return pairs


@torch.no_grad()
def rescale_convolutions(backbone: nn.Module, size: tuple[int, int]) -> nn.Module:
    """A copy whose filters before each BatchNorm have a root-mean-square norm of 1.

    The function stays the same, but Adam's steps count for more: timm's `a1` weights are about ten
    times the usual size, and hardly move at the usual learning rate. If a backbone's function would
    change, it is returned as it came.
    """
    if not norm_layers(backbone):
        return backbone
    scaled: Any = copy.deepcopy(backbone).eval()
    probe = probe_image(size)
    before = scaled(probe)
    for names in conv_norm_pairs(scaled, probe).items():
        convolution, norm = map(scaled.get_submodule, names)
        scale = float(convolution.weight.flatten(1).square().sum(1).mean().sqrt()) or 1.0
        for tensor in (*convolution.parameters(), norm.running_mean):
            if tensor is not None:
                tensor /= scale
        if norm.running_var is not None:
            norm.running_var /= scale**2
        norm.eps /= scale**2
    unchanged = (scaled(probe) - before).norm() <= 1e-3 * before.norm()
    return scaled.train(backbone.training) if unchanged else backbone
