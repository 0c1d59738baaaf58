"""The table behind `${recipe:NAME}` in conf/: defaults by subject, backbone family and scale.

The subject is `preset`, and the other two are `model.family` and `model.scale`.
"""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from omegaconf import DictConfig, OmegaConf

from reid.support.errors import one_of


@dataclass(frozen=True)
class Subject:
    """The settings that depend on what the images show. conf/train.yaml explains most.

    `presets.NAME.KEY=VALUE` changes one of these, and `+presets.NAME={…}` adds a subject.
    """

    size: list[int] = field(default_factory=lambda: [224, 224])  # [height, width]
    small_size: list[int] = field(default_factory=lambda: [96, 96])  # At the small scale.
    size_14: list[int] = field(default_factory=lambda: [224, 224])  # For patches of 14 pixels.
    stripes: int = 4  # At the small scale.
    flip: bool = False
    crop: float = 0.6
    rotation: float = 15
    jitter: float = 0
    colour: float = 0
    scenes: int = 0
    whiten_until: int | None = None  # The step at which whitening and colour turn to harm.
    marks_from: int = 80  # Pixels. Clothes and paint need far more than a coat's pattern does.
    upright: bool = True


_UPRIGHT = Subject(flip=True, crop=1.0, rotation=0, scenes=8, whiten_until=400, marks_from=256)
SUBJECTS = {
    "people": replace(
        _UPRIGHT, size=[256, 128], small_size=[128, 64], size_14=[224, 112], colour=0.6
    ),
    "vehicles": replace(_UPRIGHT, colour=0.3),
    "animals": Subject(jitter=0.6),  # Their two sides differ, and colour shows the background.
    "objects": Subject(jitter=0.3, colour=0.6),
    "overhead": Subject(stripes=1, rotation=180, jitter=0.4, upright=False),
}
# A published recipe keeps these, whatever the subject says.
PUBLISHED: dict[str, dict[str, Any]] = {
    "people": {"size": [256, 128], "flip": True},
    "vehicles": {"size": [224, 224], "flip": True},
}


@dataclass(frozen=True)
class Recipe:
    """The settings that depend on the backbone's family and the scale, too."""

    size: list[int]
    last_stride: int = 1
    stripes: list[int] | None = None
    frozen: int = 0
    pooling: str = "gem"
    optimiser: str = "adam"
    lr: float = 3.5e-4
    backbone_lr_scale: float = 1.0
    weight_decay: float = 5.0e-4
    warmup: float = 0.05


def recipe(name: str, subject: Subject, family: str, scale: str) -> Recipe:
    one_of("model.family", family, "convolutional", "transformer", "transformer_14")
    one_of("model.scale", scale, "full", "small", "demo", "published")
    if family == "convolutional":
        return _for_convolutions(subject, scale)
    return _for_transformers(name, subject, family == "transformer_14", scale)


def _for_convolutions(subject: Subject, scale: str) -> Recipe:
    if scale == "demo":
        return Recipe(size=[64, 32], lr=2.0e-3)
    if scale == "small":  # In a short run, the middle stages learn more than the last.
        stripes = [0, subject.stripes, subject.stripes, 0]
        return Recipe(subject.small_size, last_stride=2, stripes=stripes, frozen=1, lr=1.5e-3)
    return Recipe(subject.size)


def _for_transformers(name: str, subject: Subject, patches_of_14: bool, scale: str) -> Recipe:
    full = Recipe(
        size=subject.size_14 if patches_of_14 else subject.size,
        pooling="token",
        optimiser="adamw",
        backbone_lr_scale=0.15,
        weight_decay=0.05,
        warmup=0.1,
    )
    if scale != "small":
        return full
    # At the small scale the first blocks are frozen, and an image has about 35 patches.
    size = subject.small_size
    if patches_of_14:
        size = [112, 56] if name == "people" else [84, 84]
    small = replace(full, size=size, last_stride=2, frozen=1, backbone_lr_scale=0.4)
    n = subject.stripes
    if name == "people":
        return replace(small, stripes=[0, 0, 0, n], frozen=2)
    if name in ("animals", "objects"):  # The low rate keeps poor pseudo-labels from doing harm.
        return replace(small, stripes=[n, n, n, 0], backbone_lr_scale=0.1)
    return replace(small, stripes=[0, 0, n, 0])


def table() -> dict[str, Any]:
    """The subjects as settings."""
    return {"presets": {name: asdict(subject) for name, subject in SUBJECTS.items()}}


def for_dataset(values: DictConfig, *, _root_: DictConfig) -> Any:
    """`${for_dataset:{market:1,msmt:2}}`: a paper's value. Other datasets get Market-1501's."""
    return values.get(_root_.dataset.name, values["market"])


def look_up(key: str, *, _root_: DictConfig) -> Any:
    """The value of `${recipe:key}`. OmegaConf passes all of the settings as `_root_`."""
    name, model = _root_.preset, _root_.model
    one_of("preset", name, *_root_.presets)
    given: Any = OmegaConf.to_container(_root_.presets[name], resolve=True)
    if model.scale == "published":
        given |= PUBLISHED.get(name, {})
    for setting in given:
        one_of(f"presets.{name}.KEY", setting, *vars(Subject()))
    subject = Subject(**given)
    value = (asdict(subject) | asdict(recipe(name, subject, model.family, model.scale)))[key]
    return OmegaConf.create(value) if isinstance(value, list) else value  # `--resolve` needs that.
