"""The report on a sweep: its page, and beside that its table and curves as files for a paper."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from reid.pages import charts, curves, figures, paper
from reid.pages.charts import Cell, Link
from reid.pages.comparison import Comparison, Row, as_text
from reid.pages.figures import MAP, Figure
from reid.pages.html import write_page
from reid.support.console import counted
from reid.telemetry.sweeps import Job

CSV, LATEX = "sweep.csv", "sweep.tex"
# The page has two tables, since one would be too wide. sweep.csv has every figure.
_SCORES_AND_TIME = (MAP, figures.RANK1, figures.MINP, figures.TIME, figures.SPEED, figures.WAITING)
_GROUPS = (*figures.AGAINST_IDENTITIES, *figures.WITHOUT_IDENTITIES)
_SCORED_ON = {
    "test": "the test split",
    "validation": "validation identities",
    "tracks": "held-out tracks",
}


def write_sweep(name: str, jobs: list[Job], path: Path) -> None:
    """Write the page to `path`, and the other files into its folder."""
    comparison = Comparison.of(jobs)
    paper.write_table_csv(path.with_name(CSV), comparison)
    paper.write_table_latex(path.with_name(LATEX), comparison)
    drawn = _write_curves(comparison, path.parent)
    finished = sum(job.is_finished for job in jobs)
    write_page(
        path,
        "sweep.html",
        title=f"Sweep {name}",
        lead=f"{finished} of {counted(len(jobs), 'job')} finished. "
        "Those that differ only in their seed share a row.",
        remarks=_remarks(comparison),
        scores=_table(comparison, _SCORES_AND_TIME, path),
        groups=_table(comparison, _GROUPS, path, with_reliability=True),
        has_groups=bool(comparison.known(_GROUPS)),
        problems=_problems(comparison),
        has_pair_figures=bool(comparison.known(figures.AGAINST_IDENTITIES)),
        charts=list(drawn.values()),
        left_out=curves.leaves_rows_out(comparison),
        most_lines=charts.MOST_LINES,
        files=[CSV, LATEX, *drawn],
    )


def _write_curves(comparison: Comparison, folder: Path) -> dict[str, charts.Chart]:
    """The charts that have anything to show, by the names of their files."""
    drawn = {}
    for curve in curves.CURVES:
        path = folder / f"sweep_{curve.key}.svg"
        if chart := curves.draw(comparison, curve):
            paper.write_chart_svg(path, chart)
            drawn[path.name] = chart
        else:
            path.unlink(missing_ok=True)  # It would be of an earlier report.
    return drawn


def _table(
    comparison: Comparison, wanted: Sequence[Figure], page: Path, with_reliability: bool = False
) -> tuple[list[str], list[list[Cell]]]:
    """The headings and the rows."""
    shown = comparison.known(wanted)
    headings = ["Jobs", *comparison.varied, "Seeds", *(figure.title for figure in shown)]
    if with_reliability:
        headings.append("Reliability")
    rows = []
    for row in comparison.rows:
        cells = [
            Cell([_link(job, page) for job in row.jobs], sort_key=row.jobs[0].name),
            *(_text_cell(as_text(row.values.get(key, ""))) for key in comparison.varied),
            Cell(row.seeds, sort_key=len(row.counted)),
            *(_figure_cell(row, figure) for figure in shown),
        ]
        if with_reliability:
            cells.append(_text_cell(row.words("reliability")))
        rows.append(cells)
    return headings, rows


def _text_cell(text: str) -> Cell:
    return Cell(text or "–", sort_key=text)


def _link(job: Job, page: Path) -> Link:
    text = job.name if job.is_finished else f"{job.name} ({job.state})"
    own_page = job.folder / page.name
    return Link(text, quote(os.path.relpath(own_page, page.parent)) if own_page.exists() else None)


def _figure_cell(row: Row, figure: Figure) -> Cell:
    spread = row.spread(figure)
    if spread is None:
        return charts.cell(None)
    return Cell(spread.shown(figure), spread.mean, "best" if row.is_best and figure == MAP else "")


def _problems(comparison: Comparison) -> dict[tuple[str, str], list[str]]:
    """The names of the jobs that the figures leave out, by their state and the reason."""
    problems = defaultdict(list)
    for row in comparison.rows:
        for job in row.jobs:
            if not job.is_finished:
                reason = job.error or "Still running, or stopped without a note of why."
                problems[job.state, reason.replace("`", "")].append(job.name)
            elif job not in row.counted:
                problems["not counted", "An earlier job has the same settings and seed."].append(
                    job.name
                )
    return problems


def _remarks(comparison: Comparison) -> list[str]:
    """What the scores were taken on, and how much the best row's lead can say."""
    summaries = [job.summary for row in comparison.rows for job in row.counted]
    if not summaries:
        return []
    bases = {summary.get("scored_on", "test") for summary in summaries if "final" in summary}
    if not bases:
        return [
            "Nothing was scored, since the data has no identities or tracks to score on. So no row "
            "is marked as the best: neither a lower loss nor fewer images in no group shows a "
            "better model.",
            "To compare the rows, look at the groups on each job's page, or name the images of "
            "some individuals and sweep again. Some of those are then held out for a score.",
        ]
    scored_on = " or ".join(_SCORED_ON[basis] for basis in sorted(bases))
    sentences = [f"Scores are of the last model, on {scored_on}."]
    if any(summary.get("synthetic") for summary in summaries):
        sentences.append("The data is synthetic.")
    rankings = comparison.rankings()
    if len(rankings) > 1:
        sentences.append("Rows are ranked only against those that were scored on the same images.")
    elif rankings and len(rankings[0]) > 1:
        sentences.append(_lead_of(*rankings[0][:2]))
    return [" ".join(sentences)]


def _lead_of(best: Row, second: Row) -> str:
    lead = best.score - second.score
    sentence = f"The best mean mAP leads the next by {MAP.shown(lead)}"
    spreads = [row.spread(MAP) for row in (best, second)]
    deviations = [one.deviation for one in spreads if one and one.deviation is not None]
    if len(deviations) < 2:
        return f"{sentence}. It takes two seeds or more of each to tell that from chance."
    if lead <= max(deviations):
        return f"{sentence}, which is within the spread over seeds and may be chance."
    return f"{sentence}."
