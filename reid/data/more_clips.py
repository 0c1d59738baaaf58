"""Reading a tracker's clips from earlier folders together with a dataset's own."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

from reid.data.cameras import ClipFolder
from reid.data.mot import read_mot
from reid.data.records import DatasetConfig, Listing, Tracking
from reid.support.errors import UserError, require

# The fields of `Tracking` whose keys are clips, and those whose keys are tracks.
_BY_CLIP = ("files", "rates", "times", "shifts", "footage", "scales")
_BY_TRACK = ("spans", "boxes")


def add_clips(listing: Listing, config: DatasetConfig) -> ClipFolder:
    """Add those clips of `config` that the listing lacks. The listing's own keep their names."""
    root, tracking = Path(config.root), listing.tracking
    try:
        mot = Path(config.mot) if config.mot else None
        more = read_mot(root, mot, config.stride, config.min_score, config)
        require(
            more.tracking.corners == tracking.corners,
            "Some trackers' files give corners, and others sizes. Write all files alike.",
        )
    except UserError as error:
        listing.warn(f"The earlier clips of {root} are not read again.", str(error))
        return ClipFolder(root, config, [])

    present = set(tracking.footage.values())
    clips = [clip for clip, footage in more.tracking.footage.items() if footage not in present]
    names = dict(tracking.short_names)
    for clip in clips:
        names[clip] = _free_name(clip, more.tracking.short_names[clip], names.values())
    _extend(tracking, more.tracking, set(clips))
    tracking.short_names = names
    listing.records += [record for record in more.records if record.clip in clips]
    if clips:
        listing.notes.append(f"Read {len(clips):,} earlier clip(s) again, from {root}.")
    if clips and isinstance(config.clips, str) and not Path(config.clips).is_file():
        listing.warn(
            f"{config.clips}, which gave the cameras and starts of {root}, is gone.",
            "Put it back, or have their rows in the list that you give as dataset.clips.",
        )
        config = dataclasses.replace(config, clips=None)
    return ClipFolder(root, config, clips)


def _free_name(clip: str, name: str, taken: Collection[str]) -> str:
    """A name that is taken gets the folders above it. Some disks do not tell case apart."""
    folded = {other.casefold() for other in taken}
    for folder in reversed(Path(clip).parts[1 : -len(Path(name).parts)]):
        if name.casefold() not in folded:
            break
        name = str(Path(folder, name))
    return name


def _extend(tracking: Tracking, more: Tracking, clips: set[str]) -> None:
    for name in _BY_CLIP:
        by_clip = getattr(more, name)
        getattr(tracking, name).update({c: value for c, value in by_clip.items() if c in clips})
    for name in _BY_TRACK:
        by_track = getattr(more, name)
        getattr(tracking, name).update({t: value for t, value in by_track.items() if t[0] in clips})
    tracking.together |= {(one, other) for one, other in more.together if one[0] in clips}
    tracking.frames |= more.frames
