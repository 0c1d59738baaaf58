"""A copy of an encoder that only encodes: BatchNorm folded into convolutions, weights cast once."""

import copy
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_weights

from reid.model.batchnorm import norm_layers, stop_groups
from reid.model.encoder import Encoder
from reid.model.probing import conv_norm_pairs, outputs_agree, probe_image
from reid.model.winograd import use_fixed_winograd
from reid.support.devices import CPU

# A new BatchNorm changes nothing, which would hide a wrong fold. So folds are tried with these
# values, which are arbitrary.
_TRIAL_NORM = {"weight": 0.7, "bias": 0.1, "running_mean": -0.1}


class _Fold(NamedTuple):
    """The names of a convolution and of the BatchNorm that is folded into it."""

    conv: str
    norm: str
    eps: float


class FoldedEncoder:
    """`encoder` computes what the original does in evaluation, once `load` has given it weights."""

    def __init__(self, original: Encoder, device: torch.device, precision: torch.dtype) -> None:
        plain = copy.deepcopy(original).to(CPU).eval().requires_grad_(False)
        stop_groups(plain)
        self.encoder, self._folds = _fold_if_output_is_kept(plain)
        for layer in castable_layers(self.encoder).values():
            layer.to(precision)
        self.encoder.to(device)
        self._uses_winograd = device.type == "cpu" and precision == torch.float32

    @torch.no_grad()
    def load(self, weights: Mapping[str, Tensor]) -> None:
        """Take the weights of a state dict of the original."""
        _load_folded(self.encoder, self._folds, weights)
        if self._uses_winograd:
            use_fixed_winograd(self.encoder)


class FoldedModule:
    """The same for any module: `module` is a copy in which each encoder is a folded one."""

    def __init__(self, original: nn.Module, device: torch.device, precision: torch.dtype) -> None:
        encoders = {name: one for name, one in original.named_modules() if isinstance(one, Encoder)}
        self._folded = {name: FoldedEncoder(e, device, precision) for name, e in encoders.items()}
        # `deepcopy` takes these for copies that it has made already.
        copies = {id(encoders[name]): folded.encoder for name, folded in self._folded.items()}
        self.module = copy.deepcopy(original, copies).to(device).eval().requires_grad_(False)
        stop_groups(self.module)

    def load(self, weights: Mapping[str, Tensor]) -> None:
        """Take the weights of a state dict of the original."""
        self.module.load_state_dict(weights, strict=False)  # Folded norms are missing from it.
        for name, folded in self._folded.items():
            prefix = f"{name}." if name else ""
            own = {key: one for key, one in weights.items() if key.startswith(prefix)}
            folded.load({key.removeprefix(prefix): one for key, one in own.items()})


@torch.no_grad()
def _fold_if_output_is_kept(plain: Encoder) -> tuple[Encoder, list[_Fold]]:
    """A folded copy and its folds, or `plain` and none. Either needs its weights loaded again.

    Folding is wrong where something besides the norm reads a convolution's output. Only a trial
    shows whether a backbone does that.
    """
    for norm in norm_layers(plain).values():
        for name, value in _TRIAL_NORM.items():
            tensor = getattr(norm, name)
            if tensor is not None:
                tensor.fill_(value)
    probe = probe_image(plain.size)
    folded = copy.deepcopy(plain)
    folds = _remove_norms(folded, conv_norm_pairs(plain, probe))
    _load_folded(folded, folds, plain.state_dict())
    if outputs_agree(folded.pool(probe), plain.pool(probe)):
        return folded, folds
    return plain, []


def _remove_norms(encoder: Encoder, pairs: Mapping[str, str]) -> list[_Fold]:
    """Take out each norm that can be folded, and give its convolution a bias."""
    folds = []
    for conv_name, norm_name in pairs.items():
        conv = encoder.get_submodule(conv_name)
        norm: Any = encoder.get_submodule(norm_name)
        # A subclass may compute something else, so the types must be exactly these.
        if type(conv) is nn.Conv2d and type(norm) in (nn.BatchNorm2d, BatchNormAct2d):
            folds.append(_Fold(conv_name, norm_name, norm.eps))
            conv.bias = nn.Parameter(torch.zeros(conv.out_channels), requires_grad=False)
            # timm's BatchNormAct2d ends in an activation, which must stay.
            encoder.set_submodule(norm_name, getattr(norm, "act", nn.Identity()))
    return folds


def _load_folded(encoder: Encoder, folds: list[_Fold], original: Mapping[str, Tensor]) -> None:
    """Give an encoder that has these folds the weights of one that has none."""
    weights = dict(original)
    for conv, norm, eps in folds:
        weights[f"{conv}.weight"], weights[f"{conv}.bias"] = fuse_conv_bn_weights(
            conv_w=original[f"{conv}.weight"],
            conv_b=original.get(f"{conv}.bias"),
            bn_rm=original[f"{norm}.running_mean"],
            bn_rv=original[f"{norm}.running_var"],
            bn_eps=eps,
            bn_w=original.get(f"{norm}.weight"),
            bn_b=original.get(f"{norm}.bias"),
        )
    for name, tensor in encoder.state_dict().items():
        tensor.copy_(weights[name])


def fastest_form(encoder: Encoder, precision: torch.dtype = torch.float32) -> Encoder:
    """The encoder for one pass over many images: a folded copy on a CPU, and elsewhere itself.

    A GPU would finish the pass in about the time that folding takes.
    """
    if encoder.device.type != "cpu":
        return encoder
    folded = FoldedEncoder(encoder, encoder.device, precision)
    folded.load(encoder.state_dict())
    return folded.encoder


def fold_frozen_prefix(encoder: Encoder, precision: torch.dtype) -> None:
    """Let training run the frozen start of the encoder as a folded copy, since it never changes."""
    if not encoder.prefix_stages:
        return
    folded = FoldedEncoder(encoder, encoder.device, precision)
    prefix_only = folded.encoder
    # Drop the later stages before loading, or their weights and Winograd filters would be kept.
    prefix_only.backbone = prefix_only.stages.cut(prefix_only.backbone, prefix_only.prefix_stages)
    folded.load(encoder.state_dict())
    # A copy of the encoder shares this function. A bound method would be copied with its weights.
    encoder.training_prefix = lambda images: prefix_only.prefix(images)


def castable_layers(encoder: Encoder) -> dict[str, nn.Module]:
    """The layers whose weights autocast would cast to 16 bits at every call."""
    layers = encoder.backbone.named_modules(prefix="backbone")
    return {name: layer for name, layer in layers if type(layer) in (nn.Conv2d, nn.Linear)}
