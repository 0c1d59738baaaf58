"""The names in a run's folder, and the settings stored there."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from reid.support import formats
from reid.support.errors import UserError, require
from reid.support.files import read_json, write_text
from reid.support.sheets import read_text

CONFIG, SUMMARY, EXAMPLES = "config.yaml", "summary.json", "examples.json"
START = "start.json"  # A job's settings as they were given, written before anything else.
JOB = "job.json"  # In a sweep: the job's arguments, and its error if it failed.
TABLE = "table.npz"
DIVERGENCE = "diverged.json"  # Marks a run whose checkpoints are of no use as a model.
_OLD_RULES = ("pairs", "adapt")
_DATASET_PATHS = ("root", "cache", "mot", "clips", "image_folder")


def write_config(folder: Path, settings: Mapping[str, Any]) -> None:
    config = {"format_version": formats.CONFIG.version, **settings}
    write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False))


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    require(path.is_file(), f"{folder} has no {CONFIG}. Name a folder that reid.train wrote.")
    try:
        config = yaml.safe_load(read_text(path))
        formats.CONFIG.upgrade(path, config.pop("format_version"), config)
        if not all(isinstance(config[key], dict) for key in ("dataset", "method", "refresh")):
            raise TypeError("a section is not a mapping")
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(
            f"{path} is not a run's config ({' '.join(str(error).split())}). "
            "Restore it from a copy."
        ) from error
    return dict(config)


def marks_wanted_from(folder: Path) -> int | None:
    """The usual side of images, in pixels, from which a finished run's marks count. None is never.

    Its last graph decides. A run without steps has built none, so there its settings do.
    """
    if not (folder / SUMMARY).is_file():
        return None
    if generations := read_json(folder / SUMMARY).get("generations"):
        # Earlier releases stored the second key.
        return 0 if generations[-1].keys() & {"marks_share", "marks_agreement"} else None
    graph = read_config(folder)["graph"]
    return {True: 0, "auto": graph["marks_from"]}.get(graph["marks"])


def grouped_by_old_rules(folder: Path) -> bool:
    """Whether a run began with rules of grouping that the linkage has replaced."""
    method = yaml.safe_load(read_text(folder / CONFIG))["method"]
    if "jaccard" not in method or "join" in method:
        return False
    return method["eps"] is None or any(method.get(key, False) is not False for key in _OLD_RULES)


def anchored(config: Mapping[str, Any]) -> dict[str, Any]:
    """With absolute paths, so that a run finds its files again from any working folder."""
    result = dict(config)
    answers = config.get("answers")
    if isinstance(answers, list):
        result["answers"] = [_absolute(path) for path in answers]
    elif answers:
        result["answers"] = _absolute(answers)

    dataset, model = config["dataset"], config["model"]
    if isinstance(dataset, dict):
        result["dataset"] = anchored_dataset(dataset)
    if isinstance(model, dict) and model.get("weights"):
        weights = _absolute(model["weights"])
        if isinstance(weights, str) and Path(weights).exists():  # Otherwise it is a hub's name.
            result["model"] = model | {"weights": weights}
    return result


def anchored_dataset(dataset: dict[str, Any]) -> dict[str, Any]:
    return dataset | {key: _absolute(dataset[key]) for key in _DATASET_PATHS if dataset.get(key)}


def _absolute(value: Any) -> Any:
    """YAML reads a folder named 2024 as a number. Other types are left for the check of types."""
    if type(value) in (str, int, float):
        return str(Path(str(value)).expanduser().absolute())
    return value


def refuse_diverged(folder: Path) -> None:
    if (folder / DIVERGENCE).is_file():
        raise UserError(f"{folder} has no model. {read_json(folder / DIVERGENCE).get('message')}")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        if isinstance(value, Mapping):
            flat |= flatten(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat
