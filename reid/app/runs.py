"""The runs' folders: what they have brought forth, and how the next run begins."""

import contextlib
import dataclasses
import shutil
from collections.abc import Container, Iterator
from dataclasses import dataclass
from pathlib import Path

import torch

from reid.app import sources
from reid.app.missing import missing_photos
from reid.app.plan import Plan, Run
from reid.catalogue import enrolment
from reid.catalogue.events import new_id
from reid.catalogue.record import Catalogue, Photo
from reid.cli.arguments import keys_of, quote
from reid.cli.grouping import newest_model
from reid.data.images import sides_fingerprint
from reid.data.listing import read_listing
from reid.data.records import Reading
from reid.data.splits import divide
from reid.model.encoder import Encoder
from reid.model.files import MODEL_FILE, save_model
from reid.support.devices import CPU
from reid.support.errors import UserError, require
from reid.support.runs import DIVERGENCE, SUMMARY, TABLE, read_config
from reid.support.sheets import write_csv
from reid.support.typed import typed
from reid.training.checkpoints import load_newest
from reid.training.dataset import RunData
from reid.training.distributed import World
from reid.training.settings import Settings

ENCODER_FILE = "encoder.safetensors"  # In the app's folder: the model of the catalogue's features.
LISTING = "photos.csv"
LAST_WEIGHTS = "last.safetensors"  # Of an unfinished run, for the next one to start from.
# The `dataset` settings that chose and read the photos. A list of the catalogue's is past them.
_READING = {
    *(field.name for field in dataclasses.fields(Reading)),
    *("name", "root", "pattern", "columns", "mot", "min_score", "every", "offset", "labelled"),
}


@dataclass(frozen=True)
class RunFolder:
    run: Run
    path: Path

    @property
    def is_finished(self) -> bool:
        return (self.path / SUMMARY).exists()

    @property
    def has_checkpoint(self) -> bool:
        return any(self.path.glob("checkpoints/step-*.safetensors"))

    @property
    def has_model(self) -> bool:
        is_saved = (self.path / MODEL_FILE).exists() or self.has_checkpoint
        return is_saved and not (self.path / DIVERGENCE).exists()

    @property
    def table(self) -> Path:
        return self.path / TABLE


def newest_first(plan: Plan, out: Path) -> list[RunFolder]:
    folders = [RunFolder(run, out / "runs" / str(n)) for n, run in enumerate(plan.runs, 1)]
    return folders[::-1]


def newest_result(plan: Plan, out: Path) -> RunFolder | None:
    """The run to group by: a finished one, or one that has a table.

    A finished model is better than the tables of the run that follows it, which are not whitened.
    So the groups, and their numbers, stay until that run has ended too.
    """
    for folder in newest_first(plan, out):
        if folder.is_finished or (folder.table.exists() and not folder.run.follows_a_finished_run):
            return folder
    return None


def sound_models(
    folders: list[RunFolder], device: torch.device
) -> Iterator[tuple[RunFolder, Encoder]]:
    """The newest model of each of these runs that has one which loads."""
    for folder in folders:
        if folder.has_model:
            with contextlib.suppress(UserError):
                yield folder, newest_model(folder.path, device)


def arguments_to_resume(plan: Plan, folder: RunFolder, catalogue: Catalogue) -> list[str] | None:
    """None if the run cannot go on: it has no checkpoint, or its data or settings have changed.

    Its data have changed too if photos that it had to leave out are back.
    """
    run = folder.run
    is_as_asked = (run.preset, run.training) == (plan.preset, plan.training)
    if folder.is_finished or not folder.has_model or not is_as_asked:
        return None
    if run.left_out and not missing_photos(catalogue).keys() >= set(run.left_out):
        return None
    try:
        settings, saved = typed(Settings, read_config(folder.path)), load_newest(folder.path)
        if saved is None:
            return None
        if not run.is_listed and plan.photos:  # The photos may have been moved.
            settings.dataset.root = plan.photos
        # This decodes the images into the store from which training then reads them.
        splits = divide(read_listing(settings.dataset), settings.dataset)
        height, width = saved["encoder"]["config"]["size"]
        data = RunData(settings, splits, (height, width), World())
        data.check(folder.path)
    except (UserError, OSError):
        return None
    sides = sides_fingerprint(data.images, *(source.images for source in data.labelled_sets))
    if data.fingerprint != saved["data"] or saved.get("sides", sides) != sides:
        return None
    trust = ["trust=true"] if "method._target_" in keys_of(run.arguments) else []
    return [f"resume={quote(folder.path)}", f"dataset.root={quote(settings.dataset.root)}", *trust]


def with_new_run(plan: Plan, out: Path, catalogue: Catalogue) -> list[Run]:
    """The plan's runs and a new one, which trains the model so far on every photo."""
    earlier = newest_first(plan, out)
    if earlier and not (earlier[0].is_finished or earlier[0].has_checkpoint):
        earlier = earlier[1:]  # It has nothing to keep, so the new run takes its place.
    path = out / "runs" / str(len(earlier) + 1)

    count, left_out = enrolment.next_id(catalogue), missing_photos(catalogue)
    photos = _photos_to_list(plan, catalogue, left_out)
    if path.exists() and len(earlier) < len(plan.runs):
        shutil.rmtree(path)
    elif path.exists():  # A plan that was lost knew of it.
        path.rename(path.with_name(f"{path.name}-{new_id()}"))

    if photos:
        _write_listing(path / LISTING, photos, sources.settings_for(plan).dataset.name == "mot")
        arguments = sources.arguments_for(_reading_a_list(plan, path / LISTING))
    else:
        arguments = sources.arguments_for(plan)
    if sources.has_photos(catalogue):
        # The catalogue has the list's names, with all corrections, and training reads them there.
        arguments += ["train.labels=false", "dataset.labelled=1", "dataset.max_unreadable=1"]
    elif plan.names and plan.named:
        arguments.append("train.labels=true")

    # A model that was made for another kind of subject is no place to start.
    alike = [folder for folder in earlier if folder.run.preset == plan.preset]
    if weights := _starting_weights(alike, out if _never_changed_preset(plan) else None):
        arguments.append(f"model.weights={quote(weights)}")
    run = Run(
        id=new_id(),
        arguments=arguments,
        preset=plan.preset,
        training=plan.training,
        is_listed=bool(photos),
        follows_a_finished_run=any(folder.is_finished for folder in alike),
        photos=count,
        left_out=sorted(left_out),
    )
    return [*plan.runs[: len(earlier)], run]


def _never_changed_preset(plan: Plan) -> bool:
    return all(run.preset == plan.preset for run in plan.runs)


def _photos_to_list(plan: Plan, catalogue: Catalogue, left_out: Container[int]) -> list[Photo]:
    """All photos but those left out; or none, if the first season has them all and can be read."""
    if not sources.has_photos(catalogue):
        sources.first_season(plan)  # This says why it cannot be read.
        return []
    photos = [photo for photo in catalogue.photos() if photo.id not in left_out]
    require(photos, "None of the photos is where it was. Say where they are now, and train then.")
    season = sources.first_season_if_there(plan)
    return [] if season and _has_all_of(season, photos) else photos


def _has_all_of(season: sources.Season, photos: list[Photo]) -> bool:
    """With their sides, which a later list may have brought."""
    if any(photo.side for photo in photos) and not any(one.side for one in season.records):
        return False
    return {str(record.source) for record in season.records} >= {photo.path for photo in photos}


def _write_listing(path: Path, photos: list[Photo], were_mended: bool) -> None:
    """A path names its box and its frame. A track that was cut is listed as its pieces."""
    rows = []
    for photo in photos:
        track = "" if photo.track is None else f"track {photo.track}"
        if track and were_mended:
            track += f" in {photo.group_id}"
        rows.append((photo.path, photo.camera, track, photo.side))
    write_csv(path, ["path", "camera", "track", "side"], rows)


def _reading_a_list(plan: Plan, listing: Path) -> Plan:
    def is_about_reading(argument: str) -> bool:
        section, _, rest = argument.partition("=")[0].lstrip("+~").partition(".")
        return section == "dataset" and (not rest or rest.partition(".")[0] in _READING)

    training = [argument for argument in plan.training if not is_about_reading(argument)]
    return dataclasses.replace(plan, photos=str(listing), format="csv", training=training)


def _starting_weights(folders: list[RunFolder], out: Path | None) -> Path | None:
    """The newest model of these runs. If they are gone, the catalogue's own model in `out`."""
    for folder, encoder in sound_models(folders, CPU):
        if (folder.path / MODEL_FILE).exists():
            return folder.path
        save_model(encoder, folder.path / LAST_WEIGHTS)
        return folder.path / LAST_WEIGHTS
    return out / ENCODER_FILE if out and (out / ENCODER_FILE).exists() else None
