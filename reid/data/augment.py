"""Resizing and augmentation of whole batches on the device.

The host draws a few numbers for each image. One resampling then does the resize, flip, shift,
crop and rotation together.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.data.decode import Size
from reid.support.errors import within

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, on a scale of 0 to 1

# Aspects are drawn on a log scale: the width is multiplied by e^x and the height divided by it.
_CROP_STRETCH = 0.1  # So a crop's aspect is within a factor of 1.22 of the image's. Chosen by hand.
_BLUR_COLUMN = 13  # In a row of `draw`, it follows the affine map, the colours and the box.
# Random erasing (Zhong et al., 2020) takes 2% to 40% of the area, at an aspect of 0.3 to 3.3.
_ERASED_AREA = (0.02, 0.4)
_ERASED_STRETCH = 0.6
_LONGEST_ERASED = 0.9  # As a share of the image's side. Chosen by hand.
# A blur's σ, as a share of the height: 0.1 to 2 pixels of 256, as in SimCLR (Chen et al., 2020).
_BLUR_SIGMA = (0.1 / 256, 2 / 256)
_BLUR_REACH = 4  # A blur's kernel ends after this many σ.


@dataclass
class AugmentConfig:
    """The `augment` settings; conf/train.yaml explains each."""

    flip: bool
    shift: float
    crop: float
    rotation: float
    jitter: float
    erase: float
    blur: float = 0

    def __post_init__(self) -> None:
        within("augment.shift", self.shift, 0, 0.5)
        within("augment.crop", self.crop, 0.05, 1)
        within("augment.rotation", self.rotation, 0, 180)
        within("augment.jitter", self.jitter, 0, 1)
        within("augment.erase", self.erase, 0, 1)
        within("augment.blur", self.blur, 0, 1)


def prepare(pixels: Tensor, size: Size) -> Tensor:
    """uint8 (batch, h, w, 3) → the model's input (batch, 3, *size), without augmentation."""
    images = pixels.permute(0, 3, 1, 2).float()
    if images.shape[2:] != size:
        images = F.interpolate(images, size, mode="bilinear")
    return _standardise(images).permute(0, 3, 1, 2)


def draw(config: AugmentConfig, size: Size, count: int, rng: np.random.Generator) -> np.ndarray:
    """A row for each image: an affine map (6), colour factors (3) and an erased box (4).

    With `config.blur`, a last column has the σ of a blur, or 0 for none.
    """
    affine = _draw_affine(config, size, count, rng)
    erased = _draw_erased(config.erase, size, count, rng)
    colour = 1 + rng.uniform(-config.jitter, config.jitter, (count, 3))
    columns = [affine.reshape(count, 6), colour, erased]
    if config.blur:
        sigma = size[0] * rng.uniform(*_BLUR_SIGMA, (count, 1))
        columns.append(np.where(rng.random((count, 1)) < config.blur, sigma, 0))
    return np.concatenate(columns, 1).astype(np.float32)


def _draw_affine(
    config: AugmentConfig, size: Size, count: int, rng: np.random.Generator
) -> np.ndarray:
    """(count, 2, 3): maps from output to input, with x and y from −1 to 1 as in a sampling grid."""
    height, width = size
    area = rng.uniform(config.crop, 1, (count, 1))
    stretch = _draw_stretch(_CROP_STRETCH if config.crop < 1 else 0, count, rng)
    scale = np.minimum(np.sqrt(area) * stretch, 1)  # (count, 2)

    crop_offset = (1 - scale) * rng.uniform(-1, 1, (count, 2))
    pad = round(config.shift * height)  # Whole pixels, so that a shift alone does not blur.
    shift = 2 * rng.integers(-pad, pad + 1, (count, 2)) / np.array([width, height])
    offset = crop_offset + shift

    flipped = config.flip & (rng.random(count) < 0.5)
    scale[:, 0] *= np.where(flipped, -1, 1)

    angle = np.radians(rng.uniform(-config.rotation, config.rotation, count))
    cos, sin = np.cos(angle), np.sin(angle)
    aspect = height / width  # The grid's units differ between x and y, which would shear a turn.
    turn = np.stack([cos, -sin * aspect, sin / aspect, cos], 1).reshape(count, 2, 2)
    return np.concatenate([scale[:, :, None] * turn, offset[:, :, None]], 2)


def _draw_erased(chance: float, size: Size, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 4): left, top, right and bottom in pixels. The box is empty if nothing is erased."""
    extent = np.array(size[::-1])  # width, height
    side = np.sqrt(rng.uniform(*_ERASED_AREA, (count, 1)) * extent.prod())
    box = np.minimum(side * _draw_stretch(_ERASED_STRETCH, count, rng), _LONGEST_ERASED * extent)
    box = np.where(rng.random((count, 1)) < chance, box, 0)
    corner = rng.random((count, 2)) * (extent - box)
    return np.concatenate([corner, corner + box], 1)


def _draw_stretch(limit: float, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 2): factors for a width and a height that change the aspect and keep the area."""
    return np.exp(rng.uniform(-limit, limit, (count, 1)) * [1, -1])


def augment(pixels: Tensor, draws: Tensor, config: AugmentConfig, size: Size) -> Tensor:
    """uint8 (batch, h, w, 3) and the rows of `draw` → the model's input (batch, 3, *size)."""
    affine, colour, box = draws[:, :_BLUR_COLUMN, None, None].split([6, 3, 4], 1)
    y, x = (torch.arange(side, device=draws.device) + 0.5 for side in size)
    y = y[:, None]  # Pixels' centres: x is (width,), and y is (height, 1).
    u, v = 2 * x / size[1] - 1, 2 * y / size[0] - 1  # The same from −1 to 1.
    # Each row of the affine map gives one coordinate in the input: (batch, height, width).
    grid = [affine[:, at] * u + (affine[:, at + 1] * v + affine[:, at + 2]) for at in (0, 3)]

    images = pixels.permute(0, 3, 1, 2).float()
    if config.jitter:
        brightness, contrast, saturation = colour.split(1, 1)
        images = images * brightness
        images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast)
        images = torch.lerp(images.mean(1, keepdim=True), images, saturation).clamp(0, 255)
    images = F.grid_sample(images, torch.stack(grid, 3), align_corners=False)
    if config.blur:
        sigma = draws[:, _BLUR_COLUMN]
        images = _gaussian(size[0], sigma) @ images @ _gaussian(size[1], sigma).mT

    left, top, right, bottom = box.split(1, 1)
    erased = ((x > left) & (x < right)) & ((y > top) & (y < bottom))
    return _standardise(images).masked_fill_(erased[:, 0, :, :, None], 0).permute(0, 3, 1, 2)


def _gaussian(side: int, sigma: Tensor) -> Tensor:
    """(batch, 1, side, side) matrices that blur along one axis. A σ of 0 changes nothing."""
    places = torch.arange(side, device=sigma.device)
    distances = (places[:, None] - places).abs() / sigma.clamp(min=1e-6)[:, None, None, None]
    return torch.where(distances <= _BLUR_REACH, distances.square() / -2, -torch.inf).softmax(3)


def _standardise(images: Tensor) -> Tensor:
    """(batch, 3, h, w) → (batch, h, w, 3), so that the layout holds under a compiler too.

    It works channel by channel, so that no constant is copied to the device.
    """
    channels = zip(images.unbind(1), MEAN, STD, strict=True)
    return torch.stack([(x - 255 * mean).div_(255 * std) for x, mean, std in channels], 3)
