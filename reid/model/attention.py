"""Attention as plain matrix products, for CPUs that train in bf16.

On those, the backward pass of torch's fused attention kernel takes about ten times as long as that
of the plain products. The fused forward pass is faster, so evaluation keeps using it.
"""

from typing import Any

from torch import nn


def unfuse_attention(model: nn.Module) -> None:
    """Make timm's attention layers use plain products in training. Only the rounding changes."""
    for layer in model.modules():
        if getattr(layer, "fused_attn", False):
            layer.register_forward_pre_hook(_choose_kernel)


def _choose_kernel(layer: Any, inputs: object) -> None:
    layer.fused_attn = not layer.training
