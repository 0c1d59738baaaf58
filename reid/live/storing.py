"""A gallery's file: safetensors, with a version, a checksum and the hash of the model."""

from pathlib import Path
from typing import Any

import numpy as np
import torch

from reid.live.cameras import Camera
from reid.live.individuals import Individuals
from reid.live.matching import Matcher
from reid.live.pieces import Piece
from reid.live.routes import Routes
from reid.live.statistics import RunningSum, Similarities
from reid.model.files import is_model_file
from reid.support.errors import require
from reid.support.formats import GALLERY
from reid.support.trees import load_tree, map_tensors, save_tree


def save_matcher(path: Path, matcher: Matcher, model_hash: str) -> None:
    save_tree(path, {"model": model_hash, "gallery": _as_tree(matcher)}, GALLERY)


def load_matcher(path: Path, model_hash: str) -> Matcher:
    require(path.is_file(), f"{path} is no file. Name one that `Gallery.save` wrote.")
    no_gallery = f"{path} is no gallery. Name a file that `Gallery.save` wrote."
    require(not is_model_file(path), no_gallery)
    stored = load_tree(path, GALLERY)
    require("gallery" in stored, no_gallery)
    require(
        stored["model"] == model_hash,
        f"{path} was made with another model, whose features do not compare with this one's. "
        "Open it with that model, or begin a new gallery.",
    )
    tree = map_tensors(_as_array, stored["gallery"])
    parts = {
        "individuals": Individuals(**tree["individuals"]),
        "cameras": {name: _camera(camera) for name, camera in tree["cameras"]},
        "moments": RunningSum(**tree["moments"]),
        "similarities": Similarities(**tree["similarities"]),
        "routes": Routes(**tree["routes"]),
    }
    return Matcher(**tree | parts)


def _camera(tree: dict[str, Any]) -> Camera:
    pieces = [Piece(**piece | {"whole": RunningSum(**piece["whole"])}) for piece in tree["pieces"]]
    parts: dict[str, Any] = {"moments": RunningSum(**tree["moments"]), "pieces": pieces}
    return Camera(**tree | parts)


def _as_array(tensor: torch.Tensor) -> Any:
    return tensor.numpy().copy()


def _as_tree(value: Any) -> Any:
    """With tensors for arrays. A dict becomes pairs, since its keys are a user's text."""
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if isinstance(value, dict):
        return [[key, _as_tree(item)] for key, item in value.items()]
    if isinstance(value, list):
        return [_as_tree(item) for item in value]
    if hasattr(value, "__dict__"):
        return {name: _as_tree(item) for name, item in vars(value).items()}
    return value
