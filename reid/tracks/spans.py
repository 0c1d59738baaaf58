"""When each image's track was seen, and so which parts of tracks cannot be one individual."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from reid.data.records import Record, Tracking

Pair = tuple[int, int]
ALWAYS = (0, 2**31 - 1)


def spans_of(records: Sequence[Record], tracking: Tracking) -> np.ndarray:
    """(N, 2): the first and the last frame of its track that each image stands for."""
    spans, rows_of = np.tile(ALWAYS, (len(records), 1)), defaultdict(list)
    for row, record in enumerate(records):
        if (record.camera, record.track) in tracking.boxes:
            rows_of[record.camera, record.track].append((tracking.frame_of(record.source), row))
    for track, found in rows_of.items():
        frames, rows = np.array(sorted(found)).T
        seen = tracking.boxes[track][:, 0].astype(int)
        starts = np.append(0, np.searchsorted(seen, (frames[:-1] + frames[1:]) / 2, "right"))
        starts = starts.clip(max=len(seen) - 1)
        spans[rows] = np.stack([seen[starts], seen[np.append(starts[1:], 0) - 1]], 1)
    return spans


def divided(
    tracks: np.ndarray, spans: np.ndarray, together: Iterable[Pair], labels: np.ndarray
) -> tuple[np.ndarray, list[Pair]]:
    """Tracks, divided wherever the label changes; and an image each of parts that meet in time."""
    order = np.lexsort((labels, spans[:, 0], tracks))
    order = order[tracks[order] >= 0]
    fresh = (np.diff(tracks[order], prepend=-1) != 0) | (np.diff(labels[order], prepend=-1) != 0)
    parts = np.full(len(tracks), -1)
    parts[order], firsts = fresh.cumsum() - 1, order[fresh].tolist()
    # A part meets no other while its track is lost.
    starts = np.flatnonzero(fresh | (spans[order, 0] - 1 > spans[np.roll(order, 1), 1]))
    of_track = defaultdict(list)
    for first, last in zip(order[starts], order[np.roll(starts, -1) - 1], strict=True):
        of_track[tracks[first]].append((firsts[parts[first]], spans[first, 0], spans[last, 1]))
    meeting = (
        (one, other)
        for a, b in together
        for one, begins, ends in of_track[tracks[a]]
        for other, low, high in of_track[tracks[b]]
        if low <= ends and begins <= high
    )
    return parts, list(dict.fromkeys(meeting))
