"""A search's results: matches.csv and matches.html."""

from pathlib import Path

import numpy as np

from reid.pages.html import write_page
from reid.pages.pictures import pictures_of
from reid.retrieval.features import Features
from reid.support.sheets import write_csv

PAGE_QUERIES, PAGE_MATCHES = 300, 10


def write_matches(
    out: Path,
    query: Features,
    gallery: Features,
    found: tuple[np.ndarray, np.ndarray],
    threshold: float | None,
    lead: str,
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
    results = list(zip(asked, matches, verdicts, strict=True))
    write_csv(
        out / "matches.csv",
        ["query", "rank", "gallery", "similarity", "identity", "verdict"],
        (
            (name, rank, names[row], round(score, 6), identities[row], verdict)
            for name, best, verdict in results
            for rank, (score, row) in enumerate(best, 1)
        ),
    )

    shown = [(name, best[:PAGE_MATCHES], verdict) for name, best, verdict in results[:PAGE_QUERIES]]
    picture = pictures_of(
        [*asked[:PAGE_QUERIES], *(names[row] for _, best, _ in shown for _, row in best)]
    )
    strips = []
    for name, best, verdict in shown:
        pictures = [picture[name] | {"caption": "query"}]
        for score, row in best:
            mark = "right" if threshold is not None and score >= threshold else ""
            caption = f"{score:.2f} {identities[row]}"
            pictures.append(picture[names[row]] | {"caption": caption, "mark": mark})
        strips.append({"title": name, "badge": verdict, "pictures": pictures})
    lead += " Green marks the candidates that pass it." * (threshold is not None)
    lead += f" This page shows {len(shown):,} of {len(asked):,} queries; matches.csv has all."
    write_page(out / "matches.html", "strips.html", title="Matches", lead=lead, strips=strips)
    return verdicts.count("new")
