"""A side for every image, so that one of unknown side cannot bridge two sides in a graph."""

import torch
from torch import Tensor

from reid.neighbours.search import Search


def assumed_sides(features: Tensor, listed: Tensor, search: Search) -> Tensor:
    """(N,) the `listed` sides, and for each −1 the side of the nearest image that has one."""
    is_unknown = listed < 0
    if not is_unknown.any():
        return listed
    nearest_known = search.across(features, is_unknown.long(), 1).indices[:, 0]
    return torch.where(is_unknown, listed[nearest_known].clamp(min=0), listed)
