"""What a run will need of its device's memory, worked out before the first step."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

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
from reid.training.workload import cached_bytes, prefix_output_size

Plan = dict[str, int]  # a purpose → bytes
GIB = 1 << 30
FULL = 0.9  # The share of a card's free memory to plan for. The allocator wastes some.
CURES = {
    "training step": ("raise train.accumulate", "set train.recompute=true"),
    "refresh": ("lower refresh.batch_size", "set refresh.device to another card or to cpu"),
    "images": ("set train.store=host",),
}


class Footprint(NamedTuple):
    """What a memory plan must know of an encoder. Counting it takes passes through the model."""

    weights: int  # Bytes.
    activations: int  # The bytes that one image leaves for the backward pass, in float32.
    handed_on: int  # The numbers in one image's output of the frozen prefix.
    dim: int
    can_recompute: bool

    def activations_in(self, precision: torch.dtype) -> int:
        return self.activations * precision.itemsize // 4


def footprint_of(encoder: Encoder) -> Footprint:
    """Counted on shapes alone."""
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
    try:
        ghost.stages.recompute(ghost.backbone)
        can_recompute = True
    except UserError:
        can_recompute = False
    return Footprint(
        weights=sum(tensor.nbytes for tensor in encoder.state_dict().values()),
        activations=sizes[1] - sizes[0],
        handed_on=prefix_output_size(encoder),
        dim=encoder.dim,
        can_recompute=can_recompute,
    )


def plan_memory(
    settings: Settings,
    footprint: Footprint,
    images: int,
    ranks: int,
    device: torch.device,
    tested: int = 0,
) -> Plan:
    """Estimated bytes by purpose, without the image store. `tested` images are scored."""
    precision = pick_precision(settings.train.precision, device)
    one_image = footprint.activations_in(precision)
    one_pass = one_image * settings.micro_batch(ranks)
    table = 4 * images * footprint.dim
    colour = 4 * images * COLOUR_DIM * (settings.graph.enrich and settings.graph.colour > 0)
    schedule = settings.schedule()
    lag = schedule.every if settings.measures_lag(device) else schedule.lag
    replay = 4 * lag * settings.train.batch_size * footprint.dim
    plan = {
        # With two sets of gradients, two moments, a checkpoint's copies, and any teacher.
        "model": (8 if settings.train.teacher is None else 10) * footprint.weights,
        "activations": one_pass // (3 if settings.recomputes(ranks) else 1),
        "snapshot": 2 * footprint.weights,  # The request, and the worker's encoder.
        "generations": 2 * table + replay,  # At worst, a memory has a row for each image.
    }
    if settings.refresh.device is None:
        # A refresh encodes, and then searches its own copy of the table. The two never coincide.
        encoding = one_image * min(images, settings.refresh.slice_on(device)) // 8
        search = 2 * SCRATCH_BYTES if device.type == "cuda" else min(SCRATCH_BYTES, 16 * images**2)
        plan["scratch"] = table + colour + max(encoding, table + colour + search)
        if cached := cached_bytes(settings, footprint.handed_on, images, ranks, precision):
            plan["prefix"] = cached
    if tested:
        # It runs in float32 and between steps, so it can reuse the activations' memory.
        encoding = footprint.activations * settings.eval.batch_size // 8
        beside = max(encoding, scoring_bytes(tested, footprint.dim))
        plan["evaluation"] = 4 * tested * footprint.dim + max(0, beside - plan["activations"])
    return plan


def fit_memory(
    settings: Settings,
    encoder: Encoder,
    images: TrainingImages,
    ranks: int,
    device: torch.device,
    tested: int = 0,
) -> tuple[Settings, Plan]:
    """The settings with the savings that a small card needs, and their plan.

    The images are put on the device if they fit beside the rest.
    """
    free, footprint = free_memory(device), footprint_of(encoder)

    def plan_of(settings: Settings) -> Plan:
        plan = plan_memory(settings, footprint, len(images), ranks, device, tested)
        fits = device.type == "cuda" and images.store.nbytes + 1.25 * sum(plan.values()) < free
        choice = settings.train.store
        if choice == "device" or (choice == "auto" and fits and settings.refresh.device is None):
            plan["store"] = images.store.nbytes
        return plan

    def needed(settings: Settings) -> int:
        return sum(plan_of(settings).values())

    # A repeatable run must not depend on how much memory happens to be free.
    may_save = device.type == "cuda" and settings.train.save_memory and not settings.deterministic
    store_has_room = settings.train.store == "auto" and "store" in plan_of(settings)
    if may_save and not store_has_room:
        settings = _with_savings(settings, footprint, needed, int(FULL * free), device)
    plan = plan_of(settings)
    parts = ", ".join(f"{name} {size / GIB:.1f}" for name, size in plan.items())
    message = f"Memory plan: {needed(settings) / GIB:.1f} of {free / GIB:.1f} GiB free ({parts})."
    if needed(settings) > free:
        log.warning(f"{message} It may not fit: {_advice(settings, footprint, needed, device)}")
    else:
        log.info(message)
    if "store" in plan:
        images.store.keep_on(device)
    return settings, plan


class Saving(NamedTuple):
    section: str
    key: str
    value: object

    def __str__(self) -> str:
        return f"{self.section}.{self.key}={str(self.value).lower()}"

    def applied_to(self, settings: Settings) -> Settings:
        section = replace(getattr(settings, self.section), **{self.key: self.value})
        return replace(settings, **{self.section: section})


def _harmless_savings(
    settings: Settings, footprint: Footprint, device: torch.device
) -> list[Saving]:
    """Those that leave the learning as it is with any method, from the least cost in time."""
    savings = [
        Saving("refresh", "batch_size", max(1, settings.refresh.slice_on(device) // 4)),
        Saving("refresh", "cache_gib", 0),
    ]
    return [*savings, Saving("train", "recompute", True)] if footprint.can_recompute else savings


def _with_savings(
    settings: Settings,
    footprint: Footprint,
    needed: Callable[[Settings], int],
    room: int,
    device: torch.device,
) -> Settings:
    taken = []
    for saving in _harmless_savings(settings, footprint, device):
        smaller = saving.applied_to(settings)
        users_own = saving.key == "batch_size" and settings.refresh.batch_size is not None
        helps = needed(smaller) < needed(settings)
        if needed(settings) > room and helps and not users_own:
            settings = smaller
            taken.append(str(saving))
    if taken:
        log.info(
            f"The card is small, so the run takes {' '.join(taken)}. It learns the same, but may "
            "be slower. train.save_memory=false turns this off."
        )
    return settings


def _advice(
    settings: Settings,
    footprint: Footprint,
    needed: Callable[[Settings], int],
    device: torch.device,
) -> str:
    """What each further saving is worth, the largest first."""
    on_the_cpu = Saving("refresh", "device", "cpu")
    savings = [
        *_harmless_savings(settings, footprint, device),
        Saving("train", "store", "host"),
        Saving("train", "accumulate", 2 * settings.train.accumulate),  # The loss sees each part.
        *([on_the_cpu] if device.type == "cuda" else []),
    ]
    saved = {}
    for saving in savings:
        with contextlib.suppress(UserError):  # The batch may not divide into more passes.
            saved[saving] = needed(settings) - needed(saving.applied_to(settings))
    cures = [
        f"{saving} saves {size / GIB:.1f} GiB"
        for saving, size in sorted(saved.items(), key=lambda item: -item[1])
        if size > 0
    ]
    slow = " A refresh on the CPU is slow, and a second card saves as much."
    text = "; ".join([*cures, "a smaller model needs less."])
    return text + slow if saved.get(on_the_cpu, 0) > 0 else text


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
