"""Time async against blocking at one lag, and the trainer against bare loops.

It takes the arguments of a training:

python tools/benchmark_refresh.py +dataset=market dataset.every=5 +experiment=cpu \
    train.epochs=3 train.steps=40
"""

import json
import statistics
import sys
import tempfile
from collections import deque
from pathlib import Path
from typing import Any

import torch
from common import bare_model, make_trainer, seconds

from reid.model.files import weights_sha256
from reid.refresh.streams import urgent_stream
from reid.support.devices import autocast, keep_freed_memory
from reid.telemetry.journal import Journal
from reid.training.recorder import Recorder
from reid.training.trainer import Trainer

ROUNDS, WARM_UP_ROUNDS = 10, 2  # In each, the bare loop and then ours take some steps.
RECORDED_STEPS = 100
# The spans of a step, in order. It has two named "augment".
STEP_SPANS = (
    "augment",
    "batch",
    "augment",
    "forward",
    "backward",
    "optimiser",
    "memory",
    "logging",
)


def no_progress(*_: object) -> None:
    """Stands in for a progress bar."""


def whole_run(overrides: list[str]) -> dict[str, Any]:
    """Time all the steps of a run, from when its first generation is there."""
    trainer = make_trainer(overrides)
    with urgent_stream(trainer.device), trainer.refresher:
        trainer.refresher.advance(0)
        elapsed = seconds(lambda: deque(trainer.steps(), 0))
    stalled = sum(stall for generation, stall in trainer.refresher.stalls.items() if generation)
    return {
        "seconds": elapsed,
        "stall_share": stalled / elapsed,
        "weights": weights_sha256(trainer.encoder),
    }


def against_bare_loops(overrides: list[str]) -> dict[str, float]:
    """Our speed over a bare loop's, in training and in encoding, and the cost of logging."""
    no_refresh = ["train.epochs=1", "train.steps=1000", "refresh.every=null", "refresh.lag=0"]
    trainer = make_trainer([*overrides, *no_refresh])
    device = trainer.device
    with urgent_stream(device), trainer.refresher, tempfile.TemporaryDirectory() as folder:
        recorder = Recorder(Journal(Path(folder)), trainer.learner.timeline, device)
        loss = next(trainer.steps())
        inputs, _ = next(trainer.passes(trainer.batch(0)))
        training_over_bare, step_seconds = time_training(trainer, recorder)
        recording_seconds = time_recording(trainer, recorder, loss)
        encoding_over_bare = time_encoding(trainer, inputs)
    return {
        "training_over_bare": training_over_bare,
        "encoding_over_bare": encoding_over_bare,
        "recording_share_of_a_step": recording_seconds / step_seconds,
    }


def time_training(trainer: Trainer, recorder: Recorder) -> tuple[float, float]:
    """Our speed over the bare loop's, and our seconds for a step.

    The two take turns, so that both meet the same load on the machine.
    """
    steps, bare_step = trainer.steps(), bare_model(trainer)
    repeats = 10 if trainer.device.type == "cuda" else 1  # One step is too short to time there.

    def ours() -> None:
        for _ in range(repeats):
            recorder.after_step(trainer, next(steps), no_progress)

    def bare() -> None:
        for _ in range(repeats):
            bare_step()

    rounds = [(seconds(bare), seconds(ours)) for _ in range(WARM_UP_ROUNDS + ROUNDS)]
    rounds = rounds[WARM_UP_ROUNDS:]
    ratio = statistics.median(theirs / mine for theirs, mine in rounds)
    return ratio, statistics.median(mine for _, mine in rounds) / repeats


def time_recording(trainer: Trainer, recorder: Recorder, loss: torch.Tensor) -> float:
    """The seconds for one step's spans and log lines, without the step."""

    def record() -> None:
        for _ in range(RECORDED_STEPS):
            trainer.step += 1
            for name in STEP_SPANS:
                with trainer.span(name):
                    pass
            recorder.after_step(trainer, loss, no_progress)

    return seconds(record) / RECORDED_STEPS


@torch.no_grad()
def time_encoding(trainer: Trainer, inputs: torch.Tensor) -> float:
    """The speed of making a table, over that of the plain encoder on inputs that are ready."""
    maker, weights = trainer.builder.maker, trainer.snapshot(0).weights
    size = min(maker.slice, len(trainer.images))
    one_slice = inputs[torch.arange(size) % len(inputs)]
    one_slice = one_slice.contiguous(memory_format=torch.channels_last)

    def bare() -> None:
        with autocast(trainer.device, maker.precision):
            for _ in range(0, len(trainer.images), size):
                trainer.encoder.eval()(one_slice)

    return seconds(bare) / seconds(lambda: maker.table(weights, "", lambda: None))


def async_against_blocking(overrides: list[str]) -> dict[str, object]:
    """Both modes at the lag that async chooses. Each mode's seconds are those of two runs."""
    lag = make_trainer([*overrides, "refresh.mode=async"]).schedule.lag
    overrides = [*overrides, f"refresh.lag={lag}"]
    modes = {
        # Blocking is timed at its best, with all the threads for each side in turn.
        "blocking": ["refresh.mode=blocking", f"refresh.threads={torch.get_num_threads()}"],
        "async": ["refresh.mode=async"],
    }
    runs, totals = {}, dict.fromkeys(modes, 0.0)
    for mode in ("blocking", "async", "async", "blocking"):  # So that a drift in load cancels.
        runs[mode] = whole_run([*overrides, *modes[mode]])
        totals[mode] += runs[mode]["seconds"]
    # The weights agree only at the same thread counts, so that takes a run of its own.
    same_threads = whole_run([*overrides, "refresh.mode=blocking"])
    return {
        "lag": lag,
        **{m: {"seconds": totals[m], "stall_share": runs[m]["stall_share"]} for m in modes},
        "async_over_blocking": totals["async"] / totals["blocking"],
        "same_weights": runs["async"]["weights"] == same_threads["weights"],
    }


def main(overrides: list[str]) -> None:
    keep_freed_memory()
    print(json.dumps(against_bare_loops(overrides) | async_against_blocking(overrides), indent=2))


if __name__ == "__main__":
    main(sys.argv[1:])
