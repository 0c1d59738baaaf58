"""A run as its folder shows it, finished or not."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reid.support.files import finite, read_json
from reid.support.runs import DIVERGENCE, SUMMARY, flatten, read_config
from reid.telemetry.journal import METRICS, read_lines


@dataclass
class LoggedRun:
    folder: Path
    settings: dict[str, Any]
    records: list[dict[str, Any]]
    summary: dict[str, Any]  # Empty until the run has finished.

    @classmethod
    def read(cls, folder: Path) -> "LoggedRun":
        summary = read_json(folder / SUMMARY) if (folder / SUMMARY).exists() else {}
        return cls(
            folder, flatten(read_config(folder)), finite(read_lines(folder / METRICS)), summary
        )

    @property
    def state(self) -> str:
        stopped = "diverged" if (self.folder / DIVERGENCE).exists() else "unfinished"
        return "finished" if self.summary else stopped

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in self.records if record.get("kind") == kind]

    def curve(
        self, kind: str, key: str, x: str = "time", scale: float = 1
    ) -> list[tuple[float, float]]:
        return [(r[x], scale * r[key]) for r in self.of(kind) if r.get(key) is not None]

    def figures(self) -> dict[str, float | None]:
        final, share = self.summary.get("final", {}), self.summary.get("stall_share")
        return {
            "mAP (%)": 100 * final["mAP"] if final else None,
            "Rank-1 (%)": 100 * final["rank1"] if final else None,
            "Time (s)": self.summary.get("seconds", {}).get("total"),
            "Images a second": self.summary.get("images_per_second"),
            "Stalled after the first step (%)": None if share is None else 100 * share,
        }
