"""A run's folder: who may write to it, and the settings stored in it."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from reid.model.files import MODEL_FILE
from reid.support.errors import UserError, require
from reid.support.files import FORMAT_VERSION, check_version, write_text
from reid.support.sheets import read_text
from reid.training.settings import Settings

CONFIG, SUMMARY = "config.yaml", "summary.json"

# What a resume may change: places, hardware and reporting, but nothing that defines the run.
MAY_CHANGE = (
    *("device", "threads", "deterministic", "eval.", "checkpoint.", "log."),
    *("dataset.root", "dataset.cache", "dataset.mot", "dataset.max_unreadable"),
    *("train.accumulate", "train.recompute", "train.compile", "train.store", "train.precision"),
    *("refresh.threads", "refresh.device", "refresh.batch_size", "graph.backend"),
)


@contextlib.contextmanager
def claim(folder: Path, resume: bool) -> Iterator[None]:
    """Hold a run folder for this process. The lock ends with the process, however that ends."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise UserError(
            f"Another process is training in {folder}. Wait for it, or choose another out=DIR."
        ) from error
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. Choose another out=DIR."
        ) from error
    try:
        if not resume:
            require(
                not (folder / SUMMARY).exists(),
                f"{folder} holds a finished run. Choose another out=DIR, or delete that folder.",
            )
            require(
                not any((folder / name).exists() for name in (CONFIG, MODEL_FILE, "checkpoints")),
                f"{folder} holds an unfinished run. Go on with it by resume={folder}, or choose "
                "another out=DIR.",
            )
        yield
    finally:
        lock.release()


def write_config(folder: Path, settings: Settings) -> None:
    config = {"format_version": FORMAT_VERSION, **dataclasses.asdict(settings)}
    write_text(folder / CONFIG, yaml.safe_dump(config, sort_keys=False))


def read_config(folder: Path) -> dict[str, Any]:
    path = folder / CONFIG
    require(path.is_file(), f"{folder} has no {CONFIG}. Name a folder that reid.train wrote.")
    try:
        config = yaml.safe_load(read_text(path))
        check_version(path, config.pop("format_version"))
        if not all(isinstance(config[key], dict) for key in ("dataset", "method", "refresh")):
            raise TypeError("a section is not a mapping")
    except (yaml.YAMLError, KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(
            f"{path} is not a run's config ({error!r}). Restore it from a copy."
        ) from error
    return dict(config)


def flatten(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat = {}
    for key, value in tree.items():
        flat |= (
            flatten(value, f"{prefix}{key}.")
            if isinstance(value, Mapping)
            else {prefix + str(key): value}
        )
    return flat


def refuse_changes(folder: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume as another run, and say what differs."""
    then, now = flatten(then), flatten(now)
    changes = [
        f"\n  {key}: was {value}, is now {now.get(key)}"
        for key, value in then.items()
        if now.get(key) != value and not key.startswith(MAY_CHANGE)
    ]
    require(
        not changes,
        f"{folder} cannot be resumed with other data or settings:{''.join(changes)}\n"
        "Put them back, or start a new run (model.weights=RUN starts from a finished one).",
    )
