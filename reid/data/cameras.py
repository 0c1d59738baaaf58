"""Which camera filmed each clip, and when: from a list, or else from the files and folders."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.data.clip_clock import settle_overlaps, settle_zones, starts_in_tags
from reid.data.clip_facts import GIVE_A_LIST, ClipFacts, Fact, names_below, some
from reid.data.clip_list import read_clip_list
from reid.data.clip_names import guess_from_paths, read_pattern
from reid.data.clips import frames_of
from reid.data.dates import seconds_of
from reid.data.records import DatasetConfig, Listing
from reid.data.seqinfo import rate_in_seqinfo
from reid.data.video import frame_rate, frame_times
from reid.data.zones import zone_named
from reid.support.errors import require

_SAME_RATE = 0.02  # People round 29.97 to 30. It was chosen by hand.
_MOST_FRAMES = 10**7  # Four days of footage. A higher number in a frame's name is no count.


class ClipFolder(NamedTuple):
    """Some of a listing's clips, with the root and the settings by which they were read."""

    root: Path
    config: DatasetConfig
    clips: list[str]


def own_clips(listing: Listing, root: Path, config: DatasetConfig) -> ClipFolder:
    """Those of a listing that has just been read."""
    clips = [*listing.tracking.files]
    if config.name in ("yolo", "cvat") and config.clips is not False:
        clips = _take_videos_as_clips(listing)
    require(
        clips or not config.clips,
        f"dataset.clips is for a tracker's clips, and for videos with YOLO's or CVAT's boxes, but "
        f"{root} has none in the {config.name} format. Give +dataset=mot, or leave the list out.",
    )
    return ClipFolder(root, config, clips)


def settle_cameras(listing: Listing, folders: Sequence[ClipFolder]) -> None:
    """Fill in the cameras, starts and rates of the listing's clips, and its records' cameras."""
    folders = [folder for folder in folders if folder.clips and folder.config.clips is not False]
    if not folders:
        return

    tracking, facts = listing.tracking, ClipFacts()
    names: dict[str, str] = {}
    for root, config, clips in folders:
        own = names_below(root, clips)
        names |= own
        facts.overrule(guess_from_paths(own, root, config.scoped))
        if config.pattern and config.name == "mot":  # In the other formats it is for the photos.
            facts.overrule(read_pattern(config.pattern, own, config, listing))
    facts.overrule(_read_lists(folders, names, listing))
    _time_frames(names, facts, listing)
    if not facts.starts and all(Path(clip).is_file() for clip in names):
        facts.starts = starts_in_tags(names, listing)  # They need not share another source's clock.
    zone = next(filter(None, (folder.config.time_zone for folder in folders)), None)
    tracking.zone = settle_zones(facts, zone_named(zone), listing)
    settle_overlaps(facts, names, listing)

    tracking.cameras = {clip: camera.text for clip, camera in facts.cameras.items()}
    for clip, start in facts.starts.items():
        seconds = seconds_of(start.text)
        assert seconds is not None
        tracking.starts[clip] = seconds
    listing.records = [
        record._replace(camera=tracking.cameras.get(record.clip, record.camera))
        for record in listing.records
    ]
    _say_what_was_taken(names, facts, listing)


def _read_lists(
    folders: Sequence[ClipFolder], names: dict[str, str], listing: Listing
) -> ClipFacts:
    """A list may name the clips of other folders too, but a folder's own list outranks it."""
    sharing = defaultdict(list)
    for folder in folders:
        if isinstance(folder.config.clips, str) and folder.config.clips:
            sharing[Path(folder.config.clips).expanduser().absolute()].append(folder)
    by_others, by_own = ClipFacts(), ClipFacts()
    for path, its_folders in reversed(sharing.items()):
        own = {clip: names[clip] for folder in its_folders for clip in folder.clips}
        others = {clip: name for clip, name in names.items() if clip not in own}
        facts = read_clip_list(path, own, others, its_folders[0].config, listing)
        by_others.overrule(facts.only(others))
        by_own.overrule(facts.only(own))
    by_others.overrule(by_own)
    return by_others


def _take_videos_as_clips(listing: Listing) -> list[str]:
    """The videos that their reader took as cameras, for want of anything better."""
    listing.records = [
        record._replace(clip=record.camera) if record.camera == record.source.path else record
        for record in listing.records
    ]
    videos = sorted({record.clip for record in listing.records} - {""})
    for video in videos:
        listing.tracking.rates[video] = frame_rate(video)
        listing.tracking.times[video] = frame_times(video)
    return videos


def _time_frames(names: dict[str, str], facts: ClipFacts, listing: Listing) -> None:
    """Give the folders of frames their rates and times. A video has its own."""
    tracking = listing.tracking
    from_seqinfo, at_odds = 0, []
    for clip, name in names.items():
        listed = facts.rates.get(clip)
        if clip in tracking.rates:
            if listed and not math.isclose(listed, tracking.rates[clip], rel_tol=_SAME_RATE):
                at_odds.append(f"{name} ({tracking.rates[clip]:g}, not {listed:g})")
        elif rate := listed or rate_in_seqinfo(Path(clip), tracking.files[clip], listing):
            numbers = frames_of(Path(clip)).keys() or {1}
            if max(numbers) <= _MOST_FRAMES:
                tracking.rates[clip] = rate
                tracking.times[clip] = (np.arange(1, max(numbers) + 1) - min(numbers)) / rate
                from_seqinfo += not listed
    if from_seqinfo:
        listing.notes.append(f"seqinfo.ini gives the frame rate of {from_seqinfo:,} clip(s).")
    if at_odds:
        listing.warn(
            f"{len(at_odds):,} video(s) keep their own rate, which is not the fps in "
            f"dataset.clips: {some(at_odds)}.",
            "That column is for folders of frames. If a video's rate is wrong, give its frames.",
        )


def _say_what_was_taken(names: dict[str, str], facts: ClipFacts, listing: Listing) -> None:
    tracking = listing.tracking
    if facts.cameras:
        sizes = sorted(Counter(tracking.cameras.values()).items())
        cameras = some([f"{name} ({size:,})" for name, size in sizes])
        listing.notes.append(f"Took the cameras of {_account(facts.cameras)}: {cameras}.")
    if facts.starts:
        first, last = (tracking.date_of(end(tracking.starts.values())) for end in (min, max))
        when = first if first == last else f"{first} to {last}"
        listing.notes.append(f"Took the starts of {_account(facts.starts)}: {when}.")
    if any(fact.origin.is_a_guess for fact in (*facts.cameras.values(), *facts.starts.values())):
        listing.notes.append(
            "If the files and folders mislead, give a list as dataset.clips, or set that to false."
        )
    if untimed := [names[c] for c in facts.starts if not len(tracking.times.get(c, ()))]:
        listing.warn(
            f"{len(untimed):,} clip(s) have a start but no frame rate, so their boxes are not on "
            f"the clock: {some(untimed)}.",
            "Give dataset.clips a column fps, and number each folder's frames from 1.",
        )
    if len(names) < 2:
        return

    lacks = []
    if alone := [name for clip, name in names.items() if clip not in facts.cameras]:
        lacks.append(f"Nothing gives the camera of {some(alone)}, so each counts as its own.")
    if undated := [name for clip, name in names.items() if clip not in facts.starts]:
        lacks.append(f"Nothing gives the start of {some(undated)}, so time does not link them.")
    if lacks:
        listing.notes.append(" ".join([*lacks, GIVE_A_LIST]))


def _account(facts: dict[str, Fact]) -> str:
    origins = sorted(Counter(fact.origin for fact in facts.values()).items(), reverse=True)
    return " and ".join(f"{count:,} clip(s) from {origin.words}" for origin, count in origins)
