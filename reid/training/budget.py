"""What a run will need of its device's memory, worked out before the first step."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from reid.data.images import TrainingImages
from reid.graph.enrich import COLOUR_DIM
from reid.model.encoder import Encoder
from reid.neighbours.faiss_gpu import SCRATCH_BYTES
from reid.retrieval.metrics import scoring_bytes
from reid.support.console import log
from reid.support.devices import free_memory, pick_precision
from reid.support.errors import UserError, advice
from reid.training.settings import Settings
from reid.training.workload import cached_bytes

GIB = 1 << 30
CURES = {
    "training step": ("raise train.accumulate", "set train.recompute=true"),
    "refresh": ("lower refresh.batch_size", "set refresh.device to another card or to cpu"),
    "images": ("set train.store=host",),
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
    settings: Settings,
    encoder: Encoder,
    images: int,
    ranks: int,
    device: torch.device,
    tested: int = 0,
) -> dict[str, int]:
    """Estimated bytes by purpose, without the image store. `tested` images are scored."""
    weights = sum(tensor.nbytes for tensor in encoder.state_dict().values())
    precision = pick_precision(settings.train.precision, device)
    one_image = activation_bytes(encoder, precision)
    one_pass = one_image * settings.micro_batch(ranks)
    table = 4 * images * encoder.dim
    colour = 4 * images * COLOUR_DIM * (settings.graph.enrich and settings.graph.colour > 0)
    schedule = settings.schedule()
    lag = schedule.every if settings.measures_lag(device) else schedule.lag
    replay = 4 * lag * settings.train.batch_size * encoder.dim
    plan = {
        # With two sets of gradients, two moments, a checkpoint's copies, and any teacher.
        "model": (8 if settings.train.teacher is None else 10) * weights,
        "activations": one_pass // (3 if settings.recomputes(ranks) else 1),
        "snapshot": 2 * weights,  # The request, and the worker's encoder.
        "generations": 2 * table + replay,  # At worst, a memory has a row for each image.
    }
    if settings.refresh.device is None:
        # A refresh encodes, and then searches its own copy of the table. The two never coincide.
        encoding = one_image * min(images, settings.refresh.slice_on(device)) // 8
        search = 2 * SCRATCH_BYTES if device.type == "cuda" else min(SCRATCH_BYTES, 16 * images**2)
        plan["scratch"] = table + colour + max(encoding, table + colour + search)
        if cached := cached_bytes(settings, encoder, images, ranks, precision):
            plan["prefix"] = cached
    if tested:
        # It runs in float32 and between steps, so it can reuse the activations' memory.
        encoding = one_image * 4 // precision.itemsize * settings.eval.batch_size // 8
        beside = max(encoding, scoring_bytes(tested, encoder.dim))
        plan["evaluation"] = 4 * tested * encoder.dim + max(0, beside - plan["activations"])
    return plan


def savings(
    settings: Settings, plan_of: Callable[[Settings], dict[str, int]], device: torch.device
) -> dict[str, int]:
    """The bytes that each cure saves, the largest first. None changes what is learned."""
    train, refresh = settings.train, settings.refresh
    changes: list[tuple[str, str, object]] = [
        ("train", "recompute", True),
        ("train", "store", "host"),
        ("refresh", "batch_size", max(1, refresh.slice_on(device) // 4)),
        ("refresh", "cache_gib", 0),
        ("train", "accumulate", 2 * train.accumulate),
        *[("refresh", "device", "cpu")] * (device.type == "cuda"),
    ]
    now, saved = sum(plan_of(settings).values()), {}
    for section, key, value in changes:
        changed = replace(
            settings, **{section: replace(getattr(settings, section), **{key: value})}
        )
        with contextlib.suppress(UserError):  # The batch may not divide into more passes.
            saved[f"{section}.{key}={str(value).lower()}"] = now - sum(plan_of(changed).values())
    return {cure: saved[cure] for cure in sorted(saved, key=lambda c: -saved[c]) if saved[cure] > 0}


def place_store(
    settings: Settings,
    encoder: Encoder,
    images: TrainingImages,
    ranks: int,
    device: torch.device,
    tested: int = 0,
) -> dict[str, int]:
    """Plan the memory, and keep the images on the device if they fit beside the rest."""
    free = free_memory(device)

    def plan_of(settings: Settings) -> dict[str, int]:
        plan = plan_memory(settings, encoder, len(images), ranks, device, tested)
        fits = device.type == "cuda" and images.store.nbytes + 1.25 * sum(plan.values()) < free
        choice = settings.train.store
        if choice == "device" or (choice == "auto" and fits and settings.refresh.device is None):
            plan["store"] = images.store.nbytes
        return plan

    plan = plan_of(settings)
    parts = ", ".join(f"{name} {size / GIB:.1f}" for name, size in plan.items())
    message = f"Memory plan: {sum(plan.values()) / GIB:.1f} of {free / GIB:.1f} GiB free ({parts})."
    if sum(plan.values()) > free:
        saved = savings(settings, plan_of, device)
        cures = [f"{cure} saves {size / GIB:.1f} GiB" for cure, size in saved.items()]
        slow = " A refresh on the CPU is slow, and a second card saves as much."
        log.warning(
            f"{message} It may not fit: {'; '.join([*cures, 'a smaller model needs less'])}."
            + slow * ("refresh.device=cpu" in saved)
        )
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
        cures = {what: advise(*some) for what, some in CURES.items()}
        lines = "".join(f"For the {what}, {cure}.\n" for what, cure in cures.items() if cure)
        raise UserError(
            f"Out of memory ({str(error).partition('. ')[0][:120]}).\n{lines}"
            "A resume may change all of these; `python -m reid.profiler` finds values that fit."
        ) from error
