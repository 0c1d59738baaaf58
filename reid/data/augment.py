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


@dataclass
class AugmentConfig:
    """The `augment` settings; conf/train.yaml explains each."""

    flip: bool
    shift: float
    crop: float
    rotation: float
    jitter: float
    erase: float

    def __post_init__(self) -> None:
        within("augment.shift", self.shift, 0, 0.5)
        within("augment.crop", self.crop, 0.05, 1)
        within("augment.rotation", self.rotation, 0, 180)
        within("augment.jitter", self.jitter, 0, 1)
        within("augment.erase", self.erase, 0, 1)


def prepare(pixels: Tensor, size: Size) -> Tensor:
    """uint8 (batch, h, w, 3) → the model's input (batch, 3, *size), without augmentation."""
    images = pixels.permute(0, 3, 1, 2).float()
    if images.shape[2:] != size:
        images = F.interpolate(images, size, mode="bilinear")
    return _standardise(images).permute(0, 3, 1, 2)


def draw(config: AugmentConfig, size: Size, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 13): an affine map (6), colour factors (3) and an erased box (4) for each image."""
    extent = np.array(size[::-1])  # x before y, as in a sampling grid

    def signed(limit: float, columns: int) -> np.ndarray:
        return rng.uniform(-limit, limit, (count, columns))

    # A crop keeps some of the area, at an aspect within a factor of 1.22 of the whole image's.
    area = rng.uniform(config.crop, 1, (count, 1))
    stretch = np.exp(signed(0.1 if config.crop < 1 else 0, 1) * [1, -1])
    scale = np.minimum(np.sqrt(area) * stretch, 1)
    pad = round(config.shift * size[0])  # Whole pixels, so that a shift alone does not blur.
    offset = (1 - scale) * signed(1, 2) + 2 * rng.integers(-pad, pad + 1, (count, 2)) / extent
    scale[:, 0] *= np.where(config.flip & (rng.random(count) < 0.5), -1, 1)
    angle = np.radians(signed(config.rotation, 1)[:, 0])
    cos, sin, tall = np.cos(angle), np.sin(angle), size[0] / size[1]
    turn = np.stack([cos, -sin * tall, sin / tall, cos], 1).reshape(count, 2, 2)
    affine = np.concatenate([scale[:, :, None] * turn, offset[:, :, None]], 2)

    # Random erasing (Zhong et al., 2020): 2% to 40% of the area, at an aspect of 0.3 to 3.3.
    side = np.sqrt(rng.uniform(0.02, 0.4, (count, 1)) * extent.prod())
    box = np.minimum(side * np.exp(signed(0.6, 1) * [1, -1]), 0.9 * extent)
    box *= rng.random((count, 1)) < config.erase
    corner = rng.random((count, 2)) * (extent - box)
    parts = [affine.reshape(count, 6), 1 + signed(config.jitter, 3), corner, corner + box]
    return np.concatenate(parts, 1).astype(np.float32)


def augment(pixels: Tensor, draws: Tensor, config: AugmentConfig, size: Size) -> Tensor:
    """uint8 (batch, h, w, 3) and the rows of `draw` → the model's input (batch, 3, *size)."""
    affine, colour, box = draws[:, :, None, None].split([6, 3, 4], 1)
    y, x = (torch.arange(side, device=draws.device) + 0.5 for side in size)
    y = y[:, None]
    u, v = 2 * x / size[1] - 1, 2 * y / size[0] - 1
    grid = [affine[:, at] * u + (affine[:, at + 1] * v + affine[:, at + 2]) for at in (0, 3)]

    images = pixels.permute(0, 3, 1, 2).float()
    if config.jitter:
        brightness, contrast, saturation = colour.split(1, 1)
        images = images * brightness
        images = torch.lerp(images.mean((1, 2, 3), keepdim=True), images, contrast)
        images = torch.lerp(images.mean(1, keepdim=True), images, saturation).clamp(0, 255)
    images = F.grid_sample(images, torch.stack(grid, 3), align_corners=False)

    left, top, right, bottom = box.split(1, 1)
    erased = ((x > left) & (x < right)) & ((y > top) & (y < bottom))
    return _standardise(images).masked_fill_(erased[:, 0, :, :, None], 0).permute(0, 3, 1, 2)


def _standardise(images: Tensor) -> Tensor:
    """(batch, 3, h, w) → (batch, h, w, 3), so that the layout holds under a compiler too.

    It works channel by channel, so that no constant is copied to the device.
    """
    channels = zip(images.unbind(1), MEAN, STD, strict=True)
    return torch.stack([(x - 255 * mean).div_(255 * std) for x, mean, std in channels], 3)
