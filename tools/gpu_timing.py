"""The GPU check's measurements, on synthetic images with random weights."""

import json
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import MSMT_IMAGES_EACH, images_from, make_trainer, seconds
from conventional import conventional_steps
from torch.profiler import ProfilerActivity, profile

from reid.data.demo import draw_figure
from reid.data.images import TrainingImages
from reid.refresh.streams import urgent_stream
from reid.telemetry.resources import peak_memory_bytes
from reid.training.trainer import Trainer

EAGER = ["train.compile=false"]
# Within each contest the choices learn alike, to rounding. The first is the plain one.
CONTESTS = {
    "precision": {
        "bf16": [*EAGER, "train.precision=bf16"],
        "fp16": [*EAGER, "train.precision=fp16"],
    },
    "compiling": {
        "eager": EAGER,
        "compiled": ["train.compile=true"],
        "cuda_graphs": ["train.compile=true", "train.cuda_graphs=true"],
    },
}
TRANSFORMER = ["+experiment=vit", "model.weights=null"]
WARM_UP_STEPS = 4  # Enough for compiling, and for recording a CUDA graph.
IMAGES_FOR_A_PROCESS = 4096  # Fewer are not worth starting one to draw them.


def write_jpegs(folder: Path, numbers: range, size: tuple[int, int]) -> None:
    """Draw these images. As in MSMT17 there are 15 cameras, of which an identity meets five."""
    for number in numbers:
        person = number // MSMT_IMAGES_EACH
        identity, camera = person + 1, 3 * (number % 5) + person % 3 + 1
        figure = draw_figure(identity, camera, number).resize(size[::-1])
        figure.save(folder / f"{identity:04}_c{camera}s1_{number:06}_00.jpg")


def make_dataset(folder: Path, count: int, size: tuple[int, int]) -> None:
    folder.mkdir()
    processes = min(torch.get_num_threads(), 1 + count // IMAGES_FOR_A_PROCESS)
    if processes == 1:
        write_jpegs(folder, range(count), size)
        return
    with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
        shares = [range(first, count, processes) for first in range(processes)]
        for job in [pool.submit(write_jpegs, folder, share, size) for share in shares]:
            job.result()


def take(steps: Iterator[object], count: int) -> float:
    """Take so many steps, and return their seconds."""

    def run() -> None:
        for _ in range(count):
            next(steps)

    return seconds(run)


def step_speed(overrides: list[str], steps: int) -> dict[str, float]:
    """Steps alone, with no refresh beside them, once the first few have warmed up or compiled."""
    schedule = ["train.epochs=1", f"train.steps={WARM_UP_STEPS + steps}", "dataset.every=4"]
    trainer = make_trainer([*overrides, *schedule])
    with urgent_stream(trainer.device), trainer.refresher:
        trainer.refresher.advance(0)
        running = trainer.steps()
        warm_up = take(running, WARM_UP_STEPS)
        elapsed = take(running, steps)
    speed = steps * trainer.settings.train.batch_size / elapsed
    return {"images_per_second": speed, "warm_up_seconds": warm_up}


def winning_overrides(results: dict[str, Any]) -> list[str]:
    """The fastest choice of each contest, among those that ran."""
    chosen = {}
    for choices in CONTESTS.values():
        speeds = {name: results.get(name, {}).get("images_per_second") for name in choices}
        if ran := [name for name, speed in speeds.items() if speed]:
            fastest = max(ran, key=speeds.get)
            chosen |= dict(setting.split("=") for setting in choices[fastest])
    return [f"{key}={value}" for key, value in chosen.items()]


def busy_share(trace: Path, category: str) -> float:
    """The share of the time from the first kernel to the last in which any kernel was running."""
    events = json.loads(trace.read_text())["traceEvents"]
    spans = sorted((e["ts"], e["ts"] + e["dur"]) for e in events if e.get("cat") == category)
    first_start, _ = spans[0]
    busy, reached = 0.0, first_start
    for start, end in spans:
        busy += max(0, end - max(start, reached))
        reached = max(reached, end)
    return busy / (reached - first_start)


def timed_job(way: str, overrides: list[str], scratch: Path) -> dict[str, float]:
    """Train in this way for four epochs: one to warm up, two that are timed, and one profiled.

    The first compiles, and measures the lag. Each ends just after an install, so each holds one
    whole refresh.
    """
    conventional = way == "conventional"
    if conventional:
        trainer = make_trainer([*overrides, "refresh.mode=blocking", "train.store=host", *EAGER])
    else:
        trainer = make_trainer([*overrides, f"refresh.mode={way}"])
    on_cuda, epoch = trainer.device.type == "cuda", trainer.schedule.every
    if on_cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    inline_stalls: list[float] = []
    with urgent_stream(trainer.device), trainer.refresher:
        steps = conventional_steps(trainer, inline_stalls) if conventional else trainer.steps()
        first = take(steps, 1)
        take(steps, epoch)
        elapsed = take(steps, 2 * epoch)
        stalls = inline_stalls if conventional else trainer.refresher.stalls
        stalled = stalls[2] + stalls[3]  # The timed epochs install these two generations.
        activity = ProfilerActivity.CUDA if on_cuda else ProfilerActivity.CPU
        with profile(activities=[activity]) as profiler:
            take(steps, epoch)
    profiler.export_chrome_trace(str(scratch / "trace.json"))
    return {
        "lag": trainer.schedule.lag_of(3),
        "first_step_seconds": first,
        "training_seconds": elapsed,
        "images_per_second": 2 * epoch * trainer.settings.train.batch_size / elapsed,
        "stall_share": stalled / elapsed,
        "busy_share": busy_share(scratch / "trace.json", "kernel" if on_cuda else "cpu_op"),
        "peak_memory_bytes": torch.cuda.max_memory_reserved() if on_cuda else peak_memory_bytes(),
    }


def noisy_copies(trainer: Trainer, count: int) -> TrainingImages:
    """The trainer's images, repeated up to `count` on its device. Noise makes each one differ."""
    images, device = trainer.images, trainer.device
    picks = np.arange(count) % len(images)
    pixels = torch.empty((count, *images.store.size, 3), dtype=torch.uint8, device=device)
    for start in range(0, count, 1024):
        block = slice(start, start + 1024)
        originals = images.store.read(images.rows[picks[block]], device)
        pixels[block] = originals ^ torch.randint_like(originals, 16)  # In the low four bits.
    return images_from(pixels, images.cameras[picks])


def refresh_seconds(overrides: list[str], count: int) -> dict[str, float]:
    """A whole refresh of `count` stored images on an idle device, after one to warm up."""
    images = noisy_copies(make_trainer(overrides), count)
    trainer = make_trainer(overrides, images)
    with trainer.refresher:
        trainer.refresher.advance(0)
        trainer.refresher.advance(trainer.schedule.every)
    return {
        key: trainer.generation.report[key]
        for key in ("seconds", "encode_seconds", "search_seconds")
    }
