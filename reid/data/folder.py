"""Any tree of images, with a pattern that says what its paths mean."""

import re
from pathlib import Path

from reid.data import public
from reid.data.records import SPLITS, Listing, Record, Source
from reid.data.walk import IMAGE_SUFFIXES, image_files
from reid.support.errors import UserError, require

_GROUPS = ("identity", "camera", "track", "split")
_CAMERA_FOLDER = re.compile(r"(?:^|/)cam(?:era)?[ _-]?([^/]{1,3})/", re.IGNORECASE)


def read_folder(root: Path, pattern: str | None = None) -> Listing:
    require(root.is_dir(), f"{root} is not a folder. Name the folder that holds your images.")
    files = image_files(root)
    require(files, f"{root} holds no {', '.join(IMAGE_SUFFIXES)} files. Name another folder.")
    notes = []
    splits = _splits(files)
    if "train" in splits or {"query", "gallery"} <= set(splits):
        if ignored := splits.count(""):
            notes.append(f"Left out {ignored:,} images that are outside the folders of the splits.")
            files = [file for file, split in zip(files, splits, strict=True) if split]
            splits = [split for split in splits if split]
        notes.append(f"Folder names give the splits: {', '.join(sorted(set(splits)))}.")
    else:
        splits = [""] * len(files)
    if pattern:
        return Listing(_by_pattern(root, files, splits, pattern), notes)
    records, note = _by_habit(root, files, splits)
    return Listing(records, [*notes, note])


def _splits(files: list[str]) -> list[str]:
    folders = [file.rpartition("/")[0] for file in files]
    split_of = {
        folder: next((SPLITS[part] for part in folder.lower().split("/") if part in SPLITS), "")
        for folder in set(folders)
    }
    return [split_of[folder] for folder in folders]


def _by_pattern(root: Path, files: list[str], splits: list[str], pattern: str) -> list[Record]:
    example = "such as '(?P<identity>[^/]+)/cam(?P<camera>\\d+)'"
    try:
        compiled = re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise UserError(
            f"dataset.pattern={pattern} is no regular expression: {error}. Give one {example}."
        ) from error
    require(
        compiled.groupindex and set(compiled.groupindex) <= set(_GROUPS),
        f"dataset.pattern={pattern} needs named groups, from {', '.join(_GROUPS)}: {example}.",
    )
    records = []
    for file, split in zip(files, splits, strict=True):
        match = compiled.search(file)
        if not match:
            raise UserError(
                f"dataset.pattern={pattern} does not match {file} in {root}. "
                "Widen the pattern (a group may be optional), or move the file away."
            )
        known = match.groupdict("")
        if named := known.pop("split", ""):
            require(
                named.lower() in SPLITS,
                f"dataset.pattern reads the split {named!r} from {file}. "
                "A split is train, query, gallery, test or validation.",
            )
            split = SPLITS[named.lower()]
        records.append(Record(Source(f"{root}/{file}"), split=split, **known))
    return records


def _by_habit(root: Path, files: list[str], splits: list[str]) -> tuple[list[Record], str]:
    """Recognise the namings that have only one reading, and say what was concluded."""
    paths = [f"{root}/{file}" for file in files]
    named = [record for record in map(public.market_record, paths, splits) if record]
    if len(named) == len(files):
        return named, "The names are Market-style, so they give the identity and the camera."
    cameras = [match[1] for match in map(_CAMERA_FOLDER.search, files) if match]
    if len(cameras) < len(files):
        cameras = [""] * len(files)
    records = [
        Record(Source(path), camera=camera, split=split)
        for path, camera, split in zip(paths, cameras, splits, strict=True)
    ]
    folders = {file.rpartition("/")[0] for file in files}
    if cameras[0]:
        note = "Folders named like cam1 give the camera. No identities are known."
    elif named:
        note = (
            f"Only {len(named):,} of {len(files):,} names are Market-style, so no name is read. "
            "Set dataset.pattern to read them."
        )
    elif len(folders) > len(set(splits)):
        note = (
            f"The {len(folders):,} folders could be identities, cameras or tracks, so they are not "
            "read. Say which with dataset.pattern='(?P<identity>[^/]+)/[^/]+$' (or camera, track)."
        )
    else:
        note = "The paths give no identities, cameras or tracks. dataset.pattern can read them."
    return records, note
