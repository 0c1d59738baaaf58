"""How long the neighbour lists should be, read from the data.

Lists that end where the individuals do are nearly all mutual. Longer ones take in strangers, who
seldom list an image back. Among mere look-alikes, the mutual share only rises with the length.
"""

import math

import torch
from torch import Tensor

LONGEST = 20  # The longest length that can be found.
DEPTH = 2 * LONGEST + 1  # The lists that show it.
LEAST_FALL = 0.03  # The mutual share must fall by this much. Chosen by hand.
_PROBES = 4096  # The images whose lists are looked at.


def fitting_length(lists: Tensor, candidates: float) -> int | None:
    """The length k from which the mutual share falls most by 2k + 1. None if it does not fall.

    `lists` are padded lists without the image itself, each chosen from so many `candidates`.
    """
    depth = min(lists.shape[1], len(lists) // 3, math.ceil(candidates) - 1)
    if depth < 3:
        return None
    shares = _mutual_shares(lists[:, :depth], candidates)
    falls = shares[: (depth - 1) // 2] - shares[2::2]
    # Short lists in a small set fall by chance, so each fall gives up half its standard error.
    errors = 0.5 / (len(lists) * torch.arange(1, len(falls) + 1, device=lists.device)).sqrt()
    fall, at = (falls - errors / 2).max(0)
    return int(at) + 1 if fall > LEAST_FALL else None


def _mutual_shares(lists: Tensor, candidates: float) -> Tensor:
    """For each length from 1, the share of the entries that are mutual, beyond chance."""
    lengths = torch.arange(1, lists.shape[1] + 1, device=lists.device)
    probes = torch.arange(0, len(lists), math.ceil(len(lists) / _PROBES), device=lists.device)
    listed = lists[probes]
    # (probes, entries, lengths): whether the entry and its way back are both within that length.
    is_back = (lists[listed] == probes[:, None, None]).cumsum(2, dtype=torch.int8) > 0
    is_mutual = is_back & (listed >= 0)[:, :, None] & (lengths[:, None] <= lengths)
    shares = is_mutual.sum((0, 1)) / (listed >= 0).sum(0).cumsum(0).clamp(min=1)
    by_chance = lengths / candidates
    return (shares - by_chance) / (1 - by_chance)
