"""report.html, from a folder's logs alone; so it works on a run that is going or has crashed."""

import contextlib
from collections import defaultdict
from pathlib import Path
from typing import Any

from reid.pages import charts
from reid.pages.html import write_page
from reid.pages.sweep import write_sweep_page
from reid.pages.verdict import verdicts
from reid.support.errors import UserError, require
from reid.support.files import read_json
from reid.support.runs import CONFIG, DIVERGENCE, EXAMPLES
from reid.telemetry.diagnosis import diagnose
from reid.telemetry.journal import read_spans, write_trace
from reid.telemetry.logged import LoggedRun

REPORT = "report.html"
_GRAPH_SIZES = ("clusters", "outliers", "largest", "positives", "alone", "capped_rows")
_GENERATION_COLUMNS = {
    "generation": "Generation",
    "installed_step": "Step",
    "seconds": "Built (s)",
    "stall": "Stall (s)",
    **{key: key.replace("_", " ").capitalize() for key in (*_GRAPH_SIZES, "agreement", "recall")},
}


def write_report(folder: Path, out: Path) -> Path:
    path = out / REPORT
    if (folder / CONFIG).exists():
        _run_page(LoggedRun.read(folder), path)
        return path
    # A job that is named after its arguments lies as deep as they have slashes.
    configs = folder.glob(f"{'**' if (folder / 'multirun.yaml').exists() else '*'}/{CONFIG}")
    jobs = sorted(
        (c.parent for c in configs if c.parent.name != ".hydra"), key=lambda f: (len(f.name), f)
    )
    require(jobs, f"{folder} holds no run, and no folders of runs. Name the out=DIR of a training.")
    runs = [LoggedRun.read(job) for job in jobs]
    for run in (
        run for run in runs if not (run.folder / REPORT).exists()
    ):  # The sweep's links to it.
        with contextlib.suppress(UserError):
            _run_page(run, run.folder / REPORT)
    write_sweep_page(folder, runs, path)
    return path


def _run_page(run: LoggedRun, path: Path) -> None:
    spans = read_spans(run.folder)
    write_trace(path.with_name("trace.json"), spans)
    seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for span in spans:
        seconds[span.lane][span.name] += span.seconds
    schedule: dict[str, Any] = next(
        iter(run.of("schedule")), {"mode": "async", "lag": 0, "every": 0, "steps": 0}
    )
    reached, generations = max((r["step"] for r in run.records), default=0), run.of("generation")
    state = {"unfinished": "Not finished: still running, or stopped,"}.get(
        run.state, run.state.title()
    )
    diverged = [read_json(run.folder / DIVERGENCE)["message"]] if run.state == "diverged" else []
    synthetic = " The data is synthetic." if run.settings.get("dataset.name") == "demo" else ""
    losses = dict.fromkeys(key for row in run.of("step") for key in row if key.startswith("loss"))
    drawn = [
        charts.line_chart("Loss", "seconds", {name: run.curve("step", name) for name in losses}),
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
        verdicts=[line.replace("`", "") for line in diverged + verdicts(run.summary)],
        figures={
            name: charts.short(value) for name, value in run.figures().items() if value is not None
        },
        diagnosis=diagnose(
            seconds, schedule["mode"], schedule["lag"], schedule["every"], run.settings
        ).sentence.replace("`", ""),
        lanes=charts.lanes(spans),
        end=charts.short(max((span.start + span.seconds for span in spans), default=0)),
        breakdown={lane: _breakdown(names) for lane, names in seconds.items()},
        charts=[chart for chart in drawn if chart],
        headings=[_GENERATION_COLUMNS[key] for key in columns],
        rows=[[charts.cell(g.get(key)) for key in columns] for g in generations],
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
