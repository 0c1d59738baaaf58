"""Reading the tensors in a weights file, whoever wrote it. No code in a file ever runs."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from reid.model.files import is_model_file, read_model_state
from reid.support.errors import UserError

# The keys under which trainers keep the state dict. One may lie inside another, in this order.
_WRAPPER_KEYS = ("state_dict", "model", "model_state_dict", "teacher")
# What trainers pickle beside their weights: their command line, and scores as NumPy values.
_IGNORED_GLOBALS = (
    "argparse.Namespace",
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray.scalar",
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray.scalar",
    "numpy._core.multiarray._reconstruct",
)


@dataclass(frozen=True)
class WeightsFile:
    """Only a file that reid wrote has each BatchNorm's `eps`, and the `model` settings."""

    tensors: Mapping[str, Tensor]
    eps: Mapping[str, float] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)


class _Ignored:
    """Is unpickled in place of each ignored global, so not even NumPy sees the file's bytes."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_weights(path: Path) -> WeightsFile:
    """Read one of our model files, any other safetensors file, or a file of `torch.save`."""
    try:
        if is_model_file(path):
            ours = read_model_state(path)
            return WeightsFile(ours["weights"], ours["eps"], ours["config"])
        if _is_safetensors(path):
            return WeightsFile(safetensors.torch.load_file(path))
        return WeightsFile(_read_torch_file(path))
    except UserError:
        raise
    except Exception as error:  # A damaged archive or a refused pickle can raise nearly anything.
        raise UserError(
            f"{path} is damaged, or holds Python objects beside its tensors, and reid never runs a "
            f"pickle ({type(error).__name__}). Where you trust it, save its state dict alone."
        ) from error


def _is_safetensors(path: Path) -> bool:
    """Such a file starts with its header's length in eight bytes, and then the header in JSON."""
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def _read_torch_file(path: Path) -> dict[str, Tensor]:
    stand_ins = torch.serialization.safe_globals([(_Ignored, name) for name in _IGNORED_GLOBALS])
    with stand_ins, warnings.catch_warnings():
        # Latin-1 reads the bytes of a NumPy value that Python 2 saved. torch warns that it
        # ignores the encoding, and yet uses it.
        warnings.filterwarnings("ignore", "pickle_load_args")
        state: Any = torch.load(path, "cpu", weights_only=True, encoding="latin1")
    for key in _WRAPPER_KEYS:
        if isinstance(state.get(key), Mapping):
            state = state[key]
    return {str(name): value for name, value in state.items() if isinstance(value, Tensor)}
