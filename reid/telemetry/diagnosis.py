"""The largest loss of time in a run, in a sentence, with the setting that cures it."""

from collections.abc import Mapping
from typing import NamedTuple

from reid.telemetry.timeline import REFRESH, TRAINING

NEGLIGIBLE = 0.1  # A share of the training lane.
COMPUTE = ("forward", "backward", "optimiser")

# cause → (its spans, what they are, the cure)
_LOSSES = {
    "images": (
        ("batch",),
        "waiting for batches of images",
        "Put dataset.cache on a fast local disk with room for the image store.",
    ),
    "decoding": (
        ("decode",),
        "listing and decoding images",
        "Later runs reuse the store in dataset.cache; more threads decode faster.",
    ),
    "refresh": (("stall", "first_generation"), "waiting for the refresh", ""),
    "checkpoints": (("checkpoint",), "saving checkpoints", "Raise checkpoint.every."),
    "evaluation": (
        ("evaluation",),
        "evaluation",
        "Raise eval.every, or set eval.initial=false.",
    ),
}


class Diagnosis(NamedTuple):
    cause: str
    share: float
    sentence: str


def diagnose(
    seconds: Mapping[str, Mapping[str, float]], mode: str, lag: int, every: int
) -> Diagnosis:
    """`seconds` is lane → span name → total."""
    lane = seconds.get(TRAINING, {})
    if not lane.get("forward"):
        return Diagnosis("none", 0, "No step has run, so there is nothing to diagnose.")

    def share(names: tuple[str, ...]) -> float:
        return sum(lane.get(name, 0) for name in names) / sum(lane.values())

    cause = max(_LOSSES, key=lambda cause: share(_LOSSES[cause][0]))
    names, what, cure = _LOSSES[cause]
    if share(names) < NEGLIGIBLE:
        return Diagnosis(
            "model",
            share(COMPUTE),
            f"The model's own arithmetic took {share(COMPUTE):.0%} of the time, and each kind of "
            f"waiting took less than {NEGLIGIBLE:.0%}. `python -m reid.profiler` finds its slowest "
            "layer and better settings.",
        )
    if cause == "refresh":
        cure = _refresh_cure(lane, seconds.get(REFRESH, {}), mode, lag, every)
    return Diagnosis(
        cause, share(names), f"The largest loss was {what}: {share(names):.0%} of the time. {cure}"
    )


def _refresh_cure(
    lane: Mapping[str, float], worker: Mapping[str, float], mode: str, lag: int, every: int
) -> str:
    if lane.get("first_generation", 0) > lane.get("stall", 0):
        return "Most of it was the first, which nothing can hide. More train.epochs dilute it."
    if mode == "blocking":
        return "Set refresh.mode=async."
    if lag < every:
        return f"Raise refresh.lag from {lag}, up to {every}."
    if worker.get("search", 0) > worker.get("encode", 0):
        return "Set graph.search=approximate, or raise refresh.every and refresh.lag."
    return "Raise refresh.every and refresh.lag, or give it a card of its own with refresh.device."
