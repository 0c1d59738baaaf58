"""Checkpoints: written whole or not at all, off the training thread, with no pickle."""

from concurrent.futures import Future
from pathlib import Path
from typing import Any

import torch

from reid.refresh.worker import Worker
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.trees import DamagedFile, load_tree, save_tree
from reid.telemetry.timeline import WRITER, Timeline
from reid.training.settings import Settings

# The least time between checkpoints on a GPU, chosen by hand. A fast card's epoch takes seconds,
# which is about what a disk needs for a checkpoint.
GPU_SECONDS_APART = 300


class Checkpoints:
    """Writes a run's checkpoints on a thread of their own, and keeps the newest `keep` of them."""

    def __init__(self, run: Path, keep: int, device: torch.device, timeline: Timeline) -> None:
        self.run, self.keep, self.timeline = run, keep, timeline
        self._worker = Worker("reid-checkpoint", device)
        self._writing: Future[Any] | None = None
        self._seconds_apart = 0 if device.type == "cpu" else GPU_SECONDS_APART
        self._last_saved = timeline.now()

    def due(self, settings: Settings, step: int) -> bool:
        """Whether to save one once `step` steps are done."""
        if settings.checkpoint.every is not None:
            return settings.due(settings.checkpoint.every, step)
        since = self.timeline.now() - self._last_saved
        epoch_has_ended = settings.due(1, step)
        return epoch_has_ended and since >= self._seconds_apart

    def save(self, state: dict[str, Any]) -> None:
        """Start writing a state that nothing else will change, once the last one is written."""
        self.flush()
        self._last_saved = self.timeline.now()
        self._writing = self._worker.submit(self._write, state)

    def flush(self) -> bool:
        """Wait for the write under way, and say whether it succeeded."""
        writing, self._writing = self._writing, None
        try:
            if writing:
                writing.result()
        except UserError as error:
            log.warning(f"No checkpoint was saved; the previous one stands. {error}")
            return False
        return True

    def close(self) -> None:
        self._worker.close()

    def _write(self, state: dict[str, Any]) -> None:
        path = self.run / "checkpoints" / f"step-{state['step']:09}.safetensors"
        with self.timeline.span("write", WRITER):
            for leftover in (*path.parent.glob(".tmp*"), *path.parent.glob(".*.partial")):
                leftover.unlink()  # A write that was killed has left it.
            save_tree(path, state)
            # One of a later step can only be a damaged one that a resume passed over.
            up_to_now = [other for other in _newest_first(self.run) if other <= path]
            for old in up_to_now[self.keep :]:
                old.unlink()


def load_newest(run: Path) -> dict[str, Any] | None:
    """The newest sound checkpoint, or None if the run never wrote one."""
    paths = _newest_first(run)
    for path in paths:
        try:
            return dict(load_tree(path))
        except DamagedFile as error:
            log.warning(f"{error} Looking for an earlier checkpoint.")
    require(
        not paths,
        f"Every checkpoint in {run / 'checkpoints'} is damaged. Restore one from a copy, or move "
        "that folder away to train again from the first step.",
    )
    return None


def _newest_first(run: Path) -> list[Path]:
    return sorted((run / "checkpoints").glob("step-*.safetensors"), reverse=True)
