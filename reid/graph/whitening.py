"""Whitening: shrinking the few directions along which features vary most.

In an encoder that has seen little of the subject, those are pose, light and background. They
drown out the many faint directions that tell individuals apart.
"""

import torch
from torch import Tensor

from reid.neighbours.axes import main_axes
from reid.neighbours.sparse import row_blocks
from reid.support.devices import upload
from reid.support.seeds import generator

RANK = 256  # The directions that are shrunk. Fainter ones hardly would be.
SAMPLE = 8192


def shrinking_axes(spread: Tensor, damping: float) -> Tensor:
    """(RANK, d) rows A, such that x − (x·Aᵀ)·A whitens rows that vary as those of `spread` do.

    A direction of variance v is scaled by √(t / (v + t)), where t is `damping` times the mean.
    """
    spread = spread[:: -(-len(spread) // SAMPLE)]
    width = spread.shape[1]
    start = generator(0, "whitening").standard_normal((width, min(RANK, *spread.shape)))
    basis = main_axes(spread, upload(start.astype("float32"), spread.device), 3)
    inside = (spread @ basis).double()
    variances, turn = torch.linalg.eigh(inside.T @ inside)
    floor = damping * spread.square().sum() / width + 1e-12
    kept = (floor / (variances.clamp(min=0) + floor)).sqrt()
    axes = (turn * (1 - kept).sqrt()).float().T @ basis.T
    return torch.cat([axes, axes.new_zeros((RANK - len(axes), width))])


def whiten(rows: Tensor, damping: float) -> None:
    """Whiten centred rows in place, and bring each back to unit length."""
    axes = shrinking_axes(rows, damping)
    for block in row_blocks(len(rows), rows.shape[1]):
        part = torch.addmm(rows[block], rows[block] @ axes.T, axes, alpha=-1)
        torch.div(part, part.norm(dim=1, keepdim=True).clamp(min=1e-12), out=rows[block])
