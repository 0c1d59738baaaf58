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
RESNET_STAGES = ("layer1", "layer2", "layer3", "layer4")  # As timm and torchvision name them.
# The stages' widths in two toy ResNets, for the demo and for stored test files. Go no narrower: on
# a CPU, the backward pass of a strided 1×1 convolution with four channels corrupts the heap in
# channels-last layout.
_TOY_WIDTHS = {"tiny": (16, 32, 64, 128), "micro": (16, 16, 16, 16)}


def create_backbone(
    name: str,
    size: tuple[int, int],
    last_stride: int,
    *,
    own_pooling: bool = False,
    drop_path: float = 0.0,
    ceil_pool: bool = False,
) -> nn.Module:
    """An untrained backbone for images of `size`, which is (height, width).

    It gives (batch, channels, h, w), or (batch, channels) if it pools by itself. `own_pooling`
    keeps a timm model's pooling, and `ceil_pool` gives a ResNet the max-pool of fast-reid's.
    """
    options: dict[str, Any] = {"drop_path_rate": drop_path} if drop_path else {}
    backbone: Any
    if name in OSNETS or name.startswith(TORCHVISION):
        require(not drop_path, f"model.backbone={name} has no drop-path. Set model.drop_path=0.")
        backbone = OSNet(name) if name in OSNETS else _from_torchvision(name)
    elif name in _TOY_WIDTHS:
        backbone = _toy_resnet(_TOY_WIDTHS[name], options)
    elif name in IBN_RESNETS:
        backbone = add_instance_norms(_from_timm(IBN_RESNETS[name], size, own_pooling, options))
    else:
        backbone = _from_timm(name, size, own_pooling, options)

    last_stage = getattr(backbone, RESNET_STAGES[-1], None)
    if last_stride == 1 and isinstance(last_stage, nn.Sequential):
        _remove_stride(last_stage[0])
    if ceil_pool and hasattr(backbone, RESNET_STAGES[0]):
        backbone.maxpool = nn.MaxPool2d(3, 2, ceil_mode=True)
    return backbone


def _toy_resnet(widths: tuple[int, ...], options: dict[str, Any]) -> nn.Module:
    return ResNet(
        BasicBlock,
        layers=(1, 1, 1, 1),
        num_classes=0,
        global_pool="",
        channels=widths,
        zero_init_last=False,
        **options,
    )


def _from_torchvision(name: str) -> nn.Module:
    known = torchvision.models.list_models(torchvision.models, include="*resne*t*")
    require(
        name.removeprefix(TORCHVISION) in known,
        f"model.backbone={name} is not one of torchvision's ResNets: {', '.join(known)}.",
    )
    resnet = torchvision.models.get_model(name.removeprefix(TORCHVISION))
    *layers, _pooling, _classifier = resnet.named_children()
    return nn.Sequential(OrderedDict(layers))


def _from_timm(name: str, size: tuple[int, int], own_pooling: bool, options: dict[str, Any]) -> Any:
    # With a colon, as in `hf-hub:NAME`, timm would fetch the architecture from a hub.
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
        backbone.reset_classifier(0, "")  # No classes, and no pooling.
    return backbone


def timm_config(name: str) -> Any:
    """timm's record of a model's usual weights and input, or None if it has none."""
    try:
        return timm.get_pretrained_cfg(name)
    except RuntimeError as error:  # The part after the dot names weights that timm does not know.
        raise UserError(f"{name}: {error} Leave out the part after the dot.") from error


def _remove_stride(block: nn.Module) -> None:
    """Make a block keep the size of its input, whether it halved it by convolving or by pooling."""
    for name, layer in list(block.named_modules()):
        is_inner_leaf = layer is not block and not list(layer.children())
        if isinstance(layer, nn.Conv2d):
            layer.stride = (1, 1)
        elif is_inner_leaf and getattr(layer, "stride", 1) in (2, (2, 2)):
            block.set_submodule(name, nn.Identity())  # It was a pooling or a blurring layer.
