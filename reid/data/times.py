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

# A clip whose start is not known gets its own multiple of this: 11 days, or 11 hours of frames.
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
    tracking = listing.tracking
    paths = [record.source.path for record in listing.records]
    if not tracking.starts and (times := times_in_names(paths)):
        listing.set_times(times, "The names")
    elif (
        tracking.files or tracking.starts or all(record.source.frame for record in listing.records)
    ):
        _time_by_frames(listing)
    else:
        tags = tags or tags_of_photos(listing, root, cache)
        listing.set_times([tags[p].seconds if p in tags else None for p in paths], "EXIF tags")


def _time_by_frames(listing: Listing) -> None:
    """Say which images get a date, and which only a time within their clip."""
    tracking, total = listing.tracking, len(listing.records)
    pairs = zip(listing.records, _clip_times(listing), strict=True)
    listing.records = [record._replace(time=time) for record, time in pairs]
    on_the_clock = {clip for clip in tracking.starts if tracking.moments(clip, [1])}
    timed = [record for record in listing.records if record.time is not None]
    dated = sum(record.clip in on_the_clock for record in timed)
    if dated:
        listing.notes.append(f"The clips' starts give the date of {dated:,} of {total:,} images.")
    if undated := len(timed) - dated:
        listing.notes.append(f"{undated:,} of {total:,} images have a time only within their clip.")


def _clip_times(listing: Listing) -> list[float | None]:
    """Seconds on the clock that the clips share, or else from a start that is far from all others.

    If no clip is on that clock, and some clip does not say how long frames last, all count frames.
    """
    tracking, records = listing.tracking, listing.records
    clips = [record.clip or record.source.path for record in records]
    frames_in: dict[str, list[int]] = {}
    for clip, record in zip(clips, records, strict=True):
        if record.clip or record.source.frame:  # A photo beside the clips has no frame.
            frames_in.setdefault(clip, []).append(tracking.frame_of(record.source))
    seconds = {clip: _seconds(clip, frames, tracking) for clip, frames in frames_in.items()}
    in_seconds = all(seconds.values()) or any(seconds.get(clip) for clip in tracking.starts)
    times = {}
    for clip, frames in frames_in.items():
        is_on_the_clock = in_seconds and clip in tracking.starts
        start = tracking.starts[clip] if is_on_the_clock else _start(clip, tracking)
        times[clip] = iter([start + time for time in (seconds[clip] if in_seconds else frames)])
    return [next(times[clip], None) if clip in times else None for clip in clips]


def _seconds(clip: str, frames: list[int], tracking: Tracking) -> list[float]:
    """When these frames are shown, or nothing if that is not known."""
    if clip in tracking.files or clip in tracking.starts:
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
