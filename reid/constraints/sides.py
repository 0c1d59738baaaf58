"""Which looks may be compared. A side is a code from 0, or −1 where it is unknown."""

import torch
from torch import Tensor

from reid.neighbours.sparse import renumber


def comparable(a: Tensor, b: Tensor) -> Tensor:
    """For two tensors of sides that broadcast. An unknown side may be any."""
    return (a == b) | (a < 0) | (b < 0)


def split_by_side(labels: Tensor, sides: Tensor) -> Tensor:
    """(N,) a label from 0 for each side of each label. −1 stays −1."""
    keys = labels * (sides.max() + 2) + sides + 1
    return renumber(torch.where(labels < 0, -1, keys))
