"""A search's results: matches.csv and matches.html."""

from collections import Counter
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from reid.pages.html import write_page
from reid.pages.pictures import pictures_of, rings_of
from reid.retrieval.features import Features
from reid.retrieval.sides import may_be_known_by_another_side
from reid.retrieval.verdicts import Verdict, verdicts_of
from reid.support.sheets import write_csv

# What the page shows, chosen by hand. The CSV file has everything.
PAGE_QUERIES = 300
PAGE_MATCHES = 10  # For each query.
LARGE = 360  # The height in pixels of a query and its best match,
SMALL = 160  # and of the other matches.


class _Match(NamedTuple):
    path: str
    identity: object  # A number or text; "" if the gallery has none.
    similarity: float
    passes: bool  # Whether there is a threshold, and it is reached.


class _Result(NamedTuple):
    query: str  # Its path.
    matches: list[_Match]  # The best first.
    verdict: Verdict | Literal[""]  # Empty without a threshold.


def write_matches(
    out: Path,
    query: Features,
    gallery: Features,
    found: tuple[np.ndarray, np.ndarray],
    bounds: tuple[float, float] | None,
    lead: str,
    upright: bool | None = None,
) -> Counter[str]:
    """Write matches.csv and matches.html, and return how many queries got each verdict.

    `found` is what `best_matches` returns, and `bounds` are the two of `verdicts_of`. `lead` opens
    the page, and `upright` is for `rings_of`.
    """
    results = _results(query, gallery, found, bounds)
    _write_table(out / "matches.csv", results)
    shown = results[:PAGE_QUERIES]
    if bounds:
        lead += " Green marks the candidates that pass the threshold."
    lead += f" This page shows {len(shown):,} of {len(results):,} queries; matches.csv has all."
    items = _page_items(shown, upright)
    write_page(out / "matches.html", "matches.html", title="Matches", lead=lead, items=items)
    return Counter(result.verdict for result in results)


def _results(
    query: Features,
    gallery: Features,
    found: tuple[np.ndarray, np.ndarray],
    bounds: tuple[float, float] | None,
) -> list[_Result]:
    query_paths = np.asarray(query.paths).astype(str).tolist()
    gallery_paths = np.asarray(gallery.paths).astype(str).tolist()
    identities = [""] * len(gallery) if gallery.identities is None else gallery.identities.tolist()
    other_sides = may_be_known_by_another_side(query, gallery)
    verdicts = verdicts_of(found, *bounds, other_sides) if bounds else None
    results = []
    for at, (path, similarities, rows) in enumerate(zip(query_paths, *found, strict=True)):
        matches = []
        for similarity, row in zip(similarities.tolist(), rows.tolist(), strict=True):
            if row >= 0:
                passes = bounds is not None and similarity >= bounds[0]
                matches.append(_Match(gallery_paths[row], identities[row], similarity, passes))
        results.append(_Result(path, matches, verdicts[at] if verdicts else ""))
    return results


def _write_table(path: Path, results: list[_Result]) -> None:
    columns = ["query", "rank", "gallery", "similarity", "identity", "verdict", "match"]
    write_csv(path, columns, (row for result in results for row in _rows(result)))


def _rows(result: _Result) -> list[tuple[object, ...]]:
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


def _page_items(results: list[_Result], upright: bool | None) -> list[dict[str, Any]]:
    """For each query, a section with its picture, its best match beside it, and the others."""
    pairs = [(r.query, r.matches[0].path if r.matches else r.query) for r in results]
    large = pictures_of((path for pair in pairs for path in pair), LARGE)
    small = pictures_of((m.path for r in results for m in r.matches[1:PAGE_MATCHES]), SMALL)
    items = []
    for result, rings in zip(results, rings_of(pairs, upright), strict=True):
        pictures = [large[result.query] | {"caption": "query"}]
        for rank, match in enumerate(result.matches[:PAGE_MATCHES], 1):
            picture = large[match.path] if rank == 1 else small[match.path]
            caption = f"{match.similarity:.2f} {match.identity}"
            pictures.append(picture | {"caption": caption, "mark": "right" if match.passes else ""})
        items.append(
            {
                "title": result.query,
                "verdict": result.verdict.replace(" ", "-"),
                "words": _verdict_in_words(result),
                "pictures": pictures,
                "rings": rings,
            }
        )
    return items


def _verdict_in_words(result: _Result) -> str:
    if result.verdict != "same":
        return result.verdict
    best = result.matches[0]
    return f"same as {best.identity or Path(best.path).name}"
