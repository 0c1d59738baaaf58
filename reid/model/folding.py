"""A copy of an encoder that only encodes: BatchNorm folded into convolutions, weights cast once."""

import copy
from collections.abc import Mapping

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from reid.model.batchnorm import conv_norm_pairs, norm_layers, probe_image, stop_groups
from reid.model.encoder import Encoder
from reid.model.winograd import use_fixed_winograd
from reid.support.devices import CPU


class FoldedEncoder:
    """`encoder` computes what the original does in evaluation, once `load` has given it weights."""

    def __init__(self, original: Encoder, device: torch.device, precision: torch.dtype) -> None:
        self.encoder = copy.deepcopy(original).to(CPU).eval().requires_grad_(False)
        stop_groups(self.encoder)
        self._folds: dict[str, tuple[str, float]] = {}  # convolution → (its norm, that one's eps)
        self._winograd = False  # Not while the folds are tried: `load` would keep stale filters.
        self._fold_what_keeps_the_function()
        for layer in castable_layers(self.encoder).values():
            layer.to(precision)
        self._winograd = device.type == "cpu" and precision == torch.float32
        self.encoder.to(device)

    @torch.no_grad()
    def load(self, weights: Mapping[str, Tensor]) -> None:
        """Take the weights of a state dict of the original."""
        weights = dict(weights)
        for conv, (norm, eps) in self._folds.items():
            mean, variance, scale, shift = (
                weights.get(f"{norm}.{name}")
                for name in ("running_mean", "running_var", "weight", "bias")
            )
            assert mean is not None and variance is not None
            filters, bias = weights[f"{conv}.weight"], weights.get(f"{conv}.bias")
            weights[f"{conv}.weight"], weights[f"{conv}.bias"] = fuse_conv_bn_weights(
                filters, bias, mean, variance, eps, scale, shift
            )
        for name, tensor in self.encoder.state_dict().items():
            tensor.copy_(weights[name])
        if self._winograd:
            use_fixed_winograd(self.encoder)

    @torch.no_grad()
    def _fold_what_keeps_the_function(self) -> None:
        """Folding is wrong where something else reads a convolution's output too, so try it."""
        plain, probe = self.encoder, probe_image(self.encoder.size)
        # A new norm changes nothing, which would hide a wrong fold.
        for layer in norm_layers(plain).values():
            for name, value in {"weight": 0.7, "bias": 0.1, "running_mean": -0.1}.items():
                if (tensor := getattr(layer, name)) is not None:
                    tensor.fill_(value)
        self.encoder = copy.deepcopy(plain)
        for conv_name, norm_name in conv_norm_pairs(plain, probe).items():
            conv, norm = (self.encoder.get_submodule(name) for name in (conv_name, norm_name))
            if type(conv) is nn.Conv2d and type(norm) in (nn.BatchNorm2d, BatchNormAct2d):
                self._folds[conv_name] = norm_name, norm.eps  # type: ignore[assignment]
                conv.bias = nn.Parameter(torch.zeros(conv.out_channels), requires_grad=False)
                self.encoder.set_submodule(norm_name, getattr(norm, "act", nn.Identity()))
        self.load(plain.state_dict())
        expected = plain.pool(probe)
        if not (self.encoder.pool(probe) - expected).norm() <= 1e-3 * expected.norm():
            self.encoder, self._folds = plain, {}


def fastest_form(encoder: Encoder, precision: torch.dtype = torch.float32) -> Encoder:
    """For one pass over many images: on a CPU a folded copy, and elsewhere the encoder itself.

    A GPU would finish the pass in about the time that folding takes.
    """
    if encoder.device.type != "cpu":
        return encoder
    folded = FoldedEncoder(encoder, encoder.device, precision)
    folded.load(encoder.state_dict())
    return folded.encoder


def fold_frozen_prefix(encoder: Encoder, precision: torch.dtype) -> None:
    """Let training run the frozen start of the encoder as a folded copy, since it never changes."""
    if encoder.split:
        folded = fastest_form(encoder, precision)
        # A function, unlike a method, is shared by the encoder's copies and is in no state dict.
        encoder.training_prefix = lambda images: folded.prefix(images)


def castable_layers(encoder: Encoder) -> dict[str, nn.Module]:
    """The layers whose weights autocast would cast to 16 bits at every call."""
    layers = encoder.backbone.named_modules(prefix="backbone")
    return {name: layer for name, layer in layers if type(layer) in (nn.Conv2d, nn.Linear)}
