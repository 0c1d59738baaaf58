"""When each image was taken, where its reader found no time: from its name, its clip or its EXIF.

All of a dataset's times come from one source, since two sources need not share a clock or a unit.
"""

import hashlib
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from reid.data.capture_tags import read_capture_tags
from reid.data.clips import footage_hash
from reid.data.dates import seconds_of
from reid.data.public import times_in_names
from reid.data.records import Listing, Tracking
from reid.data.sightings import UNREAD
from reid.data.store import stamp_of
from reid.data.video import frame_rate
from reid.support.cache import TIMES, Entry
from reid.support.console import log, progress
from reid.support.errors import UserError
from reid.support.formats import CAPTURE_TIMES
from reid.support.trees import load_tree, save_tree

# Clips share no clock, so each starts at its own multiple of this: 11 days, or 11 hours of frames.
CLIP_SPACING = 1_000_000
_LEAST_CACHED = 100  # Fewer files are opened in a moment. It was chosen by hand.


def find_times(listing: Listing, root: Path, cache: Path) -> None:
    """Give the records the times of the first source that has any, unless some have one."""
    is_distrusted = any(sighting.time == UNREAD for sighting in listing.sightings.values())
    if is_distrusted or any(record.time is not None for record in listing.records):
        return
    paths = [record.source.path for record in listing.records]
    if times := times_in_names(paths):
        listing.set_times(times, "The names")
    elif listing.tracking.files or all(record.source.frame for record in listing.records):
        listing.set_times(_clip_times(listing), "The frames")
    else:
        photos = sorted({r.source.path for r in listing.records if not r.source.frame})
        taken = dict(zip(photos, capture_times(photos, root, cache), strict=True))
        listing.set_times([taken.get(path) for path in paths], "EXIF tags")


def _clip_times(listing: Listing) -> list[float | None]:
    """Seconds from each clip's start; or frames, if some clip does not say how long those last."""
    tracking, records = listing.tracking, listing.records
    clips = [record.source.path if record.source.frame else record.camera for record in records]
    frames_in: dict[str, list[int]] = {}
    for clip, record in zip(clips, records, strict=True):
        frames_in.setdefault(clip, []).append(tracking.frame_of(record.source))
    seconds = {clip: _seconds(clip, frames, tracking) for clip, frames in frames_in.items()}
    in_seconds = all(seconds.values())
    within = {clip: iter(seconds[clip] if in_seconds else frames_in[clip]) for clip in frames_in}
    starts = {clip: _start(clip, tracking) for clip in frames_in}
    return [starts[clip] + next(within[clip]) for clip in clips]


def _seconds(clip: str, frames: list[int], tracking: Tracking) -> list[float]:
    """When these frames are shown, or nothing if that is not known."""
    if clip in tracking.files:
        return tracking.seconds(clip, frames) or []
    rate = frame_rate(clip)
    return [(frame - 1) / rate for frame in frames] if rate else []


def _start(clip: str, tracking: Tracking) -> float:
    """It follows from the footage, so it stays when the clip is moved or read beside others."""
    try:
        footage = tracking.footage.get(clip) or footage_hash([clip])
    except OSError:  # Decoding reports it.
        footage = b""
    return float(CLIP_SPACING * int.from_bytes(footage[:2], "little"))


def capture_times(paths: Sequence[str], root: Path, cache: Path) -> list[float | None]:
    """The seconds that each file's EXIF gives. Only new and changed files of `root` are opened."""
    entry = Entry.named_by(cache / TIMES, hashlib.sha256(ascii(str(root)).encode()).hexdigest())
    keys = [_key(path) for path in paths]
    known = _load(entry)
    new = {key: path for key, path in zip(keys, paths, strict=True) if key not in known}
    if len(paths) < _LEAST_CACHED:
        known |= {key: _taken(path) for key, path in new.items()}
    elif new:
        with progress("Reading times", len(new), "file") as advance:
            for key, path in new.items():
                known[key] = _taken(path)
                advance(1)
        _save(entry, {key: known[key] for key in keys})
    return [known[key] for key in keys]


def _taken(path: str) -> float | None:
    return seconds_of(read_capture_tags(path, header_only=True).taken.time)


def _key(path: str) -> int:
    """A hash of a file's path, size and dates."""
    digest = hashlib.sha256(ascii((path, stamp_of(path))).encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def _load(entry: Entry) -> dict[int, float | None]:
    try:
        saved = load_tree(entry.file("safetensors"), CAPTURE_TIMES)
    except (OSError, UserError):  # There is none yet, or it is damaged.
        return {}
    entry.mark_used()
    times = (None if math.isnan(time) else time for time in saved["times"].tolist())
    return dict(zip(saved["keys"].tolist(), times, strict=True))


def _save(entry: Entry, known: dict[int, float | None]) -> None:
    times = np.array(list(known.values()), np.float64)  # None becomes NaN.
    tree = {"keys": torch.tensor(list(known)), "times": torch.from_numpy(times)}
    try:
        entry.folder.mkdir(parents=True, exist_ok=True)
        save_tree(entry.file("safetensors"), tree, CAPTURE_TIMES)
    except (OSError, UserError) as error:
        log.warning(
            f"Cannot keep the photos' times in {entry.folder}: {error}. They are read again at "
            "each start. Free some space there, or set $REID_CACHE to another folder."
        )
