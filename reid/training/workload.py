"""How much work a step and a refresh are, counted on shapes alone, and the lag that follows."""

import copy
import math
from typing import NamedTuple

import torch
from torch.utils.flop_counter import FlopCounterMode

from reid.methods.base import Method
from reid.model.encoder import Encoder
from reid.neighbours.search import EXACT_UP_TO
from reid.support.errors import within
from reid.training.settings import RefreshConfig, Settings

BACKWARD = 2  # A backward pass is twice the arithmetic of its forward pass.
UNCOUNTED = 1.2  # Room in the lag for the rest of the graph, such as the Jaccard distance.


class Work(NamedTuple):
    """For one image."""

    prefix: int  # Floating-point operations.
    suffix: int
    handed_on: int  # The numbers in the prefix's output; 0 if there is no prefix.


def work_of(encoder: Encoder) -> Work:
    ghost = copy.deepcopy(encoder).to("meta").eval().requires_grad_(False)
    with FlopCounterMode(display=False) as first:
        hidden = ghost.prefix(torch.empty(1, 3, *encoder.size, device="meta"))
    with FlopCounterMode(display=False) as second:
        ghost.suffix(hidden)
    handed_on = hidden.numel() if encoder.split else 0
    return Work(first.get_total_flops(), second.get_total_flops(), handed_on)


def prefix_output_size(encoder: Encoder) -> int:
    """`Work.handed_on`, without a pass through a model that has no prefix."""
    return work_of(encoder).handed_on if encoder.split else 0


def cached_bytes(
    settings: Settings, handed_on: int, images: int, ranks: int, precision: torch.dtype
) -> int:
    """The size of one rank's cache of the frozen prefix; 0 if there is none, or it is too large."""
    size = handed_on * precision.itemsize * -(-images // ranks)
    return size if size <= settings.refresh.cache_gib * 2**30 else 0


def refresh_steps(settings: Settings, method: Method, encoder: Encoder, images: int) -> int:
    """The steps whose arithmetic equals that of a refresh's encoding and searches.

    On a CPU each gets half of the cores, so the refresh is about done by then.

    It depends on nothing that a resume may change, so one command always trains the same model.
    """
    work = work_of(encoder)
    cached = 0 < 4 * work.handed_on * images <= RefreshConfig.cache_gib * 2**30
    searches = getattr(method, "searches", 1)
    within("The method's searches", searches, 0)
    search = searches * 2 * encoder.dim * min(images, EXACT_UP_TO["cpu"])
    refresh = images * (work.suffix + (0 if cached else work.prefix) + search)
    step = settings.train.batch_size * (work.prefix + (1 + BACKWARD) * work.suffix)
    return math.ceil(refresh / max(1, step))


def counted_lag(settings: Settings, method: Method, encoder: Encoder, images: int) -> int:
    """The lag that should hide a refresh, but no more than `refresh.every`."""
    if encoder.device.type == "mps":  # Training waits for the worker there, whatever the lag.
        return 0
    stated = getattr(method, "build_steps", 0)
    within("The method's build_steps", stated, 0)
    steps = refresh_steps(settings, method, encoder, images) + stated
    return min(int(UNCOUNTED * steps), settings.schedule().every)
