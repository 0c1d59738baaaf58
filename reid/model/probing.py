"""Learning about a model by running a fixed image through it, which works for any architecture."""

import functools

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

_RELATIVE_TOLERANCE = 1e-3  # Chosen by hand, to leave room for rounding in float32.


def probe_image(size: tuple[int, int]) -> Tensor:
    """(1, 3, *size): a fixed, wavy image. It draws no random numbers."""
    return torch.linspace(0, 1e3, 3 * size[0] * size[1]).sin().view(1, 3, *size)


def outputs_agree(found: Tensor, expected: Tensor) -> bool:
    """Whether two forms of a model gave the same output, but for rounding."""
    return bool((found - expected).norm() <= _RELATIVE_TOLERANCE * expected.norm())


@torch.no_grad()
def conv_norm_pairs(model: nn.Module, probe: Tensor) -> dict[str, str]:
    """The name of each convolution whose output goes straight into a BatchNorm → that norm's."""
    pairs: dict[str, str] = {}
    last_conv_name = ""
    last_conv_output: Tensor | None = None

    def watch(name: str, layer: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        nonlocal last_conv_name, last_conv_output
        if isinstance(layer, nn.Conv2d):
            last_conv_name, last_conv_output = name, output
        elif isinstance(layer, _BatchNorm) and inputs[0] is last_conv_output:
            pairs[last_conv_name] = name

    hooks = [
        layer.register_forward_hook(functools.partial(watch, name))
        for name, layer in model.named_modules()
    ]
    model(probe)
    for hook in hooks:
        hook.remove()
    return pairs
