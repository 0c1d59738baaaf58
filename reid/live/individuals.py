"""The individuals that a gallery knows, in a table whose size is fixed."""

from dataclasses import dataclass

import numpy as np

from reid.live.pieces import Piece
from reid.live.statistics import RunningSum
from reid.tracks.likeness import unit


@dataclass
class Individuals:
    """A row holds the pieces that have ended. Those that go on may yet change their individual."""

    numbers: np.ndarray  # (capacity,) 0 in a row that was never used; such rows come last
    looks: np.ndarray  # (capacity, d) the direction of the sum of its looks
    lengths: np.ndarray  # (capacity,) the length of that sum
    counts: np.ndarray  # (capacity,) the crops in that sum
    last_seen: np.ndarray  # (capacity,) in frames, counted over all cameras

    @classmethod
    def none(cls, capacity: int, width: int) -> "Individuals":
        return cls(
            numbers=np.zeros(capacity, np.int64),
            looks=np.zeros((capacity, width), np.float32),
            lengths=np.zeros(capacity, np.float32),
            counts=np.zeros(capacity),
            last_seen=np.zeros(capacity, np.int64),
        )

    def take_in(self, piece: Piece) -> None:
        """Add a piece that has ended to its individual."""
        row = piece.individual
        whole = self._with([piece])[row]
        self.looks[row], self.lengths[row] = unit(whole.total), np.linalg.norm(whole.total)
        self.counts[row] = whole.count

    def compare(self, looks: np.ndarray, going_on: list[Piece]) -> tuple[np.ndarray, np.ndarray]:
        """The similarities (looks, rows in use), and the crops that each row stands for.

        The pieces that are `going_on` count for their individuals.
        """
        used = np.count_nonzero(self.numbers)
        similarities, counts = (self.looks[:used] @ looks.T).T, self.counts[:used].copy()
        for row, whole in self._with(going_on).items():
            similarities[:, row], counts[row] = looks @ unit(whole.total), whole.count
        return similarities, counts

    def found(self, going_on: list[Piece]) -> int:
        """The row of a new individual. In a full table, it replaces the one unseen for longest."""
        is_free = self.counts == 0
        for piece in going_on:
            is_free[[row for row in (piece.individual, piece.founded) if row is not None]] = False
        row = int(is_free.argmax() if is_free.any() else self.last_seen.argmin())
        self.numbers[row] = self.numbers.max() + 1
        self.looks[row] = self.lengths[row] = self.counts[row] = 0
        return row

    def _with(self, pieces: list[Piece]) -> dict[int | None, RunningSum]:
        """The sums of these pieces' individuals, with the pieces added."""
        sums = {
            row: RunningSum(self.looks[row] * self.lengths[row], float(self.counts[row]))
            for row in {piece.individual for piece in pieces}
        }
        for piece in pieces:
            sums[piece.individual].add(piece.whole.total, piece.whole.count)
        return sums
