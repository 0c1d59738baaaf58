"""The geometry of the report's charts, in percent. The templates draw it."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from reid.telemetry.timeline import REFRESH, TRAINING, Span

Points = Sequence[tuple[float, float | None]]
# These two keep the page small, however long the run was. They were chosen by hand.
COLUMNS = 600  # The timeline is drawn in this many columns.
MAX_POINTS = 300  # A line is thinned to this many points.
COLOURS = 8  # The style sheet has the classes c0 to c7.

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


class Cell(NamedTuple):
    """A cell of a sortable table."""

    content: str | list[dict[str, Any]]  # Text, or links.
    sort_key: object


def line_chart(title: str, x_label: str, series: Mapping[str, Points]) -> dict[str, Any] | None:
    """A chart with a line for each series, or None if there is nothing to draw."""
    drawable = {name: _drawable(points) for name, points in series.items()}
    all_points = [point for points in drawable.values() for point in points]
    if not all_points:
        return None
    xs, ys = zip(*all_points, strict=True)
    right = max(xs) or 1
    low, high = min(0, *ys), max(ys)
    if high <= low:
        high = low + 1

    def in_percent(x: float, y: float) -> tuple[float, float]:
        """From the top left corner."""
        return round(100 * x / right, 2), round(100 * (high - y) / (high - low), 2)

    lines = [
        {"name": name, "colour": index % COLOURS, "points": [in_percent(x, y) for x, y in points]}
        for index, (name, points) in enumerate(drawable.items())
        if points
    ]
    labels = {"right": short(right), "low": short(low), "high": short(high)}
    return {"title": title, "x_label": x_label, "lines": lines, **labels}


def _drawable(points: Points) -> list[tuple[float, float]]:
    """The finite points, thinned evenly. The line still ends at the last of them."""
    finite = [(x, y) for x, y in points if y is not None and math.isfinite(y)]
    if not finite:
        return []
    thinned = finite[:: math.ceil(len(finite) / MAX_POINTS)]
    thinned[-1] = finite[-1]
    return thinned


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
