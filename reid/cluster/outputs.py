"""The tables that `reid.cluster` writes."""

from pathlib import Path

from reid.knowledge.answers import content_text
from reid.knowledge.record import Catalogue
from reid.methods.base import Targets
from reid.methods.groupings import Positives
from reid.pages.catalogue import write_positives
from reid.retrieval.features import Features, save_arrays
from reid.support.console import log
from reid.support.sheets import write_csv

OCCASIONS = {"day": 10, "month": 7, "year": 4}  # The length of a time that names one.


def write_targets(out: Path, targets: Targets, data: Features, pictures: bool = False) -> None:
    """`pictures` adds a page of sets of positives."""
    grouping = targets.grouping
    arrays = grouping.arrays() | ({} if data.paths is None else {"paths": data.paths})
    save_arrays(out / "targets.npz", arrays)
    paths = [""] * len(data) if data.paths is None else data.paths.astype(str).tolist()
    cells, contents = grouping.cells(), [0] * len(data) if data.contents is None else data.contents
    write_csv(
        out / "clusters.csv",
        ["row", "path", grouping.column, "name", "content"],
        (
            (row, path, cell, "", content_text(content))
            for row, (path, cell, content) in enumerate(zip(paths, cells, contents, strict=True))
        ),
    )
    if pictures and isinstance(grouping, Positives) and data.paths is not None:
        write_positives(out, grouping, paths)


def write_sheet(out: Path, catalogue: Catalogue, photos: list[int]) -> None:
    """clusters.csv: the command's images in their order, then the record's other photos."""
    rows = []
    others = sorted(set(range(len(catalogue.photos))) - set(photos))
    for row, at in enumerate(photos + others):
        photo = catalogue.photos[at]
        photo.listed, photo.listed_name = (
            photo.individual,
            catalogue.names.get(photo.individual, ""),
        )
        by = "model" if photo.placed_by == "model" else "person"
        cells = photo.path, photo.listed, photo.listed_name, photo.content, int(photo.new), by
        rows.append([row if row < len(photos) else "", *cells, photo.identity])
    header = ["row", "path", "cluster", "name", "content", "new", "placed_by", "identity"]
    write_csv(out / "clusters.csv", header, rows)


def write_survey(out: Path, catalogue: Catalogue, occasion: str) -> None:
    """sightings.csv, and captures.csv: whether each individual was seen on each occasion."""
    names, placed = catalogue.names, [p for p in catalogue.photos if p.individual >= 0]
    placed.sort(key=lambda photo: (photo.individual, photo.time or "", photo.path))
    write_csv(
        out / "sightings.csv",
        ["individual", "name", "time", "camera", "latitude", "longitude", "path"],
        (
            (
                p.individual,
                names.get(p.individual),
                p.time,
                p.camera,
                p.latitude,
                p.longitude,
                p.path,
            )
            for p in placed
        ),
    )
    seen = {(p.individual, p.time[: OCCASIONS[occasion]]) for p in placed if p.time}
    occasions = sorted({p.time[: OCCASIONS[occasion]] for p in catalogue.photos if p.time})
    write_csv(
        out / "captures.csv",
        ["individual", "name", *occasions],
        (
            [number, names.get(number), *(int((number, when) in seen) for when in occasions)]
            for number in dict.fromkeys(photo.individual for photo in placed)
        ),
    )
    if seen and (undated := sum(not photo.time for photo in placed)):
        log.warning(f"{undated:,} photos have no time, so captures.csv does not count them.")
