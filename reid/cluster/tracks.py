"""Identities across cameras: tracks.csv, and the trackers' files again with global numbers."""

import itertools
import os
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from reid.data.mot import mot_rows
from reid.data.records import Record, Track, Tracking
from reid.support.files import write_text
from reid.support.sheets import write_csv


def write_tracks(
    out: Path, records: list[Record], numbers: np.ndarray, tracking: Tracking, unused: int
) -> None:
    """A track without a cluster, or without a box that was kept, is an individual of its own."""
    votes: dict[Track, Counter[int]] = defaultdict(Counter)
    for record, number in zip(records, numbers.tolist(), strict=True):
        if record.track:
            votes[record.camera, record.track].update([number] * (number >= 0))
    fresh = itertools.count(max(unused, int(numbers.max()) + 1))
    individual: dict[Track, int] = defaultdict(fresh.__next__)
    for track, counts in sorted(votes.items()):
        individual[track] = counts.most_common(1)[0][0] if counts else next(fresh)
    for camera, file in tracking.files.items():
        lines = []
        for _, (frame, cell, *rest) in mot_rows(file):
            own = int(float(cell.replace(",", ".").replace("−", "-")))
            number = individual[camera, str(own)] if own >= 0 else -1
            lines.append(",".join(c.replace(",", ".") for c in (frame, str(number), *rest)) + "\n")
        write_text(out / "mot" / f"{short_name(camera, tracking)}.txt", "".join(lines))
    rows = sorted((*track, number) for track, number in individual.items())
    write_csv(out / "tracks.csv", ["camera", "track", "individual"], rows)


def short_name(camera: str, tracking: Tracking) -> str:
    """A clip's path below the folder that all the clips share, without a video's ending."""
    if camera not in tracking.files:
        return camera
    home = os.path.commonpath([os.path.dirname(clip) for clip in tracking.files])
    stem = os.path.splitext(camera)[0] if os.path.isfile(camera) else camera
    twins = sum(os.path.splitext(clip)[0] == stem for clip in tracking.files) > 1
    return os.path.relpath(camera if twins else stem, home)


def describe_track(track: Track, tracking: Tracking) -> str:
    """Its clip, its number, and when it was seen."""
    camera, name = track
    words = f"{short_name(camera, tracking)} track {name}".strip()
    if track not in tracking.spans:
        return words
    first, last = tracking.spans[track]
    if rate := tracking.rates.get(camera):
        start, end = (divmod(round((frame - 1) / rate), 60) for frame in (first, last))
        return f"{words}, {start[0]}:{start[1]:02} to {end[0]}:{end[1]:02}"
    return f"{words}, frames {first} to {last}"
