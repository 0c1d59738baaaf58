"""Choosing a device, a precision and a thread count, and copying without a wait."""

import contextlib
import ctypes
import sys
import time
from collections.abc import Iterator

import numpy as np
import psutil
import torch
from torch import Tensor

from reid.support.cards import card_trouble
from reid.support.console import log
from reid.support.errors import UserError, one_of, require, within

CPU = torch.device("cpu")
PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def pick_device(name: str, index: int = 0, key: str = "device") -> torch.device:
    """The device that a setting names. `index` is the card that a bare `cuda` means."""
    if name == "auto":
        if trouble := card_trouble(index):
            log.warning(f"Running on the CPU; {key}=cpu silences this. {' '.join(trouble)}")
            return CPU
        name = _best_kind()
    kind, _, number = name.partition(":")
    one_of(key, kind, "auto", "cpu", "cuda", "mps")
    if kind == "cuda":
        require(not number or number.isdecimal(), f"{key}={name} names no card. Write cuda:0.")
        index, cards = int(number or index), torch.cuda.device_count()
        if trouble := card_trouble(index):
            raise UserError(f"{key}={name} cannot be used. {' '.join(trouble)}")
        if index >= cards:
            raise UserError(
                f"{key}={name} needs CUDA card {index}, but torch sees {cards} cards. "
                f"Use {key}=cpu, or run `python -m reid.doctor` to check the driver."
            )
        return torch.device("cuda", index)
    if kind == "mps":
        require(torch.backends.mps.is_available(), f"{key}=mps needs Apple silicon. Use {key}=cpu.")
        return torch.device("mps", 0)
    return CPU


def _best_kind() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type


def settled_clock(device: torch.device) -> float:
    """The time, once the card has done all that this thread has queued. Not for a training step."""
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
    return time.perf_counter()


def graph_device(device: torch.device) -> torch.device:
    """Where graphs are built. Apple's GPU lacks float64 and some sparse operations."""
    return CPU if device.type == "mps" else device


def pick_precision(name: str, device: torch.device) -> torch.dtype:
    """With `auto`, a 16-bit type only where the hardware computes in it; emulation is slower."""
    one_of("train.precision", name, "auto", *PRECISIONS)
    if name != "auto":
        return PRECISIONS[name]
    if device.type == "cuda":
        major, _ = torch.cuda.get_device_capability(device)
        if major >= 8:  # Ampere and later.
            return torch.bfloat16
        return torch.float16 if major == 7 else torch.float32  # Volta and Turing have fp16 cores.
    cpu_has_bf16 = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)
    return torch.bfloat16 if device.type == "cpu" and cpu_has_bf16() else torch.float32


def autocast(device: torch.device, dtype: torch.dtype) -> contextlib.AbstractContextManager[object]:
    if dtype == torch.float32:
        return contextlib.nullcontext()
    return torch.autocast(device.type, dtype)


@contextlib.contextmanager
def whole_float32() -> Iterator[None]:
    """Compute in true float32. cuDNN would round to TF32, differently for each batch size."""
    before = torch.backends.cudnn.allow_tf32
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        torch.backends.cudnn.allow_tf32 = before


@contextlib.contextmanager
def thread_count(threads: int | None) -> Iterator[int]:
    """Set the calling thread's number of compute threads for a while, and yield it."""
    within("threads", threads, 1, 4096)
    before = torch.get_num_threads()  # Also runs torch's per-thread set-up, which would undo ours.
    torch.set_num_threads(threads or before)
    try:
        yield threads or before
    finally:
        torch.set_num_threads(before)


def free_memory(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Copy host data to a device. From pinned memory the host does not wait for CUDA."""
    tensor = torch.from_numpy(np.ascontiguousarray(array))
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def keep_freed_memory() -> None:
    """Ask glibc to reuse freed activations, which it would unmap and fault in at every step."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold = -1, -3  # The numbers of these parameters in malloc.h.
        mallopt(trim_threshold, 1 << 30)
        mallopt(mmap_threshold, 48 << 20)
