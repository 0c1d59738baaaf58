"""3×3 convolutions in a quarter of the multiplications, for CPUs that compute in float32.

This is Winograd's F(4×4, 3×3), after Lavin and Gray (2016). Each 6×6 tile of the input and each
filter is transformed, the 36 positions are multiplied as 36 matrix products over the channels, and
a last transform gives a 4×4 tile of the output. cuDNN has this method; torch on a CPU lacks it.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

# Outside these limits, which were set by hand, the transforms cost more than they save.
MIN_CHANNELS = 128
MAX_SIDE = 32
MIN_PIXELS = 512  # Over a whole batch.


def _evaluation_matrix(terms: int) -> np.ndarray:
    """(6, terms): takes a polynomial's coefficients to its values at 0, ±1, ±2 and infinity."""
    at_finite_points = np.vander([0, 1, -1, 2, -2], terms, increasing=True)
    at_infinity = np.eye(terms)[-1]  # The value there is the leading coefficient.
    return np.vstack([at_finite_points, at_infinity])


# The three transforms along one side, which the paper calls G, Bᵀ and Aᵀ.
_FILTER_1D = _evaluation_matrix(3)  # (6, 3)
_INPUT_1D = np.linalg.inv(_evaluation_matrix(6)).T  # (6, 6)
_OUTPUT_1D = _evaluation_matrix(4).T  # (4, 6)

_FILTER_TRANSFORM = torch.tensor(np.kron(_FILTER_1D, _FILTER_1D)).float()  # (36, 9)
_OUTPUT_TRANSFORM = torch.tensor(_OUTPUT_1D).float()  # (4, 6)


def use_winograd(model: nn.Module) -> None:
    """Make the convolutions that gain by it use this method in training. Only rounding changes."""
    for layer in _suitable_layers(model):
        layer.forward = functools.partial(_learning_forward, layer)


def use_fixed_winograd(model: nn.Module) -> None:
    """The same for a model that only encodes, whose filters are transformed once, here.

    Call it again whenever the weights have changed.
    """
    for layer in _suitable_layers(model):
        layer.forward = functools.partial(_fixed_forward, layer, transform_filters(layer.weight))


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
    return convolve(x, transform_filters(layer.weight), layer.bias)


def _fixed_forward(layer: nn.Conv2d, filters: Tensor, x: Tensor) -> Tensor:
    return convolve(x, filters, layer.bias) if _gains_on(x) else nn.Conv2d.forward(layer, x)


def _gains_on(x: Tensor) -> bool:
    batch, _, height, width = x.shape
    return x.is_cpu and max(height, width) <= MAX_SIDE and batch * height * width >= MIN_PIXELS


def transform_filters(weight: Tensor) -> Tensor:
    """(outputs, inputs, 3, 3) → (36, inputs, outputs)"""
    taps = weight.permute(3, 2, 1, 0).reshape(9, -1)
    return (_FILTER_TRANSFORM @ taps).view(36, -1, len(weight))


def convolve(x: Tensor, filters: Tensor, bias: Tensor | None = None) -> Tensor:
    """`conv2d(x, weight, bias, padding=1)`, channels last, from `transform_filters(weight)`.

    In the shapes below, the map is cut into R rows and C columns of tiles.
    """
    batch, channels, height, width = x.shape
    outputs = filters.shape[2]
    vertical, horizontal = _side_transforms(height), _side_transforms(width)
    if x.requires_grad:  # The layers before this one are slow on a gradient in another layout.
        x = x.view_as(x)
        x.register_hook(lambda gradient: gradient.contiguous(memory_format=torch.channels_last))

    # Transform the input along its width, and then along its height.
    lines = x.permute(2, 3, 0, 1).reshape(height, width, -1)  # (h, w, batch × channels)
    lines = horizontal.to_tiles.expand(height, -1, -1) @ lines  # (h, 6 × C, batch × channels)
    lines = lines.view(height, 6, -1).transpose(0, 1)  # (6, h, C × batch × channels)
    tiles = vertical.to_tiles.expand(6, -1, -1) @ lines  # (6, 6 × R, C × batch × channels)

    products = tiles.view(36, -1, channels) @ filters  # (36, R × C × batch, outputs)

    # Transform back along the height, and then along the width.
    products = products.view(6, len(vertical.to_tiles), -1)  # (6, 6 × R, C × batch × outputs)
    lines = vertical.to_pixels.expand(6, -1, -1) @ products  # (6, h, C × batch × outputs)
    y = _OUTPUT_TRANSFORM @ lines.flatten(1)
    y = y.view(4, height, -1, batch, outputs)  # (4, h, C, batch, outputs)
    y = y.permute(3, 1, 2, 0, 4).flatten(2, 3)  # (batch, h, C × 4, outputs)
    y = y[:, :, :width].contiguous()
    if bias is not None:
        y.add_(bias)
    return y.permute(0, 3, 1, 2)


class _SideTransforms(NamedTuple):
    """The transforms of all the tiles along one side of a map, each as one matrix."""

    to_tiles: Tensor  # (6 × tiles, side)
    to_pixels: Tensor  # (side, 6 × tiles)


@functools.cache
def _side_transforms(side: int) -> _SideTransforms:
    tiles = math.ceil(side / 4)
    to_tiles = np.zeros((6, tiles, 4 * tiles + 2))
    to_pixels = np.zeros((4 * tiles, 6, tiles))
    for tile in range(tiles):
        to_tiles[:, tile, 4 * tile : 4 * tile + 6] = _INPUT_1D
        to_pixels[4 * tile : 4 * tile + 4, :, tile] = _OUTPUT_1D
    # The padding is zeros, so the columns that would read it are left out.
    unpadded = to_tiles[:, :, 1 : side + 1].reshape(-1, side)
    cropped = to_pixels[:side].reshape(side, -1)
    return _SideTransforms(
        torch.from_numpy(unpadded.astype("float32")), torch.from_numpy(cropped.astype("float32"))
    )
