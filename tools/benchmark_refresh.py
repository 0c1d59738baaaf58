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
from common import make_trainer, seconds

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

        def bare() -> None:
            for _ in range(repeats * trainer.settings.train.accumulate):
                with autocast(device, learner.precision):
                    features = encoder(ready)
                features[:, 0].mean().backward()
                learner.optimiser.step()
                learner.optimiser.zero_grad()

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

        size = min(trainer.settings.refresh.batch_size, len(trainer.images))
        slice_of_images = ready[torch.arange(size) % len(ready)].contiguous(
            memory_format=torch.channels_last
        )
        request = trainer.snapshot(0)

        @torch.no_grad()
        def bare_forward() -> None:
            for _ in range(0, len(trainer.images), size):
                with autocast(device, builder.precision):
                    builder.encoder(slice_of_images)

        encoding = [
            (seconds(bare_forward), seconds(lambda: builder.table(request, lambda: None)))
            for _ in range(2)
        ]
    return {
        "training_over_bare": statistics.median(theirs / mine for theirs, mine in pairs),
        "encoding_over_bare": min(theirs for theirs, _ in encoding)
        / min(mine for _, mine in encoding),
        "recording_share_of_a_step": recorded / step,
    }


def main(overrides: list[str]) -> None:
    keep_freed_memory()
    found: dict[str, object] = {**against_bare_loops(overrides)}
    lag = make_trainer([*overrides, "refresh.mode=async"]).schedule.lag
    runs = {
        mode: whole_run([*overrides, f"refresh.mode={mode}", f"refresh.lag={lag}"])
        for mode in ("blocking", "async")
    }
    found |= {
        "lag": lag,
        **runs,
        "async_over_blocking": runs["async"]["seconds"] / runs["blocking"]["seconds"],
    }
    found["same_weights"] = runs["async"].pop("weights") == runs["blocking"].pop("weights")
    print(json.dumps(found, indent=2))


if __name__ == "__main__":
    main(sys.argv[1:])
