"""Choosing among the search's backends: FAISS on a CPU, FAISS on a GPU, and torch."""

import functools
import sys

import torch

from reid.neighbours.faiss_cpu import FaissCpuBackend
from reid.neighbours.faiss_gpu import FaissGpuBackend, why_unusable
from reid.neighbours.torch_backend import TorchBackend
from reid.support.console import log


def choose_backend(name: str, device: torch.device) -> TorchBackend:
    """The backend for `graph.backend`, or torch's where FAISS cannot serve."""
    if name == "torch":
        return TorchBackend()
    if sys.platform == "darwin":
        return _fall_back("on macOS its OpenMP runtime clashes with torch's")
    if device.type == "cuda":
        reason = why_unusable(device.index or 0)
        return _fall_back(reason) if reason else FaissGpuBackend()
    if device.type != "cpu":
        return _fall_back(f"it does not run on {device.type}")
    try:
        return FaissCpuBackend()
    except ImportError as error:
        return _fall_back(f"it does not import ({error})")


@functools.cache  # Each reason is logged only once.
def _fall_back(reason: str) -> TorchBackend:
    log.warning(f"Searching with torch, not FAISS: {reason}. graph.backend=torch silences this.")
    return TorchBackend()
