"""A run's folder: who may write to it, and what may change before it is resumed."""

import contextlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from reid.model.files import MODEL_FILE
from reid.support.errors import UserError, require
from reid.support.runs import CONFIG, SUMMARY, flatten

# What a resume may change: places, hardware and reporting, but nothing that defines the run.
MAY_CHANGE = (
    *("device", "threads", "deterministic", "eval.", "checkpoint.", "log."),
    *("dataset.root", "dataset.cache", "dataset.mot", "dataset.max_unreadable"),
    *("dataset.image_folder", "answers"),
    *("train.accumulate", "train.recompute", "train.compile", "train.store", "train.precision"),
    *("refresh.threads", "refresh.device", "refresh.batch_size", "graph.backend"),
    *("train.cuda_graphs", "refresh.cache_gib", "refresh.measure_lag"),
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
