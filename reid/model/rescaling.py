"""Bringing pretrained convolutions to one scale, without changing what the backbone computes.

A BatchNorm cancels the scale of the convolution before it, but Adam's steps have a fixed size and
so move large filters less. timm's `a1` weights are about ten times the usual size, and hardly move
at the usual learning rate.
"""

import copy
from typing import Any

import torch
from torch import nn

from reid.model.batchnorm import norm_layers
from reid.model.probing import conv_norm_pairs, outputs_agree, probe_image


@torch.no_grad()
def rescale_convolutions(backbone: nn.Module, size: tuple[int, int]) -> nn.Module:
    """A copy whose filters before each BatchNorm have a root-mean-square norm of 1.

    If that would change the backbone's output, the backbone is returned as it came.
    """
    if not norm_layers(backbone):
        return backbone
    scaled = copy.deepcopy(backbone).eval()
    probe = probe_image(size)
    before = scaled(probe)
    for conv_name, norm_name in conv_norm_pairs(scaled, probe).items():
        _rescale_pair(scaled.get_submodule(conv_name), scaled.get_submodule(norm_name))
    if not outputs_agree(scaled(probe), before):
        return backbone
    return scaled.train(backbone.training)


def _rescale_pair(conv: Any, norm: Any) -> None:
    """Divide the convolution by its filters' norm, and fit the BatchNorm's statistics to that."""
    squared_norms = conv.weight.flatten(1).square().sum(1)
    scale = float(squared_norms.mean().sqrt())
    if scale == 0:
        return
    for parameter in conv.parameters():
        parameter /= scale
    if norm.running_mean is not None:
        norm.running_mean /= scale
    if norm.running_var is not None:
        norm.running_var /= scale**2
    norm.eps /= scale**2
