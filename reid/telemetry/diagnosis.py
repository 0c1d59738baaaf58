"""The largest loss of time in a run, in a sentence, with the setting that cures it."""

from collections.abc import Mapping
from typing import NamedTuple

from reid.telemetry.timeline import REFRESH, TRAINING

NEGLIGIBLE = 0.1  # A delay below this share of the training lane needs no cure. Chosen by hand.
COMPUTE = ("forward", "backward", "optimiser")  # The spans of the model's own arithmetic.


class _Delay(NamedTuple):
    spans: tuple[str, ...]
    description: str


_DELAYS = {  # By the name of their cause.
    "images": _Delay(("batch",), "waiting for batches of images"),
    "decoding": _Delay(("decode",), "listing and decoding images"),
    "refresh": _Delay(
        ("stall", "first_generation"), "waiting for the refresh, the first one included"
    ),
    "checkpoints": _Delay(("checkpoint",), "saving checkpoints"),
    "evaluation": _Delay(("evaluation",), "evaluation"),
    "compiling": _Delay(("compile",), "compiling"),
}

# The cures that do not depend on the run.
_FIXED_CURES = {
    "images": "Put dataset.cache on a fast local disk with room for the image store.",
    "decoding": "Later runs reuse the store in dataset.cache; more threads decode faster.",
    "compiling": "Later runs reuse much of it from torch's cache; train.compile=false skips it.",
}


class Diagnosis(NamedTuple):
    cause: str
    share: float  # Of the training lane's time.
    sentence: str


def diagnose(
    seconds: Mapping[str, Mapping[str, float]],
    mode: str,
    lag: int,
    every: int,
    settings: Mapping[str, object],
    stall_cure: str | None = None,
) -> Diagnosis:
    """Name the largest delay, and a cure that the run's `settings` do not have already.

    `seconds` is lane → span name → total. `mode`, `lag` and `every` are the refresh's schedule.
    `stall_cure` is a cure for stalls that the run has worked out from its own timings.
    """
    training = seconds.get(TRAINING, {})
    if not training.get("forward"):
        return Diagnosis("none", 0, "No step has run, so there is nothing to diagnose.")

    def share_of(spans: tuple[str, ...]) -> float:
        return sum(training.get(name, 0) for name in spans) / sum(training.values())

    cause = max(_DELAYS, key=lambda cause: share_of(_DELAYS[cause].spans))
    delay = _DELAYS[cause]
    share = share_of(delay.spans)
    if share < NEGLIGIBLE:
        compute = share_of(COMPUTE)
        return Diagnosis(
            "model",
            compute,
            f"The model's own arithmetic took {compute:.0%} of the whole run, and each kind of "
            f"delay less than {NEGLIGIBLE:.0%} of it. `python -m reid.profiler` finds the model's "
            "slowest layer and better settings.",
        )

    if cause == "refresh" and training.get("first_generation", 0) > training.get("stall", 0):
        cure = "Most of it was the first, which nothing can hide. More train.epochs dilute it."
    elif cause == "refresh":
        cure = stall_cure or _stall_cure(seconds.get(REFRESH, {}), mode, lag, every, settings)
    elif cause == "evaluation":
        cure = _evaluation_cure(settings)
    elif cause == "checkpoints":
        cure = _checkpoint_cure(settings)
    else:
        cure = _FIXED_CURES[cause]
    length = f"{share * sum(training.values()):,.1f} s, or {share:.0%} of the whole run"
    sentence = f"The largest delay was {delay.description}: {length}. {cure}"
    return Diagnosis(cause, share, sentence)


def _stall_cure(
    refresh_seconds: Mapping[str, float],
    mode: str,
    lag: int,
    every: int,
    settings: Mapping[str, object],
) -> str:
    if mode == "blocking":
        return "Set refresh.mode=async."
    if settings.get("refresh.measure_lag"):  # Then the run raises the lag itself.
        cure = "Raise refresh.every"
    elif lag < every:
        return f"Raise refresh.lag from {lag}, up to {every}."
    else:
        cure = "Raise refresh.every and refresh.lag"

    if refresh_seconds.get("search", 0) > refresh_seconds.get("encode", 0):
        if settings.get("graph.search") != "approximate":
            cure += ", or set graph.search=approximate"
    elif not settings.get("refresh.device"):
        cure += ", or give it a card of its own with refresh.device"
    return f"{cure}."


def _evaluation_cure(settings: Mapping[str, object]) -> str:
    scores_during_training = settings.get("eval.every") != 0
    scores_at_start = settings.get("eval.initial") is not False
    if scores_during_training and scores_at_start:
        return "Raise eval.every, or set eval.initial=false."
    if scores_during_training:
        return "Raise eval.every."
    if scores_at_start:
        return "Set eval.initial=false."
    return "More train.epochs dilute it."


def _checkpoint_cure(settings: Mapping[str, object]) -> str:
    if settings.get("checkpoint.every") == 0:
        return "Put out=DIR on a faster disk."
    return "Raise checkpoint.every."
