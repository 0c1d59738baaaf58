"""The report on a sweep: a table over seeds, and overlaid curves."""

import os
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from reid.pages import charts
from reid.pages.charts import Cell
from reid.pages.html import write_page
from reid.telemetry.logged import LoggedRun

_METHOD = "method._target_"  # The setting that says which method a run has.


def write_sweep_page(folder: Path, runs: list[LoggedRun], path: Path) -> None:
    """Write the page on the runs in `folder`. Those that differ only in their seed share a row."""
    names = {run.folder: run.folder.relative_to(folder).as_posix() for run in runs}
    best = max(runs, key=lambda run: run.figures()["mAP (%)"] or 0)

    def link_to(run: LoggedRun) -> dict[str, Any]:
        name = names[run.folder]
        return {
            "name": name if run.state == "finished" else f"{name} ({run.state})",
            "href": quote(os.path.relpath(run.folder / path.name, path.parent)),
            "best": run is best and "final" in run.summary,
        }

    varied = _varied_settings(runs)
    runs_by_values = defaultdict(list)
    for run in runs:
        values = tuple(str(run.settings.get(key, "–")) for key in varied)
        runs_by_values[values].append(run)
    rows = [
        _row(seeds, values, [link_to(run) for run in seeds])
        for values, seeds in runs_by_values.items()
    ]

    losses = {names[run.folder]: run.curve("step", "loss") for run in runs}
    scores = {names[run.folder]: run.curve("scores", "mAP", scale=100) for run in runs}
    drawn = [
        charts.line_chart("Loss", "seconds", losses),
        charts.line_chart("mAP (%)", "seconds", scores),
    ]
    write_page(
        path,
        "sweep.html",
        title=f"Sweep {folder.resolve().name}",
        lead=f"{len(runs)} jobs. Each row is the mean ± the standard deviation over its seeds.",
        headings=["Jobs", *varied, "Reliability", "Seeds", *runs[0].figures()],
        rows=rows,
        charts=[chart for chart in drawn if chart],
    )


def _row(runs: list[LoggedRun], values: tuple[str, ...], links: list[dict[str, Any]]) -> list[Cell]:
    """The cells for the runs that share these values of the varied settings."""
    reliability = "/".join(sorted({run.summary.get("reliability", "–") for run in runs}))
    figures = [run.figures() for run in runs]
    return [
        Cell(links, sort_key=links[0]["name"]),
        *(Cell(text, sort_key=text) for text in (*values, reliability)),
        charts.cell(len(runs)),
        *(_mean_and_deviation([of_run[name] for of_run in figures]) for name in figures[0]),
    ]


def _varied_settings(runs: list[LoggedRun]) -> list[str]:
    """The keys of the settings that differ between the runs, other than the seed."""
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    return [key for key in keys if key != "seed" and _differs(key, runs)]


def _differs(key: str, runs: list[LoggedRun]) -> bool:
    """Each method brings its own settings, so those are compared only among runs of one method."""
    belongs_to_method = key.startswith("method.") and key != _METHOD
    values_by_method = defaultdict(set)
    for run in runs:
        method = run.settings[_METHOD] if belongs_to_method else None
        values_by_method[method].add(repr(run.settings.get(key)))
    return any(len(values) > 1 for values in values_by_method.values())


def _mean_and_deviation(values: list[float | None]) -> Cell:
    known = [value for value in values if value is not None]
    mean = statistics.fmean(known) if known else None
    if len(known) < 2:
        return charts.cell(mean)
    return Cell(f"{charts.short(mean)} ± {charts.short(statistics.stdev(known))}", sort_key=mean)
