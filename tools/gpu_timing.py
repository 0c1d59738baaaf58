"""The GPU check's measurements, on synthetic images with random weights."""

import json
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from common import images_from, make_trainer, seconds
from conventional import conventional_steps
from torch.profiler import ProfilerActivity, profile

from reid.data.demo import draw_figure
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


def write_jpegs(folder: Path, numbers: range, size: tuple[int, int]) -> None:
    for number in numbers:
        identity, camera = number // 31 + 1, number % 5 * 3 + number // 31 % 3 + 1
        figure = draw_figure(identity, camera, number).resize(size[::-1])
        figure.save(folder / f"{identity:04}_c{camera}s1_{number:06}_00.jpg")


def make_dataset(folder: Path, count: int, size: tuple[int, int]) -> None:
    folder.mkdir()
    parts = min(torch.get_num_threads(), 1 + count // 4096)
    if parts == 1:
        return write_jpegs(folder, range(count), size)
    with ProcessPoolExecutor(parts, multiprocessing.get_context("spawn")) as pool:
        list(
            pool.map(
                write_jpegs,
                [folder] * parts,
                [range(at, count, parts) for at in range(parts)],
                [size] * parts,
            )
        )


def step_speed(overrides: list[str], steps: int) -> dict[str, float]:
    """Steps alone, with no refresh beside them, once the first few have warmed up or compiled."""
    schedule = ["train.epochs=1", f"train.steps={steps + 4}", "dataset.every=4"]
    trainer = make_trainer([*overrides, *schedule])
    with urgent_stream(trainer.device), trainer.refresher:
        trainer.refresher.advance(0)
        running = trainer.steps()
        first = seconds(lambda: [next(running) for _ in range(4)])
        elapsed = seconds(lambda: list(running))
    speed = steps * trainer.settings.train.batch_size / elapsed
    return {"images_per_second": speed, "warm_up_seconds": first}


def winning_overrides(results: dict[str, Any]) -> list[str]:
    """The fastest choice of each contest, among those that ran."""
    chosen = {}
    for choices in CONTESTS.values():
        speeds = {name: results.get(name, {}).get("images_per_second") for name in choices}
        if ran := [name for name, speed in speeds.items() if speed]:
            chosen |= dict(pair.split("=") for pair in choices[max(ran, key=speeds.get)])
    return [f"{key}={value}" for key, value in chosen.items()]


def busy_share(trace: Path, category: str) -> float:
    """The share of the time from the first kernel to the last in which any kernel was running."""
    events = json.loads(trace.read_text())["traceEvents"]
    spans = sorted((e["ts"], e["ts"] + e["dur"]) for e in events if e.get("cat") == category)
    busy, reached = 0.0, spans[0][0]
    for start, end in spans:
        busy, reached = busy + max(0, end - max(start, reached)), max(reached, end)
    return busy / (reached - spans[0][0])


def timed_job(way: str, overrides: list[str], scratch: Path) -> dict[str, float]:
    """Two epochs are timed; the last, with its refresh, runs under the profiler."""
    conventional = way == "conventional"
    mode = (
        ["refresh.mode=blocking", "train.store=host", *EAGER]
        if conventional
        else [f"refresh.mode={way}"]
    )
    trainer, stalls = make_trainer([*overrides, *mode]), []
    on_cuda, epoch = trainer.device.type == "cuda", trainer.schedule.every

    def run(steps: Iterator[object], count: int) -> None:
        for _ in range(count):
            next(steps)

    if on_cuda:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with urgent_stream(trainer.device), trainer.refresher:
        steps = conventional_steps(trainer, stalls) if conventional else trainer.steps()
        # The first epoch compiles, and measures the lag.
        first = seconds(lambda: run(steps, 1))
        run(steps, epoch)
        # Both windows end just after an install, so each holds one whole refresh for each epoch.
        elapsed = seconds(lambda: run(steps, 2 * epoch))
        stalls = stalls or list(trainer.refresher.stalls.values())
        stalled = sum(stalls[2:4])
        with profile(
            activities=[ProfilerActivity.CUDA if on_cuda else ProfilerActivity.CPU]
        ) as profiler:
            seconds(lambda: run(steps, epoch))
    profiler.export_chrome_trace(str(scratch / "trace.json"))
    return {
        "lag": 3 * epoch - trainer.schedule.request_step(3),
        "first_step_seconds": first,
        "training_seconds": elapsed,
        "images_per_second": 2 * epoch * trainer.settings.train.batch_size / elapsed,
        "stall_share": stalled / elapsed,
        "busy_share": busy_share(scratch / "trace.json", "kernel" if on_cuda else "cpu_op"),
        "peak_memory_bytes": torch.cuda.max_memory_reserved() if on_cuda else peak_memory_bytes(),
    }


def refresh_seconds(overrides: list[str], count: int) -> dict[str, float]:
    """A whole refresh of `count` stored images on an idle device, after one to warm up."""
    small = make_trainer(overrides)
    picks = np.arange(count) % len(small.images)
    pixels = torch.empty(
        (count, *small.images.store.size, 3), dtype=torch.uint8, device=small.device
    )
    for start in range(0, count, 1024):  # Noise, so that no two images are the same.
        part = small.images.store.read(small.images.rows[picks[start : start + 1024]], small.device)
        pixels[start : start + 1024] = part ^ torch.randint_like(part, 16)
    trainer: Trainer = make_trainer(overrides, images_from(pixels, small.images.cameras[picks]))
    with trainer.refresher:
        trainer.refresher.advance(0)
        trainer.refresher.advance(trainer.schedule.every)
    return {
        key: trainer.generation.report[key]
        for key in ("seconds", "encode_seconds", "search_seconds")
    }
