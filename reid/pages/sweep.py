"""The report on a sweep: a table over seeds, and overlaid curves."""

import os
import statistics
from collections import defaultdict
from pathlib import Path
from urllib.parse import quote

from reid.pages import charts
from reid.pages.html import write_page
from reid.telemetry.logged import LoggedRun


def write_sweep_page(folder: Path, runs: list[LoggedRun], path: Path) -> None:
    varied = _varied(runs)
    groups = defaultdict(list)
    for run in runs:
        groups[tuple(str(run.settings.get(key, "–")) for key in varied)].append(run)
    rows, name_of = [], {run.folder: run.folder.relative_to(folder).as_posix() for run in runs}
    best = max(runs, key=lambda run: run.figures()["mAP (%)"] or 0)
    for values, members in groups.items():
        links = [
            {
                "name": name_of[run.folder] + f" ({run.state})" * (not run.summary),
                "href": quote(os.path.relpath(run.folder / path.name, path.parent)),
                "best": run is best and "final" in run.summary,
            }
            for run in members
        ]
        verdict = "/".join(sorted({run.summary.get("reliability", "–") for run in members}))
        figures = zip(*(run.figures().values() for run in members), strict=True)
        texts = [(text, text) for text in (*values, verdict)]
        rows.append(
            [(links, links[0]["name"]), *texts, charts.cell(len(members)), *map(_spread, figures)]
        )
    drawn = [
        charts.line_chart(
            title, "seconds", {name_of[r.folder]: r.curve(kind, key, scale=scale) for r in runs}
        )
        for title, kind, key, scale in (
            ("Loss", "step", "loss", 1),
            ("mAP (%)", "scores", "mAP", 100),
        )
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


def _varied(runs: list[LoggedRun]) -> list[str]:
    """The settings that differ, but for the seed and for what a choice of method brings along."""
    method = "method._target_"

    def differs(key: str) -> bool:
        along = key.startswith("method.") and key != method
        values = {(along and run.settings[method], repr(run.settings.get(key))) for run in runs}
        return len(values) > len({kind for kind, _ in values})

    keys = dict.fromkeys(key for run in runs for key in run.settings if key != "seed")
    return list(filter(differs, keys))


def _spread(values: tuple[float | None, ...]) -> tuple[str, object]:
    known = [value for value in values if value is not None]
    text, mean = charts.cell(statistics.fmean(known) if known else None)
    return f"{text} ± {charts.short(statistics.stdev(known))}" if len(known) > 1 else text, mean
