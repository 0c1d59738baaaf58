"""targets.npz, clusters.csv, and the catalogue of the individuals found."""

from pathlib import Path

import numpy as np

from reid.methods.base import Targets
from reid.methods.groupings import Clusters, Positives
from reid.pages.html import write_page
from reid.retrieval.features import Features, save_arrays
from reid.retrieval.pictures import pictures_of
from reid.support.sheets import write_csv

CATALOGUE_GROUPS, CATALOGUE_WIDTH = 1000, 10


def write_targets(out: Path, targets: Targets, data: Features, pictures: bool) -> None:
    grouping = targets.grouping
    paths = {} if data.paths is None else {"paths": data.paths}
    save_arrays(out / "targets.npz", grouping.arrays() | paths)
    names = [""] * len(data) if data.paths is None else data.paths.astype(str).tolist()
    write_csv(
        out / "clusters.csv",
        ["row", "path", grouping.column],
        zip(range(len(data)), names, grouping.cells(), strict=True),
    )

    if pictures and data.paths is not None:
        found, groups = _catalogue(grouping)
        shown = [
            rows[:: max(1, len(rows) // CATALOGUE_WIDTH)][:CATALOGUE_WIDTH] for _, rows in groups
        ]
        picture = pictures_of([names[row] for rows in shown for row in rows])
        strips = [
            {
                "title": f"{title}: {len(rows)} images",
                "pictures": [picture[names[row]] for row in some],
            }
            for (title, rows), some in zip(groups, shown, strict=True)
        ]
        lead = (
            f"{found.capitalize()} among {len(data):,} images, as the model labelled them. "
            f"This page shows up to {CATALOGUE_GROUPS:,} groups; clusters.csv has every image."
        )
        write_page(
            out / "catalogue.html", "strips.html", title="Catalogue", lead=lead, strips=strips
        )


def _catalogue(grouping: Clusters | Positives) -> tuple[str, list[tuple[str, np.ndarray]]]:
    """What was found, in a few words, and the groups to show: the largest, or an even sample."""
    members = grouping.members()
    if isinstance(grouping, Positives):
        sample = range(0, len(members), -(-len(members) // CATALOGUE_GROUPS))
        return "sets of positives", [(f"{grouping.title} {at}", members[at]) for at in sample]
    groups = [(f"Individual {at}", rows) for at, rows in enumerate(members)]
    groups = sorted(groups, key=lambda group: -len(group[1]))[: CATALOGUE_GROUPS - 1]
    if len(outliers := np.flatnonzero(grouping.labels.cpu().numpy() < 0)):
        groups.append(("In no cluster", outliers))
    return f"{len(members):,} individuals", groups
