"""3×3 convolutions in a quarter of the multiplications, for CPUs that compute in float32.

This is Winograd's F(4×4, 3×3), after Lavin and Gray (2016). Each 6×6 tile of the input and each
filter is transformed, the 36 positions are multiplied as 36 matrix products over the channels, and
a last transform gives a 4×4 tile of the output. cuDNN has this method; torch on a CPU lacks it.
"""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# Outside these limits, the transforms cost more than they save.
MIN_CHANNELS, MAX_SIDE, MIN_PIXELS = 128, 32, 512  # The pixels are those of a whole batch.


def use_winograd(model: nn.Module) -> None:
    """Switch the convolutions that can gain in training. Results stay the same, to rounding."""
    for layer in _suitable_layers(model):
        layer.forward = functools.partial(_learning_forward, layer)


def use_fixed_winograd(model: nn.Module) -> None:
    """The same for a model that only encodes. Call it again whenever its weights have changed."""
    for layer in _suitable_layers(model):
        layer.forward = functools.partial(_fixed_forward, layer, transformed(layer.weight))


def _suitable_layers(model: nn.Module) -> list[Any]:
    return [
        layer
        for layer in model.modules()
        if type(layer) is nn.Conv2d
        and min(layer.weight.shape[:2]) >= MIN_CHANNELS
        and layer.kernel_size == (3, 3)
        and layer.stride == layer.padding == layer.dilation == (1, 1)
        and layer.padding_mode == "zeros"
        and layer.groups == 1
    ]


def _learning_forward(layer: nn.Conv2d, x: Tensor) -> Tensor:
    if not layer.training or torch.compiler.is_compiling() or not _gains_on(x):
        return nn.Conv2d.forward(layer, x)
    return convolve(x, transformed(layer.weight), layer.bias)


def _fixed_forward(layer: nn.Conv2d, filters: Tensor, x: Tensor) -> Tensor:
    return convolve(x, filters, layer.bias) if _gains_on(x) else nn.Conv2d.forward(layer, x)


def _gains_on(x: Tensor) -> bool:
    return x.is_cpu and max(x.shape[2:]) <= MAX_SIDE and x.numel() >= MIN_PIXELS * x.shape[1]


def transformed(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) → (36, inputs, outputs)"""
    return (_FILTER @ weight.permute(3, 2, 1, 0).reshape(9, -1)).view(36, -1, len(weight))


def convolve(x: Tensor, filters: Tensor, bias: Tensor | None = None) -> Tensor:
    """`conv2d(x, weight, bias, padding=1)`, channels last, from `transformed(weight)`."""
    batch, channels, height, width = x.shape
    down, up = _along(height)
    across = _along(width)[0]
    if x.requires_grad:  # The layers before this one are slow on a gradient in another layout.
        x = x.view_as(x)
        x.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))
    lines = x.permute(2, 3, 0, 1).reshape(height, width, -1)
    lines = across.expand(height, -1, -1) @ lines  # (h, 6 × tiles across, batch × channels)
    tiles = down.expand(6, -1, -1) @ lines.view(height, 6, -1).transpose(0, 1)
    products = tiles.view(36, -1, channels) @ filters
    lines = up.expand(6, -1, -1) @ products.view(6, len(down), -1)
    y = (_OUTPUT @ lines.flatten(1)).view(4, height, -1, batch, filters.shape[2])
    y = y.permute(3, 1, 2, 0, 4).flatten(2, 3)[:, :, :width].contiguous()
    return (y if bias is None else y.add_(bias)).permute(0, 3, 1, 2)


def _powers(count: int) -> np.ndarray:
    """Evaluates a polynomial with so many coefficients at 0, ±1, ±2 and infinity."""
    return np.vstack([np.vander([0, 1, -1, 2, -2], count, increasing=True), np.eye(count)[-1]])


_FILTER = torch.tensor(np.kron(_powers(3), _powers(3))).float()  # (36, 9)
_OUTPUT = torch.tensor(_powers(4).T).float()  # (4, 6)


@functools.cache
def _along(side: int) -> tuple[Tensor, Tensor]:
    """Along one side: from pixels to (6 × tiles) with the padding, and from those to pixels."""
    count = -(-side // 4)
    inward, outward = np.zeros((6, count, 4 * count + 2)), np.zeros((4 * count, 6, count))
    for tile in range(count):
        inward[:, tile, 4 * tile : 4 * tile + 6] = np.linalg.inv(_powers(6)).T
        outward[4 * tile : 4 * tile + 4, :, tile] = _powers(4).T
    both = inward[:, :, 1 : side + 1].reshape(-1, side), outward[:side].reshape(side, -1)
    return torch.from_numpy(both[0].astype("float32")), torch.from_numpy(both[1].astype("float32"))
