"""report.html. It is made from the logs alone, so a run may still be going, or have crashed."""

import contextlib
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from reid.pages import charts
from reid.pages.figures import AGAINST_IDENTITIES, HEADLINE
from reid.pages.html import write_page
from reid.pages.sweep import write_sweep
from reid.pages.verdict import verdicts
from reid.support.errors import UserError, require
from reid.support.files import read_json
from reid.support.runs import CONFIG, DIVERGENCE, EXAMPLES
from reid.telemetry.diagnosis import diagnose
from reid.telemetry.journal import read_spans, write_trace
from reid.telemetry.logged import LoggedRun
from reid.telemetry.sweeps import read_jobs
from reid.telemetry.timeline import Span

REPORT = "report.html"
_GRAPH_SIZES = {
    "clusters": "Groups",
    "outliers": "Images in no group",
    "largest": "Largest group",
    "positives": "Positives an image",
    "alone": "Images without a positive",
    "capped_rows": "Images with the most positives allowed",
}
_GENERATION_COLUMNS = {
    "generation": "Generation",
    "installed_step": "Step",
    "seconds": "Built in (s)",
    "stall": "Waited for (s)",
    **_GRAPH_SIZES,
    "agreement": "Agreement",
    "recall": "Search recall",
    **{figure.key: figure.title for figure in AGAINST_IDENTITIES},
}
_PERCENTAGES = {figure.key for figure in AGAINST_IDENTITIES}
_SPAN_NAMES = {
    "stall": "waiting for later refreshes",
    "first_generation": "waiting for the first refresh",
}
_NO_SCHEDULE = {"mode": "async", "lag": 0, "every": 0, "steps": 0}  # Until a run logs its own.
_STATES = {
    "finished": "Finished",
    "diverged": "Diverged",
    "unfinished": "Not finished: still running, or stopped,",
}


class _Bar(NamedTuple):
    """The time that a lane spent in spans of one name."""

    name: str
    seconds: str
    percent: float  # Of the lane. It gives the bar's length.
    activity: str


def write_report(folder: Path, out: Path) -> Path:
    """Write the report on a run, or on a folder of runs, into `out`. Returns its path."""
    path = out / REPORT
    if (folder / CONFIG).exists():
        _write_run_page(LoggedRun.read(folder), path)
        return path
    jobs = read_jobs(folder)
    require(jobs, f"{folder} holds no run, and no folders of runs. Name the out=DIR of a training.")
    for job in jobs:  # The sweep's page links to each run's.
        if job.run and not (job.is_finished and (job.folder / REPORT).exists()):
            with contextlib.suppress(UserError):
                _write_run_page(job.run, job.folder / REPORT)
    write_sweep(folder.resolve().name, jobs, path)
    return path


def _write_run_page(run: LoggedRun, path: Path) -> None:
    """Write a run's report, and trace.json beside it."""
    spans = read_spans(run.folder)
    write_trace(path.with_name("trace.json"), spans)
    seconds = _total_seconds(spans)
    schedule: dict[str, Any] = next(iter(run.of("schedule")), _NO_SCHEDULE)
    diagnosis = diagnose(
        seconds, schedule["mode"], schedule["lag"], schedule["every"], run.settings
    )
    opening = verdicts(run.summary)
    if run.state == "diverged":
        opening.insert(0, read_json(run.folder / DIVERGENCE)["message"])
    figures = {figure: figure.of(run.summary) for figure in HEADLINE}
    write_page(
        path,
        "run.html",
        title=f"Run {run.folder.resolve().name}",
        lead=_lead(run, schedule["steps"]),
        verdicts=[_without_backticks(line) for line in opening],
        figures={
            one.title: one.shown(value) for one, value in figures.items() if value is not None
        },
        waiting=_waiting(run.summary),
        diagnosis=_without_backticks(diagnosis.sentence),
        lanes=charts.lanes(spans),
        ticks=charts.ticks_up_to(charts.end_of(spans)),
        breakdown={lane: _breakdown(by_name) for lane, by_name in seconds.items()},
        charts=_charts(run),
        examples=read_json(run.folder / EXAMPLES) if (run.folder / EXAMPLES).exists() else {},
        settings=run.settings,
        **_generation_table(run.of("generation")),
    )


def _lead(run: LoggedRun, steps: int) -> str:
    reached = max((record["step"] for record in run.records), default=0)
    lead = f"{_STATES[run.state]} at step {reached:,} of {steps:,}."
    if run.settings.get("dataset.name") == "demo":
        lead += " The data is synthetic."
    return lead


def _without_backticks(sentence: str) -> str:
    """The console's sentences put commands in backticks, which a page would show as they are."""
    return sentence.replace("`", "")


def _waiting(summary: dict[str, Any]) -> str:
    """How long a finished run waited for its refreshes, with the base of the one percentage."""
    if not summary.get("steps"):
        return ""
    seconds = summary["seconds"]
    return (
        f"The first step began after {seconds['first_step']:,.1f} s. The steps then took "
        f"{seconds['training']:,.1f} s, of which {seconds['stalled']:,.2f} s "
        f"({summary['stall_share']:.1%}) were spent waiting for a refresh, which regroups "
        "the images."
    )


def _charts(run: LoggedRun) -> list[charts.Chart]:
    logged = dict.fromkeys(key for record in run.of("step") for key in record)
    losses = {key: run.curve("step", key, x="step") for key in logged if key.startswith("loss")}
    scores = {
        name: run.curve("scores", key, x="step", scale=100)
        for key, name in (("mAP", "mAP"), ("rank1", "Rank-1"))
    }
    sizes = {name: run.curve("generation", key, x="step") for key, name in _GRAPH_SIZES.items()}
    rightness = {
        figure.name: run.curve("generation", figure.key, x="step", scale=100)
        for figure in AGAINST_IDENTITIES
    }
    utilisation = {"GPU": run.curve("step", "gpu_utilisation", scale=100)}
    drawn = [
        charts.line_chart("Loss", "step", losses),
        charts.line_chart("Scores (%)", "step", scores),
        charts.line_chart("Groups", "step", sizes),
        charts.line_chart("Groups against the true identities (%)", "step", rightness),
        charts.line_chart("GPU utilisation (%)", "seconds", utilisation),
    ]
    return [chart for chart in drawn if chart]


def _generation_table(generations: list[dict[str, Any]]) -> dict[str, Any]:
    """The template's values for a table with a row for each generation, and their warnings."""
    logged = {key for generation in generations for key in generation}
    columns = [key for key in _GENERATION_COLUMNS if key in logged]
    rows, warnings = [], []
    for generation in generations:
        percentages = {key: 100 * generation[key] for key in _PERCENTAGES & generation.keys()}
        rows.append([charts.cell((generation | percentages).get(key)) for key in columns])
        number = generation["generation"]
        warnings += [f"Generation {number}: {text}" for text in generation["warnings"]]
    headings = [_GENERATION_COLUMNS[key] for key in columns]
    return {"columns": columns, "headings": headings, "rows": rows, "warnings": warnings}


def _total_seconds(spans: list[Span]) -> dict[str, dict[str, float]]:
    """By lane and by the spans' name."""
    seconds: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for span in spans:
        seconds[span.lane][span.name] += span.seconds
    return seconds


def _breakdown(seconds: dict[str, float]) -> list[_Bar]:
    """One lane's bars, the longest first."""
    seconds = dict(seconds)
    if "graph" in seconds:  # The search lies inside it, and has a bar of its own.
        seconds["graph"] = max(0, seconds["graph"] - seconds.get("search", 0))
    total = sum(seconds.values()) or 1
    return [
        _Bar(
            name=_SPAN_NAMES.get(name, name.replace("_", " ")),
            seconds=f"{length:,.2f}",
            percent=round(100 * length / total, 1),
            activity=charts.ACTIVITIES.get(name, "other"),
        )
        for name, length in sorted(seconds.items(), key=lambda item: -item[1])
    ]
