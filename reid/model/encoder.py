"""The model: a backbone, pooling and a BatchNorm neck; and the one way to encode with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from reid.model.backbones import STAGES, create_backbone, first_stages
from reid.support.devices import autocast
from reid.support.errors import UserError, one_of, require, within


@dataclass
class ModelConfig:
    """The `model` settings; conf/train.yaml explains each."""

    backbone: str
    weights: str | None
    size: list[int]
    last_stride: int
    pooling: str
    feature: str
    rescale: bool
    bn_group: int | None
    stripes: list[int] | None = None
    frozen: int = 0

    def __post_init__(self) -> None:
        require(len(self.size) == 2, "model.size is [height,width], such as model.size=[256,128].")
        for side in self.size:
            within("model.size", side, 16, 2048)
        within("model.last_stride", self.last_stride, 1, 2)
        within("model.bn_group", self.bn_group, 2)
        require(
            self.stripes is None
            or (len(self.stripes) == 4 and min(self.stripes) >= 0 and 0 < max(self.stripes) <= 32),
            "model.stripes is null, or a count up to 32 for each of a ResNet's four stages, such "
            "as [0,4,4,0]. One must be above 0.",
        )
        within("model.frozen", self.frozen, 0, 3)
        one_of("model.pooling", self.pooling, "gem", "average")
        one_of("model.feature", self.feature, "neck", "pooled")


class Encoder(nn.Module):
    """Standardised RGB images (batch, 3, *size) → unit features (batch, dim)."""

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.size = (config.size[0], config.size[1])
        self.backbone = create_backbone(config.backbone, self.size, config.last_stride)
        self.stripes = {s: n for s, n in zip(STAGES, config.stripes or [], strict=False) if n}
        if self.stripes:
            self.backbone = first_stages(self.backbone, max(self.stripes))
        if config.frozen:
            first_stages(self.backbone, STAGES[config.frozen - 1]).requires_grad_(False)
        self.channels_last_output = getattr(self.backbone, "output_fmt", None) == "NHWC"
        try:
            with torch.no_grad():
                probes = list(self.eval()._maps(torch.zeros(1, 3, *self.size)))
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"model.backbone={config.backbone} does not take images of {config.size}: {error}. "
                "Set model.size to a size that it takes."
            ) from error
        self.dim = sum(maps.shape[1] * stripes for maps, stripes in probes)
        gem = config.pooling == "gem" and probes[0][0].ndim == 4
        self.power = nn.Parameter(torch.tensor([3.0])) if gem else None
        self.neck = nn.BatchNorm1d(self.dim)
        self.neck.bias.requires_grad_(False)
        self.train()

    @property
    def device(self) -> torch.device:
        return self.neck.weight.device

    def forward(self, images: Tensor) -> Tensor:
        """The features that training and the memory use."""
        return F.normalize(self.neck(self.pool(images)))

    def embed(self, images: Tensor) -> Tensor:
        """The features for retrieval: after the neck or before it, as `model.feature` says."""
        return self(images) if self.config.feature == "neck" else F.normalize(self.pool(images))

    def pool(self, images: Tensor) -> Tensor:
        return torch.cat([self._pooled(*found) for found in self._maps(images)], 1)

    def _maps(self, images: Tensor) -> Iterator[tuple[Tensor, int]]:
        """The backbone's outputs that are pooled, each with its number of stripes."""
        if not self.stripes:
            maps = self.backbone(images)
            yield (maps.permute(0, 3, 1, 2) if self.channels_last_output else maps), 1
            return
        for name, layer in self.backbone.named_children():
            images = layer(images)
            if name in self.stripes:
                yield images, self.stripes[name]

    def _pooled(self, maps: Tensor, stripes: int) -> Tensor:
        maps = maps.float()
        if maps.ndim == 2:
            return maps
        if self.power is None:
            return _stripe_means(maps, stripes)
        # Generalised mean (Radenović et al., 2018).
        return _stripe_means(maps.clamp(min=1e-6).pow(self.power), stripes).pow(1 / self.power)


def _stripe_means(maps: Tensor, stripes: int) -> Tensor:
    """As adaptive average pooling to (stripes, 1), whose gradient CUDA cannot repeat exactly."""
    rows, height = maps.mean(3), maps.shape[2]
    bounds = [(at * height // stripes, -(-(at + 1) * height // stripes)) for at in range(stripes)]
    return torch.cat([rows[:, :, top:bottom].mean(2) for top, bottom in bounds], 1)


@torch.no_grad()
def encode(
    model: Callable[[Tensor], Tensor],
    load: Callable[[np.ndarray], Tensor],
    rows: np.ndarray,
    batch_size: int,
    precision: torch.dtype = torch.float32,
    advance: Callable[[int], None] = lambda count: None,
) -> Tensor:
    """(rows, dim) features of `load(rows)`, in slices. `advance` may raise to stop between two."""
    table = torch.empty(0)
    for start in range(0, len(rows), batch_size):
        part = rows[start : start + batch_size]
        # Every slice has one shape, since cuDNN plans afresh for each new one.
        images = load(np.resize(part, min(batch_size, len(rows))))
        with autocast(images.device, precision):
            features = model(images)[: len(part)]
        if not start:
            table = features.new_empty((len(rows), features.shape[1]), dtype=torch.float32)
        table[start : start + len(part)] = features
        advance(len(part))
    return table
