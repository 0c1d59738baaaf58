"""Each photo's time and keywords, which are read at one opening and kept in the cache."""

import functools
import hashlib
import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from reid.data.capture_tags import read_metadata
from reid.data.dates import seconds_of
from reid.data.records import Listing
from reid.data.store import stamp_of
from reid.data.xmp import Keyword, sidecars_of
from reid.support.cache import TIMES, Entry
from reid.support.console import log, progress
from reid.support.errors import UserError
from reid.support.formats import CAPTURE_TIMES
from reid.support.trees import load_tree, save_tree

_LEAST_CACHED = 100  # Fewer files are opened in a moment. It was chosen by hand.


class PhotoTags(NamedTuple):
    seconds: float | None  # When it was taken.
    keywords: tuple[Keyword, ...] = ()
    problem: str = ""  # Why some of its XMP cannot be read.


def tags_of_photos(listing: Listing, root: Path, cache: Path) -> dict[str, PhotoTags]:
    """By path. Only the new and changed photos of `root` are opened."""
    paths = sorted({record.source.path for record in listing.records if not record.source.frame})
    may_have_sidecars = functools.cache(_may_have_sidecars)
    sidecars = {p: sidecars_of(p) if may_have_sidecars(os.path.dirname(p)) else [] for p in paths}
    if len(paths) < _LEAST_CACHED:
        return {path: _read(path, sidecars[path]) for path in paths}

    name = hashlib.sha256(ascii(("tags", str(root))).encode()).hexdigest()
    entry = Entry.named_by(cache / TIMES, name)
    keys = {path: _key([path, *sidecars[path]]) for path in paths}
    known = _load(entry)
    if new := [path for path in paths if keys[path] not in known]:
        with progress("Reading tags", len(new), "file") as advance:
            for path in new:
                known[keys[path]] = _read(path, sidecars[path])
                advance(1)
        _save(entry, {key: known[key] for key in keys.values()})
    return {path: known[key] for path, key in keys.items()}


def stamp_of_tags(path: str) -> int:
    """As `stamp_of`, but it also changes when one of the photo's sidecars does."""
    stamp, sidecars = stamp_of(path), sidecars_of(path)
    return _key([path, *sidecars]) if stamp and sidecars else stamp


def _may_have_sidecars(folder: str) -> bool:
    """One look at a folder spares four at each of its photos."""
    try:
        return any(name.lower().endswith(".xmp") for name in os.listdir(folder))
    except (OSError, ValueError):
        return True


def _read(path: str, sidecars: list[str]) -> PhotoTags:
    tags, packets = read_metadata(path, sidecars, header_only=True)
    keywords = tuple(keyword for xmp in packets for keyword in xmp.keywords)
    problem = next((xmp.problem for xmp in packets if xmp.problem), "")
    # What cannot be read may hold another name, so the rest is not trusted.
    return PhotoTags(seconds_of(tags.taken.time), () if problem else keywords, problem)


def _key(files: list[str]) -> int:
    """A hash of the files' paths, sizes and dates."""
    digest = hashlib.sha256(ascii([(file, stamp_of(file)) for file in files]).encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def _load(entry: Entry) -> dict[int, PhotoTags]:
    try:
        saved = load_tree(entry.file("safetensors"), CAPTURE_TIMES)
    except (OSError, UserError):  # There is none yet, or it is damaged.
        return {}
    entry.mark_used()
    kinds = [(tuple(map(tuple, keywords)), problem) for keywords, problem in saved["kinds"]]
    columns = (saved[name].tolist() for name in ("keys", "times", "kind"))
    return {
        key: PhotoTags(None if math.isnan(time) else time, *kinds[kind])
        for key, time, kind in zip(*columns, strict=True)
    }


def _save(entry: Entry, known: dict[int, PhotoTags]) -> None:
    """Many photos have the same keywords, so each kind is written once, and numbered."""
    kinds: dict[tuple[tuple[Keyword, ...], str], int] = {}
    kind = [kinds.setdefault((tags.keywords, tags.problem), len(kinds)) for tags in known.values()]
    times = np.array([tags.seconds for tags in known.values()], np.float64)  # None becomes NaN.
    tree = {
        "keys": torch.tensor(list(known)),
        "times": torch.from_numpy(times),
        "kind": torch.tensor(kind),
        "kinds": list(kinds),
    }
    try:
        entry.folder.mkdir(parents=True, exist_ok=True)
        save_tree(entry.file("safetensors"), tree, CAPTURE_TIMES)
    except (OSError, UserError) as error:
        log.warning(
            f"Cannot keep the photos' tags in {entry.folder}: {error}. They are read again at "
            "each start. Free some space there, or set $REID_CACHE to another folder."
        )
