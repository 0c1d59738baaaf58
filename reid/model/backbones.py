"""Backbones from timm and torchvision, without their classifiers."""

from collections import OrderedDict

import timm
import torchvision
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from reid.support.errors import require

TORCHVISION = "torchvision/"
STAGES = ("layer1", "layer2", "layer3", "layer4")  # A ResNet's, in timm and in torchvision.
# Stage widths, for the demo and for stored test files. Go no narrower: on a CPU, the backward pass
# of a strided 1×1 convolution with four channels corrupts the heap in channels-last layout.
_TOYS = {"tiny": (16, 32, 64, 128), "micro": (16, 16, 16, 16)}


def create_backbone(name: str, size: tuple[int, int], last_stride: int) -> nn.Module:
    """Untrained. It gives (batch, channels, h, w), or (batch, channels) if it pools by itself."""
    backbone: nn.Module
    if widths := _TOYS.get(name):
        backbone = ResNet(
            BasicBlock, (1, 1, 1, 1), 0, global_pool="", channels=widths, zero_init_last=False
        )
    elif name.startswith(TORCHVISION):
        known = torchvision.models.list_models(torchvision.models, include="*resne*t*")
        require(
            name.removeprefix(TORCHVISION) in known,
            f"model.backbone={name} is not one of torchvision's ResNets: {', '.join(known)}.",
        )
        whole = torchvision.models.get_model(name.removeprefix(TORCHVISION))
        backbone = nn.Sequential(OrderedDict(list(whole.named_children())[:-2]))
    else:
        require(
            ":" not in name and timm.is_model(name),
            f"model.backbone={name} is not known. Use a timm name such as resnet50, or "
            "torchvision/resnet50; weights from a hub or a file go in model.weights.",
        )
        extra = {"img_size": size} if name.startswith(("vit_", "deit")) else {}
        backbone = timm.create_model(name, num_classes=0, **extra)
        if hasattr(backbone, "reset_classifier") and not extra:
            backbone.reset_classifier(0, "")  # type: ignore[operator]
    if last_stride == 1 and isinstance(stage := getattr(backbone, "layer4", None), nn.Sequential):
        _remove_stride(stage[0])
    return backbone


def first_stages(backbone: nn.Module, last: str) -> nn.Sequential:
    """A ResNet's stem and its stages up to `last`, under their own names."""
    layers = OrderedDict(backbone.named_children())
    require(
        isinstance(backbone, ResNet | nn.Sequential) and last in layers,
        f"model.stripes and model.frozen count a ResNet's stages, and this backbone has no {last}. "
        "Set model.stripes=null and model.frozen=0.",
    )
    return nn.Sequential(OrderedDict(list(layers.items())[: list(layers).index(last) + 1]))


def _remove_stride(block: nn.Module) -> None:
    for name, layer in list(block.named_modules()):
        if isinstance(layer, nn.Conv2d):
            layer.stride = (1, 1)
        elif getattr(layer, "stride", 1) in (2, (2, 2)) and name and not list(layer.children()):
            block.set_submodule(name, nn.Identity())  # A pooling or blurring layer.
