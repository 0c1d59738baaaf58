"""How alike two groups of pieces look, in standard deviations above strangers."""

import math

import numpy as np

from reid.evidence.looks import MAD_TO_DEVIATION
from reid.tracks.routes import by_cameras

# These were chosen by hand.
LINK_THRESHOLD = 4.5  # Looks alone link two groups from so many standard deviations on.
_SAMPLE = 64  # So many pieces of a camera, or its square of pairs, stand for all strangers.
MIN_DEVIATION = 0.02  # Their standard deviation is taken to be at least this.
# Weak features make most strangers about equally unlike, but not the look-alikes among them. So
# scores are never in a smaller unit than this, which is about the least on the clips that we tried.
LEAST_UNIT = 0.08
_PRIOR_PIECES = 8  # A camera with fewer pieces than this is hardly stretched.


class Likeness:
    """The looks of groups of pieces. At first each piece is a group.

    Another light or angle makes all similarities between two cameras smaller, those of strangers
    and of matches alike. So they are stretched until strangers spread as they do in one camera.
    For that, a group keeps the sum of its features in each of its cameras.
    """

    def __init__(
        self, sums: np.ndarray, cameras: np.ndarray, strangers: np.ndarray, anchors: np.ndarray
    ) -> None:
        """`sums` is (pieces, d), and is updated in place. The last two are (pairs, 2) pieces.

        `strangers` share a frame. `anchors` are each other's best matches in two cameras.
        """
        self._sums, self._cameras = sums, cameras
        self._rows = [[piece] for piece in range(len(sums))]  # Each group's rows of `_sums`.
        self._lengths = np.linalg.norm(sums, axis=1).clip(1e-12)
        sample = strangers[:: math.ceil(len(strangers) / _SAMPLE**2)]
        self._median, self._deviation = spread(self._of_pieces(sample))
        self._stretch = np.ones((cameras.max() + 1,) * 2)
        for (one, other), pairs in by_cameras(anchors, cameras):
            self._stretch[one, other] = self._stretch[other, one] = self._stretch_by(pairs)

    def of(self, group: int, others: list[int]) -> np.ndarray:
        """How far the similarity of `group` to each of the others lies above that of strangers."""
        similarities = self._products(group, others) / self._lengths[group] / self._lengths[others]
        return (similarities - self._median) / max(self._deviation, LEAST_UNIT)

    def join(self, group: int, other: int) -> None:
        """Add the other's sums to those of `group`."""
        own = {self._cameras[row]: row for row in self._rows[group]}
        for row in self._rows[other]:
            if self._cameras[row] in own:
                self._sums[own[self._cameras[row]]] += self._sums[row]
            else:
                self._rows[group].append(row)
        self._lengths[group] = max(self._products(group, [group])[0], 1e-24) ** 0.5

    def _products(self, group: int, others: list[int]) -> np.ndarray:
        own, of_others = self._rows[group], [self._rows[other] for other in others]
        theirs = [row for rows in of_others for row in rows]
        stretch = self._stretch[np.ix_(self._cameras[theirs], self._cameras[own])]
        by_row = (stretch * (self._sums[theirs] @ self._sums[own].T)).sum(1)
        owners = np.arange(len(others)).repeat([len(rows) for rows in of_others])
        return np.bincount(owners, by_row, len(others))

    def _of_pieces(self, pairs: np.ndarray) -> np.ndarray:
        a, b = pairs.T
        return np.einsum("ij,ij->i", unit(self._sums[a]), unit(self._sums[b]))

    def _stretch_by(self, anchors: np.ndarray) -> float:
        """For the two cameras of these anchors. Most pairs across the two are strangers."""
        some, others = (self._sample_of(camera) for camera in self._cameras[anchors[0]])
        median, deviation = spread(some @ others.T)
        if np.median(self._of_pieces(anchors)) < median + LINK_THRESHOLD * deviation:
            return 1  # The two seem to share nobody, so stretching would only link look-alikes.
        pieces = min(len(some), len(others))
        return max(1, self._deviation / deviation) ** (pieces / (pieces + _PRIOR_PIECES))

    def _sample_of(self, camera: int) -> np.ndarray:
        pieces = np.flatnonzero(self._cameras == camera)
        return unit(self._sums[pieces[:: math.ceil(len(pieces) / _SAMPLE)]])


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def spread(similarities: np.ndarray) -> tuple[float, float]:
    """The median, and a standard deviation that a few outliers do not move."""
    median = np.median(similarities)
    deviation = MAD_TO_DEVIATION * np.median(abs(similarities - median))
    return median, max(deviation, MIN_DEVIATION)
