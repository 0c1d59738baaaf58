"""Measuring one set of training settings, in a process of its own in case memory runs out."""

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
    peak_bytes: int  # While a step runs, and the refresh encodes a slice of images beside it.


def in_new_process(trial: Callable[..., Measured], *arguments: object) -> Measured | None:
    """The result of `trial(*arguments)`, or None if it ran out of memory.

    In a new process, the peak of memory is also that of this trial alone.
    """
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
    """Time a training step and the refresh's encoding on random images."""
    keep_freed_memory()
    device = pick_device(settings.device)
    torch.backends.cudnn.benchmark = True
    with thread_count(settings.threads):
        encoder = place(Encoder(settings.model), device)
        refresh_encoder = place(Encoder(settings.model), device).eval()
        eager = dataclasses.replace(settings.train, compile=False)  # Compiling would take minutes.
        learner = Learner(encoder, dataclasses.replace(settings, train=eager), World(), Timeline())
        step_images = random_images(encoder, settings.micro_batch(1))
        refresh_images = random_images(encoder, settings.refresh.slice_on(device))

        # Both of these end with `.item()`, which waits for the device.
        def step() -> None:
            passes = [(step_images, step_images)] * learner.passes
            # Neither the loss nor the learning rate affects the time.
            learner.step(passes, lambda features, _: features[:, 0].mean(), 1e-6)[1].item()

        @torch.no_grad()
        def encode_slice(_: None) -> None:
            with autocast(device, learner.precision):
                refresh_encoder(refresh_images).sum().item()

        # First run both at once, which warms them up and reaches the peak. Then time each alone.
        worker = Worker("reid-trial", device)
        encoding = worker.submit(encode_slice, None)
        step()
        encoding.result()
        step_seconds = _least_seconds(step, repeats)
        slice_seconds = _least_seconds(lambda: worker.submit(encode_slice, None).result(), repeats)
        worker.close()
    peak = torch.cuda.max_memory_reserved(device) if device.type == "cuda" else peak_memory_bytes()
    return Measured(step_seconds, slice_seconds / len(refresh_images), peak)


def random_images(encoder: Encoder, count: int) -> torch.Tensor:
    """(count, 3, height, width) noise on the encoder's device, laid out with channels last."""
    return torch.randn(count, *encoder.size, 3, device=encoder.device).permute(0, 3, 1, 2)


def _least_seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return min(times)
