"""What is kept for each camera: its clock, its statistics, its tracks, and who left it how."""

from dataclasses import dataclass, field

import numpy as np

from reid.live.pieces import Piece
from reid.live.statistics import RunningSum

_STEPS = 31  # The usual time between frames is the median of so many. Chosen by hand.


@dataclass
class Camera:
    moments: RunningSum  # See `standardised`.
    # For each row of `Individuals`, the end of its last piece here.
    last_frames: np.ndarray  # (capacity,) −inf if it was never here
    leaving: np.ndarray  # (capacity, 5) its motion then, or NaN
    pieces: list[Piece] = field(default_factory=list)  # Those that may go on.
    time: float | None = None  # Of the latest frame.
    frame: int = 0
    steps: list[float] = field(default_factory=list)  # The latest times between frames.

    @classmethod
    def new(cls, capacity: int) -> "Camera":
        moments = RunningSum(np.zeros(1))
        return cls(moments, np.full(capacity, -np.inf), np.full((capacity, 5), np.nan))

    def advance(self, time: float) -> None:
        """Count the frames up to `time`, with any that were not given. Motion is in frames."""
        if self.time is not None:
            self.steps = [*self.steps, time - self.time][-_STEPS:]
            usual = sorted(self.steps)[(len(self.steps) - 1) // 2]
            self.frame += max(1, round(self.steps[-1] / usual))
        self.time = time

    def note_end(self, piece: Piece) -> None:
        self.last_frames[piece.individual] = piece.last_frame
        self.leaving[piece.individual] = piece.leaving()

    def forget(self, row: int) -> None:
        """Drop all that refers to a row of `Individuals`."""
        self.last_frames[row], self.leaving[row] = -np.inf, np.nan
        self.pieces = [piece for piece in self.pieces if piece.individual != row]
        for piece in self.pieces:
            if piece.founded == row:
                piece.founded = None
            if piece.cut_from == row:
                piece.cut_from = None
