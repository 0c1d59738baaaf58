"""The GPU check's tests of correctness: the search, the test suite, races and waits."""

import importlib.util
import subprocess
import sys
import tempfile
import threading
from collections import deque
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from common import make_trainer
from torch.cuda import _sanitizer
from torch.utils._python_dispatch import TorchDispatchMode

import reid
from reid.doctor.machine import trial_search
from reid.refresh.streams import urgent_stream
from reid.refresh.worker import Worker
from reid.training.build import Builder

ROOT = Path(__file__).resolve().parents[1]
ERROR_LENGTH = 4000  # The results keep so many characters from the end of a failure's output.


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
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    choice = "cuda" if device.type == "cuda" else "cpu and search"
    command = [*pytest, "tests/test_devices.py", "-k", choice]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stdout[-ERROR_LENGTH:])
    return done.stdout.strip().splitlines()[-1]


class ArgumentsWithData(_sanitizer.ArgumentHandler):
    """Hides tensors without elements from the sanitizer.

    It knows such a tensor by its `id`, which two threads soon both have used. Every BatchNorm call
    makes one, so the sanitizer would report races that are none.
    """

    def _handle_argument(self, value: Any, *arguments: Any, **options: Any) -> None:
        if not isinstance(value, torch.Tensor) or value.numel():
            super()._handle_argument(value, *arguments, **options)


def run_sanitized(overrides: list[str]) -> str:
    """An asynchronous run with every kernel of both threads shown to torch's stream sanitizer."""
    lock, operations, sanitizer = threading.RLock(), 0, None
    if "device=cpu" not in overrides:
        _sanitizer.ArgumentHandler = ArgumentsWithData
        sanitizer = _sanitizer.CUDASanitizerDispatchMode()

    class Watched(TorchDispatchMode):
        """A mode belongs to one thread. So each enters one of these, and they share a sanitizer."""

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            nonlocal operations
            with lock:
                operations += 1
                if sanitizer is None or func is torch.ops.aten.record_stream.default:
                    return func(*args, **(kwargs or {}))
                return sanitizer.__torch_dispatch__(func, types, args, kwargs)

    trainer = make_trainer([*overrides, "graph.backend=torch"])  # It cannot see FAISS's kernels.
    build = Builder.__call__

    def watched_build(*arguments: Any) -> Any:
        with Watched():
            return build(*arguments)

    with (
        mock.patch.object(Builder, "__call__", watched_build),
        Watched(),
        urgent_stream(trainer.device),
        trainer.refresher,
    ):
        deque(trainer.steps(), 0)
    verdict = ", no race" if sanitizer else "; no sanitizer on a CPU"
    return f"{operations:,} operations{verdict}"


def run_without_syncs(overrides: list[str]) -> str:
    """A run in which any wait for the card within a step raises.

    torch's switch for that holds for all threads, so the run is blocking, and the worker idle.
    """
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
    verdict = " without a wait" if on_cuda else "; nothing to wait for on a CPU"
    return f"{trainer.step - 1} steps{verdict}"


def run_both_modes(overrides: list[str]) -> str:
    """Compare an async run's weights with a blocking one's, which a race would make differ.

    This checks compiled kernels, which the sanitizer cannot see.
    """
    arguments = [*overrides, "deterministic=true", "refresh.lag=2", "eval.initial=false"]
    with tempfile.TemporaryDirectory() as folder:
        overlapped, in_turn = (
            reid.fit(*arguments, f"refresh.mode={mode}", out=Path(folder, mode))["weights_sha256"]
            for mode in ("async", "blocking")
        )
    if overlapped != in_turn:
        raise RuntimeError("async and blocking runs ended with different weights")
    return "async and blocking runs ended with the same weights"
