"""A search's results: matches.csv and matches.html."""

import math
from collections import Counter
from pathlib import Path
from typing import Any

from reid.pages.html import write_page
from reid.pages.pictures import Rings, pictures_of, rings_of
from reid.retrieval.results import Result
from reid.retrieval.rule import Rule
from reid.retrieval.thresholds import Scale
from reid.support.console import counted
from reid.support.sheets import write_csv

# What the page shows, chosen by hand. The CSV file has everything.
PAGE_QUERIES = 300
PAGE_MATCHES = 10  # For each query.
LARGE = 360  # The height in pixels of a query and its best match,
SMALL = 160  # and of the other matches.
RINGS = 6  # For each pair. matches.css has a colour for each.
RINGS_APART = 14  # In percent of a picture. Nearer rings would hide what lies between them.


def write_matches_csv(path: Path, results: list[Result]) -> None:
    columns = ["query", "rank", "gallery", "similarity", "identity", "verdict", "match"]
    write_csv(path, columns, (row for result in results for row in _rows(result)))


def _rows(result: Result) -> list[tuple[object, ...]]:
    """One for each match. A query without any, as when the gallery lacks its side, has one too."""
    if not result.matches:
        return [(result.query, "", "", "", "", result.verdict, "")]
    return [
        (
            result.query,
            rank,
            match.path,
            round(match.similarity, 6),
            match.identity,
            result.verdict,
            int(match.passes) if result.verdict else "",
        )
        for rank, match in enumerate(result.matches, 1)
    ]


def write_matches_page(
    path: Path,
    results: list[Result],
    rule: Rule | None,
    scale: Scale | None,
    notes: list[str],
    upright: bool | None,
) -> None:
    """`notes` say how the search was made, and `upright` is for `rings_of`."""
    shown = results[:PAGE_QUERIES]
    lead = f"Each picture that you asked about, with its best match: {counted(len(shown), 'pair')}."
    if len(shown) < len(results):
        lead += f" matches.csv has all {len(results):,}."
    write_page(
        path,
        "matches.html",
        title="Matches",
        lead=lead,
        notes=notes,
        rule=rule,
        scale=scale,
        counts=Counter(result.verdict for result in results),
        has_marks=upright is not None,
        items=_page_items(shown, upright),
    )


def _page_items(results: list[Result], upright: bool | None) -> list[dict[str, Any]]:
    """For each query, a section with its picture, its best match beside it, and the others."""
    pairs = [(r.query, r.matches[0].path if r.matches else r.query) for r in results]
    large = pictures_of((path for pair in pairs for path in pair), LARGE)
    small = pictures_of((m.path for r in results for m in r.matches[1:PAGE_MATCHES]), SMALL)
    return [
        {
            "result": result,
            "pair": [large[path] for path in pair],
            "rings": spaced(rings) if result.matches else [[], []],
            "others": [(match, small[match.path]) for match in result.matches[1:PAGE_MATCHES]],
        }
        for result, pair, rings in zip(results, pairs, rings_of(pairs, upright), strict=True)
    ]


def spaced(rings: Rings) -> Rings:
    """The best few marks that lie apart in both pictures."""
    kept: list[int] = []
    for mark in range(len(rings[0])):
        distances = (math.dist(places[mark], places[other]) for places in rings for other in kept)
        if all(distance >= RINGS_APART for distance in distances):
            kept.append(mark)
    return [[places[mark] for mark in kept[:RINGS]] for places in rings]
