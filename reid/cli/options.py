"""The typed options that several commands share.

A command's `main` turns Hydra's plain settings into one frozen dataclass, with `read_options`.
Everything after that reads the dataclass. The files in conf/ explain each field.
"""

import contextlib
import typing
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch

from reid.cli.config import over_stored
from reid.cli.launch import Config, compose
from reid.cli.merging import merged
from reid.cli.sources import dataset_named
from reid.data.listing import cache_folder
from reid.data.records import DatasetConfig
from reid.support.devices import pick_device, thread_count
from reid.support.errors import UserError, require, within
from reid.support.runs import CONFIG, read_config
from reid.support.typed import typed
from reid.training.budget import is_out_of_memory

T = TypeVar("T")


def read_options(kind: type[T], config: Config, **resolved: Any) -> T:
    """The dataclass `kind`, with each field taken from the setting of its name and checked.

    `resolved` has the fields that the caller has worked out, such as those that a run supplies.
    """
    hints = typing.get_type_hints(kind)
    plain = {name: typed(hints[name], config[name], name) for name in hints if name not in resolved}
    return kind(**plain, **resolved)


@dataclass(frozen=True, kw_only=True)
class CommandOptions:
    """What every command takes: conf/_command.yaml."""

    out: Path
    device: str
    threads: int | None

    def __post_init__(self) -> None:
        require(not self.out.is_file(), f"out={self.out} is a file. Name a folder.")

    @contextlib.contextmanager
    def hardware(self) -> Iterator[torch.device]:
        """Apply `threads` and yield `device`. Running out of memory there becomes a clear error."""
        device = pick_device(self.device)
        try:
            with thread_count(self.threads):
                yield device
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            other_cure = "" if device.type == "cpu" else ", or use device=cpu"
            raise UserError(f"Out of memory. Lower batch_size{other_cure}.") from error


@dataclass(frozen=True, kw_only=True)
class ImageOptions(CommandOptions):
    """What the commands that embed images by their paths take: conf/_images.yaml."""

    run: Path
    max_unreadable: float
    batch_size: int
    reading: dict[str, Any]  # The keyword arguments of `list_images`.

    def __post_init__(self) -> None:
        super().__post_init__()
        within("batch_size", self.batch_size, 1)


def reading_of(config: Config) -> dict[str, Any]:
    """How images are read. Training has the same keys under `dataset`."""
    hints: dict[str, Any] = typing.get_type_hints(DatasetConfig) | {"format": str | None}
    return {key: typed(hints[key], config[key], key) for key in hints if key in config}


def run_of(config: Config) -> Path | None:
    """The run of a command that takes either a run or a feature file; None for the file."""
    require(
        bool(config["run"]) != bool(config["features"]),
        "Give either run=DIR or features=FILE.npz.",
    )
    return typed(Path, config["run"], "run") if config["run"] else None


def dataset_of(config: Config, run: Path | None) -> DatasetConfig:
    """The run's own dataset, unless `+dataset=` names another."""
    if run and "dataset" not in config["given"]:
        config = over_stored(run, config, ("dataset",))
    return typed(DatasetConfig, config["dataset"], "dataset")


def named_dataset(entry: str, config: Config) -> DatasetConfig:
    """The dataset that NAME, NAME:VARIANT or a path stands for, with the user's `dataset` keys."""
    own = dataset_named(entry)
    given = [key for key in config["given"] if key.startswith("dataset.")]
    settings = merged(compose("train", [f"dataset={own['name']}"]), config, given)["dataset"]
    return typed(DatasetConfig, settings | own, "dataset")


class Marking(NamedTuple):
    """How local marks are matched."""

    cache: Path
    upright: bool


def marking_of(config: Config) -> Marking:
    """As the run had it, unless the user says otherwise."""
    run = typed(Path, config["run"], "run") if config["run"] else None
    if run and (run / CONFIG).exists():  # A bare model file has no settings.
        stored = read_config(run)
        config = merged({key: stored[key] for key in ("dataset", "graph")}, config, config["given"])
    if "dataset" not in config:
        return Marking(cache_folder(), upright=True)
    dataset = typed(DatasetConfig, config["dataset"], "dataset")
    return Marking(cache_folder(dataset), typed(bool, config["graph"]["upright"], "graph.upright"))
