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
TABLE = "table.npz"
DIVERGENCE = "diverged.json"  # Marks a run whose checkpoints are of no use as a model.
# The settings that are paths, as (section, key).
PATHS = [("", "answers"), *(("dataset", key) for key in ("root", "cache", "mot", "image_folder"))]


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


def anchored(config: Mapping[str, Any]) -> dict[str, Any]:
    """With absolute paths, so that a run finds its files again from any working folder."""
    copied = {key: dict(v) if isinstance(v, dict) else v for key, v in config.items()}
    for section, key in (*PATHS, ("model", "weights")):
        holder = copied[section] if section else copied
        if key == "answers" and isinstance(holder.get(key), list):
            holder[key] = [str(Path(str(path)).expanduser().absolute()) for path in holder[key]]
        if isinstance(holder, dict) and type(holder.get(key)) in (str, int, float) and holder[key]:
            path = Path(str(holder[key])).expanduser()
            if key != "weights" or path.exists():
                holder[key] = str(path.absolute())
    return copied


def refuse_diverged(folder: Path) -> None:
    if (folder / DIVERGENCE).is_file():
        raise UserError(f"{folder} has no model. {read_json(folder / DIVERGENCE).get('message')}")


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= (
            flatten(value, f"{prefix}{key}.")
            if isinstance(value, Mapping)
            else {prefix + str(key): value}
        )
    return flat
