"""A preset's choices for one backbone, such as stripes for ResNet-50. They suit ImageNet's weights.

Weights that were trained to re-identify expect the layers that they were trained with, and random
ones must not be frozen.
"""

from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

IMAGENET_CLASSES = 1000
IMAGENET_NAMES = ("timm/", "microsoft/resnet-")  # How such names on Hugging Face begin.


def choices_for_backbone(config: dict[str, Any]) -> dict[str, Any]:
    """The settings that the preset chose for the configured backbone, by their full keys."""
    backbones = config["presets"][config["preset"]].get("backbones") or {}
    choices = backbones.get(str(config["model"]["backbone"])) or {}
    return {f"{'optim' if key == 'lr' else 'model'}.{key}": v for key, v in choices.items()}


def drop_unsuited_choices(composed: DictConfig) -> None:
    """Take them out before any setting reads them, unless the weights are ImageNet's."""
    preset, backbone, weights = (
        OmegaConf.select(composed, key) for key in ("preset", "model.backbone", "model.weights")
    )
    key = f"presets.{preset}.backbones.{backbone}"
    if isinstance(OmegaConf.select(composed, key), DictConfig) and not _from_imagenet(weights):
        OmegaConf.update(composed, key, None, merge=False)


def _from_imagenet(weights: object) -> bool:
    """Known by their name, or in a file by ImageNet's classifier and no neck."""
    path = Path(str(weights)).expanduser()
    if weights == "pretrained":
        return True
    if not path.is_file():
        return not path.exists() and str(weights).startswith(IMAGENET_NAMES)

    # Commands start before torch loads.
    from reid.model.checkpoint_files import read_weights
    from reid.model.foreign import translate

    tensors = translate(read_weights(path).tensors)
    classifies = any(tensor.shape[:1] == (IMAGENET_CLASSES,) for tensor in tensors.values())
    return classifies and "neck.weight" not in tensors
