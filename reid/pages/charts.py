"""The geometry of the report's charts, in percent. The templates draw it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reid.telemetry.timeline import REFRESH, TRAINING, Span

Points = Sequence[tuple[float, float | None]]
Band = Mapping[float, tuple[float, float]]  # For each x of a line, a bottom and a top.
# These two keep the page small, however long the run was. They were chosen by hand.
COLUMNS = 600  # The timeline is drawn in this many columns.
MAX_POINTS = 300  # A line is thinned to this many points.
COLOURS = 8  # The style sheet has the classes c0 to c7.
MOST_LINES = 2 * COLOURS  # So many can be told apart, since the second round of colours is dashed.
MOST_INTERVALS = 5  # Between an axis's ticks. With more, their labels would meet on a phone.

# The activity that the report shows for each name of a span. The rest are "other".
ACTIVITIES = {
    **dict.fromkeys(["forward", "backward", "optimiser", "memory"], "learning"),
    **dict.fromkeys(["decode", "batch", "augment"], "images"),
    **dict.fromkeys(["stall", "first_generation"], "waiting"),
    "compile": "compiling",
    **{name: name for name in ("evaluation", "encode", "graph", "search")},
}


class Block(NamedTuple):
    """A stretch of the timeline in which a lane did one thing."""

    left: float
    width: float
    activity: str


class Link(NamedTuple):
    text: str
    href: str | None  # None if there is no page to lead to.


class Cell(NamedTuple):
    """A cell of a sortable table."""

    content: str | list[Link]
    sort_key: object
    mark: str = ""  # A word that stands out beside it.


class Tick(NamedTuple):
    place: float  # From the left, or from the top.
    label: str


class Line(NamedTuple):
    name: str
    colour: int
    is_dashed: bool
    points: list[tuple[float, float]]  # From the top left corner.
    band: list[tuple[float, float]]  # The outline of its spread. It is empty if there is none.


class Chart(NamedTuple):
    title: str
    x_label: str
    lines: list[Line]
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def line_chart(
    title: str,
    x_label: str,
    series: Mapping[str, Points],
    bands: Mapping[str, Band] | None = None,
    from_zero: bool = True,
) -> Chart | None:
    """A chart with a line for each series, or None if there is nothing to draw."""
    drawable = {name: _drawable(points) for name, points in series.items()}
    outlines = {name: _outline(band, drawable[name]) for name, band in (bands or {}).items()}
    all_points = [point for points in (*drawable.values(), *outlines.values()) for point in points]
    if not all_points:
        return None
    xs, ys = zip(*all_points, strict=True)
    right = max(xs) or 1
    levels = _levels(min(0, *ys) if from_zero else min(ys), max(ys))
    low, high = levels[0], levels[-1]

    def from_top(y: float) -> float:
        return round(100 * (high - y) / (high - low), 2)

    def in_percent(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
        return [(round(100 * x / right, 2), from_top(y)) for x, y in points]

    lines = [
        Line(
            name,
            colour=index % COLOURS,
            is_dashed=index >= COLOURS,
            points=in_percent(points),
            band=in_percent(outlines.get(name, [])),
        )
        for index, (name, points) in enumerate(drawable.items())
        if points
    ]
    y_ticks = [Tick(from_top(level), _label(level)) for level in levels]
    return Chart(title, x_label, lines, ticks_up_to(right), y_ticks)


def ticks_up_to(end: float) -> list[Tick]:
    """Round whole numbers along an axis from 0 to `end`."""
    end = end or 1
    interval = max(1, _round_interval(end))
    values = [interval * count for count in range(int(end / interval) + 1)]
    return [Tick(round(100 * value / end, 2), _label(value)) for value in values]


def _levels(low: float, high: float) -> list[float]:
    """Evenly spaced round numbers that enclose `low` and `high`."""
    if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-9):  # The line is flat.
        margin = abs(high) / 10 or 1
        low, high = low - margin if low else 0, high + margin
    interval = _round_interval(high - low)
    counts = range(math.floor(low / interval), math.ceil(high / interval) + 1)
    return [interval * count for count in counts]


def _round_interval(length: float) -> float:
    """The least 1, 2 or 5 times a power of ten that divides a length into few enough intervals."""
    least = length / MOST_INTERVALS
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least)


def _label(value: float) -> str:
    return f"{value:,.7g}"


def _drawable(points: Points) -> list[tuple[float, float]]:
    """The finite points, thinned evenly. The line still ends at the last of them."""
    finite = [(x, y) for x, y in points if y is not None and math.isfinite(y)]
    if not finite:
        return []
    thinned = finite[:: math.ceil(len(finite) / MAX_POINTS)]
    thinned[-1] = finite[-1]
    return thinned


def _outline(band: Band, line: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Along the bottom of a line's band, and back along its top."""
    return [(x, band[x][0]) for x, _ in line] + [(x, band[x][1]) for x, _ in reversed(line)]


def end_of(spans: Sequence[Span]) -> float:
    """The second at which the last span ends."""
    return max((span.start + span.seconds for span in spans), default=0)


def lanes(spans: Sequence[Span]) -> dict[str, list[Block]]:
    """The timeline's blocks, for the training and for the refresh."""
    end = end_of(spans) or 1
    return {
        lane: _blocks(_activity_by_column([span for span in spans if span.lane == lane], end))
        for lane in (TRAINING, REFRESH)
    }


def _activity_by_column(spans: Sequence[Span], end: float) -> list[str | None]:
    """For each column of one lane, the activity that fills most of it, or None if it is idle."""
    columns: list[dict[str, float]] = [defaultdict(float) for _ in range(COLUMNS)]
    for span in spans:
        left = COLUMNS * span.start / end
        right = COLUMNS * (span.start + span.seconds) / end
        for column in range(max(0, int(left)), min(COLUMNS, math.ceil(right))):
            share = min(right, column + 1) - max(left, column)
            columns[column][ACTIVITIES.get(span.name, "other")] += share
            if span.name == "search":  # It lies inside a span of `graph`.
                columns[column]["graph"] -= share
    return [max(shares, key=shares.__getitem__, default=None) for shares in columns]


def _blocks(activities: list[str | None]) -> list[Block]:
    """Join neighbouring columns that show the same activity."""
    blocks = []
    first = 0
    for activity, columns in itertools.groupby(activities):
        count = len(list(columns))
        if activity:
            blocks.append(Block(100 * first / COLUMNS, 100 * count / COLUMNS, activity))
        first += count
    return blocks


def short(value: float | None) -> str:
    """A number with three significant digits, or as a whole number from 100 up."""
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(value: float | None) -> Cell:
    return Cell(short(value), "" if value is None else value)
