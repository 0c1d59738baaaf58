"""The tables that `reid.cluster` writes."""

from pathlib import Path

import numpy as np

from reid.catalogue.sheet import SHEET, write_sheet
from reid.catalogue.survey import write_survey
from reid.cluster.enrolling import own_rows
from reid.cluster.pipeline import Analysis
from reid.cluster.tracks import refuse_clashes, write_pieces
from reid.constraints.answers import content_text
from reid.methods.base import Targets
from reid.methods.groupings import Positives
from reid.pages.positives import write_positives
from reid.retrieval.collection import Images
from reid.retrieval.features import Features, save_arrays
from reid.support.sheets import write_csv

TARGETS = "targets.npz"


def write_tables(out: Path, analysis: Analysis, images: Images, occasion: str) -> None:
    """A catalogue's tables. `images` are the command's own."""
    catalogue, numbers = analysis.catalogue, analysis.numbers(analysis.given)
    refuse_clashes(analysis.images, analysis.numbers())
    arrays = {"labels": numbers}
    if images.data.paths is not None:
        arrays["paths"] = images.data.paths
    save_arrays(out / TARGETS, arrays)
    if any(record.track for record in images.records):
        # This may use up numbers, and the sheet notes the first that is unused, so it goes first.
        write_pieces(out, images, numbers, catalogue)
    rows = {analysis.given[row]: row for row in own_rows(catalogue, images, analysis.given)}
    write_sheet(catalogue, out / SHEET, rows)
    write_survey(catalogue, out, occasion)


def write_targets(out: Path, targets: Targets, data: Features, with_page: bool) -> None:
    """The files of a method that gives each image its positives, and so makes no catalogue."""
    grouping = targets.grouping
    arrays = grouping.arrays()
    paths = [""] * len(data)
    if data.paths is not None:
        arrays["paths"] = data.paths
        paths = data.paths.astype(str).tolist()
    save_arrays(out / TARGETS, arrays)
    contents = np.zeros(len(data), np.int64) if data.contents is None else data.contents
    cells = zip(paths, grouping.cells(), map(content_text, contents.tolist()), strict=True)
    write_csv(
        out / SHEET,
        ["row", "path", grouping.column, "name", "content"],
        ((row, path, cell, "", content) for row, (path, cell, content) in enumerate(cells)),
    )
    if with_page and isinstance(grouping, Positives):
        write_positives(out, grouping, paths)
