"""A piece of a track that is still growing, and cutting it where its subject has just changed."""

from dataclasses import dataclass

import numpy as np

from reid.live.statistics import RunningSum
from reid.tracks.cutting import MIN_WINDOW, WINDOW
from reid.tracks.motion import motion_at

# A cut is made as soon as it can be: `MIN_WINDOW` crops are compared with `WINDOW` before them.
_KEPT = WINDOW + MIN_WINDOW


@dataclass
class Piece:
    """`individual`, `founded` and `cut_from` are rows of `Individuals`."""

    track: int
    first_frame: int
    first_time: float  # In seconds. At a cut, both pieces get the time at which it is made.
    last_time: float
    entering: np.ndarray  # (5,) its motion at the first frame
    whole: RunningSum  # Of all its looks.
    # These three hold its latest crops, oldest first.
    features: np.ndarray
    looks: np.ndarray
    boxes: np.ndarray  # (crops, 5) the frame, left, top, width and height; NaN where not given
    individual: int | None = None  # The latest answer.
    founded: int | None = None  # The individual that it is while it matches no other.
    cut_from: int | None = None  # The individual that its track showed before.
    is_anchor: bool = False  # Whether `Routes` has learnt from it.

    @classmethod
    def of(
        cls, track: int, time: float, features: np.ndarray, looks: np.ndarray, boxes: np.ndarray
    ) -> "Piece":
        whole = RunningSum(looks.sum(0), len(looks))
        first_frame, entering = int(boxes[0, 0]), _motion(boxes)[0]
        return cls(track, first_frame, time, time, entering, whole, features, looks, boxes)

    @property
    def last_frame(self) -> int:
        return int(self.boxes[-1, 0])

    def leaving(self) -> np.ndarray:
        """(5,) its motion at the last frame."""
        return _motion(self.boxes)[1]

    def extend(
        self, time: float, features: np.ndarray, looks: np.ndarray, boxes: np.ndarray
    ) -> None:
        self.last_time = time
        self.whole.add(looks.sum(0), len(looks))
        self.features = np.vstack([self.features, features])[-_KEPT:]
        self.looks = np.vstack([self.looks, looks])[-_KEPT:]
        self.boxes = np.vstack([self.boxes, boxes])[-_KEPT:]
        if self.boxes[0, 0] == self.first_frame:  # Its first velocity is still being measured.
            self.entering = _motion(self.boxes)[0]

    def similarity_across_cut(self) -> float | None:
        """The mean similarity of its last crops and those before, if it has enough of both."""
        before, after = self.features[:-MIN_WINDOW], self.features[-MIN_WINDOW:]
        return float(before.mean(0) @ after.mean(0)) if len(before) >= MIN_WINDOW else None

    def cut(self) -> "Piece":
        """Take its last crops away, and give them as a new piece."""
        before, after = slice(-MIN_WINDOW), slice(-MIN_WINDOW, None)
        crops = self.features[after], self.looks[after], self.boxes[after]
        rest = Piece.of(self.track, self.last_time, *crops)
        rest.cut_from = self.individual
        self.whole.add(-rest.whole.total, -rest.whole.count)
        self.features, self.looks = self.features[before], self.looks[before]
        self.boxes = self.boxes[before]
        return rest


def _motion(boxes: np.ndarray) -> np.ndarray:
    """(2, 5): at the first box and at the last."""
    return motion_at(boxes[None, [0, -1], 0], boxes)[0]
