"""The model: a backbone, pooling and a BatchNorm neck; and the one way to encode with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn

from reid.model.backbones import create_backbone
from reid.model.pooling import pool_stripes, unit
from reid.model.stages import LAST_STAGE, Output, stages_of
from reid.support.devices import autocast
from reid.support.errors import UserError, one_of, require, within

IMAGENET_MEAN, IMAGENET_STD = list(IMAGENET_DEFAULT_MEAN), list(IMAGENET_DEFAULT_STD)
_INITIAL_GEM_POWER = 3.0  # The usual start for a generalised mean. Training changes it.
_MOST_STRIPES = 32  # Chosen by hand, as are the other limits of the settings.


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
    stripes: list[int] | None
    frozen: int
    freeze_statistics: bool
    drop_path: float
    mean: list[float] | None
    std: list[float] | None
    ceil_pool: bool | None
    whiten: float | None
    whiten_until: int | None

    def __post_init__(self) -> None:
        require(len(self.size) == 2, "model.size is [height,width], such as model.size=[256,128].")
        for side in self.size:
            within("model.size", side, 16, 2048)
        within("model.last_stride", self.last_stride, 1, 2)
        within("model.bn_group", self.bn_group, 2)
        if self.stripes is not None:
            require(
                len(self.stripes) == LAST_STAGE
                and min(self.stripes) >= 0
                and 0 < max(self.stripes) <= _MOST_STRIPES,
                f"model.stripes is null, or a count up to {_MOST_STRIPES} for each of the "
                "backbone's four stages, such as [0,4,4,0]. One must be above 0.",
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


class Details(NamedTuple):
    """What an encoder computes on the way to its features."""

    maps: Tensor | None  # (batch, channels, h, w) the deepest; None if the backbone pools itself
    pooled: Tensor  # (batch, dim) the neck's input
    unscaled: Tensor  # (batch, dim) the neck's output
    features: Tensor  # (batch, dim) the same at unit length


class Encoder(nn.Module):
    """RGB images (batch, 3, *size), standardised as for ImageNet → unit features (batch, dim).

    It runs in two parts. The prefix is the frozen start of the backbone, whose output for an image
    never changes; it may be empty. The suffix is all the rest.
    """

    stripes: dict[int, int]  # stage → its number of stripes. If empty, the final output is pooled.
    prefix_stages: int  # The number of stages in the prefix.
    eval_modules: list[str]  # The backbone's modules that stay in evaluation mode during training.
    # (2, 3, 1, 1): the factors and the offsets that turn ImageNet's standardisation into the
    # backbone's own, if that differs.
    correction: Tensor | None
    # (2 + axes, dim): a mean, a factor for each dimension, and then the axes to shrink. It is set
    # when training ends.
    whitening: Tensor | None
    training_prefix: Callable[[Tensor], Tensor] | None = None  # A faster form of `prefix`.

    def __init__(self, config: ModelConfig) -> None:
        super().__init__()
        self.config = config
        self.size = (config.size[0], config.size[1])
        self.register_buffer("correction", _correction(config), persistent=False)
        self.register_buffer("whitening", None)
        try:
            self._build_backbone()
            self._cut_to_stripes()
            self._freeze()
            # A trial image shows what the backbone gives, and so how wide the neck must be.
            self.eval()
            with torch.no_grad():
                outputs = self._outputs(self.prefix(torch.zeros(1, 3, *self.size)))
        except (RuntimeError, AssertionError) as error:
            raise UserError(
                f"model.backbone={config.backbone} does not take images of {config.size}: {error}. "
                "Set model.size to a size that it takes."
            ) from error
        uses_gem = config.pooling == "gem" and outputs[0].maps is not None
        self.power = nn.Parameter(torch.tensor([_INITIAL_GEM_POWER])) if uses_gem else None
        self.dim = self._pooled(outputs).shape[1]
        self.channels = None if outputs[-1].maps is None else outputs[-1].maps.shape[1]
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
        self.stages = stages_of(self.backbone)

    def _cut_to_stripes(self) -> None:
        """Choose the stages that are pooled, and drop those that follow them."""
        counts = self.config.stripes or []
        self.stripes = {stage: count for stage, count in enumerate(counts, 1) if count}
        if self.stripes:
            deepest = max(self.stripes)
            self.stages.require_stage(deepest)
            self.backbone = self.stages.cut(self.backbone, deepest)
        elif self.stages.isotropic and self.config.pooling != "token":
            # A transformer's final output is not a map, so take its last stage's as one stripe.
            self.stripes = {LAST_STAGE: 1}

    def _freeze(self) -> None:
        """Stop the first stages from learning, and choose the prefix."""
        self.eval_modules, self.prefix_stages = [], 0
        frozen = self.config.frozen
        if not frozen:
            return
        self.stages.require_stage(frozen)
        require(
            frozen <= max(self.stripes, default=LAST_STAGE),
            f"model.frozen={frozen} names a stage that model.stripes leaves out. Lower it.",
        )
        for name in self.stages.parameters_up_to(self.backbone, frozen):
            self.backbone.get_parameter(name).requires_grad_(False)
        if self.config.freeze_statistics:
            self.eval_modules = _frozen_modules(self.backbone)
            if self.stages.can_split:
                # The prefix hands on one tensor, so it ends no later than the first pooled stage.
                first_pooled = min(self.stripes, default=LAST_STAGE)
                self.prefix_stages = min(frozen, first_pooled)

    @property
    def device(self) -> torch.device:
        return self.neck.weight.device

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for name in self.eval_modules:
            self.backbone.get_submodule(name).eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        """The features that training and the memory use."""
        return self.suffix(self.prefix(images))

    def details(self, images: Tensor) -> Details:
        """As `forward`, for a method that needs more than the features."""
        outputs = self._outputs(self.prefix(images))
        pooled = self._pooled(outputs)
        unscaled = self.neck(pooled)
        return Details(outputs[-1].maps, pooled, unscaled, unit(unscaled))

    def embed(self, images: Tensor) -> Tensor:
        """The features for retrieval: after the neck or before it, as `model.feature` says."""
        features = self(images) if self.config.feature == "neck" else unit(self.pool(images))
        if self.whitening is None:
            return features
        # The constants keep two dimensions, or OpenCV 4 would broadcast them along the batch.
        features = (features - self.whitening[:1]) * self.whitening[1:2]
        axes = self.whitening[2:]
        return unit(features - features @ axes.T @ axes)

    def pool(self, images: Tensor) -> Tensor:
        """(batch, dim): the neck's input, which is not of unit length."""
        return self._pooled(self._outputs(self.prefix(images)))

    def prefix(self, images: Tensor) -> Tensor:
        """The output of the prefix's stages. Without any, it is the backbone's input."""
        if self.training and self.training_prefix:
            return self.training_prefix(images)
        if self.correction is not None:
            factor, offset = self.correction[0], self.correction[1]
            images = torch.addcmul(offset, images, factor)
        if not self.prefix_stages:
            return images
        return self.stages.run_prefix(self.backbone, images, self.prefix_stages)

    def suffix(self, hidden: Tensor) -> Tensor:
        """(batch, dim) unit features, from the output of `prefix`."""
        return unit(self.neck(self._pooled(self._outputs(hidden))))

    def _outputs(self, hidden: Tensor) -> list[Output]:
        """Run the rest of the backbone, and give the outputs that are pooled."""
        if not self.stripes:
            return [self.stages.final_output(self.backbone, hidden, self.prefix_stages)]
        return self.stages.stage_outputs(
            self.backbone, hidden, self.prefix_stages, list(self.stripes)
        )

    def _pooled(self, outputs: list[Output]) -> Tensor:
        """(batch, dim): each output's stripes in turn, then the last one's vector if it has one."""
        counts = list(self.stripes.values()) if self.stripes else [1]
        parts = [
            pool_stripes(output.maps, count, self.power)
            for output, count in zip(outputs, counts, strict=True)
            if output.maps is not None
        ]
        vector = outputs[-1].vector
        if vector is not None:
            parts.append(vector.float())
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0]


def _correction(config: ModelConfig) -> Tensor | None:
    """The value of `Encoder.correction`."""
    own_mean, own_std = config.mean or IMAGENET_MEAN, config.std or IMAGENET_STD
    if own_mean == IMAGENET_MEAN and own_std == IMAGENET_STD:
        return None
    factor = torch.tensor(IMAGENET_STD) / torch.tensor(own_std)
    offset = (torch.tensor(IMAGENET_MEAN) - torch.tensor(own_mean)) / torch.tensor(own_std)
    return torch.stack([factor, offset]).view(2, 3, 1, 1)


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
    """(rows, dim) float32 features of `load(rows)`, computed `batch_size` rows at a time.

    `advance` is told the size of each finished batch, and may raise to stop the pass.
    """
    table = torch.empty(0)
    padded_size = min(batch_size, len(rows))
    for start in range(0, len(rows), batch_size):
        batch = rows[start : start + batch_size]
        # The last batch is padded with repeats, since cuDNN plans afresh for each new shape.
        images = load(np.resize(batch, padded_size))
        with autocast(images.device, precision):
            features = model(images)[: len(batch)]
        if start == 0:  # Only now are the width and the device known.
            table = features.new_empty((len(rows), features.shape[1]), dtype=torch.float32)
        table[start : start + len(batch)] = features
        advance(len(batch))
    return table
