"""What a run will need of its device's memory, worked out before the first step."""

import contextlib
import copy
import functools
from collections.abc import Iterator

import torch
from torch import Tensor

from reid.data.images import TrainingImages
from reid.graph.enrich import COLOUR_DIM
from reid.graph.faiss_gpu import SCRATCH_BYTES
from reid.model.encoder import Encoder
from reid.support.console import log
from reid.support.devices import free_memory, pick_precision
from reid.support.errors import UserError, advice
from reid.training.settings import Settings
from reid.training.workload import cached_bytes

GIB = 1 << 30
_APART = "set refresh.device to another card or to cpu"
CURES = {
    "activations": ("raise train.accumulate", "set train.recompute=true"),
    "model": ("choose a smaller model.backbone",),
    "snapshot": ("choose a smaller model.backbone",),
    "generations": (_APART,),
    "scratch": ("lower refresh.batch_size", _APART),
    "prefix": ("lower refresh.cache_gib",),
    "store": ("set train.store=host",),
}


def activation_bytes(encoder: Encoder, precision: torch.dtype) -> int:
    """What one image leaves for the backward pass. Counted on shapes alone."""
    ghost, saved = copy.deepcopy(encoder).to("meta").eval(), {}

    def keep(tensor: Tensor) -> Tensor:
        saved[id(tensor)] = tensor
        return tensor

    sizes = []
    for count in (1, 2):  # The difference leaves out the weights.
        with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
            ghost(torch.empty(count, 3, *encoder.size, device="meta"))
        sizes.append(sum(tensor.nbytes for tensor in saved.values()))
        saved.clear()
    return (sizes[1] - sizes[0]) * precision.itemsize // 4


def plan_memory(
    settings: Settings, encoder: Encoder, images: int, ranks: int, device: torch.device
) -> dict[str, int]:
    """Estimated bytes by purpose, without the image store."""
    weights = sum(tensor.nbytes for tensor in encoder.state_dict().values())
    precision = pick_precision(settings.train.precision, device)
    one_image = activation_bytes(encoder, precision)
    one_pass = one_image * settings.micro_batch(ranks)
    table = 4 * images * encoder.dim
    colour = 4 * images * COLOUR_DIM * settings.graph.enrich
    replay = 4 * settings.schedule().lag * settings.train.batch_size * encoder.dim
    plan = {
        # With two sets of gradients, two moments, a checkpoint's copies, and any teacher.
        "model": (8 if settings.train.teacher is None else 10) * weights,
        "activations": one_pass // (3 if settings.recomputes(ranks) else 1),
        "snapshot": 2 * weights,  # The request, and the worker's encoder.
        "generations": 2 * table + replay,
    }
    if settings.refresh.device is None:
        encoding = one_image * min(images, settings.refresh.slice_on(device)) // 8
        search = 2 * SCRATCH_BYTES if device.type == "cuda" else min(SCRATCH_BYTES, 16 * images**2)
        plan["scratch"] = 3 * table + 2 * colour + encoding + search
        if cached := cached_bytes(settings, encoder, images, ranks, precision):
            plan["prefix"] = cached
    return plan


def place_store(
    settings: Settings, encoder: Encoder, images: TrainingImages, ranks: int, device: torch.device
) -> dict[str, int]:
    """Plan the memory, and keep the images on the device if they fit beside the rest."""
    plan = plan_memory(settings, encoder, len(images), ranks, device)
    on_cuda = device.type == "cuda"
    free = free_memory(device)
    fits = on_cuda and images.store.nbytes + 1.25 * sum(plan.values()) < free
    choice = settings.train.store
    if choice == "device" or (choice == "auto" and fits and settings.refresh.device is None):
        plan["store"] = images.store.nbytes
    parts = ", ".join(f"{name} {size / GIB:.1f}" for name, size in plan.items())
    message = f"Memory plan: {sum(plan.values()) / GIB:.1f} of {free / GIB:.1f} GiB free ({parts})."
    if sum(plan.values()) > free:
        cure = settings.advice(*CURES[max(plan, key=plan.__getitem__)])
        log.warning(f"{message} It may not fit: {cure}.")
    else:
        log.info(message)
    if "store" in plan:
        images.store.keep_on(device)
    return plan


def is_out_of_memory(error: BaseException) -> bool:
    signs = ("out of memory", "can't allocate memory", "cudamalloc error")
    return isinstance(error, MemoryError) or (
        isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
    )


@contextlib.contextmanager
def explain_out_of_memory(settings: Settings | None = None) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        advise = settings.advice if settings else functools.partial(advice, {})
        parts = {"training step": "activations", "refresh": "scratch", "images": "store"}
        cures = {what: advise(*CURES[part]) for what, part in parts.items()}
        lines = "".join(f"For the {what}, {cure}.\n" for what, cure in cures.items() if cure)
        raise UserError(
            f"Out of memory ({str(error).partition('. ')[0][:120]}).\n{lines}"
            "A resume may change all of these; `python -m reid.profiler` finds values that fit."
        ) from error
