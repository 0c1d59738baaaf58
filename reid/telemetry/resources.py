"""Memory and utilisation, from the operating system and from NVML where it exists."""

import sys
from pathlib import Path
from typing import Any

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

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


class GpuMonitor:
    """Reads nothing without CUDA or without the `nvml` extra."""

    def __init__(self, device: torch.device) -> None:
        self._nvml: Any = None
        if device.type == "cuda":
            try:
                import pynvml
            except ImportError:
                return
            try:
                pynvml.nvmlInit()
                # By UUID, because CUDA_VISIBLE_DEVICES renumbers the cards and NVML does not.
                uuid = torch.cuda.get_device_properties(device).uuid
                self._card, self._nvml = pynvml.nvmlDeviceGetHandleByUUID(f"GPU-{uuid}"), pynvml
            except pynvml.NVMLError:
                return

    def read(self) -> dict[str, float]:
        if self._nvml is None:
            return {}
        try:
            return {
                "gpu_utilisation": self._nvml.nvmlDeviceGetUtilizationRates(self._card).gpu / 100,
                "gpu_memory_bytes": self._nvml.nvmlDeviceGetMemoryInfo(self._card).used,
            }
        except self._nvml.NVMLError:  # Partitioned cards do not report utilisation.
            return {}
