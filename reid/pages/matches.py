"""A search's results: matches.csv and matches.html."""

from pathlib import Path

import numpy as np

from reid.pages.html import write_page
from reid.pages.pictures import pictures_of, rings_of
from reid.retrieval.features import Features
from reid.support.sheets import write_csv

PAGE_QUERIES, PAGE_MATCHES = 300, 10
LARGE, SMALL = 360, 160  # The height of a query and its best match, and of the other matches.


def write_matches(
    out: Path,
    query: Features,
    gallery: Features,
    found: tuple[np.ndarray, np.ndarray],
    threshold: float | None,
    lead: str,
    upright: bool | None = None,
) -> int:
    """Write matches.csv and matches.html, and return how many queries are marked new."""
    asked, names = (np.asarray(part.paths).astype(str).tolist() for part in (query, gallery))
    identities = [""] * len(gallery) if gallery.identities is None else gallery.identities.tolist()
    matches = [
        [
            (score, row)
            for score, row in zip(scores.tolist(), rows.tolist(), strict=True)
            if row >= 0
        ]
        for scores, rows in zip(*found, strict=True)
    ]
    verdicts = [
        "" if threshold is None else "same" if best and best[0][0] >= threshold else "new"
        for best in matches
    ]
    passes = [
        [threshold is not None and score >= threshold for score, _ in best] for best in matches
    ]
    results = list(zip(asked, matches, verdicts, passes, strict=True))
    write_csv(
        out / "matches.csv",
        ["query", "rank", "gallery", "similarity", "identity", "verdict", "match"],
        (
            (
                name,
                at + 1,
                names[row],
                round(score, 6),
                identities[row],
                verdict,
                verdict and int(passing[at]),
            )
            for name, best, verdict, passing in results
            for at, (score, row) in enumerate(best)
        ),
    )

    shown = [(name, best[:PAGE_MATCHES], v, p) for name, best, v, p in results[:PAGE_QUERIES]]
    leading = [(name, names[best[0][1]] if best else name) for name, best, *_ in shown]
    large = pictures_of((name for pair in leading for name in pair), LARGE)
    small = pictures_of((names[row] for _, best, *_ in shown for _, row in best[1:]), SMALL)
    items = []
    for (name, best, verdict, passing), rings in zip(
        shown, rings_of(leading, upright), strict=True
    ):
        pictures = [large[name] | {"caption": "query"}]
        for at, (score, row) in enumerate(best):
            caption, mark = f"{score:.2f} {identities[row]}", "right" * passing[at]
            pictures.append(
                (small if at else large)[names[row]] | {"caption": caption, "mark": mark}
            )
        whom = verdict == "same" and (identities[best[0][1]] or Path(names[best[0][1]]).name)
        words = f"same as {whom}" if verdict == "same" else verdict
        items.append(
            {
                "title": name,
                "verdict": verdict,
                "words": words,
                "pictures": pictures,
                "rings": rings,
            }
        )
    lead += " Green marks the candidates that pass it." * (threshold is not None)
    lead += f" This page shows {len(shown):,} of {len(asked):,} queries; matches.csv has all."
    write_page(out / "matches.html", "matches.html", title="Matches", lead=lead, items=items)
    return verdicts.count("new")
