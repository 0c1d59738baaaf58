"""targets.npz and clusters.csv."""

from collections.abc import Mapping
from pathlib import Path

from reid.knowledge.answers import content_text
from reid.methods.base import Targets
from reid.methods.groupings import Positives
from reid.pages.catalogue import write_positives
from reid.retrieval.features import Features, save_arrays
from reid.support.sheets import write_csv


def write_targets(
    out: Path,
    targets: Targets,
    data: Features,
    pictures: bool = False,
    names: Mapping[int, str] | None = None,
) -> None:
    """`names` are those of the clusters. `pictures` adds a page of sets of positives."""
    grouping = targets.grouping
    arrays = grouping.arrays() | ({} if data.paths is None else {"paths": data.paths})
    save_arrays(out / "targets.npz", arrays)
    paths = [""] * len(data) if data.paths is None else data.paths.astype(str).tolist()
    cells, contents = grouping.cells(), [0] * len(data) if data.contents is None else data.contents
    write_csv(
        out / "clusters.csv",
        ["row", "path", grouping.column, "name", "content"],
        (
            (row, path, cell, (names or {}).get(cell, ""), content_text(content))  # type: ignore[call-overload]
            for row, (path, cell, content) in enumerate(zip(paths, cells, contents, strict=True))
        ),
    )
    if pictures and isinstance(grouping, Positives) and data.paths is not None:
        write_positives(out, grouping, paths)
