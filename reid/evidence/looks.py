"""What the features' own neighbour lists tell: how strong looks are, and what they are sure of."""

import math

import torch
from torch import Tensor

from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import mutual


def usual_strength(best: Tensor) -> float:
    """What the usual image's best match says, from each image's highest similarity (N,).

    It is the information that two normal numbers with this correlation share, in nats.
    """
    similarity = min(max(float(best.median()), 0), 0.999)
    return -math.log(1 - similarity**2) / 2


def worth_of_a_nat(lists: Neighbours) -> float:
    """The similarity that makes a pair e times likelier to be one individual.

    The ends of the lists are strangers. Twice as many of them reach the end's similarity as the
    middle's, so that fall is worth ln 2 nats.
    """
    lengths = (lists.indices >= 0).sum(1, keepdim=True)
    end, middle = ((lengths // part - 1).clamp(min=0) for part in (1, 2))
    falls = lists.similarities.gather(1, middle) - lists.similarities.gather(1, end)
    return float(falls.nan_to_num(0).median()) / math.log(2)


def sure_pairs(lists: Neighbours, depth: int) -> Tensor:
    """(2, pairs): the images that are among each other's first `depth`, given both ways."""
    first = lists.indices[:, :depth].contiguous()
    rows, places = mutual(first).nonzero(as_tuple=True)
    return torch.stack([rows, first[rows, places]])
