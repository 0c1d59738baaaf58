"""Attention as plain matrix products, for CPUs that train in bf16.

There, the backward pass of torch's fused kernel takes about ten times as long as the products'.
Its forward pass is the faster, so evaluation keeps it.
"""

from typing import Any

from torch import nn


def unfuse_attention(model: nn.Module) -> None:
    """Switch timm's attention layers while they train. Results stay the same, to rounding."""
    for layer in model.modules():
        if getattr(layer, "fused_attn", False):
            layer.register_forward_pre_hook(_choose_kernel)


def _choose_kernel(layer: Any, inputs: object) -> None:
    layer.fused_attn = not layer.training
