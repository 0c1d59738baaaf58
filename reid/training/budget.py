"""What a run will need of its device's memory, estimated before the first step."""

import copy
from typing import NamedTuple

import torch
from torch import Tensor

from reid.graph.enrich import COLOUR_DIM
from reid.model.encoder import Encoder
from reid.neighbours.faiss_gpu import SCRATCH_BYTES
from reid.retrieval.metrics import scoring_bytes
from reid.support.devices import pick_precision
from reid.support.errors import UserError
from reid.training.settings import Settings
from reid.training.workload import cached_bytes, prefix_output_size

Plan = dict[str, int]  # a purpose → bytes
GIB = 1 << 30
FLOAT_BYTES = torch.float32.itemsize

# Copies of the weights: the weights, two sets of gradients and two moments make five, and a
# checkpoint copies the weights and the moments.
MODEL_COPIES = 8
TEACHER_COPIES = 2  # A teacher, and a checkpoint's copy of it.
SNAPSHOT_COPIES = 2  # The request, and the worker's encoder.
# How many times less memory activations take than in a plain training pass. Both are estimates by
# hand, which no GPU has confirmed.
RECOMPUTING_SAVES = 3
ENCODING_SAVES = 8


class Footprint(NamedTuple):
    """What a memory plan must know of an encoder. Counting it takes passes through the model."""

    weights: int  # In bytes.
    activations: int  # The bytes that one image leaves for the backward pass, in float32.
    prefix_output: int  # The numbers in one image's output of the frozen prefix.
    dim: int
    can_recompute: bool

    def activations_in(self, precision: torch.dtype) -> int:
        return self.activations * precision.itemsize // FLOAT_BYTES


def footprint_of(encoder: Encoder) -> Footprint:
    """It is counted on a copy that has shapes but no data."""
    model = copy.deepcopy(encoder).to("meta").eval()
    # A pass also saves the weights. The difference between two batch sizes leaves them out.
    activations = _saved_for_backward(model, 2) - _saved_for_backward(model, 1)
    try:
        model.stages.recompute(model.backbone)
        can_recompute = True
    except UserError:
        can_recompute = False
    return Footprint(
        weights=sum(tensor.nbytes for tensor in encoder.state_dict().values()),
        activations=activations,
        prefix_output=prefix_output_size(encoder),
        dim=encoder.dim,
        can_recompute=can_recompute,
    )


def _saved_for_backward(model: Encoder, images: int) -> int:
    """The bytes that autograd keeps from a forward pass of so many images."""
    saved = {}

    def keep(tensor: Tensor) -> Tensor:
        saved[id(tensor)] = tensor
        return tensor

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        model(torch.empty(images, 3, *model.size, device="meta"))
    return sum(tensor.nbytes for tensor in saved.values())


def plan_memory(
    settings: Settings,
    footprint: Footprint,
    images: int,
    ranks: int,
    device: torch.device,
    test_images: int = 0,
) -> Plan:
    """The estimated bytes for each purpose, without the image store."""
    precision = pick_precision(settings.train.precision, device)
    copies = MODEL_COPIES if settings.train.teacher is None else MODEL_COPIES + TEACHER_COPIES
    activations = footprint.activations_in(precision) * settings.micro_batch(ranks)
    if settings.recomputes(ranks):
        activations //= RECOMPUTING_SAVES
    plan = {
        "model": copies * footprint.weights,
        "activations": activations,
        "snapshot": SNAPSHOT_COPIES * footprint.weights,
        "generations": _generations_bytes(settings, footprint, images, device),
    }
    if settings.refresh.device is None:
        plan["scratch"] = _refresh_bytes(settings, footprint, images, device, precision)
        if cached := cached_bytes(settings, footprint.prefix_output, images, ranks, precision):
            plan["prefix"] = cached
    if test_images:
        plan["evaluation"] = _evaluation_bytes(settings, footprint, test_images, activations)
    return plan


def _generations_bytes(
    settings: Settings, footprint: Footprint, images: int, device: torch.device
) -> int:
    """The live memory, the next one, and the features that wait to be replayed on that."""
    schedule = settings.schedule()
    longest_lag = schedule.every if settings.measures_lag(device) else schedule.lag
    replayed = longest_lag * settings.train.batch_size
    # At worst, a memory has a row for each image.
    return FLOAT_BYTES * footprint.dim * (2 * images + replayed)


def _refresh_bytes(
    settings: Settings,
    footprint: Footprint,
    images: int,
    device: torch.device,
    precision: torch.dtype,
) -> int:
    """A refresh first encodes, and then searches a copy of the table. The two never coincide."""
    table = FLOAT_BYTES * images * footprint.dim
    if settings.graph.enrich and settings.graph.colour > 0:
        table += FLOAT_BYTES * images * COLOUR_DIM
    one_slice = min(images, settings.refresh.slice_on(device))
    encoding = footprint.activations_in(precision) * one_slice // ENCODING_SAVES
    # A small set's search needs no more than a few matrices of all pairs.
    on_the_host = min(SCRATCH_BYTES, 4 * FLOAT_BYTES * images**2)
    searching = 2 * SCRATCH_BYTES if device.type == "cuda" else on_the_host
    return table + max(encoding, table + searching)


def _evaluation_bytes(
    settings: Settings, footprint: Footprint, test_images: int, activations: int
) -> int:
    """Evaluation runs in float32 and between steps, so it reuses the bytes of `activations`."""
    features = FLOAT_BYTES * test_images * footprint.dim
    encoding = footprint.activations * settings.eval.batch_size // ENCODING_SAVES
    working = max(encoding, scoring_bytes(test_images, footprint.dim))
    return features + max(0, working - activations)


def is_out_of_memory(error: BaseException) -> bool:
    """torch's CPU allocator, Apple's GPU and FAISS raise a plain RuntimeError, so read its text."""
    if isinstance(error, MemoryError):
        return True
    signs = ("out of memory", "can't allocate memory", "cudamalloc error")
    return isinstance(error, RuntimeError) and any(sign in str(error).lower() for sign in signs)
