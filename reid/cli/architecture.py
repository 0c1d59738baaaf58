"""`model.weights=RUN` brings the architecture that those weights belong to."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from reid.model.files import MODEL_FILE, is_model_file, read_model_state
from reid.support.console import log

ARCHITECTURE = ("backbone", "size", "last_stride", "stripes", "pooling", "feature")


def with_stored_architecture(
    model: dict[str, Any], named_keys: Callable[[], list[str]]
) -> dict[str, Any]:
    """The `model` settings with the stored model's architecture, except what the user named.

    `named_keys` is slow, so it is called only if the weights are a model of ours.
    """
    path = Path(str(model["weights"])).expanduser()
    if path.is_dir():
        path = path / MODEL_FILE
    if not is_model_file(path):
        return model
    stored, named = read_model_state(path)["config"], named_keys()
    if "model.backbone" in named and model["backbone"] != stored["backbone"]:
        return model
    unnamed = [key for key in ARCHITECTURE if f"model.{key}" not in named]
    taken = {key: stored[key] for key in unnamed if stored[key] != model[key]}
    if "size" in taken and _aspect(taken["size"]) != _aspect(model["size"]):
        del taken["size"]  # The subject has another shape now, and its preset knows which.
    if taken:
        settings = " ".join(f"model.{key}={value}".replace(" ", "") for key, value in taken.items())
        log.info(f"{model['weights']} brings its architecture: {settings}.")
    return model | taken


def _aspect(size: Any) -> float | None:
    return size[0] / size[1] if isinstance(size, list) and len(size) == 2 and size[1] else None
