"""Blocking beside async at one lag, and the trainer beside bare loops. Takes training arguments.

python tools/benchmark_refresh.py +dataset=market dataset.every=5 +experiment=cpu \
    train.epochs=3 train.steps=40
"""

import json
import statistics
import sys
import tempfile
from collections import deque
from pathlib import Path

import torch
from common import bare_model, make_trainer, seconds

from reid.model.files import weights_sha256
from reid.refresh.streams import urgent_stream
from reid.support.devices import autocast, keep_freed_memory
from reid.telemetry.journal import Journal
from reid.training.recorder import Recorder

ROUNDS = 12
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


def whole_run(overrides: list[str]) -> dict[str, object]:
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
    """Ours and the bare loop take turns, so that both meet the same machine."""
    trainer = make_trainer(
        [*overrides, "train.epochs=1", "train.steps=1000", "refresh.every=null", "refresh.lag=0"]
    )
    encoder, learner, builder = trainer.encoder, trainer.learner, trainer.builder
    device = trainer.device
    repeats = 10 if device.type == "cuda" else 1
    with urgent_stream(device), trainer.refresher, tempfile.TemporaryDirectory() as folder:
        recorder = Recorder(Journal(Path(folder)), learner.timeline, device)
        steps = trainer.steps()
        loss = next(steps)
        ready, _ = next(trainer.passes(trainer.batch(0)))

        def ours() -> None:
            for _ in range(repeats):
                recorder.after_step(trainer, next(steps), lambda *_: None)

        plain = bare_model(trainer)

        def bare() -> None:
            for _ in range(repeats):
                plain()

        def recording() -> None:
            """The spans and log lines of 100 steps, without the steps."""
            for _ in range(100):
                trainer.step += 1
                for name in STEP_SPANS:
                    with trainer.span(name):
                        pass
                recorder.after_step(trainer, loss, lambda *_: None)

        pairs = [(seconds(bare), seconds(ours)) for _ in range(ROUNDS)][2:]
        step = statistics.median(mine for _, mine in pairs) / repeats
        recorded = seconds(recording) / 100

        weights = trainer.snapshot(0).weights
        size = min(builder.maker.slice, len(trainer.images))
        slice_of_images = ready[torch.arange(size) % len(ready)].contiguous(
            memory_format=torch.channels_last
        )

        @torch.no_grad()
        def bare_forward() -> None:
            with autocast(device, builder.maker.precision):
                for _ in range(0, len(trainer.images), size):
                    encoder.eval()(slice_of_images)

        theirs = seconds(bare_forward)
        mine = seconds(torch.no_grad()(lambda: builder.maker.table(weights, "", lambda: None)))
    return {
        "training_over_bare": statistics.median(theirs / mine for theirs, mine in pairs),
        "encoding_over_bare": theirs / mine,
        "recording_share_of_a_step": recorded / step,
    }


def main(overrides: list[str]) -> None:
    keep_freed_memory()
    found: dict[str, object] = {**against_bare_loops(overrides)}
    lag = make_trainer([*overrides, "refresh.mode=async"]).schedule.lag
    # Blocking is timed at its best, with all the threads for each side in turn.
    modes = {"blocking": [f"refresh.threads={torch.get_num_threads()}"], "async": []}
    overrides, runs = [*overrides, f"refresh.lag={lag}"], dict[str, dict]()
    for mode in ("blocking", "async", "async", "blocking"):  # So that a drift in load cancels.
        run = whole_run([*overrides, f"refresh.mode={mode}", *modes[mode]])
        runs[mode] = run | {"seconds": run["seconds"] + runs.get(mode, {}).get("seconds", 0)}
    found |= {
        "lag": lag,
        **runs,
        "async_over_blocking": runs["async"]["seconds"] / runs["blocking"]["seconds"],
    }
    del runs["blocking"]["weights"]
    alike = whole_run([*overrides, "refresh.mode=blocking"])
    found["same_weights"] = runs["async"].pop("weights") == alike["weights"]
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main(sys.argv[1:])
