"""The tables that `reid.cluster` writes."""

from pathlib import Path

import numpy as np

from reid.catalogue.sheet import SHEET, write_sheet
from reid.catalogue.survey import write_survey
from reid.cluster.pipeline import Analysis
from reid.cluster.tracks import refuse_clashes, write_pieces
from reid.constraints.answers import content_text
from reid.methods.base import Targets
from reid.methods.groupings import Positives
from reid.pages.positives import write_positives
from reid.retrieval.features import Features, save_arrays
from reid.support.console import log
from reid.support.sheets import write_csv

TARGETS = "targets.npz"


def write_tables(out: Path, analysis: Analysis, given: int, occasion: str) -> None:
    """A catalogue's tables. The first `given` rows of the analysis are the command's own images."""
    catalogue, images, numbers = analysis.catalogue, analysis.images, analysis.numbers()
    refuse_clashes(images, numbers)
    arrays = {"labels": numbers[:given]}
    if images.data.paths is not None:
        arrays["paths"] = images.data.paths[:given]
    save_arrays(out / TARGETS, arrays)
    if any(record.track for record in images.records[:given]):
        # This may use up numbers, and the sheet notes the first that is unused, so it goes first.
        write_pieces(out, images, numbers[:given], catalogue)
    write_sheet(catalogue, out / SHEET, first=analysis.ids[:given])
    for remark in write_survey(catalogue, out, occasion):
        log.warning(remark)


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
