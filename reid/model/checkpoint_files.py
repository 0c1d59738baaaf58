"""The tensors in a weights file, whoever wrote it. No code in a file ever runs."""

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

_WRAPPERS = ("state_dict", "model", "model_state_dict", "teacher")
# What trainers save beside their weights: NumPy scores, and their command line.
_IGNORED = (
    *("numpy.dtype", "numpy.ndarray", "argparse.Namespace"),
    *(f"numpy.{c}.multiarray.{n}" for c in ("core", "_core") for n in ("scalar", "_reconstruct")),
)


@dataclass(frozen=True)
class WeightsFile:
    tensors: Mapping[str, Tensor]
    eps: Mapping[str, float] = field(default_factory=dict)  # Only our own files have these two.
    config: Mapping[str, Any] = field(default_factory=dict)


class _Ignored:
    """Stands in for such a value, so that not even NumPy's code sees the file's bytes."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


def read_weights(path: Path) -> WeightsFile:
    try:
        if is_model_file(path):
            ours = read_model_state(path)
            return WeightsFile(ours["weights"], ours["eps"], ours["config"])
        with path.open("rb") as file:
            if file.read(9)[8:] == b"{":
                return WeightsFile(safetensors.torch.load_file(path))
        stand_ins = torch.serialization.safe_globals([(_Ignored, name) for name in _IGNORED])
        with stand_ins, warnings.catch_warnings():
            # Latin-1 reads the bytes of a NumPy value that Python 2 saved. torch warns that it
            # ignores the encoding, and yet uses it.
            warnings.filterwarnings("ignore", "pickle_load_args")
            state: Any = torch.load(path, "cpu", weights_only=True, encoding="latin1")
        for wrapper in _WRAPPERS:
            state = state[wrapper] if isinstance(state.get(wrapper), Mapping) else state
        return WeightsFile({str(k): v for k, v in state.items() if isinstance(v, Tensor)})
    except UserError:
        raise
    except Exception as error:  # A damaged archive or a refused pickle can raise nearly anything.
        raise UserError(
            f"{path} is damaged, or holds Python objects beside its tensors, and reid never runs a "
            f"pickle ({type(error).__name__}). Where you trust it, save its state dict alone."
        ) from error
