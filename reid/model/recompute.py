"""Activation checkpointing: less memory, for a second forward pass through each block."""

import functools
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from reid.support.errors import require


def recompute_activations(backbone: nn.Module) -> None:
    """Keep only each block's input for the backward pass. The state dict's names do not change."""
    stages = [child for child in backbone.children() if isinstance(child, nn.Sequential)]
    blocks: list[Any] = [block for stage in stages for block in stage if list(block.children())]
    require(blocks, "train.recompute=true finds no blocks in this backbone. Use train.accumulate.")
    for block in blocks:
        block.__class__ = _recomputed(block.__class__)


@functools.cache
def _recomputed(kind: Any) -> type:
    def forward(self: nn.Module, *inputs: Any) -> Any:
        if not torch.is_grad_enabled():
            return kind.forward(self, *inputs)
        return checkpoint(kind.forward, self, *inputs, use_reentrant=False)

    return type(kind.__name__, (kind,), {"forward": forward})
