"""When each image's track was seen, and so which pieces of tracks cannot be one individual."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from reid.data.records import Record, Tracking

Pair = tuple[int, int]  # The rows of two images.
ALWAYS = (0, 2**31 - 1)  # The span of an image whose frames are not known.


class _Stretch(NamedTuple):
    """Consecutive frames in which a piece of a track is seen."""

    piece_row: int  # The row of the piece's first image.
    first_frame: int
    last_frame: int

    def overlaps(self, other: "_Stretch") -> bool:
        return other.first_frame <= self.last_frame and self.first_frame <= other.last_frame


def spans_of(records: Sequence[Record], tracking: Tracking) -> np.ndarray:
    """(N, 2): the first and the last frame that each image stands for.

    Only some of a track's boxes become images. Each of its frames goes to the nearest of those.
    """
    images_of = defaultdict(list)  # track → the frame and the row of each of its images
    for row, record in enumerate(records):
        track = record.track_key
        if track in tracking.boxes:
            images_of[track].append((tracking.frame_of(record.source), row))

    spans = np.tile(ALWAYS, (len(records), 1))
    for track, images in images_of.items():
        image_frames, rows = np.array(sorted(images)).T
        track_frames = tracking.boxes[track][:, 0].astype(int)
        last = len(track_frames) - 1
        midpoints = (image_frames[:-1] + image_frames[1:]) / 2
        borders = np.searchsorted(track_frames, midpoints, "right").clip(max=last)
        spans[rows, 0] = track_frames[np.append(0, borders)]
        spans[rows, 1] = track_frames[np.append(borders - 1, last)]
    return spans


def divided(
    tracks: np.ndarray, spans: np.ndarray, together: Iterable[Pair], labels: np.ndarray
) -> tuple[np.ndarray, list[Pair]]:
    """Divide the tracks into pieces wherever the label changes.

    `together` names the tracks that share a frame, by one image of each. This returns each image's
    piece, or −1 if it has no track, and names the pieces that share a frame in the same way.
    """
    order = np.lexsort((labels, spans[:, 0], tracks))  # By track, and within a track by time.
    order = order[tracks[order] >= 0]
    new_track = np.diff(tracks[order], prepend=-1) != 0
    new_label = np.diff(labels[order], prepend=-1) != 0
    new_piece = new_track | new_label
    pieces = np.full(len(tracks), -1)
    pieces[order] = new_piece.cumsum() - 1
    piece_rows = order[new_piece].tolist()

    # A piece meets no other while its track is lost, so a gap in its frames begins a new stretch.
    after_gap = spans[order, 0] - 1 > spans[np.roll(order, 1), 1]
    begins_stretch = new_piece | after_gap
    ends_stretch = np.roll(begins_stretch, -1)
    stretches_of = defaultdict(list)
    for first, last in zip(order[begins_stretch], order[ends_stretch], strict=True):
        stretch = _Stretch(piece_rows[pieces[first]], spans[first, 0], spans[last, 1])
        stretches_of[tracks[first]].append(stretch)

    meetings = []
    for a, b in together:
        for one, other in itertools.product(stretches_of[tracks[a]], stretches_of[tracks[b]]):
            if one.overlaps(other):
                meetings.append((one.piece_row, other.piece_row))
    return pieces, list(dict.fromkeys(meetings))
