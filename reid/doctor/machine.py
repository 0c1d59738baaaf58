"""Whether this computer is ready to train: versions, devices, FAISS, weights, disk and memory."""

import importlib.metadata
import platform
import shutil
from pathlib import Path
from typing import Any

import psutil
import torch
from torch.nn import functional as F

from reid.data.records import Finding
from reid.model.encoder import ModelConfig
from reid.model.pretrained import CannotFetch, locate_weights
from reid.neighbours.backends import choose_backend
from reid.neighbours.search import Search
from reid.neighbours.torch_backend import TorchBackend
from reid.support.cards import card_trouble
from reid.support.devices import upload
from reid.support.errors import UserError
from reid.support.seeds import generator

PACKAGES = ("torch", "torchvision", "timm", "numpy", "hydra-core", "faiss-gpu", "faiss-cpu")
EXTRAS = {
    "onnx": "onnxruntime",
    "video": "av",
    "tensorboard": "tensorboard",
    "heic": "pillow-heif",
    "mlflow": "mlflow-skinny",
    "wandb": "wandb",
    "nvml": "nvidia-ml-py",
}
LITTLE_DISK, LITTLE_MEMORY = 5e9, 4e9  # Bytes, chosen by hand: a benchmark needs about that much.
_FAISS_CURE = (
    "Run `pip uninstall faiss-cpu faiss-gpu` and install one again, or set graph.backend=torch."
)


def check_machine(
    device: torch.device, model: ModelConfig, model_chosen: bool, cache: Path
) -> tuple[dict[str, Any], list[Finding]]:
    """Facts about this computer, and what stands in the way of training on it."""
    findings: list[Finding] = []
    versions = {name: version for name in PACKAGES if (version := _version(name))}
    if "faiss-gpu" in versions and "faiss-cpu" in versions:
        findings.append(
            Finding("faiss-gpu and faiss-cpu overwrite each other's files.", _FAISS_CURE)
        )

    card_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    cards = [torch.cuda.get_device_name(card) for card in range(card_count)]
    # Ask about the first card even where torch sees none, since that may be the trouble.
    troubles = {card_trouble(card) for card in range(max(1, card_count))}
    of_cards = sorted(Finding(*trouble) for trouble in troubles if trouble)
    findings += of_cards
    if device.type == "cpu" and not of_cards and not model_chosen:
        findings.append(Finding("Training would run on the CPU.", "Add +experiment=cpu."))

    nearest_existing = next(folder for folder in (cache, *cache.parents) if folder.exists())
    disk = shutil.disk_usage(nearest_existing).free
    if disk < LITTLE_DISK:
        cure = f"Delete {cache / 'stores'}, or set dataset.cache to a larger disk."
        findings.append(Finding(f"Only {disk / 1e9:.1f} GB are free for image stores.", cure))
    memory = psutil.virtual_memory().available
    if memory < LITTLE_MEMORY:
        cure = "Close other programs, or let `python -m reid.profiler` find settings that fit."
        findings.append(Finding(f"Only {memory / 1e9:.1f} GB of memory are free.", cure))

    facts = {
        "versions": {"python": platform.python_version(), **versions},
        "extras": {extra: _version(package) is not None for extra, package in EXTRAS.items()},
        "devices": {"chosen": str(device), "cuda": cards, "threads": torch.get_num_threads()},
        "search": trial_search(device, findings),
        "weights": _weights(model, findings),
        "disk": {"cache": str(cache), "free_bytes": disk},
        "memory": {"available_bytes": memory},
    }
    return facts, findings


def _version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def trial_search(device: torch.device, findings: list[Finding]) -> dict[str, Any]:
    """Search some random points with FAISS and with torch. What goes wrong joins `findings`."""
    backend = choose_backend("faiss", device)
    random_points = generator(0, "doctor").normal(size=(512, 32)).astype("float32")
    points = F.normalize(upload(random_points, device))
    found = Search(backend).nearest(points, 8).similarities
    expected = Search(TorchBackend()).nearest(points, 8).similarities
    agrees = torch.allclose(found, expected, atol=2e-3)
    if backend.name == "torch":
        findings.append(
            Finding(
                "FAISS cannot search here, so torch will; the results are the same.", _FAISS_CURE
            )
        )
    elif not agrees:
        findings.append(Finding("FAISS gave wrong neighbours in a trial search.", _FAISS_CURE))
    return {"backend": backend.name, "trial_passed": agrees}


def _weights(model: ModelConfig, findings: list[Finding]) -> str:
    if model.weights in (None, "none"):
        return "none are needed"
    try:
        return str(locate_weights(model, download=False) or "can be downloaded")
    except CannotFetch as error:
        findings.append(Finding(error.problem, error.cure))
    except UserError as error:
        findings.append(Finding(str(error), "Correct model.weights."))
    return "not found"
