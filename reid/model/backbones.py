"""Backbones from timm, from torchvision and of our own, without their classifiers."""

from collections import OrderedDict
from typing import Any

import timm
import torchvision
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from reid.model.ibn import IBN_RESNETS, add_instance_norms
from reid.model.osnet import OSNETS, OSNet
from reid.support.errors import UserError, require

TORCHVISION = "torchvision/"
STAGES = ("layer1", "layer2", "layer3", "layer4")  # A ResNet's, in timm and in torchvision.
# Stage widths, for the demo and for stored test files. Go no narrower: on a CPU, the backward pass
# of a strided 1×1 convolution with four channels corrupts the heap in channels-last layout.
_TOYS = {"tiny": (16, 32, 64, 128), "micro": (16, 16, 16, 16)}


def create_backbone(
    name: str,
    size: tuple[int, int],
    last_stride: int,
    *,
    own_pooling: bool = False,
    drop_path: float = 0.0,
    ceil_pool: bool = False,
) -> nn.Module:
    """Untrained. It gives (batch, channels, h, w), or (batch, channels) if it pools by itself."""
    options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
    backbone: Any
    if name in OSNETS or name.startswith(TORCHVISION):
        require(not drop_path, f"model.backbone={name} has no drop-path. Set model.drop_path=0.")
        backbone = OSNet(name) if name in OSNETS else _from_torchvision(name)
    elif widths := _TOYS.get(name):
        options |= {"global_pool": "", "channels": widths, "zero_init_last": False}
        backbone = ResNet(BasicBlock, (1, 1, 1, 1), 0, **options)
    elif name in IBN_RESNETS:
        backbone = add_instance_norms(_from_timm(IBN_RESNETS[name], size, own_pooling, options))
    else:
        backbone = _from_timm(name, size, own_pooling, options)
    if last_stride == 1 and isinstance(stage := getattr(backbone, "layer4", None), nn.Sequential):
        _remove_stride(stage[0])
    if ceil_pool and hasattr(backbone, STAGES[0]):
        backbone.maxpool = nn.MaxPool2d(3, 2, ceil_mode=True)
    return backbone


def _from_torchvision(name: str) -> nn.Module:
    known = torchvision.models.list_models(torchvision.models, include="*resne*t*")
    require(
        name.removeprefix(TORCHVISION) in known,
        f"model.backbone={name} is not one of torchvision's ResNets: {', '.join(known)}.",
    )
    whole = torchvision.models.get_model(name.removeprefix(TORCHVISION))
    return nn.Sequential(OrderedDict(list(whole.named_children())[:-2]))


def _from_timm(name: str, size: tuple[int, int], own_pooling: bool, options: dict[str, Any]) -> Any:
    require(
        ":" not in name and timm.is_model(name),
        f"model.backbone={name} is not known. Use a timm name such as resnet50, "
        f"torchvision/resnet50, or one of {', '.join([*IBN_RESNETS, *OSNETS])}; weights from a hub "
        "or a file go in model.weights.",
    )
    if getattr(timm_config(name), "fixed_input_size", False):
        options = {**options, "img_size": size}
    backbone: Any = timm.create_model(name, num_classes=0, **options)
    if hasattr(backbone, "reset_classifier") and not own_pooling:
        backbone.reset_classifier(0, "")
    return backbone


def timm_config(name: str) -> Any:
    """timm's record of a model's usual weights and input, or None if it has none."""
    try:
        return timm.get_pretrained_cfg(name)
    except RuntimeError as error:
        raise UserError(f"{name}: {error} Leave out the part after the dot.") from error


def _remove_stride(block: nn.Module) -> None:
    for name, layer in list(block.named_modules()):
        if isinstance(layer, nn.Conv2d):
            layer.stride = (1, 1)
        elif getattr(layer, "stride", 1) in (2, (2, 2)) and name and not list(layer.children()):
            block.set_submodule(name, nn.Identity())  # A pooling or blurring layer.
