"""Data in which each individual has two images, such as one at each end of a road.

Jaccard lists are longer than such a group, so they would gather look-alikes instead.
"""

import torch
from torch import Tensor

from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import Sparse, mutual

# Both numbers were chosen by hand.
DEPTH = 3  # The longer lists that the first neighbours are compared with.
MIN_IMAGES = 200  # With fewer, chance alone would often decide.


def come_in_pairs(across: Neighbours) -> bool:
    """Whether first neighbours in other cameras are mutual more often than the first three.

    Among look-alikes and in larger groups, the mutual share rises with the length of the lists. It
    falls only where the first neighbour is a match and the next are not.
    """
    lists = across.indices[:, :DEPTH]
    if len(lists) < MIN_IMAGES or lists.shape[1] < DEPTH:
        return False
    return bool(_mutual_share(lists[:, :1]) > _mutual_share(lists))


def mutual_nearest(nearest: Tensor) -> Sparse:
    """From each image's nearest other, (N, 1): the pairs that choose each other, each once."""
    own = torch.arange(len(nearest), device=nearest.device)
    rows = own[mutual(nearest)[:, 0] & (own < nearest[:, 0])]
    return Sparse(rows, nearest[rows, 0], torch.zeros(len(rows), device=own.device), len(own))


def _mutual_share(lists: Tensor) -> Tensor:
    return mutual(lists).sum().double() / (lists >= 0).sum().clamp(min=1)
