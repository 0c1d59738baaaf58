"""A sweep's table as CSV and as LaTeX, and a chart as SVG. Users' text stays text in each."""

import re
import textwrap
from pathlib import Path

from reid.pages import figures
from reid.pages.charts import Chart
from reid.pages.comparison import Comparison, Row, as_text
from reid.pages.figures import Figure
from reid.pages.html import write_page
from reid.support.files import write_text
from reid.support.sheets import write_csv

LEGEND_WIDTH = 52  # So many characters fit on a line of chart.svg's legend.

_LATEX = str.maketrans(
    {
        **{sign: f"\\{sign}" for sign in "{}$&#_%"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        # The default font has other signs in these places.
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        "'": r"\textquotesingle{}",
        '"': r"\texttt{\char34}",
    }
)
# Two hyphens make a dash, and two commas a quotation mark.
_LIGATURES = re.compile(r"([-,])(?=\1)")
# Neither TeX nor XML can hold all of these.
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]")


def write_table_csv(path: Path, comparison: Comparison) -> None:
    """Every figure, unrounded and in the units of summary.json. An unknown one is left empty."""
    known = comparison.known(figures.ALL)
    header = [*comparison.varied, "seeds"]
    header += [f"{figure.key}_{part}" for figure in known for part in ("mean", "std")]
    header += ["scored_on", "reliability", "jobs", "unfinished_jobs"]
    body = []
    for row in comparison.rows:
        cells = [_csv_cell(row.values.get(key, "")) for key in comparison.varied]
        cells.append(len(row.counted))
        for figure in known:
            cells += row.spread(figure) or (None, None)
        cells += [row.words("scored_on"), row.words("reliability")]
        cells += [" ".join(job.name for job in jobs) for jobs in (row.jobs, row.unfinished)]
        body.append(cells)
    write_csv(path, header, body)


def _csv_cell(value: object) -> object:
    """A number stays one, since text that starts with a minus would get an apostrophe."""
    return value if type(value) in (int, float) else as_text(value)


def write_table_latex(path: Path, comparison: Comparison) -> None:
    """A `tabular` of the usual scores or, if nothing was scored, of what is known of the groups."""
    shown = comparison.known((figures.MAP, *figures.RANKS)) or comparison.known(
        (*figures.AGAINST_IDENTITIES, *figures.WITHOUT_IDENTITIES, figures.TIME)
    )
    headings = [*comparison.varied, "Seeds", *(figure.title for figure in shown)]
    body = [
        [
            *(latex(as_text(row.values.get(key, ""))) or "--" for key in comparison.varied),
            row.seeds,
            *(_latex_figure(row, figure) for figure in shown),
        ]
        for row in comparison.rows
    ]
    lines = [
        r"% Written by reid. It needs \usepackage{booktabs}.",
        "% Each figure is the mean and the standard deviation over the seeds that finished.",
        rf"\begin{{tabular}}{{{'l' * len(comparison.varied)}{'r' * (1 + len(shown))}}}",
        r"\toprule",
        " & ".join(map(latex, headings)) + r" \\",
        r"\midrule",
        *(" & ".join(cells) + r" \\" for cells in body),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    write_text(path, "\n".join(lines) + "\n")


def _latex_figure(row: Row, figure: Figure) -> str:
    spread = row.spread(figure)
    if spread is None:
        return "--"
    text = spread.shown(figure, sign=r"$\pm$")
    return rf"\textbf{{{text}}}" if row.is_best and figure == figures.MAP else text


def latex(text: str) -> str:
    """LaTeX that prints just this text, on one line."""
    escaped = _LIGATURES.sub(r"\1{}", _CONTROLS.sub(" ", text).translate(_LATEX))
    # At the start of a row, these would be read as an argument of the `\\` before it.
    return "{}" + escaped if escaped.lstrip().startswith(("[", "*")) else escaped


def write_chart_svg(path: Path, chart: Chart) -> None:
    names = [_CONTROLS.sub(" ", line.name) for line in chart.lines]
    legend = [textwrap.wrap(name, LEGEND_WIDTH) for name in names]
    write_page(path, "chart.svg", chart=chart, legend=legend)
