"""Trying one set of training settings, in a process that may die of it."""

import dataclasses
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import torch

from reid.model.encoder import Encoder
from reid.model.files import place
from reid.refresh.worker import Worker
from reid.support.devices import autocast, keep_freed_memory, pick_device, thread_count
from reid.telemetry.resources import peak_memory_bytes
from reid.telemetry.timeline import Timeline
from reid.training.budget import is_out_of_memory
from reid.training.distributed import World
from reid.training.learner import Learner
from reid.training.settings import Settings


@dataclasses.dataclass(frozen=True)
class Measured:
    step_seconds: float
    encode_seconds: float  # For one image.
    peak_bytes: int  # Of a step with a slice of encoding beside it.


def in_new_process(trial: Callable[..., Measured], *arguments: object) -> Measured | None:
    """None if it ran out of memory. A new process also makes the peak this trial's alone."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(trial, *arguments).result()
        except BrokenProcessPool:  # The system killed it.
            return None
        except (MemoryError, RuntimeError) as error:
            if is_out_of_memory(error):
                return None
            raise


def measure(settings: Settings, repeats: int) -> Measured:
    keep_freed_memory()
    device = pick_device(settings.device)
    torch.backends.cudnn.benchmark = True
    with thread_count(settings.threads):
        encoder, twin = (place(Encoder(settings.model), device) for _ in range(2))
        eager = dataclasses.replace(settings.train, compile=False)  # Or each trial takes minutes.
        learner = Learner(encoder, dataclasses.replace(settings, train=eager), World(), Timeline())
        inputs, others = (
            torch.randn(count, *encoder.size, 3, device=device).permute(0, 3, 1, 2)
            for count in (settings.micro_batch(1), settings.refresh.slice_on(device))
        )

        def step() -> None:
            passes = [(inputs, inputs)] * learner.passes
            learner.step(passes, lambda features, _: features[:, 0].mean(), 1e-6)[1].item()

        @torch.no_grad()
        def encode_slice(_: None = None) -> None:
            with autocast(device, learner.precision):
                twin.eval()(others).sum().item()

        worker = Worker("reid-trial", device)
        beside = worker.submit(encode_slice, None)
        step()
        beside.result()
        step_seconds = _least_seconds(step, repeats)
        encode_seconds = _least_seconds(lambda: worker.submit(encode_slice, None).result(), repeats)
        worker.close()
    peak = torch.cuda.max_memory_reserved(device) if device.type == "cuda" else peak_memory_bytes()
    return Measured(step_seconds, encode_seconds / len(others), peak)


def _least_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)
