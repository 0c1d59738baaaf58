"""Some boxes of tracked clips, and what the clips themselves say of how alike strangers are."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reid.data.records import Record, Tracking, codes, track_codes
from reid.tracks.spans import Pair, divided, spans_of

_SMOOTHING = 8  # Boxes at a track's end that give its pace.


@dataclass(frozen=True)
class Footage:
    """One row for each image. All of it is from the trackers' files, and none from a model."""

    cameras: np.ndarray
    tracks: np.ndarray  # −1 where unknown
    spans: np.ndarray  # (N, 2) the first and the last frame that it stands for
    motion: np.ndarray  # (N, 2, 5) at those frames: the centre's x and y, the height, and the pace
    together: list[Pair]  # An image each of two tracks that share a frame.

    @classmethod
    def of(cls, records: Sequence[Record], tracking: Tracking, together: list[Pair]) -> "Footage":
        spans, motion, rows_of = (
            spans_of(records, tracking),
            np.ones((len(records), 2, 5)),
            defaultdict(list),
        )
        for row, record in enumerate(records):
            rows_of[record.camera, record.track].append(row)
        for track in rows_of.keys() & tracking.boxes.keys():
            frames, boxes = tracking.boxes[track][:, 0], tracking.boxes[track][:, 1:]
            centres = boxes[:, :2] + boxes[:, 2:] / 2
            at = np.searchsorted(frames, spans[rows_of[track]])
            inner = (at + np.array([_SMOOTHING, -_SMOOTHING])).clip(0, len(frames) - 1)
            took = (frames[inner] - frames[at])[..., None]
            pace = (centres[inner] - centres[at]) / np.where(took == 0, 1, took)
            motion[rows_of[track]] = np.concatenate([centres[at], boxes[at, 3:], pace], 2)
        return cls(
            codes([r.camera for r in records]), track_codes(list(records)), spans, motion, together
        )

    def divided_by(self, labels: np.ndarray) -> tuple[np.ndarray, list[Pair]]:
        return divided(self.tracks, self.spans, self.together, labels)

    def in_time(self, groups: np.ndarray) -> list[np.ndarray]:
        """The rows of each group in the order of their frames. Groups count from 0; −1 is none."""
        order = np.lexsort((self.spans[:, 0], groups))
        return np.split(order, np.bincount(groups + 1, minlength=1).cumsum())[1:-1]


def means_of(features: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """The product of two is the mean similarity of their images, however many those are."""
    return np.stack([features[rows].mean(0) for rows in members])
