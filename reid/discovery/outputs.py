"""targets.npz, clusters.csv, and the catalogue of the individuals found."""

from pathlib import Path

import numpy as np

from reid.methods.base import Targets
from reid.retrieval.features import Features, save_arrays
from reid.retrieval.pictures import pictures_of
from reid.support.sheets import write_csv
from reid.telemetry.pages import write_page

CATALOGUE_GROUPS, CATALOGUE_WIDTH = 1000, 10


def as_arrays(targets: Targets) -> dict[str, np.ndarray]:
    """`labels`, or each row's positives as `indices[indptr[i]:indptr[i + 1]]`."""
    if targets.labels is not None:
        return {"labels": targets.labels.cpu().numpy()}
    assert targets.positives is not None
    lists = np.sort(targets.positives.cpu().numpy(), 1)
    return {"indptr": np.append(0, (lists >= 0).sum(1).cumsum()), "indices": lists[lists >= 0]}


def write_targets(out: Path, targets: Targets, data: Features, pictures: bool) -> None:
    arrays = as_arrays(targets)
    save_arrays(
        out / "targets.npz", arrays if data.paths is None else {**arrays, "paths": data.paths}
    )
    names = [""] * len(data) if data.paths is None else data.paths.astype(str).tolist()
    if "labels" in arrays:
        labels = arrays["labels"]
        column, cells = "cluster", labels.tolist()
        order = np.argsort(labels, kind="stable")
        members = np.split(order, np.bincount(labels + 1).cumsum()[:-1])
        groups = [(f"Individual {at}", rows) for at, rows in enumerate(members[1:])]
        groups.sort(key=lambda group: -len(group[1]))
        del groups[CATALOGUE_GROUPS - 1 :]
        if len(members[0]):
            groups.append(("In no cluster", members[0]))
        found = f"{len(members) - 1:,} individuals"
    else:
        members = np.split(arrays["indices"], arrays["indptr"][1:-1])
        column, cells = "positives", [" ".join(map(str, rows)) for rows in members]
        step = -(-len(members) // CATALOGUE_GROUPS)
        groups = [(f"Positives of row {at}", members[at]) for at in range(0, len(members), step)]
        found = "sets of positives"
    write_csv(
        out / "clusters.csv",
        ["row", "path", column],
        zip(range(len(data)), names, cells, strict=True),
    )

    if pictures and data.paths is not None:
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
