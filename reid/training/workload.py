"""How much work a step and a refresh are, counted on shapes alone, and the lag that follows."""

import copy
import math
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from reid.model.encoder import Encoder
from reid.neighbours.search import EXACT_UP_TO
from reid.training.settings import RefreshConfig, Settings

BACKWARD = 2  # A backward pass is twice the arithmetic of its forward pass.


class Work(NamedTuple):
    """For one image."""

    prefix: int  # Floating-point operations.
    suffix: int
    handed_on: int  # The numbers in the prefix's output.


def work_of(encoder: Encoder) -> Work:
    ghost = copy.deepcopy(encoder).to("meta").eval().requires_grad_(False)
    with FlopCounterMode(display=False) as first:
        hidden = ghost.prefix(torch.empty(1, 3, *encoder.size, device="meta"))
    with FlopCounterMode(display=False) as second:
        ghost.suffix(hidden)
    return Work(first.get_total_flops(), second.get_total_flops(), hidden.numel())


def cached_bytes(
    settings: Settings, encoder: Encoder, images: int, ranks: int, precision: torch.dtype
) -> int:
    """The size of one rank's cache of the frozen prefix; 0 if there is none, or it is too large."""
    if not encoder.split:
        return 0
    size = work_of(encoder).handed_on * precision.itemsize * -(-images // ranks)
    return size if size <= settings.refresh.cache_gib * 2**30 else 0


def shortest_lag(settings: Settings, encoder: Encoder, images: int, searches: int = 1) -> int:
    """The steps whose arithmetic equals a refresh's, but no more than `refresh.every`.

    On a CPU each gets half of the cores, so the refresh is done by then; encoding needs less time
    for an operation than training does, which is the margin.

    It depends on nothing that a resume may change, so one command always trains the same model.
    """
    work = work_of(encoder)
    cached = encoder.split and 4 * work.handed_on * images <= RefreshConfig.cache_gib * 2**30
    search = searches * 2 * encoder.dim * min(images, EXACT_UP_TO["cpu"])
    refresh = images * (work.suffix + (0 if cached else work.prefix) + search)
    step = settings.train.batch_size * (work.prefix + (1 + BACKWARD) * work.suffix)
    return min(math.ceil(refresh / max(1, step)), settings.schedule().every)
