"""Any tree of images, with a pattern that says what its paths mean."""

import functools
import re
from collections import Counter, defaultdict
from pathlib import Path

from reid.data import public
from reid.data.records import SPLITS, Listing, Reading, Record, Source
from reid.data.sightings import read_times
from reid.data.walk import IMAGE_SUFFIXES, Tree, image_files
from reid.support.errors import UserError, require
from reid.support.sheets import composed

_GROUPS = ("identity", "camera", "track", "split", "time", "side")
# cam1, Camera 12, cam_b and camB, but not camel or campus.
_CAMERA_FOLDER = re.compile(
    r"(?:^|/)(?:(?i:cam(?:era)?)(?:[ _-]([^/]{1,3})|[ _-]?(\d+[a-zA-Z]?))"
    r"|[cC]am(?:era)?([A-Z]\d*))/"
)
# A validation folder that has queries and a gallery of its own.
_VALIDATION = re.compile(
    r"(?:^|/)val(?:id(?:ation)?)?/(?=.*(quer|probe|gallery|_test))", re.IGNORECASE
)
Starts = dict[str, list[int]]  # camera or track → where in each path its name begins


class PatternMismatch(UserError):
    """`dataset.pattern` does not match the path of some image."""


class PatternAdvice(str):
    """A note that the paths were not read. A search leaves it out, since it reads them itself."""


def read_folder(
    root: Path, pattern: str | None = None, reading: Reading | None = None, tree: Tree | None = None
) -> Listing:
    require(root.is_dir(), f"{root} is not a folder. Name the folder that holds your images.")
    listing = Listing([])
    files = image_files(root, listing, tree)
    require_images(root, files, listing)
    read_paths(root, files, pattern, reading or Reading(), listing)
    return listing


def require_images(root: Path, files: list[str], listing: Listing) -> None:
    """Refuse a folder without images, after saying what it holds instead."""
    if not files:
        listing.tell()
        raise UserError(f"{root} holds no {', '.join(IMAGE_SUFFIXES)} files. Name another folder.")


def read_paths(
    root: Path, files: list[str], pattern: str | None, reading: Reading, listing: Listing
) -> None:
    """Give `listing` a record for each of these images, with all that its path says."""
    compiled = compile_pattern(pattern) if pattern else None
    files, splits = _in_splits(files, compiled, reading.train_alone, listing)
    starts = _by_convention(root, files, splits, compiled, listing)
    if compiled:
        starts |= _by_pattern(root, files, compiled, reading, listing)
    if reading.scoped:
        for key in starts:
            _scope_names(key, files, starts[key], listing)


def _in_splits(
    files: list[str], pattern: re.Pattern[str] | None, train_alone: bool, listing: Listing
) -> tuple[list[str], list[str]]:
    """The files that count, and the split of each."""
    splits = _folder_splits(files, pattern)
    if "train" not in splits and not {"query", "gallery"} <= set(splits):
        return files, [""] * len(files)
    if not train_alone and _train_is_no_split(files, splits):
        listing.notes.append(
            "The folder named train is read like those beside it, since no other split is there. "
            "To use it alone, set dataset.train_alone=true."
        )
        return files, [""] * len(files)
    splits = _validation_apart(files, splits, listing)
    if "" in splits:  # Such images are often copies of the test's, as in Market-1501's gt_bbox.
        _note_outside([f for f, split in zip(files, splits, strict=True) if not split], listing)
        files = [file for file, split in zip(files, splits, strict=True) if split]
        splits = [split for split in splits if split]
    listing.notes.append(f"Folder names give the splits: {', '.join(sorted(set(splits)))}.")
    return files, splits


def _folder_splits(files: list[str], pattern: re.Pattern[str] | None) -> list[str]:
    """For each file, the split that the innermost of its folders names, or an empty string."""

    @functools.cache
    def split_of(folder: str, identity: str) -> str:
        parts = reversed(folder.lower().split("/"))
        return next((SPLITS[part] for part in parts if part in SPLITS and part != identity), "")

    folders = [file.rpartition("/")[0] for file in files]
    splits = [split_of(folder, "") for folder in folders]
    if pattern and "identity" in pattern.groupindex and any(splits):  # An animal may be named Val.
        for at, file in enumerate(files):
            match = pattern.search(file)
            if match and match["identity"]:
                splits[at] = split_of(folders[at], match["identity"].lower())
    return splits


def _note_outside(files: list[str], listing: Listing) -> None:
    folders = Counter(file.partition("/")[0] for file in files)
    names = [name for name, _ in folders.most_common(5)]
    if len(folders) > len(names):
        names.append("…")
    listing.notes.append(
        f"Left out {len(files):,} images that are outside the folders of the splits: "
        f"{', '.join(names)}. To use them, move them into one."
    )


def _train_is_no_split(files: list[str], splits: list[str]) -> bool:
    """Whether a folder named train is more likely a subject, a place or a part of the images.

    That is so if no other split is there, but other folders are, or most images lie beside it.
    """
    if set(splits) != {"train", ""}:
        return False
    inside = [file for file, split in zip(files, splits, strict=True) if split]
    outside = [file for file, split in zip(files, splits, strict=True) if not split]
    if not all("train" in file.lower().split("/") for file in inside):  # bounding_box_train is one.
        return False
    return any("/" in file for file in outside) or len(outside) > len(inside)


def _validation_apart(files: list[str], splits: list[str], listing: Listing) -> list[str]:
    """Give val/query and val/gallery to the validation split, if the test has its own as well."""
    inner = [at for at, split in enumerate(splits) if split in ("query", "gallery")]
    of_validation = {at for at in inner if _VALIDATION.search(files[at])}
    if not 0 < len(of_validation) < len(inner):
        return splits
    listing.notes.append("The validation folder's queries and gallery are kept from the test's.")
    return ["validation" if at in of_validation else split for at, split in enumerate(splits)]


def compile_pattern(pattern: str) -> re.Pattern[str]:
    example = "such as '(?P<identity>[^/]+)/cam(?P<camera>\\d+)'"
    try:
        compiled = re.compile(composed(pattern))
    except (re.error, OverflowError) as error:
        raise UserError(
            f"dataset.pattern={pattern} is no regular expression: {error}. Give one {example}."
        ) from error
    require(
        compiled.groupindex and set(compiled.groupindex) <= set(_GROUPS),
        f"dataset.pattern={pattern} needs named groups, from {', '.join(_GROUPS)}: {example}.",
    )
    return compiled


def _by_pattern(
    root: Path, files: list[str], pattern: re.Pattern[str], reading: Reading, listing: Listing
) -> Starts:
    """Replace what was recognised by what the pattern reads. What it has no group for stays."""
    starts: Starts = {key: [] for key in ("camera", "track") if key in pattern.groupindex}
    times = []  # The place and the text of each.
    for at, (file, old) in enumerate(zip(files, listing.records, strict=True)):
        match = pattern.search(composed(file))
        if not match:
            raise PatternMismatch(
                f"dataset.pattern={pattern.pattern} does not match {file} in {root}. "
                "Widen the pattern (a group may be optional), or move the file away."
            )
        groups = match.groupdict(default="")
        split = groups.get("split", "").lower()
        if split and split not in SPLITS:
            raise UserError(
                f"dataset.pattern reads the split {split!r} from {file}. "
                "A split is train, query, gallery, test or validation."
            )
        listing.records[at] = Record(
            old.source,
            groups.get("identity", old.identity),
            groups.get("camera", old.camera),
            groups.get("track", ""),
            SPLITS.get(split, old.split),
            side=groups.get("side", ""),
        )
        times.append((file, groups.get("time", "")))
        for key, places in starts.items():
            places.append(max(0, match.start(key)))  # A group that took no part starts at −1.
    if "time" in pattern.groupindex:
        read_times(times, "The paths", listing, reading)
    return starts


def _by_convention(
    root: Path,
    files: list[str],
    splits: list[str],
    pattern: re.Pattern[str] | None,
    listing: Listing,
) -> Starts:
    """Make the records from the namings that have only one reading, and say what was concluded."""
    paths = [f"{root}/{file}" for file in files]
    from_pattern = pattern.groupindex if pattern else {}
    wanted = [key for key in ("identity", "camera") if key not in from_pattern]
    market_style = list(filter(None, map(public.market_record, paths, splits))) if wanted else []
    if len(market_style) == len(files):
        listing.records = market_style
        listing.names_are_guesses = "identity" in wanted
        given = " and the ".join(wanted)
        listing.notes.append(f"The names are Market-style, so they give the {given}.")
        return {}

    listing.records = [
        Record(Source(path), split=split) for path, split in zip(paths, splits, strict=True)
    ]
    matches = list(filter(None, map(_CAMERA_FOLDER.search, files))) if "camera" in wanted else []
    if len(matches) == len(files):
        starts = []
        for at, match in enumerate(matches):
            group = match.lastindex or 0  # Each spelling of a camera has a group of its own.
            listing.records[at] = listing.records[at]._replace(camera=match[group])
            starts.append(match.start(group))
        listing.notes.append("Folders named like cam1 give the camera.")
        if not pattern:
            listing.notes.append(PatternAdvice("No identities are known."))
        return {"camera": starts}

    if matches:
        listing.warn(
            f"Only {len(matches):,} of {len(files):,} images are in folders named like cam1, so no "
            "camera is read.",
            "Move the others into such folders, or read a camera group with dataset.pattern.",
        )
    if market_style:
        more = "" if pattern else " Set dataset.pattern to read them."
        listing.notes.append(
            f"Only {len(market_style):,} of {len(files):,} names are Market-style, so none is read "
            f"as such.{more}"
        )
    elif not pattern:
        listing.notes.append(PatternAdvice(_advice_on_a_pattern(files, splits)))
    return {}


def _advice_on_a_pattern(files: list[str], splits: list[str]) -> str:
    folders = {file.rpartition("/")[0] for file in files}
    if len(folders) > len(set(splits)):
        return (
            f"The {len(folders):,} folders could be identities, cameras or tracks, so they are not "
            "read. Say which with dataset.pattern='(?P<identity>[^/]+)/[^/]+$' (or camera, track)."
        )
    return "The paths give no identities, cameras or tracks. dataset.pattern can read them."


def _scope_names(key: str, files: list[str], starts: list[int], listing: Listing) -> None:
    """Put its parent folders before each camera's or track's name, if a name stands under several.

    `key` is "camera" or "track". So east/cam1 and west/cam1 become east/1 and west/1.
    """
    parents = [file[:start].rpartition("/")[0] for file, start in zip(files, starts, strict=True)]
    if len(set(parents)) == 1:
        return
    scope_of = functools.cache(_scope)
    scopes_of = defaultdict(set)  # By a camera's name, or by a track's camera and name.
    renamed = []
    for parent, record in zip(parents, listing.records, strict=True):
        if key == "camera" and record.camera:
            scope = scope_of(parent, record.identity, record.track)
            scopes_of[record.camera, ""].add(scope)
            record = record._replace(camera=scope + record.camera)
        elif key == "track" and record.track:
            scope = scope_of(parent)
            scopes_of[record.camera, record.track].add(scope)
            record = record._replace(track=scope + record.track)
        renamed.append(record)
    count = sum(map(len, scopes_of.values()))
    if count > len(scopes_of):
        listing.records = renamed
        listing.notes.append(
            f"The same {key} name stands under several folders, and each counts as its own: "
            f"{count:,} {key}s. If they are the same, set dataset.scoped=false."
        )


def _scope(folder: str, *labels: str) -> str:
    """The folder's path without the parts that name a split, or hold one of `labels` as a word.

    A split's folder says nothing of a camera or a track, nor an individual's of a camera.
    """
    parts = [part for part in folder.split("/") if part and part.lower() not in SPLITS]
    for label in filter(None, labels):
        whole_word = re.compile(rf"(?<![^\W_])0*{re.escape(label)}(?![^\W_])")
        parts = [part for part in parts if not whole_word.search(part)]
    return "".join(f"{part}/" for part in parts)
