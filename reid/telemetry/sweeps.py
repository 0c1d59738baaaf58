"""The jobs of a sweep as its folder shows them, with those that failed before they began."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reid.support.files import read_json
from reid.support.runs import CONFIG, DIVERGENCE, JOB, START
from reid.telemetry.logged import LoggedRun


@dataclass(eq=False)
class Job:
    name: str  # Its folder, within the sweep's.
    folder: Path
    run: LoggedRun | None  # None if training never began.
    arguments: dict[str, Any] | None  # None if no sweep noted them, as for a run started by hand.
    error: str | None

    @property
    def summary(self) -> dict[str, Any]:
        return self.run.summary if self.run else {}

    @property
    def is_finished(self) -> bool:
        return bool(self.summary)

    @property
    def state(self) -> str:
        """A run's state, or "failed"."""
        state = self.run.state if self.run else "unfinished"
        return "failed" if state == "unfinished" and self.error else state


def read_jobs(sweep: Path) -> list[Job]:
    return [_read_job(sweep, folder) for folder in job_folders(sweep)]


def job_folders(sweep: Path) -> list[Path]:
    """Shorter names come first, so that 2 comes before 10."""
    # Hydra may name a job after its arguments, and each slash in those puts it a folder deeper.
    depth = "*/**" if (sweep / "multirun.yaml").exists() else "*"
    found = {path.parent for name in (CONFIG, START, JOB) for path in sweep.glob(f"{depth}/{name}")}
    # Hydra and the experiment trackers keep a config.yaml of their own, inside a job's folder.
    jobs = [job for job in found if job.name != ".hydra" and found.isdisjoint(job.parents)]
    return sorted(jobs, key=lambda job: (len(job.name), job))


def _read_job(sweep: Path, folder: Path) -> Job:
    note = read_json(folder / JOB) if (folder / JOB).exists() else {}
    run = LoggedRun.read(folder) if (folder / CONFIG).exists() else None
    error = note.get("error")
    if run and run.state == "diverged":
        error = read_json(folder / DIVERGENCE)["message"]
    return Job(folder.relative_to(sweep).as_posix(), folder, run, note.get("arguments"), error)
