"""From the entries of `sources=` to each source's dataset settings."""

from pathlib import Path
from typing import Any

from reid.cli.launch import Config, compose
from reid.data.listing import format_of
from reid.data.records import FORMATS, PUBLIC
from reid.support.errors import one_of, require
from reid.support.runs import anchored_dataset


def dataset_named(entry: str) -> Config:
    """The settings that NAME, NAME:VARIANT or a path stands for."""
    name, _, variant = entry.partition(":")
    if name in ("demo", *PUBLIC):
        return {"name": name, "variant": variant or None}
    path = Path(entry).expanduser()
    require(
        entry and path.exists(),
        f"{entry} is neither a file, a folder nor a public dataset. Correct the path, or use "
        f"one of: {', '.join(PUBLIC)}.",
    )
    return {"name": format_of(path), "root": str(path)}


def source_settings(config: Config) -> list[Config]:
    """A run stores these, so an entry may be a source's whole settings already."""
    entries = config.get("sources") or []
    entries = entries if isinstance(entries, list) else [entries]
    return [_settings_of(entry, config["dataset"]) for entry in entries]


def _settings_of(entry: Any, target: Config) -> Config:
    own = entry if isinstance(entry, dict) else dataset_named(str(entry))
    one_of("The name of a source", own.get("name"), "demo", *PUBLIC, *FORMATS)
    # Nothing is scored on a source, so nothing is held out of it.
    usual = {"cache": target["cache"], "holdout": 0.0, "track_holdout": 0.0}
    if own["name"] in PUBLIC and target["name"] in PUBLIC:  # One folder holds all of those.
        usual["root"] = target["root"]
    return anchored_dataset(compose("train", [f"dataset={own['name']}"])["dataset"] | usual | own)
