"""Why torch cannot use an NVIDIA card that is there, and the cure."""

import os
import re
import shutil
from typing import NamedTuple

import torch

# torch 2.14 is the last release with a build for CUDA 12.
CUDA_12 = (
    "pip install --force-reinstall 'torch<2.15' torchvision "
    "--index-url https://download.pytorch.org/whl/cu126"
)
LEAST_DRIVER = {"12": 525, "13": 580}  # For each major version of CUDA.


class Trouble(NamedTuple):
    cause: str
    cure: str


def card_trouble(index: int = 0) -> Trouble | None:
    """None if torch can use this card, or if there is no such card."""
    version = torch.version.cuda
    if torch.cuda.is_available():
        is_nvidia_card = version and index < torch.cuda.device_count()
        return _lacks_code(index) if is_nvidia_card else None
    if version and torch.cuda.device_count():  # The count is NVML's, which any driver can give.
        return _driver_too_old(version)
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if hidden or not shutil.which("nvidia-smi"):
        return None
    if not version:
        return Trouble(
            "There is an NVIDIA driver, but this torch is built without CUDA.",
            "Install a CUDA build from https://pytorch.org/get-started/locally",
        )
    return Trouble(
        "There is an NVIDIA driver, but torch sees no card.",
        "Check that `nvidia-smi` lists one, and that CUDA_VISIBLE_DEVICES names it.",
    )


def _driver_too_old(cuda_version: str) -> Trouble:
    major = cuda_version.partition(".")[0]
    driver = f"driver {LEAST_DRIVER[major]} or later" if major in LEAST_DRIVER else "its driver"
    cure = "Update the driver."
    if major != "12":
        cure = f"Update the driver, or install torch for CUDA 12: {CUDA_12}"
    return Trouble(
        f"There is an NVIDIA card, but CUDA does not start. This torch is built for CUDA "
        f"{cuda_version}, which needs {driver}; `nvidia-smi` shows yours.",
        cure,
    )


def _lacks_code(index: int) -> Trouble | None:
    """The trouble if torch was built for no architecture that this card can run."""
    major, minor = torch.cuda.get_device_capability(index)
    card = 10 * major + minor
    listed = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    built = [(kind, int(number)) for kind, number in listed]

    def runs_here(kind: str, number: int) -> bool:
        """PTX (compute) runs on any later card; machine code (sm) only in its major version."""
        return number <= card and (kind == "compute" or number // 10 == major)

    if not built or any(runs_here(kind, number) for kind, number in built):
        return None
    too_old = card < min(number for _, number in built)
    return Trouble(
        f"This torch, built for CUDA {torch.version.cuda}, has no code for the "
        f"{torch.cuda.get_device_name(index)} (compute capability {major}.{minor}).",
        f"Install torch for CUDA 12: {CUDA_12}"
        if too_old
        else "Install a newer torch: pip install --upgrade torch torchvision",
    )
