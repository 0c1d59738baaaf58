"""What looks tell: how alike strangers are, what a nat is worth, and which pairs are sure."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import mutual

_SAMPLE = 256  # The images whose pairs stand for all.
_MAD_TO_DEVIATION = 1.48  # A normal's standard deviation, over its median absolute deviation.
_HIGHEST_LEVEL = 0.999  # Where all the images are copies of one, they are still no strangers.


class Strangers(NamedTuple):
    """How alike two images are by chance."""

    level: float  # What even the less alike pairs share. It is 0 for features that are centred.
    deviation: float  # Of the pairs' `excess`.

    @classmethod
    def of(cls, features: Tensor) -> "Strangers":
        sample = features[:: math.ceil(len(features) / _SAMPLE)]
        similarities = (sample @ sample.T).flatten().cpu()
        level = min(max(float(similarities.quantile(1 / 4)), 0), _HIGHEST_LEVEL)
        spread = float((similarities - similarities.median()).abs().median())
        return cls(level, _MAD_TO_DEVIATION * spread / (1 - level))

    def excess(self, similarities: Tensor) -> Tensor:
        """Similarities on a scale from 0 at the strangers' level to 1 for a copy."""
        return (similarities - self.level) / (1 - self.level)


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
