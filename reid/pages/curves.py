"""A sweep's curves: for each row of its table, the mean and the spread over seeds, by step."""

import math
from typing import NamedTuple

from reid.pages import charts, figures
from reid.pages.comparison import Comparison, Row, Spread, as_text
from reid.pages.figures import Figure
from reid.telemetry.logged import LoggedRun

MOST_SETTINGS_IN_A_NAME = 4  # With more, a line is named after its jobs. Chosen by hand.


class Curve(NamedTuple):
    kind: str  # Of the records in metrics.jsonl.
    key: str
    title: str
    scale: float = 1
    limits: tuple[float, float] = (-math.inf, math.inf)  # A band is cut off at what can occur.

    @classmethod
    def of(cls, kind: str, figure: Figure) -> "Curve":
        if figure.unit == "%":
            return cls(kind, figure.key, figure.title, scale=100, limits=(0, 100))
        return cls(kind, figure.key, figure.title, limits=(0, math.inf))

    def band(self, spread: Spread) -> tuple[float, float]:
        least, most = self.limits
        deviation = spread.deviation or 0
        return max(least, spread.mean - deviation), min(most, spread.mean + deviation)


CURVES = (
    *(Curve.of("scores", figure) for figure in (figures.MAP, figures.RANK1)),
    *(Curve.of("generation", figure) for figure in (*figures.AGAINST_IDENTITIES, figures.GROUPS)),
    Curve("step", "loss", "Loss"),
)


def draw(comparison: Comparison, curve: Curve) -> charts.Chart | None:
    """A row has the same colour in every chart."""
    means, bands = {}, {}
    for row in _rows_to_draw(comparison):
        name, by_step = _name(row), _over_seeds(_runs(row), curve)
        means[name] = [(step, spread.mean) for step, spread in by_step.items()]
        if any(spread.deviation for spread in by_step.values()):
            bands[name] = {step: curve.band(spread) for step, spread in by_step.items()}
    return charts.line_chart(curve.title, "step", means, bands, from_zero=False)


def leaves_rows_out(comparison: Comparison) -> bool:
    return sum(bool(_runs(row)) for row in comparison.rows) > charts.MOST_LINES


def _rows_to_draw(comparison: Comparison) -> list[Row]:
    rows = [row for row in comparison.rows if _runs(row)]
    if leaves_rows_out(comparison):
        return sorted(rows, key=lambda row: -row.score)[: charts.MOST_LINES]
    return rows


def _runs(row: Row) -> list[LoggedRun]:
    """Those that the table counts or, until one has finished, those that have begun."""
    return [job.run for job in row.counted or row.jobs if job.run]


def _over_seeds(runs: list[LoggedRun], curve: Curve) -> dict[float, Spread]:
    """Only steps that every seed has logged count, so a mean never changes its members."""
    by_step = [dict(run.curve(curve.kind, curve.key, "step", curve.scale)) for run in runs]
    steps = set.intersection(*map(set, by_step)) if by_step else set()
    return {step: Spread.of([values[step] for values in by_step]) for step in sorted(steps)}


def _name(row: Row) -> str:
    if 0 < len(row.values) <= MOST_SETTINGS_IN_A_NAME:
        name = ", ".join(f"{key}={as_text(value)}" for key, value in row.values.items())
    else:
        jobs = [job.name for job in row.counted or row.jobs]
        name = f"{'Job' if len(jobs) == 1 else 'Jobs'} {', '.join(jobs)}"
    return name if row.counted else f"{name} (not finished)"
