"""A run's folder: who may write to it, and what may change before it is resumed."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from reid.model.files import MODEL_FILE
from reid.support.errors import require
from reid.support.files import holding
from reid.support.runs import CONFIG, SUMMARY, flatten

# What a resume may change: places, hardware and reporting, but nothing that defines the run.
# Each entry is the start of a setting's dotted key.
MAY_CHANGE = (
    # Where files are.
    "answers",
    "dataset.cache",
    "dataset.clips",
    "dataset.image_folder",
    "dataset.mot",
    "dataset.root",
    "sources",  # Their images and names are checked as the dataset's are.
    # The hardware, and how it is used.
    "deterministic",
    "device",
    "graph.backend",
    "refresh.batch_size",
    "refresh.cache_gib",
    "refresh.device",
    "refresh.measure_lag",
    "refresh.threads",
    "threads",
    "train.accumulate",
    "train.compile",
    "train.cuda_graphs",
    "train.precision",
    "train.recompute",
    "train.save_memory",
    "train.store",
    # What is checked, scored, saved and logged.
    "checkpoint.",
    "dataset.max_unreadable",
    "eval.",
    "log.",
)


@contextlib.contextmanager
def claim(folder: Path, resume: bool) -> Iterator[None]:
    """Hold a run's folder, which must be free of any other run unless that is resumed."""
    with holding(folder, "training"):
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


def refuse_changes(folder: Path, then: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to resume as another run, and say what differs."""
    then, now = flatten(then), flatten(now)
    changes = [
        f"\n  {key}: was {then.get(key)}, is now {now.get(key)}"
        for key in then | now
        if now.get(key) != then.get(key) and not key.startswith(MAY_CHANGE)
    ]
    require(
        not changes,
        f"{folder} cannot be resumed with other data or settings:{''.join(changes)}\n"
        "Put them back, or start a new run (model.weights=RUN starts from a finished one).",
    )
