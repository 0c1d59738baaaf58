"""What the start page offers for download. The catalogue alone is enough for all of it."""

import contextlib
import functools
import shutil
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from reid.app import sources
from reid.app.missing import missing_photos
from reid.app.plan import Plan
from reid.catalogue import survey
from reid.catalogue.database import FILE_NAME, Database
from reid.catalogue.estimate import no_estimate
from reid.catalogue.history import history_of
from reid.catalogue.history_files import MARK, SECR_CAPTURES, SECR_TRAPS
from reid.catalogue.record import Catalogue
from reid.catalogue.sheet import SHEET, write_sheet
from reid.cluster.footage import warnings_of_unread_clips
from reid.cluster.identified import write_identified
from reid.cluster.outputs import TARGETS
from reid.cluster.pipeline import counted_figures
from reid.cluster.tracks import write_pieces
from reid.data.records import Source
from reid.retrieval.collection import Images
from reid.retrieval.features import Features, save_arrays
from reid.support.errors import one_of, require
from reid.support.files import write_json
from reid.support.runs import SUMMARY
from reid.support.sheets import write_csv
from reid.web.offline import write_catalogue_page
from reid.web.replaced import note_replaced

ARCHIVE = "catalogue.zip"
MISSING = "missing.csv"
_NEEDS = {
    survey.EFFORT: "It needs the cameras' deployments, from Camtrap DP or dataset.deployments.",
    MARK: "It needs a dated photo that is confirmed, or is of the first folder.",
    **dict.fromkeys(
        [SECR_CAPTURES, SECR_TRAPS], "It needs dated photos from cameras whose places are known."
    ),
}
DOWNLOADS = (survey.SIGHTINGS, survey.CAPTURES, *survey.OPTIONAL, MISSING, ARCHIVE)


def summary_of(catalogue: Catalogue, figures: dict[str, Any], occasion: str) -> dict[str, Any]:
    """The worker's latest `figures`, with the counts as they are now."""
    unjudged: dict[str, Any] = {"reliability": "low", "reliability_reasons": [], "warnings": []}
    unjudged |= no_estimate("no model has looked at them yet")
    counts, remarks = survey.counts_and_remarks(catalogue, occasion)
    summary = unjudged | figures | counted_figures(counts)
    return summary | {"warnings": [*summary["warnings"], *remarks]}


def has_dates(counts: survey.Counts) -> bool:
    """Whether any placed photo has a date, without which there is no capture history."""
    return counts.captures_undated < counts.confirmed + counts.proposed


def account_of_captures(counts: survey.Counts) -> str:
    if has_dates(counts):
        return survey.account_of_captures(counts)
    return (
        "No placed photo has a date, so there is no capture history. Dates come from the photos' "
        "EXIF tags. If those lack them, add a list of the same photos with the columns path and "
        "date."
    )


@functools.lru_cache(1)
def account_at(catalogue: Catalogue, revision: int) -> str:
    """That of the history by days. The start page polls, so it is made once for each revision."""
    return account_of_captures(survey.counts_and_remarks(catalogue, "day")[0])


def survey_file(catalogue: Catalogue, name: str, occasion: str) -> bytes:
    """One of the files that `write_survey` writes."""
    one_of("occasion", occasion, *survey.OCCASIONS)
    counts = survey.counts(catalogue)
    require(name == survey.SIGHTINGS or has_dates(counts), account_of_captures(counts))
    with tempfile.TemporaryDirectory() as scratch:
        survey.write_survey(catalogue, Path(scratch), occasion)
        require(Path(scratch, name).exists(), f"There is no {name} yet. {_NEEDS.get(name)}")
        return Path(scratch, name).read_bytes()


def survey_offer(catalogue: Catalogue) -> dict[str, list[str]]:
    """Which of the optional files there are, and what their reader must know."""
    with catalogue.transaction():
        history = history_of(catalogue, "day", catalogue.photos())
    return {"files": survey.files_of(history), "remarks": history.remarks}


def missing_file(catalogue: Catalogue) -> bytes:
    rows = [(photo.path, photo.problem) for photo in missing_photos(catalogue).values()]
    with tempfile.TemporaryDirectory() as scratch:
        write_csv(Path(scratch, MISSING), ["path", "problem"], rows)
        return Path(scratch, MISSING).read_bytes()


def archive(
    catalogue: Catalogue, plan: Plan, figures: dict[str, Any], upright: bool | None, occasion: str
) -> bytes:
    """A folder as `reid.cluster` writes it, in a zip file. It is made from a copy."""
    one_of("occasion", occasion, *survey.OCCASIONS)
    note_replaced(catalogue, catalogue.photos())  # Or its page would carry a stranger's picture.
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "catalogue")
        catalogue.database.save_as(folder / FILE_NAME)
        with contextlib.closing(Database(folder / FILE_NAME)) as database:
            copy = Catalogue(database)
            left_out = _write_tables(folder, copy, plan, occasion)
            summary = summary_of(copy, figures, occasion)
            summary["warnings"] += left_out
            if plan.photos:
                told = write_identified(copy, sources.settings_for(plan).dataset, folder)
                summary["warnings"] = [*summary["warnings"], *told]
            write_json(folder / SUMMARY, summary)
            write_catalogue_page(folder, copy, summary, upright)
        return Path(shutil.make_archive(f"{scratch}/all", "zip", folder)).read_bytes()


def _write_tables(folder: Path, catalogue: Catalogue, plan: Plan, occasion: str) -> list[str]:
    """Returns warnings of what they leave out."""
    photos, numbers = catalogue.photos(), catalogue.numbers()
    number_of = {
        Source.parse(photo.path).short_name: numbers[photo.group_id]
        for photo in photos
        if not photo.missing
    }
    labels = np.array([numbers[photo.group_id] for photo in photos], np.int64)
    paths = np.array([photo.path for photo in photos], str)
    save_arrays(folder / TARGETS, {"labels": labels, "paths": paths})
    written = None
    if any(photo.track is not None for photo in photos):
        written = _write_tracks(folder, catalogue, plan, number_of)  # This may use up numbers.
    write_sheet(catalogue, folder / SHEET, {photo.id: row for row, photo in enumerate(photos)})
    survey.write_survey(catalogue, folder, occasion)
    return warnings_of_unread_clips(catalogue, written)


def _write_tracks(
    folder: Path, catalogue: Catalogue, plan: Plan, number_of: dict[str, int]
) -> Images | None:
    """The first season's tracks with their individuals, if its files are still there."""
    season = sources.first_season_if_there(plan, catalogue)
    if season is None:
        return None
    records = [record for record in season.records if record.source.short_name in number_of]
    if not any(record.track for record in records):
        return None
    no_features = Features.of(records, np.zeros((len(records), 0)), None)
    images = sources.described(plan, season, no_features)
    assert images is not None
    numbers = np.array([number_of[record.source.short_name] for record in records], np.int64)
    write_pieces(folder, images, numbers, catalogue)
    return images
