"""The largest loss of time in a run, in a sentence, with the setting that cures it."""

from collections.abc import Mapping
from typing import NamedTuple

from reid.support.errors import advice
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
    "refresh": (
        ("stall", "first_generation"),
        "waiting for the refresh, the first one included",
        "",
    ),
    "checkpoints": (("checkpoint",), "saving checkpoints", "Raise checkpoint.every."),
    "evaluation": (("evaluation",), "evaluation", ""),
    "compiling": (
        ("compile",),
        "compiling",
        "Later runs reuse much of it from torch's cache; train.compile=false skips it.",
    ),
}


class Diagnosis(NamedTuple):
    cause: str
    share: float
    sentence: str


def diagnose(
    seconds: Mapping[str, Mapping[str, float]],
    mode: str,
    lag: int,
    every: int,
    settings: Mapping[str, object] | None = None,
    stall_cure: str | None = None,
) -> Diagnosis:
    """`seconds` is lane → span name → total. No cure repeats one of the run's `settings`.

    `stall_cure` is one that the run worked out from its own timings.
    """
    settings = settings or {}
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
        if lane.get("first_generation", 0) > lane.get("stall", 0):
            cure = "Most of it was the first, which nothing can hide. More train.epochs dilute it."
        else:
            cure = stall_cure or _stall_cure(seconds.get(REFRESH, {}), mode, lag, every, settings)
    if cause == "evaluation":
        during = ["Raise eval.every"] * (settings.get("eval.every") != 0)
        cure = advice(settings, *during, "set eval.initial=false") or "more train.epochs dilute it"
        cure = f"{cure[0].upper()}{cure[1:]}."
    if cause == "checkpoints" and settings.get("checkpoint.every") == 0:
        cure = "Put out=DIR on a faster disk."
    return Diagnosis(
        cause, share(names), f"The largest delay was {what}: {share(names):.0%} of the time. {cure}"
    )


def _stall_cure(
    worker: Mapping[str, float],
    mode: str,
    lag: int,
    every: int,
    settings: Mapping[str, object],
) -> str:
    if mode == "blocking":
        return "Set refresh.mode=async."
    if lag < every and not settings.get("refresh.measure_lag"):  # Else the run raises it itself.
        return f"Raise refresh.lag from {lag}, up to {every}."
    cures = ["Raise refresh.every" + " and refresh.lag" * (not settings.get("refresh.measure_lag"))]
    if worker.get("search", 0) > worker.get("encode", 0):
        cures.append("set graph.search=approximate")
    elif not settings.get("refresh.device"):
        cures.append("give it a card of its own with refresh.device")
    return advice(settings, *cures) + "."
