"""model.safetensors: the weights, with all that is needed to rebuild the encoder."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from reid.model.batchnorm import norm_layers
from reid.model.encoder import Encoder, ModelConfig
from reid.model.probing import probe_image
from reid.support.errors import UserError, require
from reid.support.formats import MODEL
from reid.support.runs import CONFIG, refuse_diverged
from reid.support.trees import digest, save_tensors

MODEL_FILE = "model.safetensors"
# The end of a sentence that begins by naming a model.
DIVERGED = (
    "gives features that are zero or not finite, so its training diverged. "
    "Train again with a lower learning rate."
)
_UNIT_TOLERANCE = 0.01  # How far a sound feature's length may be from 1. Chosen by hand.


def weights_sha256(encoder: Encoder) -> str:
    return digest(encoder.state_dict())


def encoder_state(encoder: Encoder) -> dict[str, Any]:
    """All that `restore_encoder` needs: the settings, the weights and each BatchNorm's eps.

    Rescaling changes eps, and a state dict does not hold it.
    """
    return {
        "config": dataclasses.asdict(encoder.config),
        "eps": {name: layer.eps for name, layer in norm_layers(encoder).items()},
        "weights": encoder.state_dict(),
    }


def restore_encoder(state: dict[str, Any]) -> Encoder:
    with torch.random.fork_rng(devices=[]):  # The caller's random numbers stay as they were.
        encoder = Encoder(ModelConfig(**state["config"]))
    if "whitening" in state["weights"]:  # The buffer must exist before it can be loaded.
        encoder.whitening = torch.empty_like(state["weights"]["whitening"])
    encoder.load_state_dict(state["weights"])
    for name, layer in norm_layers(encoder).items():
        layer.eps = state["eps"][name]
    return encoder


def save_model(encoder: Encoder, path: Path) -> None:
    state = encoder_state(encoder)
    weights = {name: tensor.cpu().contiguous() for name, tensor in state.pop("weights").items()}
    header = {
        "format_version": str(MODEL.version),
        "encoder": json.dumps(state),
        "sha256": digest(weights),
    }
    save_tensors(path, weights, header)


def is_model_file(path: Path) -> bool:
    """Whether it is a safetensors file that says that reid wrote it."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            return "encoder" in (file.metadata() or {})
    except (safetensors.SafetensorError, OSError):
        return False


def read_model_state(path: Path) -> dict[str, Any]:
    """A model file's contents in the form of `encoder_state`, checked and brought up to date."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            header = file.metadata() or {}
        version = MODEL.check(path, header["format_version"])
        weights = safetensors.torch.load_file(path)
        if header["sha256"] != digest(weights):
            raise ValueError("its checksum does not match")
        return MODEL.upgrade(path, version, {**json.loads(header["encoder"]), "weights": weights})
    except (safetensors.SafetensorError, OSError, ValueError, KeyError) as error:
        raise UserError(
            f"{path} is damaged, or reid did not write it ({error!r}). "
            "Name a finished run's folder."
        ) from error


def load_model(run: Path, device: torch.device) -> Encoder:
    """The trained encoder of a run folder or a model file, ready to embed."""
    path = run if run.is_file() else run / MODEL_FILE
    refuse_diverged(run)
    if not path.is_file():
        cure = "Name a finished run."
        if (run / CONFIG).is_file():
            cure = f"Finish it with `python -m reid.train resume={run}`."
        raise UserError(f"{run} holds no {MODEL_FILE}. {cure}")
    encoder = place(restore_encoder(read_model_state(path)), device).eval()
    require(is_sound(encoder), f"The model in {run} {DIVERGED}")
    return encoder


@torch.no_grad()
def is_sound(encoder: Encoder) -> bool:
    """Whether it gives a unit feature for a test image, which a diverged model does not."""
    was_training = encoder.training
    feature = encoder.eval().embed(probe_image(encoder.size).to(encoder.device))
    encoder.train(was_training)
    return bool(((feature.norm(dim=1) - 1).abs() < _UNIT_TOLERANCE).all())


def place(encoder: Encoder, device: torch.device) -> Encoder:
    """Move the encoder to the device, in channels-last layout."""
    return encoder.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
