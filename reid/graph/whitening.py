"""Whitening: shrinking the few directions along which features vary most.

In an encoder that has seen little of the subject, those are pose, light and background. They
drown out the many faint directions that tell individuals apart.
"""

import math

import torch
from torch import Tensor

from reid.neighbours.axes import main_axes
from reid.neighbours.sparse import row_blocks
from reid.support.devices import upload
from reid.support.seeds import generator

# These numbers were chosen by hand.
RANK = 256  # The directions that are shrunk. Fainter ones hardly would be.
SAMPLE = 8192  # The most rows that the directions are found from.
_ROUNDS = 3  # The rounds of subspace iteration.


def shrinking_axes(centred: Tensor, damping: float) -> Tensor:
    """(RANK, d) rows A, such that x − (x·Aᵀ)·A whitens rows that vary as those of `centred` do.

    A direction of variance v is scaled by √(t / (v + t)), where t is `damping` times the mean.
    """
    sample = centred[:: math.ceil(len(centred) / SAMPLE)]
    width = sample.shape[1]
    start = generator(0, "whitening").standard_normal((width, min(RANK, *sample.shape)))
    basis = main_axes(sample, upload(start.astype("float32"), sample.device), _ROUNDS)

    # The basis spans the strongest directions, and a small eigenproblem finds them within it.
    projected = (sample @ basis).double()
    variances, rotation = torch.linalg.eigh(projected.T @ projected)
    floor = damping * sample.square().sum() / width + 1e-12  # This is t.
    factors = (floor / (variances.clamp(min=0) + floor)).sqrt()
    axes = (rotation * (1 - factors).sqrt()).float().T @ basis.T
    return torch.cat([axes, axes.new_zeros((RANK - len(axes), width))])


def whiten(rows: Tensor, damping: float) -> None:
    """Whiten centred rows in place, and bring each back to unit length."""
    axes = shrinking_axes(rows, damping)
    for block in row_blocks(len(rows), rows.shape[1]):
        part = torch.addmm(rows[block], rows[block] @ axes.T, axes, alpha=-1)
        torch.div(part, part.norm(dim=1, keepdim=True).clamp(min=1e-12), out=rows[block])
