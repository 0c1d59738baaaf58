"""Fitting a run into its device's free memory: where the images go, and which savings it takes."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import torch

from reid.data.images import TrainingImages
from reid.model.encoder import Encoder
from reid.support.console import log
from reid.support.devices import free_memory
from reid.support.errors import UserError
from reid.training.budget import GIB, Footprint, Plan, footprint_of, plan_memory
from reid.training.settings import Settings

# These three were chosen by hand.
USABLE_SHARE = 0.9  # The share of a card's free memory to plan for. The allocator wastes some.
STORE_HEADROOM = 1.25  # The images go to the card only if this many times the plan fits too.
SLICE_DIVISOR = 4  # The saving on a refresh's slices makes them this many times smaller.

Needed = Callable[[Settings], int]  # settings → the bytes that a run with them needs


class Saving(NamedTuple):
    """A change of one setting that may need less memory."""

    section: str
    key: str
    value: object

    def __str__(self) -> str:
        return f"{self.section}.{self.key}={str(self.value).lower()}"

    def applied_to(self, settings: Settings) -> Settings:
        section = replace(getattr(settings, self.section), **{self.key: self.value})
        return replace(settings, **{self.section: section})


def fit_memory(
    settings: Settings,
    encoder: Encoder,
    images: TrainingImages,
    ranks: int,
    device: torch.device,
    test_images: int = 0,
) -> tuple[Settings, Plan]:
    """The settings with the savings that a small card needs, and their plan.

    It also puts the images on the device, if the plan has them there.
    """
    free, footprint = free_memory(device), footprint_of(encoder)

    def plan_of(settings: Settings) -> Plan:
        plan = plan_memory(settings, footprint, len(images), ranks, device, test_images)
        has_room = images.store.nbytes + STORE_HEADROOM * sum(plan.values()) < free
        if _stores_on_device(settings, device, has_room):
            plan["store"] = images.store.nbytes
        return plan

    def needed(settings: Settings) -> int:
        return sum(plan_of(settings).values())

    # A repeatable run must not depend on how much memory happens to be free.
    may_save = device.type == "cuda" and settings.train.save_memory and not settings.deterministic
    has_room_to_spare = settings.train.store == "auto" and "store" in plan_of(settings)
    if may_save and not has_room_to_spare:
        settings = _with_savings(settings, footprint, needed, int(USABLE_SHARE * free), device)

    plan = plan_of(settings)
    total = sum(plan.values())
    parts = ", ".join(f"{name} {size / GIB:.1f}" for name, size in plan.items())
    message = f"Memory plan: {total / GIB:.1f} of {free / GIB:.1f} GiB free ({parts})."
    if total > free:
        log.warning(f"{message} It may not fit: {_advice(settings, footprint, needed, device)}")
    else:
        log.info(message)
    if "store" in plan:
        images.store.keep_on(device)
    return settings, plan


def _stores_on_device(settings: Settings, device: torch.device, has_room: bool) -> bool:
    if settings.train.store == "auto":
        return device.type == "cuda" and has_room and settings.refresh.device is None
    return settings.train.store == "device"


def _harmless_savings(
    settings: Settings, footprint: Footprint, device: torch.device
) -> list[Saving]:
    """The savings that leave any method's learning as it is, the cheapest in time first."""
    smaller_slice = max(1, settings.refresh.slice_on(device) // SLICE_DIVISOR)
    savings = [Saving("refresh", "batch_size", smaller_slice), Saving("refresh", "cache_gib", 0)]
    if footprint.can_recompute:
        savings.append(Saving("train", "recompute", True))
    return savings


def _with_savings(
    settings: Settings, footprint: Footprint, needed: Needed, room: int, device: torch.device
) -> Settings:
    """Take harmless savings, one after another, until the run needs no more than `room` bytes."""
    taken = []
    for saving in _harmless_savings(settings, footprint, device):
        if needed(settings) <= room:
            break
        if saving.key == "batch_size" and settings.refresh.batch_size is not None:
            continue  # The user has chosen it.
        smaller = saving.applied_to(settings)
        if needed(smaller) < needed(settings):
            settings = smaller
            taken.append(str(saving))
    if taken:
        log.info(
            f"The card is small, so the run takes {' '.join(taken)}. It learns the same, but may "
            "be slower. train.save_memory=false turns this off."
        )
    return settings


def _advice(settings: Settings, footprint: Footprint, needed: Needed, device: torch.device) -> str:
    """What each further saving is worth, the largest first."""
    savings = [
        *_harmless_savings(settings, footprint, device),
        Saving("train", "store", "host"),
        # This one is not always harmless, since the loss then sees a smaller part of the batch.
        Saving("train", "accumulate", 2 * settings.train.accumulate),
    ]
    on_the_cpu = Saving("refresh", "device", "cpu")
    if device.type == "cuda":
        savings.append(on_the_cpu)
    saved = {}
    for saving in savings:
        with contextlib.suppress(UserError):  # The batch may not divide into more passes.
            saved[saving] = needed(settings) - needed(saving.applied_to(settings))
    useful = sorted((one for one in saved if saved[one] > 0), key=lambda one: -saved[one])
    cures = [f"{saving} saves {saved[saving] / GIB:.1f} GiB" for saving in useful]
    advice = "; ".join([*cures, "a smaller model needs less."])
    if on_the_cpu in useful:
        advice += " A refresh on the CPU is slow, and a second card saves as much."
    return advice
