"""What is kept for each camera: its clock, its statistics, its tracks, and who left it how."""

from dataclasses import dataclass, field

import numpy as np

from reid.live.pieces import Piece
from reid.live.statistics import RunningSum

_STEPS = 31  # The usual time between frames is the median of so many. Chosen by hand.


@dataclass
class Camera:
    number: int  # Its place in `Routes`.
    clock: str  # The kind of time that it is given. See `Frame`.
    moments: RunningSum  # See `standardised`.
    # For each row of `Individuals`, the end of its last piece here.
    last_frames: np.ndarray  # (capacity,) −inf if it was never here
    last_times: np.ndarray  # (capacity,) in seconds, or NaN
    leaving: np.ndarray  # (capacity, 5) its motion then, or NaN
    pieces: list[Piece] = field(default_factory=list)  # Those that may go on.
    time: float | None = None  # Of the latest frame.
    frame: int = 0
    steps: list[float] = field(default_factory=list)  # The latest times between frames.

    @classmethod
    def new(cls, number: int, clock: str, capacity: int) -> "Camera":
        return cls(
            number,
            clock,
            moments=RunningSum(np.zeros(1)),
            last_frames=np.full(capacity, -np.inf),
            last_times=np.full(capacity, np.nan),
            leaving=np.full((capacity, 5), np.nan),
        )

    def advance(self, time: float) -> None:
        """Count the frames up to `time`, with any that were not given. Motion is in frames."""
        if self.time is not None:
            self.steps = [*self.steps, time - self.time][-_STEPS:]
            usual = sorted(self.steps)[(len(self.steps) - 1) // 2]
            self.frame += max(1, round(self.steps[-1] / usual))
        self.time = time

    def latest_times(self) -> np.ndarray:
        """(capacity,) `last_times`, with the pieces that may go on."""
        times = self.last_times.copy()
        for piece in self.pieces:
            if piece.individual is not None:
                times[piece.individual] = piece.last_time
        return times

    def note_end(self, piece: Piece) -> None:
        self.last_frames[piece.individual] = piece.last_frame
        self.last_times[piece.individual] = piece.last_time
        self.leaving[piece.individual] = piece.leaving()

    def forget(self, row: int) -> None:
        """Drop all that refers to a row of `Individuals`."""
        self.last_frames[row] = -np.inf
        self.last_times[row] = self.leaving[row] = np.nan
        self.pieces = [piece for piece in self.pieces if piece.individual != row]
        for piece in self.pieces:
            if piece.founded == row:
                piece.founded = None
            if piece.cut_from == row:
                piece.cut_from = None
