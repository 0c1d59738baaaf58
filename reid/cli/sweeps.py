"""What a sweep of trainings leaves beside its runs: a note on each job, and its report."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from reid.support.console import log
from reid.support.errors import UserError
from reid.support.files import read_json, write_json
from reid.support.runs import CONFIG, JOB


class SweepWatcher(Callback):
    """Learns a sweep's folder from Hydra, which tells of a sweep's end only if no job failed."""

    folders: ClassVar[list[Path]] = []  # Hydra makes the instance, so the class keeps these.

    def on_multirun_start(self, config: DictConfig, **_: Any) -> None:
        self.folders.append(Path(str(config.hydra.sweep.dir)).absolute())


@contextlib.contextmanager
def reporting_on_a_sweep() -> Iterator[None]:
    """If the block runs a sweep, write its report at the end, even if some of its jobs failed."""
    SweepWatcher.folders.clear()
    try:
        yield
    except Exception:  # Not Ctrl-C, which should stop at once.
        _write_reports()
        raise
    _write_reports()


def _write_reports() -> None:
    for folder in SweepWatcher.folders:
        from reid.pages.report import write_report  # It imports torch.
        from reid.telemetry.sweeps import job_folders

        try:
            if job_folders(folder):
                log.info(f"The sweep's tables and curves are beside {write_report(folder, folder)}")
        except UserError as error:  # It must not hide a job's own error.
            log.warning(f"The sweep has no report. {error}")


@contextlib.contextmanager
def noting_job(folder: Path, overrides: list[str]) -> Iterator[None]:
    """Note a job's arguments in its folder, and its error if the block fails.

    A run that began there earlier keeps the arguments that it began with.
    """
    path = folder / JOB
    arguments: dict[str, Any] | None
    if not (folder / CONFIG).exists():
        parsed = OverridesParser.create().parse_overrides(overrides)
        arguments = {override.key_or_group: override.value() for override in parsed}
    else:
        arguments = read_json(path)["arguments"] if path.exists() else None
    write_json(path, {"arguments": arguments})
    try:
        yield
    except Exception as error:
        reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        with contextlib.suppress(UserError):  # The error may be that the disk is full.
            write_json(path, {"arguments": arguments, "error": reason})
        raise
