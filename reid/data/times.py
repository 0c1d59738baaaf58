"""When each image was taken, where its reader found no time: from its name, its clip or its EXIF.

All of a dataset's times come from one source, since two sources need not share a clock or a unit.
"""

from pathlib import Path

from reid.data.clips import footage_hash
from reid.data.photo_tags import PhotoTags, tags_of_photos
from reid.data.public import times_in_names
from reid.data.records import Listing, Tracking
from reid.data.sightings import UNREAD
from reid.data.video import frame_rate

# Clips share no clock, so each starts at its own multiple of this: 11 days, or 11 hours of frames.
CLIP_SPACING = 1_000_000


def find_times(
    listing: Listing, root: Path, cache: Path, tags: dict[str, PhotoTags] | None = None
) -> None:
    """Give the records the times of the first source that has any, unless some have one.

    `tags` are the photos', if they have been read already.
    """
    is_distrusted = any(sighting.time == UNREAD for sighting in listing.sightings.values())
    if is_distrusted or any(record.time is not None for record in listing.records):
        return
    paths = [record.source.path for record in listing.records]
    if times := times_in_names(paths):
        listing.set_times(times, "The names")
    elif listing.tracking.files or all(record.source.frame for record in listing.records):
        listing.set_times(_clip_times(listing), "The frames")
    else:
        tags = tags or tags_of_photos(listing, root, cache)
        listing.set_times([tags[p].seconds if p in tags else None for p in paths], "EXIF tags")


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
