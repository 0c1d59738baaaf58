"""Check and measure reid on a GPU, with no network and no dataset, and write one JSON file.

python tools/gpu_check.py --out gpu_check.json
python tools/gpu_check.py --device cpu --tiny    # The same logic, small, without a GPU.

Images are synthetic and weights random, so times are realistic and clusters are not.
Exits with 1 if a check fails; the other parts still run.
"""

import argparse
import importlib.util
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# So that a checkout needs no install, here or in the processes that we start.
sys.path.insert(0, str(ROOT))
os.environ["PYTHONPATH"] = os.pathsep.join([str(ROOT), os.environ.get("PYTHONPATH", "")])

import numpy as np  # noqa: E402
import torch  # noqa: E402
from benchmark_refresh import against_bare_loops  # noqa: E402
from common import MSMT_ALL, MSMT_TRAIN, images_from, isolated, make_trainer, seconds  # noqa: E402
from conventional import conventional_steps  # noqa: E402
from torch.profiler import ProfilerActivity, profile  # noqa: E402

from reid.checkup.machine import trial_search  # noqa: E402
from reid.data.demo import draw_figure  # noqa: E402
from reid.refresh.streams import urgent_stream  # noqa: E402
from reid.refresh.worker import Worker  # noqa: E402
from reid.support.devices import pick_device  # noqa: E402
from reid.support.files import write_json  # noqa: E402
from reid.telemetry.resources import peak_memory_bytes  # noqa: E402
from reid.training.trainer import Trainer  # noqa: E402

SHORT = ["train.epochs=3", "train.steps=4", "train.batch_size=16", "dataset.every=8"]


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


def check_search(device: torch.device) -> dict[str, Any]:
    worker = Worker("check", device)  # On a side stream, as in a refresh.
    try:
        found = worker.collect(worker.submit(lambda _: trial_search(device, []), None))
    finally:
        worker.close()
    if not found["trial_passed"]:
        raise RuntimeError(f"{found['backend']} gave wrong neighbours")
    return found


def run_tests(device: torch.device) -> str:
    if importlib.util.find_spec("pytest") is None:
        raise RuntimeError("pytest is not installed")
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/test_devices.py",
    ]
    choice = "cuda" if device.type == "cuda" else "cpu and search"
    done = subprocess.run(
        [*command, "-k", choice], cwd=ROOT, capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise RuntimeError(done.stdout[-4000:])
    return done.stdout.strip().splitlines()[-1]


def run_sanitized(overrides: list[str]) -> str:
    """An asynchronous run with every kernel of both threads shown to torch's stream sanitizer."""
    from torch.cuda._sanitizer import CUDASanitizerDispatchMode
    from torch.utils._python_dispatch import TorchDispatchMode

    lock, kernels = threading.RLock(), [0]
    sanitizer = CUDASanitizerDispatchMode() if "device=cpu" not in overrides else None

    class Watched(
        TorchDispatchMode
    ):  # A mode belongs to one thread, and the sanitizer has no lock.
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            with lock:
                kernels[0] += 1
                if sanitizer is None or func is torch.ops.aten.record_stream.default:
                    return func(*args, **(kwargs or {}))
                return sanitizer.__torch_dispatch__(func, types, args, kwargs)

    trainer = make_trainer([*overrides, "graph.backend=torch"])  # It cannot see FAISS's kernels.
    build = trainer.builder.__class__.__call__

    def watched_build(*arguments: Any) -> Any:
        with Watched():
            return build(*arguments)

    trainer.builder.__class__ = type(
        "WatchedBuilder", (trainer.builder.__class__,), {"__call__": watched_build}
    )
    with Watched(), urgent_stream(trainer.device), trainer.refresher:
        deque(trainer.steps(), 0)
    return f"{kernels[0]:,} operations" + (", no race" if sanitizer else "; no sanitizer on a CPU")


def run_without_syncs(overrides: list[str]) -> str:
    """Any wait for the card in a step raises. The mode is global, so the worker must be idle."""
    trainer = make_trainer([*overrides, "refresh.mode=blocking", "refresh.lag=2"])
    on_cuda = trainer.device.type == "cuda"
    set_mode = torch.cuda.set_sync_debug_mode if on_cuda else lambda mode: None
    with urgent_stream(trainer.device), trainer.refresher:
        steps = trainer.steps()
        next(steps)  # Libraries may wait once, as they start.
        while trainer.step < trainer.schedule.steps:
            trainer.refresher.advance(trainer.step)
            set_mode("error")
            try:
                next(steps)
            finally:
                set_mode("default")
    return f"{trainer.step - 1} steps" + (
        " without a wait" if on_cuda else "; nothing to wait for on a CPU"
    )


def busy_share(trace: Path, category: str) -> float:
    """The share of the time from the first kernel to the last in which any kernel was running."""
    events = json.loads(trace.read_text())["traceEvents"]
    spans = sorted((e["ts"], e["ts"] + e["dur"]) for e in events if e.get("cat") == category)
    busy, reached = 0.0, spans[0][0]
    for start, end in spans:
        busy, reached = busy + max(0, end - max(start, reached)), max(reached, end)
    return busy / (reached - spans[0][0])


def timed_job(way: str, overrides: list[str], scratch: Path) -> dict[str, float]:
    """The first epochs are timed; the last, with its refresh, runs under the profiler."""
    conventional = way == "conventional"
    mode = (
        ["refresh.mode=blocking", "train.store=host"] if conventional else [f"refresh.mode={way}"]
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
        first = seconds(lambda: run(steps, 1))
        # Both windows end just after an install, so each holds one whole refresh for each epoch.
        elapsed = seconds(lambda: run(steps, 2 * epoch))
        stalls = stalls or list(trainer.refresher.stalls.values())
        stalled = sum(stalls[1:3])
        with profile(
            activities=[ProfilerActivity.CUDA if on_cuda else ProfilerActivity.CPU]
        ) as profiler:
            seconds(lambda: run(steps, epoch))
    profiler.export_chrome_trace(str(scratch / "trace.json"))
    return {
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


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--out", type=Path, default=Path("gpu_check.json"))
    options = parser.parse_args()
    if options.device.startswith("cuda") and not torch.cuda.is_available():
        parser.error("torch sees no GPU. Use --device cpu --tiny to try the logic without one.")
    device, began = pick_device(options.device), time.perf_counter()
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    results: dict[str, Any] = {
        "device": name,
        "torch": torch.__version__,
        "tiny": options.tiny,
        "failed": [],
    }
    torch.backends.cudnn.benchmark = True

    def part(key: str, work: Callable[..., object], *arguments: object) -> None:
        try:
            results[key] = work(*arguments)
        except Exception:
            results[key] = {"error": traceback.format_exc()[-4000:]}
            results["failed"].append(key)
        results["seconds"] = time.perf_counter() - began
        write_json(options.out, results)  # After every part, in case time runs out.
        print(f"{results['seconds']:4.0f} s  {key}: {results[key]}", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        shared = [f"device={options.device}", f"dataset.cache={scratch}"]
        counts, size = (
            ((124, 248), (32, 16)) if options.tiny else ((MSMT_TRAIN, MSMT_ALL), (256, 128))
        )
        job = [*shared, "dataset=folder", f"dataset.root={scratch / 'images'}", "dataset.holdout=0"]
        job += [
            "model.weights=null",
            f"model.size=[{size[0]},{size[1]}]",
            "train.epochs=4",
            "train.steps=200",
        ]
        if options.tiny:
            job += ["model=tiny", "train.steps=2", "train.batch_size=8"]
        part("search", check_search, device)
        part("tests", run_tests, device)
        # The sanitizer cannot be switched off again, so on a GPU it gets a process of its own.
        part(
            "stream_sanitizer",
            *([isolated] if device.type == "cuda" else []),
            run_sanitized,
            shared + SHORT,
        )
        part("sync_debug", run_without_syncs, shared + SHORT)
        make_dataset(scratch / "images", counts[0], size)
        for way in ("async", "blocking", "conventional"):
            part(way, timed_job, way, job, scratch)
        for count in counts:
            part(f"refresh_{count}", refresh_seconds, job, count)
        part("bare_loops", against_bare_loops, job)
    return int(bool(results["failed"]))


if __name__ == "__main__":
    sys.exit(main())
