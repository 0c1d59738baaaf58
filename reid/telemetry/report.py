"""report.html, from a folder's logs alone; so it works on a run that is going or has crashed."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from reid.support.errors import require
from reid.support.files import finite, read_json
from reid.support.runs import CONFIG, EXAMPLES, SUMMARY, flatten, read_config
from reid.telemetry import charts
from reid.telemetry.diagnosis import diagnose
from reid.telemetry.journal import METRICS, read_lines, read_spans, write_trace
from reid.telemetry.pages import write_page

_GRAPH_SIZES = ("clusters", "outliers", "largest", "positives", "alone", "capped_rows")
_GENERATION_COLUMNS = {
    "generation": "Generation",
    "installed_step": "Step",
    "seconds": "Built (s)",
    "stall": "Stall (s)",
    **{key: key.replace("_", " ").capitalize() for key in (*_GRAPH_SIZES, "agreement", "recall")},
}


@dataclass
class _Run:
    folder: Path
    settings: dict[str, Any]
    records: list[dict[str, Any]]
    summary: dict[str, Any]  # Empty until the run has finished.

    @classmethod
    def read(cls, folder: Path) -> "_Run":
        summary = read_json(folder / SUMMARY) if (folder / SUMMARY).exists() else {}
        return cls(
            folder, flatten(read_config(folder)), finite(read_lines(folder / METRICS)), summary
        )

    def of(self, kind: str) -> list[dict[str, Any]]:
        return [record for record in self.records if record.get("kind") == kind]

    def curve(self, kind: str, key: str, x: str = "time", scale: float = 1) -> charts.Points:
        return [(r[x], scale * r[key]) for r in self.of(kind) if r.get(key) is not None]

    def figures(self) -> dict[str, float | None]:
        final, share = self.summary.get("final", {}), self.summary.get("stall_share")
        return {
            "mAP (%)": 100 * final["mAP"] if final else None,
            "Rank-1 (%)": 100 * final["rank1"] if final else None,
            "Time (s)": self.summary.get("seconds", {}).get("total"),
            "Images a second": self.summary.get("images_per_second"),
            "Stalled (%)": None if share is None else 100 * share,
        }


def write_report(folder: Path, out: Path) -> Path:
    path = out / "report.html"
    if (folder / CONFIG).exists():
        _run_page(_Run.read(folder), path)
        return path
    jobs = sorted(
        (config.parent for config in folder.glob(f"*/{CONFIG}")), key=lambda f: (len(f.name), f)
    )
    require(jobs, f"{folder} holds no run, and no folders of runs. Name the out=DIR of a training.")
    _sweep_page(folder, [_Run.read(job) for job in jobs], path)
    return path


def _run_page(run: _Run, path: Path) -> None:
    spans = read_spans(run.folder)
    write_trace(path.with_name("trace.json"), spans)
    seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for span in spans:
        seconds[span.lane][span.name] += span.seconds
    schedule: dict[str, Any] = next(
        iter(run.of("schedule")), {"mode": "async", "lag": 0, "every": 0, "steps": 0}
    )
    reached, generations = max((r["step"] for r in run.records), default=0), run.of("generation")
    state = "Finished" if run.summary else "Not finished: still running, or stopped,"
    synthetic = " The data is synthetic." if run.settings.get("dataset.name") == "demo" else ""
    drawn = [
        charts.line_chart("Loss", "seconds", {"loss": run.curve("step", "loss")}),
        charts.line_chart(
            "Scores (%)",
            "seconds",
            {k: run.curve("scores", k, scale=100) for k in ("mAP", "rank1")},
        ),
        charts.line_chart(
            "Graph",
            "generation",
            {k: run.curve("generation", k, "generation") for k in _GRAPH_SIZES},
        ),
        charts.line_chart(
            "GPU utilisation (%)",
            "seconds",
            {"GPU": run.curve("step", "gpu_utilisation", scale=100)},
        ),
    ]
    columns = [key for key in _GENERATION_COLUMNS if any(key in g for g in generations)]
    write_page(
        path,
        "run.html",
        title=f"Run {run.folder.resolve().name}",
        lead=f"{state} at step {reached:,} of {schedule['steps']:,}.{synthetic}",
        figures={
            name: charts.short(value) for name, value in run.figures().items() if value is not None
        },
        diagnosis=diagnose(seconds, schedule["mode"], schedule["lag"], schedule["every"]).sentence,
        lanes=charts.lanes(spans),
        end=charts.short(max((span.start + span.seconds for span in spans), default=0)),
        breakdown={lane: _breakdown(names) for lane, names in seconds.items()},
        charts=[chart for chart in drawn if chart],
        headings=[_GENERATION_COLUMNS[key] for key in columns],
        rows=[[_cell(g.get(key)) for key in columns] for g in generations],
        warnings=[
            f"Generation {g['generation']}: {text}" for g in generations for text in g["warnings"]
        ],
        examples=read_json(run.folder / EXAMPLES) if (run.folder / EXAMPLES).exists() else {},
        settings=run.settings,
    )


def _breakdown(seconds: dict[str, float]) -> list[tuple[str, str, float, str]]:
    """(name, seconds, percent of the lane, activity), largest first."""
    own = dict(seconds)
    if "graph" in own:
        own["graph"] = max(0, own["graph"] - own.get("search", 0))
    total = sum(own.values()) or 1
    return [
        (
            name.replace("_", " "),
            f"{length:,.2f}",
            round(100 * length / total, 1),
            charts.ACTIVITIES.get(name, "other"),
        )
        for name, length in sorted(own.items(), key=lambda item: -item[1])
    ]


def _sweep_page(folder: Path, runs: list[_Run], path: Path) -> None:
    keys = dict.fromkeys(key for run in runs for key in run.settings if key != "seed")
    varied = [key for key in keys if len({repr(run.settings.get(key)) for run in runs}) > 1]
    if "method._target_" in varied:  # Then the methods' own settings differ as a matter of course.
        own = defaultdict(set)
        for run in runs:
            for key in varied:
                own[run.settings["method._target_"], key].add(repr(run.settings.get(key)))
        varied = [
            k
            for k in varied
            if k == "method._target_"
            or not k.startswith("method.")
            or any(len(values) > 1 for (_, key), values in own.items() if key == k)
        ]
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(str(run.settings.get(key, "–")) for key in varied)].append(run)
    rows = []
    for values, members in groups.items():
        names = ", ".join(run.folder.name + " (unfinished)" * (not run.summary) for run in members)
        figures = zip(*(run.figures().values() for run in members), strict=True)
        rows.append(
            [(text, text) for text in (names, *values)]
            + [_cell(len(members)), *map(_spread, figures)]
        )
    drawn = [
        charts.line_chart(
            "Loss", "seconds", {r.folder.name: r.curve("step", "loss") for r in runs}
        ),
        charts.line_chart(
            "mAP (%)", "seconds", {r.folder.name: r.curve("scores", "mAP", scale=100) for r in runs}
        ),
    ]
    write_page(
        path,
        "sweep.html",
        title=f"Sweep {folder.resolve().name}",
        lead=f"{len(runs)} jobs. Each row is the mean ± the standard deviation over its seeds.",
        headings=["Jobs", *varied, "Seeds", *runs[0].figures()],
        rows=rows,
        charts=[chart for chart in drawn if chart],
    )


def _cell(value: float | None) -> tuple[str, object]:
    """A table cell: its text, and what it sorts by."""
    return charts.short(value), "" if value is None else value


def _spread(values: tuple[float | None, ...]) -> tuple[str, object]:
    known = [value for value in values if value is not None]
    text, mean = _cell(statistics.fmean(known) if known else None)
    return f"{text} ± {charts.short(statistics.stdev(known))}" if len(known) > 1 else text, mean
