"""Memory and utilisation, from the operating system and from NVML where it exists."""

import sys
from pathlib import Path

import psutil
import torch


def peak_memory_bytes() -> int:
    """The process's peak resident memory, with the pages of the mapped store that it read."""
    if sys.platform == "win32":
        return int(psutil.Process().memory_info().peak_wset)
    if sys.platform == "linux":  # getrusage would count the peak of the process that started us.
        status = Path("/proc/self/status").read_text()
        if "VmHWM:" in status:
            return 1024 * int(status.partition("VmHWM:")[2].split()[0])
    import resource

    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak if sys.platform == "darwin" else 1024 * peak  # Only macOS counts in bytes.


class GpuMonitor:
    """A card's utilisation and memory. It reads nothing without CUDA and the `nvml` extra."""

    def __init__(self, device: torch.device) -> None:
        self._card = device if device.type == "cuda" else None

    def read(self) -> dict[str, float]:
        if self._card is None:
            return {}
        try:
            return {
                "gpu_utilisation": torch.cuda.utilization(self._card) / 100,
                "gpu_memory_bytes": torch.cuda.device_memory_used(self._card),
            }
        except Exception:  # NVML is missing, or the card is partitioned; each has its own error.
            self._card = None
            return {}
