"""What the tests of the model share."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import nn

from tests.helpers import settings_of


def config(**changes):
    """The toy model's settings, with these changes."""
    return dataclasses.replace(settings_of().model, **changes)


def images(count=8, size=(64, 32)):
    """Noise that is the same at every call."""
    return torch.randn(count, 3, *size, generator=torch.Generator().manual_seed(0))


class ConvolutionReadTwice(nn.Sequential):
    """A convolution and a BatchNorm, with a shortcut around the norm alone."""

    def __init__(self, inputs, outputs, size):
        super().__init__(nn.Conv2d(inputs, outputs, size), nn.BatchNorm2d(outputs))

    def forward(self, x):
        convolution, norm = self
        x = convolution(x)
        return x + norm(x)


class Library(NamedTuple):
    """How another library saves an encoder."""

    wrapper: str  # The key of the state dict in its file.
    rename: Callable[[str], str]  # From our name for a tensor to its own.


def _as_torchreid(name):
    return name.replace("backbone.", "module.")


def _as_fast_reid(name):
    return name.replace("neck.", "heads.bottleneck.0.").replace("power", "heads.pool_layer.p")


def _as_gsmlp(name):
    return name.replace("backbone.", "base.").replace("neck.", "feat_bn.")


def _as_cluster_contrast(name):
    """It keeps the backbone in a Sequential, whose places 2 and 3 have no weights."""
    places = {"conv1": 0, "bn1": 1, "layer1": 4, "layer2": 5, "layer3": 6, "layer4": 7}
    for part, place in places.items():
        name = name.replace(f"backbone.{part}.", f"module.base.{place}.")
    return name.replace("neck.", "module.feat_bn.").replace("power", "module.gap.p")


LIBRARIES = {
    "torchreid": Library("state_dict", _as_torchreid),
    "fast-reid": Library("model", _as_fast_reid),
    "GSMLP-SMLC": Library("state_dict", _as_gsmlp),
    "Cluster Contrast": Library("state_dict", _as_cluster_contrast),
}
