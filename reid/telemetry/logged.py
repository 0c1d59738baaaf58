"""A run as its folder shows it, finished or not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from reid.support.files import finite, read_json
from reid.support.runs import DIVERGENCE, SUMMARY, flatten, read_config
from reid.telemetry.journal import METRICS, read_lines


@dataclass
class LoggedRun:
    folder: Path
    settings: dict[str, Any]  # By dotted key, such as "train.epochs".
    records: list[dict[str, Any]]  # The lines of metrics.jsonl.
    summary: dict[str, Any]  # Empty until the run has finished.

    @classmethod
    def read(cls, folder: Path) -> "LoggedRun":
        summary = read_json(folder / SUMMARY) if (folder / SUMMARY).exists() else {}
        settings = flatten(read_config(folder))
        records = finite(read_lines(folder / METRICS))
        return cls(folder, settings, records, summary)

    @property
    def state(self) -> Literal["finished", "diverged", "unfinished"]:
        if self.summary:
            return "finished"
        return "diverged" if (self.folder / DIVERGENCE).exists() else "unfinished"

    def of(self, kind: str) -> list[dict[str, Any]]:
        """The records of one kind, such as "step" or "generation"."""
        return [record for record in self.records if record.get("kind") == kind]

    def curve(
        self, kind: str, key: str, x: str = "time", scale: float = 1
    ) -> list[tuple[float, float]]:
        """Points of `key` against `x`, from the records of this kind that have a value for it."""
        records = [record for record in self.of(kind) if record.get(key) is not None]
        return [(record[x], scale * record[key]) for record in records]
