"""What looks tell: how alike strangers are, what a nat is worth, and which pairs are sure."""

import math
from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor

from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import mutual

SURE_DEPTH = 4  # Looks are sure of images that are among each other's first so many. By hand.
_SAMPLE = 256  # The images whose pairs stand for all.
MAD_TO_DEVIATION = 1.48  # A normal's standard deviation, over its median absolute deviation.
_HIGHEST_LEVEL = 0.999  # Where all the images are copies of one, they are still no strangers.
_NEAREST_END = NormalDist().cdf(-1)  # In a small set, lists count as ending one deviation out.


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
        return cls(level, MAD_TO_DEVIATION * spread / (1 - level))

    def excess(self, similarities: Tensor) -> Tensor:
        """Similarities on a scale from 0 at the strangers' level to 1 for a copy."""
        return (similarities - self.level) / (1 - self.level)


def worth_of_a_nat(features: Tensor, depth: int) -> float:
    """The similarity that makes a pair e times likelier to be one individual.

    Pairs are in doubt near the ends of the lists, which are `depth` long. There, z deviations above
    the strangers' mean, a normal density falls e times in 1/z of a deviation.
    """
    strangers = Strangers.of(features)
    z = -NormalDist().inv_cdf(min(depth / len(features), _NEAREST_END))
    return strangers.deviation * (1 - strangers.level) / z


def sure_pairs(lists: Neighbours, depth: int) -> Tensor:
    """(2, pairs): the images that are among each other's first `depth`, given both ways."""
    first = lists.indices[:, :depth].contiguous()
    rows, places = mutual(first).nonzero(as_tuple=True)
    return torch.stack([rows, first[rows, places]])
