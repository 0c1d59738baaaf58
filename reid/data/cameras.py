"""Which camera filmed each clip, and when: from a list, or else from the files and folders."""

import math
from collections import Counter
from pathlib import Path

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


def settle_cameras(listing: Listing, root: Path, config: DatasetConfig) -> None:
    """Fill in the cameras, starts and rates of the listing's clips, and its records' cameras."""
    if config.clips is False:
        return
    tracking = listing.tracking
    clips = _take_videos_as_clips(listing) if config.name in ("yolo", "cvat") else [*tracking.files]
    require(
        clips or not config.clips,
        f"dataset.clips is for a tracker's clips, and for videos with YOLO's or CVAT's boxes, but "
        f"{root} has none in the {config.name} format. Give +dataset=mot, or leave the list out.",
    )
    if not clips:
        return

    names = names_below(root, clips)
    facts = guess_from_paths(names, root, config.scoped)
    if config.pattern and config.name == "mot":  # In the other formats it is for the photos.
        facts.overrule(read_pattern(config.pattern, names, config, listing))
    if isinstance(config.clips, str) and config.clips:
        facts.overrule(read_clip_list(Path(config.clips).expanduser(), names, config, listing))
    _time_frames(names, facts, listing)
    if not facts.starts and all(Path(clip).is_file() for clip in clips):
        facts.starts = starts_in_tags(names, listing)  # They need not share another source's clock.
    tracking.zone = settle_zones(facts, zone_named(config.time_zone), listing)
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
