"""Identities across cameras: tracks.csv, and the trackers' files again with global numbers."""

import itertools
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from reid.data.clips import short_name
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
