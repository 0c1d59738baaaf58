"""When and where each image of a tracked clip was seen, and which tracks share a frame."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reid.data.records import CLOCK_TOLERANCE, Record, Tracking, codes, track_codes
from reid.tracks.motion import motion_at
from reid.tracks.spans import Pair, divided, spans_of

_FAR_APART = 2**40  # More frames than any camera has.


@dataclass(frozen=True)
class Footage:
    """What the trackers' files say of each of N images. Nothing here comes from a model."""

    cameras: np.ndarray  # (N,)
    tracks: np.ndarray  # (N,) −1 where unknown
    spans: np.ndarray  # (N, 2) the first and the last frame that the image stands for
    motion: np.ndarray  # (N, 2, 5) the box's centre, height and velocity at those two frames
    together: list[Pair]  # For each two tracks that share a frame, the row of one image of each.
    times: np.ndarray  # (N, 2) `spans` in seconds on the shared clock; NaN for a clip without it
    offsets: np.ndarray  # (N,) added to `spans`, these count a camera's frames on through its clips

    @classmethod
    def of(
        cls,
        records: Sequence[Record],
        tracking: Tracking,
        together: list[Pair],
        use_cameras: bool = True,
    ) -> "Footage":
        spans = spans_of(records, tracking)
        rows_of = defaultdict(list)
        for row, record in enumerate(records):
            rows_of[record.track_key].append(row)
        motion = np.ones((len(records), 2, 5))  # Ones stand in where no boxes are known.
        times = np.full((len(records), 2), np.nan)
        for track, rows in rows_of.items():
            if track in tracking.boxes:
                clip, _ = track
                motion[rows] = motion_at(spans[rows], tracking.boxes[track])
                if moments := tracking.moments(clip, spans[rows].ravel().tolist()):
                    times[rows] = np.reshape(moments, (-1, 2))
        cameras = codes([record.camera if use_cameras else "" for record in records])
        offsets = _frame_offsets(records, tracking)
        return cls(cameras, track_codes(list(records)), spans, motion, together, times, offsets)

    def split_by(self, labels: np.ndarray) -> tuple[np.ndarray, list[Pair]]:
        """Each image's piece, and the pieces that share a frame. See `spans.divided`."""
        return divided(self.tracks, self.spans, self.together, labels)

    def rows_by_group(self, groups: np.ndarray) -> list[np.ndarray]:
        """The rows of each group in the order of their frames. Groups count from 0; −1 is none."""
        order = np.lexsort((self.spans[:, 0], groups))
        ends = np.bincount(groups + 1, minlength=1).cumsum()
        _ungrouped, *members = np.split(order, ends[:-1])
        return members


def _frame_offsets(records: Sequence[Record], tracking: Tracking) -> np.ndarray:
    """(N,) lay all clips on one line of frames: a camera's by its clock, and others far apart."""
    clips = [record.track_key[0] for record in records]
    offsets = {clip: at * _FAR_APART for at, clip in enumerate(sorted(set(clips)))}
    timed = [clip for clip in offsets if tracking.moments(clip, [1])]
    latest: dict[str, str] = {}  # camera → its latest clip so far
    for clip in sorted(timed, key=tracking.starts.__getitem__):
        camera = tracking.camera_of(clip)
        if before := latest.get(camera):
            offsets[clip] = offsets[before] + _shift_after(before, clip, tracking)
        latest[camera] = clip
    return np.array([offsets[clip] for clip in clips], np.int64)


def _shift_after(before: str, clip: str, tracking: Tracking) -> int:
    """What to add to the frames of `clip`, so that they count on from those of `before`."""
    times, rate = tracking.times[before], tracking.rates[before]
    pause = tracking.starts[clip] - tracking.starts[before] - times[-1]
    missed = round(pause * rate) - 1
    if missed <= CLOCK_TOLERANCE * rate:
        missed = 0
    unused_numbers = int((tracking.times[clip] < 0).sum())  # A folder's frames may begin at 101.
    return len(times) + missed - unused_numbers


def means_of(features: np.ndarray, members: list[np.ndarray]) -> np.ndarray:
    """(groups, d): each group's mean feature.

    They are not normalised, so the dot product of two is the mean similarity of their images.
    """
    return np.stack([features[rows].mean(0) for rows in members])
