"""The geometry of the report's charts, in percent. The templates draw it."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from reid.telemetry.timeline import REFRESH, TRAINING, Span

Points = Sequence[tuple[float, float | None]]
COLUMNS, MAX_POINTS = 600, 300

# span name → the activity that the report shows
ACTIVITIES = {
    **dict.fromkeys(["forward", "backward", "optimiser", "memory"], "learning"),
    **dict.fromkeys(["decode", "batch", "augment"], "images"),
    **dict.fromkeys(["stall", "first_generation"], "waiting"),
    "compile": "compiling",
    **{name: name for name in ("evaluation", "encode", "graph", "search")},
}


def line_chart(title: str, x_label: str, series: Mapping[str, Points]) -> dict[str, Any] | None:
    """None if there is nothing to draw."""
    real = {
        name: kept[:: math.ceil(len(kept) / MAX_POINTS)][:-1] + kept[-1:]
        for name, points in series.items()
        if (kept := [(x, y) for x, y in points if y is not None and math.isfinite(y)])
    }
    if not real:
        return None
    xs, ys = zip(*(point for points in real.values() for point in points), strict=True)
    right, low, high = max(xs) or 1, min(0, *ys), max(ys)
    high = high if high > low else low + 1
    lines = [
        {
            "name": name,
            "colour": list(series).index(name) % 8,
            "points": [
                (round(100 * x / right, 2), round(100 * (high - y) / (high - low), 2))
                for x, y in points
            ],
        }
        for name, points in real.items()
    ]
    labels = {"right": short(right), "low": short(low), "high": short(high)}
    return {"title": title, "x_label": x_label, "lines": lines, **labels}


def lanes(spans: Sequence[Span]) -> dict[str, list[tuple[float, float, str]]]:
    """For each lane, (left, width, activity) blocks. A column shows what filled most of it."""
    end = max((span.start + span.seconds for span in spans), default=0) or 1
    filled: dict[str, list[dict[str, float]]] = {
        lane: [defaultdict(float) for _ in range(COLUMNS)] for lane in (TRAINING, REFRESH)
    }
    for lane, name, start, seconds in spans:
        left, right = (COLUMNS * at / end for at in (start, start + seconds))
        for column in range(
            max(0, int(left)), min(COLUMNS, math.ceil(right)) if lane in filled else 0
        ):
            share = min(right, column + 1) - max(left, column)
            filled[lane][column][ACTIVITIES.get(name, "other")] += share
            if name == "search":  # It lies inside a span of `graph`.
                filled[lane][column]["graph"] -= share
    blocks: dict[str, list[tuple[float, float, str]]] = {lane: [] for lane in filled}
    for lane, columns in filled.items():
        names = [max(c, key=c.__getitem__) if c else "" for c in columns]
        starts = [at for at, name in enumerate(names) if not at or name != names[at - 1]]
        for first, last in zip(starts, [*starts[1:], COLUMNS], strict=True):
            if names[first]:
                blocks[lane].append(
                    (100 * first / COLUMNS, 100 * (last - first) / COLUMNS, names[first])
                )
    return blocks


def short(value: float | None) -> str:
    if value is None or not math.isfinite(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(value: float | None) -> tuple[str, object]:
    """A table cell: its text, and what it sorts by."""
    return short(value), "" if value is None else value
