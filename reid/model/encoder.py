"""The model: a backbone, pooling and a BatchNorm neck; and the one way to encode with it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from reid.model.backbones import create_backbone
from reid.model.pooling import pool_stripes, unit
from reid.model.stages import LAST, Output, stages_of
from reid.support.devices import autocast
from reid.support.errors import UserError, one_of, require, within

IMAGENET = [list(IMAGENET_DEFAULT_MEAN), list(IMAGENET_DEFAULT_STD)]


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
    freeze_statistics: bool = False
    drop_path: float = 0.0
    mean: list[float] | None = None
    std: list[float] | None = None
    ceil_pool: bool | None = None
    whiten: float | None = None
    whiten_until: int | None = None

    def __post_init__(self) -> None:
        require(len(self.size) == 2, "model.size is [height,width], such as model.size=[256,128].")
        for side in self.size:
            within("model.size", side, 16, 2048)
        within("model.last_stride", self.last_stride, 1, 2)
        within("model.bn_group", self.bn_group, 2)
        require(
            self.stripes is None
            or (len(self.stripes) == 4 and min(self.stripes) >= 0 and 0 < max(self.stripes) <= 32),
            "model.stripes is null, or a count up to 32 for each of the backbone's four stages, "
            "such as [0,4,4,0]. One must be above 0.",
        )
        within("model.frozen", self.frozen, 0, 3)
        within("model.drop_path", self.drop_path, 0, 0.9)
        within("model.whiten", self.whiten, 0.01)
        within("model.whiten_until", self.whiten_until, 0)
        one_of("model.pooling", self.pooling, "gem", "average", "token")
        one_of("model.feature", self.feature, "neck", "pooled")
        for key, values, least in (("mean", self.mean, 0), ("std", self.std, 1e-3)):
            require(
                values is None or (len(values) == 3 and least <= min(values) <= max(values) <= 1),
                f"model.{key} is null, or three numbers from {least} to 1, such as [0.5,0.5,0.5].",
            )


class Encoder(nn.Module):
    """RGB images (batch, 3, *size), standardised as for ImageNet → unit features (batch, dim).

    It has two parts. The prefix is the frozen start of the backbone, whose output for an image
    never changes; it may be empty. The suffix is all the rest.
    """

    correction: Tensor | None
    whitening: Tensor | None  # A mean, factors, then the axes to shrink. Set when training ends.
    training_prefix: Callable[[Tensor], Tensor] | None = None  # A faster form of `prefix`.

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.size = (config.size[0], config.size[1])
        self.register_buffer("correction", _correction(config), persistent=False)
        self.register_buffer("whitening", None)
        try:
            self._build_backbone()
            with torch.no_grad():
                probes = list(self.eval()._outputs(self.prefix(torch.zeros(1, 3, *self.size))))
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"model.backbone={config.backbone} does not take images of {config.size}: {error}. "
                "Set model.size to a size that it takes."
            ) from error
        gem = config.pooling == "gem" and probes[0][0].maps is not None
        self.power = nn.Parameter(torch.tensor([3.0])) if gem else None
        self.dim = self._pooled(probes).shape[1]
        self.neck = nn.BatchNorm1d(self.dim)
        self.neck.bias.requires_grad_(False)
        self.train()

    def _build_backbone(self) -> None:
        config = self.config
        self.backbone = create_backbone(
            config.backbone,
            self.size,
            config.last_stride,
            own_pooling=config.pooling == "token",
            drop_path=config.drop_path,
            ceil_pool=bool(config.ceil_pool),
        )
        self.stages = stages = stages_of(self.backbone)
        self.stripes = {stage: n for stage, n in enumerate(config.stripes or [], 1) if n}
        if self.stripes:
            stages.require(max(self.stripes))
            self.backbone = stages.cut(self.backbone, max(self.stripes))
        elif stages.flat and config.pooling != "token":
            self.stripes = {LAST: 1}
        self.still: list[str] = []  # The modules that stay in evaluation mode.
        self.split = 0  # The stages in the prefix.
        if config.frozen:
            stages.require(config.frozen)
            require(
                config.frozen <= max(self.stripes, default=LAST),
                f"model.frozen={config.frozen} names a stage that model.stripes leaves out. "
                "Lower it.",
            )
            for name in stages.parameters_up_to(self.backbone, config.frozen):
                self.backbone.get_parameter(name).requires_grad_(False)
            if config.freeze_statistics:
                self.still = _frozen_modules(self.backbone)
                self.split = min([config.frozen, *self.stripes]) * stages.splits

    @property
    def device(self) -> torch.device:
        return self.neck.weight.device

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self.still:
            self.backbone.get_submodule(name).eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        """The features that training and the memory use."""
        return self.suffix(self.prefix(images))

    def embed(self, images: Tensor) -> Tensor:
        """The features for retrieval: after the neck or before it, as `model.feature` says."""
        features = self(images) if self.config.feature == "neck" else unit(self.pool(images))
        if self.whitening is None:
            return features
        # The constants keep two dimensions, or OpenCV 4 would broadcast them along the batch.
        features, axes = (features - self.whitening[:1]) * self.whitening[1:2], self.whitening[2:]
        return unit(features - features @ axes.T @ axes)

    def pool(self, images: Tensor) -> Tensor:
        return self._pooled(list(self._outputs(self.prefix(images))))

    def prefix(self, images: Tensor) -> Tensor:
        if self.training and self.training_prefix:
            return self.training_prefix(images)
        if self.correction is not None:
            images = torch.addcmul(self.correction[1], images, self.correction[0])
        return self.stages.run(self.backbone, images, self.split) if self.split else images

    def suffix(self, hidden: Tensor) -> Tensor:
        return unit(self.neck(self._pooled(list(self._outputs(hidden)))))

    def _outputs(self, hidden: Tensor) -> Iterator[tuple[Output, int]]:
        """The backbone's outputs that are pooled, each with its number of stripes."""
        if not self.stripes:
            return iter([(self.stages.whole(self.backbone, hidden, self.split), 1)])
        outputs = self.stages.outputs(self.backbone, hidden, self.split, list(self.stripes))
        return zip(outputs, self.stripes.values(), strict=True)

    def _pooled(self, outputs: list[tuple[Output, int]]) -> Tensor:
        """The stripes of each output in turn, then the last one's class token if it has one."""
        parts = [pool_stripes(o.maps, n, self.power) for o, n in outputs if o.maps is not None]
        if (vector := outputs[-1][0].vector) is not None:
            parts.append(vector.float())
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


def _correction(config: ModelConfig) -> Tensor | None:
    """The factor and the offset that turn ImageNet's standardisation into the backbone's own."""
    own = [config.mean or IMAGENET[0], config.std or IMAGENET[1]]
    if own == IMAGENET:
        return None
    (mean, std), (usual_mean, usual_std) = torch.tensor([own, IMAGENET])[..., None, None]
    return torch.stack([usual_std / std, (usual_mean - mean) / std])


def _frozen_modules(backbone: nn.Module) -> list[str]:
    """The modules that have parameters, none of which learns."""
    return [
        name
        for name, module in backbone.named_modules()
        if {parameter.requires_grad for parameter in module.parameters()} == {False}
    ]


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
