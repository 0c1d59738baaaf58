"""What several commands take: a device, a run, a feature file."""

import contextlib
import typing
from collections.abc import Iterator
from pathlib import Path

import torch

from reid.cli.config import over_stored, typed
from reid.cli.launch import Config
from reid.cli.merging import merged
from reid.data.listing import cache_folder
from reid.data.records import DatasetConfig, Record
from reid.retrieval.embedding import list_images
from reid.support.console import log
from reid.support.devices import pick_device, thread_count
from reid.support.errors import UserError, advice, require, within
from reid.support.runs import CONFIG, read_config
from reid.training.budget import is_out_of_memory


@contextlib.contextmanager
def hardware(config: Config) -> Iterator[torch.device]:
    """Apply `threads`, and yield `device`."""
    threads = None if config["threads"] is None else typed(int, config["threads"], "threads")
    device = pick_device(str(config["device"]))
    try:
        with thread_count(threads):
            yield device
    except (MemoryError, RuntimeError) as error:
        cure = advice({"device": device.type}, "Lower batch_size", "use device=cpu")
        require(not is_out_of_memory(error), f"Out of memory. {cure}.")
        raise


def path(config: Config, key: str) -> Path:
    require(config[key], f"{key} is missing. Give {key}=PATH; --help says more.")
    return Path(str(config[key])).expanduser()


def run_or_features(config: Config) -> str:
    """Which of the two was given."""
    given = [key for key in ("run", "features") if config[key]]
    require(len(given) == 1, "Give either run=DIR or features=FILE.npz.")
    return given[0]


def out_folder(config: Config) -> Path:
    """`out`, checked before any work is done."""
    out = path(config, "out")
    require(not out.is_file(), f"out={out} is a file. Name a folder.")
    return out


def dataset_of(config: Config) -> DatasetConfig:
    """The run's own dataset, unless `+dataset=` names another."""
    if "dataset" not in config["given"]:
        config = over_stored(path(config, "run"), config, ("dataset",))
    return typed(DatasetConfig, config["dataset"], "dataset")


def batch_size(config: Config) -> int:
    size = typed(int, config["batch_size"], "batch_size")
    within("batch_size", size, 1)
    return size


def images_of(config: Config, key: str) -> list[Record]:
    """The images that a key names, read with the command's settings."""
    hints = typing.get_type_hints(DatasetConfig)
    reading = {k: typed(hints[k], config[k], k) for k in hints if k in config}
    try:
        return list_images(path(config, key), format=config["format"], **reading)
    except UserError as error:
        if key != "query" or "does not match" not in str(error):
            raise
    log.info("The pattern does not fit the queries, so it is read for the gallery alone.")
    return list_images(path(config, key), format=config["format"], **reading | {"pattern": None})


def marking(config: Config) -> tuple[Path, bool]:
    """The folder that keeps marks, and whether they are upright: as the run had it."""
    run = path(config, "run") if config["run"] else None
    stored = read_config(run) if run and (run / CONFIG).exists() else {}
    settings = merged(
        {k: stored[k] for k in ("dataset", "graph") if stored}, config, config["given"]
    )
    dataset = (
        typed(DatasetConfig, settings["dataset"], "dataset") if "dataset" in settings else None
    )
    return cache_folder(dataset), bool(settings.get("graph", {}).get("upright", True))
