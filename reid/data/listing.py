"""One way in for every format, and the checks that hold for all of them."""

import dataclasses
import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import platformdirs

from reid.data import public, vehicle_lists
from reid.data.addaxai import read_addaxai
from reid.data.annotations import read_json_boxes
from reid.data.cameras import own_clips, settle_cameras
from reid.data.camtrap import read_camtrap
from reid.data.clips import is_tracked
from reid.data.cloud import findings_on, in_cloud
from reid.data.cvat import read_cvat
from reid.data.demo import read_demo
from reid.data.deployments import read_deployments
from reid.data.folder import read_folder
from reid.data.keywords import read_keywords, wants_keywords
from reid.data.labelme import read_labelme
from reid.data.more_clips import add_clips
from reid.data.mot import read_mot
from reid.data.photo_tags import tags_of_photos
from reid.data.placeholders import filled_with_zeros, is_placeholder, is_rounded_number
from reid.data.recognising import format_to_read
from reid.data.records import FORMATS, DatasetConfig, Listing
from reid.data.sides import settle_sides
from reid.data.spreadsheet import read_spreadsheet
from reid.data.times import find_times
from reid.data.voc import read_voc
from reid.data.walk import Tree, files_in_cloud, tree_at
from reid.data.yolo import read_yolo
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.sheets import composed, plain_name

# The formats that have scores, and those that have classes.
_SCORED = ("mot", "coco", "megadetector", "yolo", "voc", "camtrap", "addaxai", "labelme")
_CLASSIFIED = (*_SCORED, "cvat")
# In these, people type the cameras and tracks. Elsewhere those are names of files and folders.
_TYPED = ("csv", "coco", "voc", "addaxai", "cvat", "labelme")
_NAMING_FILES = (*_TYPED, "megadetector", "camtrap")  # The files that they name may be missing.
# These have no times, though the numbers in their names may look like some.
_TIMELESS = ("demo", "cuhk03", "personx", "vehicleid")


def cache_folder(config: DatasetConfig | None = None) -> Path:
    given = config.cache if config else os.environ.get("REID_CACHE")
    return Path(given).expanduser() if given else platformdirs.user_cache_path("reid")


def format_of(path: Path) -> str:
    """The format that a path most likely has.

    The reader of COCO takes MegaDetector's JSON too, and that of lists takes workbooks. Other
    tools' files in a folder or a list are recognised when they are read.
    """
    if path.name == "datapackage.json" or (path / "datapackage.json").is_file():
        return "camtrap"
    if is_tracked(path):
        return "mot"
    if path.is_dir():
        return "folder"
    return {".json": "coco", ".xml": "cvat"}.get(path.suffix.lower(), "csv")


def read_listing(config: DatasetConfig, earlier: Sequence[DatasetConfig] = ()) -> Listing:
    """`earlier` are other folders of a tracker's clips, which join those of `config`."""
    root = Path(config.root).expanduser().absolute()
    listing, config = _read_with_remarks(root, config)
    _check_filters(listing, config)
    tags = None
    if config.name in FORMATS and config.name != "mot" and wants_keywords(listing, config):
        tags = tags_of_photos(listing, root, cache_folder(config))
        read_keywords(listing, tags, config)
    settle_sides(listing, config)
    _check_rounding(root, listing, config.unknown)
    _forget_unknown(listing, config.unknown)
    if config.name in _TYPED:
        _forget_unknown_in("camera", listing, config.unknown)
        _forget_unknown_in("track", listing, config.unknown)
    _check_spellings(listing)
    _check_tracks(listing)
    folders = [own_clips(listing, root, config)]
    folders += [add_clips(listing, other) for other in earlier]
    settle_cameras(listing, folders)
    read_deployments(listing, config)
    if config.name not in _TIMELESS:
        find_times(listing, root, cache_folder(config), tags)
    return listing


def _read_with_remarks(root: Path, config: DatasetConfig) -> tuple[Listing, DatasetConfig]:
    """Read the format that the files have, and return the settings with its name.

    What was recognised, and what is only in the cloud, is told with the listing or with its error.
    """
    if config.name not in FORMATS:
        return _read(root, config), config
    tree = tree_at(root)
    away = files_in_cloud(root, tree)  # Before any is opened, since that downloads it.
    if away:
        log.info(f"{len(away):,} file(s) of {root} are only in the cloud, so this may take long.")
    name, note = format_to_read(root, tree.files, config)
    config = dataclasses.replace(config, name=name)
    try:
        listing = _read(root, config, tree)
        if name in _NAMING_FILES:
            away = sorted({*away, *in_cloud(record.source.path for record in listing.records)})
            _require_some_file(root, listing, config)
    except UserError as error:
        remarks = [" ".join(finding) for finding in findings_on(away)]
        error.args = (" ".join(filter(None, [*remarks, str(error), note])),)
        raise
    if note:
        listing.notes.insert(0, note)
    listing.findings += findings_on(away)
    return listing, config


def _read(root: Path, config: DatasetConfig, tree: Tree | None = None) -> Listing:
    match config.name:
        case "demo":
            return read_demo(cache_folder(config))
        case "folder":
            return read_folder(root, config.pattern, config, tree)
        case "csv":
            return read_spreadsheet(root, config.columns, config)
        case "coco" | "megadetector":
            return read_json_boxes(root, config.columns, config.min_score, config)
        case "yolo":
            return read_yolo(root, config.pattern, config.min_score, config)
        case "voc":
            return read_voc(root, config.columns, config.min_score, config)
        case "camtrap":
            return read_camtrap(root, config)
        case "addaxai":
            return read_addaxai(root, config)
        case "cvat":
            return read_cvat(root, config)
        case "labelme":
            return read_labelme(root, config)
        case "mot":
            mot = Path(config.mot).expanduser() if config.mot else None
            return read_mot(root, mot, config.stride, config.min_score, config)
        case "cuhk03":
            return public.cuhk03(root, str(config.variant), config.camstyle)
        case "vehicleid":
            return vehicle_lists.vehicleid(root, str(config.variant))
        case "veri_wild":
            return vehicle_lists.veri_wild(root, str(config.variant))
    layouts = {
        "market": public.market,
        "msmt": public.msmt,
        "personx": public.personx,
        "veri": public.veri,
    }
    return layouts[config.name](root, config.camstyle)


def _require_some_file(origin: Path, listing: Listing, config: DatasetConfig) -> None:
    if not any(os.path.exists(record.source.path) for record in listing.records):
        first = listing.records[0].source.path
        cure = "Name the folder that its paths start from with dataset.image_folder=DIR"
        if config.image_folder:
            cure = f"Put them there, or correct the paths or the folder {config.image_folder}"
        if not (os.path.splitext(first)[1] or config.suffix):
            cure += ", and give their ending with dataset.suffix=.jpg"
        raise UserError(
            f"None of the {len(listing.records):,} images of {origin} exists; the first would be "
            f"{first}. {cure}."
        )


def _check_filters(listing: Listing, config: DatasetConfig) -> None:
    """Warn of a filter that this format gives nothing to act on."""
    if config.min_score and config.name not in _SCORED:
        listing.warn(
            f"dataset.min_score leaves nothing out, since the {config.name} format has no scores.",
            "Remove the unwanted images from the data, and leave that setting out.",
        )
    if config.classes is not None and config.name not in _CLASSIFIED:
        listing.warn(
            f"dataset.classes leaves nothing out, since the {config.name} format has no classes.",
            "Remove the unwanted images from the data, and leave that setting out.",
        )


def _forget_unknown(listing: Listing, given: list[str] | None) -> None:
    """Clear the identities that mean "not known": the `given` ones, or else the usual words."""
    sizes = Counter(record.identity for record in listing.records)
    usual = sorted(filter(is_placeholder, sizes))
    unknown = set(usual if given is None else map(composed, given))
    if unknown:
        listing.records = [
            record._replace(identity="") if record.identity in unknown else record
            for record in listing.records
        ]
    if usual and given is None:
        count = sum(sizes[name] for name in usual)
        listing.notes.append(
            f'These identities are read as "not known", for {count:,} '
            f"images: {usual}. If some are names, list only the others, or none, as in "
            '"dataset.unknown=[]".'
        )
    elif kept := [name for name in usual if name not in unknown]:
        listing.notes.append(
            f"Each of {kept} is read as one individual, since dataset.unknown does not list it."
        )


def _forget_unknown_in(
    column: Literal["camera", "track"], listing: Listing, given: list[str] | None
) -> None:
    """Clear the cameras or tracks that are usual words for "not known", unless words are `given`.

    Those are for identities: a list that holds 0 does not mean camera 0.
    """
    sizes = Counter(getattr(record, column) for record in listing.records)
    usual = sorted(filter(is_placeholder, sizes))
    if not usual:
        return
    if given is not None:
        listing.warn(
            f"Each of {usual} is read as one {column}, since dataset.unknown is set.",
            'If they mean "not known", empty those cells.',
        )
        return
    cleared: dict[str, Any] = {column: ""}
    listing.records = [
        record._replace(**cleared) if getattr(record, column) in usual else record
        for record in listing.records
    ]
    count = sum(sizes[name] for name in usual)
    listing.notes.append(
        f'These {column}s are read as "not known", for {count:,} images: {usual}. '
        'If they are names, set "dataset.unknown=[]".'
    )


def _check_rounding(origin: Path, listing: Listing, given: list[str] | None) -> None:
    """Refuse names that a spreadsheet has rounded, since different tags have become one.

    Where the words for "not known" are `given`, all others are names, so it only warns. Runs that
    earlier releases stored have such a list, and must still load.
    """
    for column in ("identity", "camera", "track"):
        names = {getattr(record, column) for record in listing.records} - set(given or ())
        rounded, zeroed = sorted(filter(is_rounded_number, names)), filled_with_zeros(names)
        if not (rounded or zeroed):
            continue
        problem = (
            f"{origin} has the {column} {(rounded or zeroed)[0]!r}, a long number that a "
            "spreadsheet has rounded, so different ones may have become the same."
        )
        cure = "Import the original with that column formatted as text, and save it again."
        if given is None and not rounded:
            # The setting replaces the usual words, so it must list those that are in use.
            words = sorted(filter(is_placeholder, {one.identity for one in listing.records}))
            cure += f' If the zeros are true, set "dataset.unknown={words}".'
        require(given is not None, f"{problem} {cure}")
        listing.warn(problem, cure)


def _check_spellings(listing: Listing) -> None:
    spellings = defaultdict(list)
    for name in dict.fromkeys(record.identity for record in listing.records):
        spellings[plain_name(name).rstrip(".? ").lstrip("0")].append(name)
    if alike := [names for plain, names in spellings.items() if plain and len(names) > 1]:
        listing.warn(
            f"{len(alike):,} name(s) are spelled in several ways, such as {alike[0][0]!r} and "
            f"{alike[0][1]!r}. Each spelling is read as an individual of its own.",
            "If they are one, spell them alike.",
        )


def _check_tracks(listing: Listing) -> None:
    identities = defaultdict(set)
    for record in listing.records:
        if record.track and record.identity:
            identities[record.track_key].add(record.identity)
    mixed = [(track, names) for (_, track), names in identities.items() if len(names) > 1]
    if mixed:
        track, names = mixed[0]
        listing.warn(
            f"{len(mixed):,} track(s) span several identities; {track!r} has {len(names)}. "
            "Training takes a track for one individual.",
            "Give each track a name of its own, or leave the tracks out.",
        )
