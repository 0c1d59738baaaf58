"""Any tree of images, with a pattern that says what its paths mean."""

import functools
import re
from collections import Counter
from pathlib import Path

from reid.data import public
from reid.data.records import SPLITS, Listing, Reading, Record, Source
from reid.data.walk import IMAGE_SUFFIXES, image_files
from reid.support.errors import UserError, require
from reid.support.sheets import composed

_GROUPS = ("identity", "camera", "track", "split")
# cam1, Camera 12, cam_b and camB, but not camel or campus.
_CAMERA_FOLDER = re.compile(
    r"(?:^|/)(?:(?i:cam(?:era)?)(?:[ _-]([^/]{1,3})|[ _-]?(\d+[a-zA-Z]?))"
    r"|[cC]am(?:era)?([A-Z]\d*))/"
)
_VALIDATION = re.compile(
    r"(?:^|/)val(?:id(?:ation)?)?/(?=.*(quer|probe|gallery|_test))", re.IGNORECASE
)
Starts = dict[str, list[int]]  # camera or track → where in each path its name begins


class PatternMismatch(UserError):
    """`dataset.pattern` does not match the path of some image."""


def read_folder(root: Path, pattern: str | None = None, reading: Reading | None = None) -> Listing:
    require(root.is_dir(), f"{root} is not a folder. Name the folder that holds your images.")
    listing = Listing([])
    files = image_files(root, listing)
    if not files:
        listing.tell()
        raise UserError(f"{root} holds no {', '.join(IMAGE_SUFFIXES)} files. Name another folder.")
    compiled = _compile(pattern) if pattern else None
    reading = reading or Reading()
    files, splits = in_splits(files, listing, compiled, reading.train_alone)
    starts = _by_habit(root, files, splits, listing, compiled)
    if compiled:
        starts |= _by_pattern(root, files, listing, compiled)
    for key in starts if reading.scoped else ():
        _tell_apart(key, files, starts[key], listing)
    return listing


def in_splits(
    files: list[str], listing: Listing, pattern: re.Pattern[str] | None, train_alone: bool
) -> tuple[list[str], list[str]]:
    """The files that count, and the split of each: that of its innermost folder that names one."""

    @functools.cache
    def split_of(folder: str, identity: str) -> str:
        parts = reversed(folder.lower().split("/"))
        return next((SPLITS[part] for part in parts if part in SPLITS and part != identity), "")

    splits = [split_of(file.rpartition("/")[0], "") for file in files]
    if pattern and "identity" in pattern.groupindex and any(splits):  # An animal may be named Val.
        names = ((match and match["identity"]) or "" for match in map(pattern.search, files))
        pairs = zip(files, names, strict=True)
        splits = [split_of(file.rpartition("/")[0], name.lower()) for file, name in pairs]
    if "train" not in splits and not {"query", "gallery"} <= set(splits):
        return files, [""] * len(files)
    if not train_alone and _train_is_no_split(files, splits):
        listing.notes.append(
            "The folder named train is read like those beside it, since no other split is there. "
            "To use it alone, set dataset.train_alone=true."
        )
        return files, [""] * len(files)
    splits = _validation_apart(files, splits, listing)
    if "" in splits:
        outside = Counter(f.partition("/")[0] for f, s in zip(files, splits, strict=True) if not s)
        listing.notes.append(
            f"Left out {outside.total():,} images that are outside the folders of the splits: "
            f"{', '.join(name for name, _ in outside.most_common(5))}{', …' * (len(outside) > 5)}."
        )
        files = [file for file, split in zip(files, splits, strict=True) if split]
        splits = [split for split in splits if split]
    listing.notes.append(f"Folder names give the splits: {', '.join(sorted(set(splits)))}.")
    return files, splits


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
    """val/query and test/query are two splits, and pooling them would score on both."""
    inner = [at for at, split in enumerate(splits) if split in ("query", "gallery")]
    of_validation = {at for at in inner if _VALIDATION.search(files[at])}
    if not 0 < len(of_validation) < len(inner):
        return splits
    listing.notes.append("The validation folder's queries and gallery are kept from the test's.")
    return ["validation" if at in of_validation else split for at, split in enumerate(splits)]


def _compile(pattern: str) -> re.Pattern[str]:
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


def _by_pattern(root: Path, files: list[str], listing: Listing, pattern: re.Pattern[str]) -> Starts:
    """What the pattern reads replaces what was recognised; the rest of that stays."""
    starts: Starts = {key: [] for key in ("camera", "track") if key in pattern.groupindex}
    for at, (file, old) in enumerate(zip(files, listing.records, strict=True)):
        match = pattern.search(composed(file))
        if not match:
            raise PatternMismatch(
                f"dataset.pattern={pattern.pattern} does not match {file} in {root}. "
                "Widen the pattern (a group may be optional), or move the file away."
            )
        read = match.groupdict("").get
        if (split := read("split", "").lower()) and split not in SPLITS:
            raise UserError(
                f"dataset.pattern reads the split {split!r} from {file}. "
                "A split is train, query, gallery, test or validation."
            )
        listing.records[at] = Record(
            old.source,
            read("identity", old.identity),
            read("camera", old.camera),
            read("track", ""),
            SPLITS.get(split, old.split),
        )
        for key, places in starts.items():
            places.append(max(0, match.start(key)))
    return starts


def _by_habit(
    root: Path, files: list[str], splits: list[str], listing: Listing, pattern: re.Pattern | None
) -> Starts:
    """Recognise the namings that have only one reading, and say what was concluded."""
    paths, say = [f"{root}/{file}" for file in files], listing.notes.append
    open_keys = [k for k in ("identity", "camera") if not (pattern and k in pattern.groupindex)]
    named = [r for r in map(public.market_record, paths, splits) if r] if open_keys else []
    if len(named) == len(files):
        listing.records = named
        say(f"The names are Market-style, so they give the {' and the '.join(open_keys)}.")
        return {}
    found = [m for m in map(_CAMERA_FOLDER.search, files) if m] if "camera" in open_keys else []
    whole = len(found) == len(files)
    cameras = [m[m.lastindex or 0] for m in found] if whole else [""] * len(files)
    listing.records = [
        Record(Source(path), "", camera, "", split)
        for path, camera, split in zip(paths, cameras, splits, strict=True)
    ]
    if whole:
        say(
            "Folders named like cam1 give the camera." + " No identities are known." * (not pattern)
        )
        return {"camera": [match.start(match.lastindex or 0) for match in found]}
    if found:
        listing.warn(
            f"Only {len(found):,} of {len(files):,} images are in folders named like cam1, so no "
            "camera is read.",
            "Move the others into such folders, or read a camera group with dataset.pattern.",
        )
    folders = {file.rpartition("/")[0] for file in files}
    if named:
        say(
            f"Only {len(named):,} of {len(files):,} names are Market-style, so none is read as "
            "such." + " Set dataset.pattern to read them." * (not pattern)
        )
    elif not pattern and len(folders) > len(set(splits)):
        say(
            f"The {len(folders):,} folders could be identities, cameras or tracks, so they are not "
            "read. Say which with dataset.pattern='(?P<identity>[^/]+)/[^/]+$' (or camera, track)."
        )
    elif not pattern:
        say("The paths give no identities, cameras or tracks. dataset.pattern can read them.")
    return {}


def _tell_apart(key: str, files: list[str], starts: list[int], listing: Listing) -> None:
    """Put its parent folders before each camera's or track's name, if any name has several.

    A split's folder says nothing of either, and an individual's or a track's nothing of a camera.
    """

    @functools.cache
    def scope(folder: str, *others: str) -> str:
        parts = [part for part in folder.split("/") if part and part.lower() not in SPLITS]
        for other in filter(None, others):
            whole_word = re.compile(rf"(?<![^\W_])0*{re.escape(other)}(?![^\W_])")
            parts = [part for part in parts if not whole_word.search(part)]
        return "".join(f"{part}/" for part in parts)

    records, is_camera = listing.records, key == "camera"
    parents = [
        file[: max(0, file.rfind("/", 0, at))] for file, at in zip(files, starts, strict=True)
    ]
    if len(set(parents)) == 1:
        return
    scopes = [
        scope(parent, record.identity, record.track) if is_camera else scope(parent)
        for parent, record in zip(parents, records, strict=True)
    ]
    names = [(r.camera, "" if is_camera else r.track) for r in records]
    known = {
        (before, *name)
        for before, name, record in zip(scopes, names, records, strict=True)
        if getattr(record, key)
    }
    if len(known) > len({entry[1:] for entry in known}):
        listing.records = [
            record._replace(**{key: getattr(record, key) and before + getattr(record, key)})  # type: ignore[arg-type]
            for before, record in zip(scopes, records, strict=True)
        ]
        listing.notes.append(
            f"The same {key} name stands under several folders, and each counts as its own: "
            f"{len(known):,} {key}s. If they are the same, set dataset.scoped=false."
        )
