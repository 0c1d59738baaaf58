"""How much work a step and a refresh are, counted on shapes alone, and the lag that follows."""

import copy
import math
from typing import NamedTuple

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from reid.methods.base import Method
from reid.model.encoder import Encoder
from reid.neighbours.search import EXACT_UP_TO
from reid.support.errors import within
from reid.training.settings import Settings

BACKWARD = 2  # A backward pass is twice the arithmetic of its forward pass.
# Room in the lag for the rest of the graph, such as the Jaccard distance. Chosen by hand.
UNCOUNTED = 1.2
# The lag assumes the default `refresh.cache_gib`, since a resume may change the real one.
ASSUMED_CACHE_BYTES = 4 * 2**30


class Work(NamedTuple):
    """What one image's forward pass takes."""

    prefix: int  # The floating-point operations of the frozen prefix.
    suffix: int  # Those of the rest of the model.
    prefix_output: int  # The numbers in the prefix's output; 0 if there is no prefix.


_counted: dict[str, Work] = {}  # an encoder's settings, as text → its work


def work_of(encoder: Encoder) -> Work:
    """Counting takes a pass through a copy of the model, so each architecture is counted once."""
    architecture = repr(encoder.config)
    if architecture not in _counted:
        _counted[architecture] = _count_work(encoder)
    return _counted[architecture]


def _count_work(encoder: Encoder) -> Work:
    model = copy.deepcopy(encoder).to("meta").eval().requires_grad_(False)
    with FlopCounterMode(display=False) as prefix:
        hidden = model.prefix(torch.empty(1, 3, *encoder.size, device="meta"))
    with FlopCounterMode(display=False) as suffix:
        model.suffix(hidden)
    prefix_output = hidden.numel() if encoder.prefix_stages else 0
    return Work(prefix.get_total_flops(), suffix.get_total_flops(), prefix_output)


def prefix_output_size(encoder: Encoder) -> int:
    """`Work.prefix_output`, without a pass through a model that has no prefix."""
    return work_of(encoder).prefix_output if encoder.prefix_stages else 0


def cached_bytes(
    settings: Settings, prefix_output: int, images: int, ranks: int, precision: torch.dtype
) -> int:
    """The size of one rank's cache of the frozen prefix; 0 if there is none, or it is too large."""
    size = prefix_output * precision.itemsize * math.ceil(images / ranks)
    return size if size <= settings.refresh.cache_gib * 2**30 else 0


def is_plain(table_encoder: nn.Module) -> bool:
    """Whether it is an encoder and no more, so that a refresh can run its prefix apart."""
    return type(table_encoder) is Encoder


def refresh_steps(
    settings: Settings,
    method: Method,
    encoder: Encoder,
    images: int,
    table_encoder: nn.Module | None = None,
) -> int:
    """The steps whose arithmetic equals that of a refresh's encoding and searches.

    On a CPU, training and the refresh each get half of the cores, so a refresh lasts about so long.
    The count depends on nothing that a resume may change, so one command always trains one model.
    """
    work = work_of(encoder)
    cache_bytes = torch.float32.itemsize * work.prefix_output * images
    can_cache = table_encoder is None or is_plain(table_encoder)
    prefix_is_cached = can_cache and 0 < cache_bytes <= ASSUMED_CACHE_BYTES
    encoding = work.suffix if prefix_is_cached else work.prefix + work.suffix

    searches = getattr(method, "searches", 1)
    within("The method's searches", searches, 0)
    # An exact search multiplies and adds once for each number of each other image.
    searching = searches * 2 * encoder.dim * min(images, EXACT_UP_TO["cpu"])

    refresh = images * (encoding + searching)
    step = settings.train.batch_size * (work.prefix + (1 + BACKWARD) * work.suffix)
    return math.ceil(refresh / max(1, step))


def counted_lag(
    settings: Settings,
    method: Method,
    encoder: Encoder,
    images: int,
    table_encoder: nn.Module | None = None,
) -> int:
    """The lag that should hide a refresh, but no more than `refresh.every`."""
    if encoder.device.type == "mps":  # Training waits for the worker there, whatever the lag.
        return 0
    stated = getattr(method, "build_steps", 0)
    within("The method's build_steps", stated, 0)
    steps = refresh_steps(settings, method, encoder, images, table_encoder) + stated
    return min(int(UNCOUNTED * steps), settings.schedule().every)
