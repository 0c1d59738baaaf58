"""How alike two groups of pieces look, in standard deviations above strangers."""

import math

import numpy as np

# These were chosen by hand.
MAX_STRANGER_PAIRS = 4000  # The similarity of strangers is measured on a sample of this size.
MIN_DEVIATION = 0.02  # Its standard deviation is taken to be at least this.
_PRIOR_PIECES = 8  # A camera with fewer pieces than this is hardly stretched.

_MAD_TO_DEVIATION = 1.48  # A normal distribution's standard deviation over its median deviation.


class Likeness:
    """The looks of groups of pieces. At first each piece is a group.

    Another light or angle makes all similarities between two cameras smaller, those of strangers
    and of matches alike. So they are stretched until strangers spread as they do in one camera.
    For that, a group keeps a *view* for each of its cameras: the sum of its features there.
    """

    def __init__(
        self, sums: np.ndarray, cameras: np.ndarray, strangers: np.ndarray, anchors: np.ndarray
    ) -> None:
        """`sums` is (pieces, d), and is updated in place. The last two are (pairs, 2) pieces.

        `strangers` share a frame. Only cameras that `anchors` connect are stretched.
        """
        self._sums, self._cameras = sums, cameras
        self._views = [[piece] for piece in range(len(sums))]  # Each group's rows of `_sums`.
        self._lengths = np.linalg.norm(sums, axis=1).clip(1e-12)
        a, b = strangers[:: math.ceil(len(strangers) / MAX_STRANGER_PAIRS)].T
        self._median, self._deviation = _spread(np.einsum("ij,ij->i", unit(sums[a]), unit(sums[b])))
        self._stretch = np.ones((cameras.max() + 1,) * 2)
        for one, other in np.unique(cameras[anchors], axis=0):
            self._stretch[one, other] = self._stretch[other, one] = self._stretch_of(one, other)

    def of(self, group: int, others: list[int]) -> np.ndarray:
        """How far the similarity of `group` to each of the others lies above that of strangers."""
        similarities = self._products(group, others) / self._lengths[group] / self._lengths[others]
        return (similarities - self._median) / self._deviation

    def join(self, group: int, other: int) -> None:
        """Add the other's views to those of `group`."""
        own = {self._cameras[row]: row for row in self._views[group]}
        for row in self._views[other]:
            if self._cameras[row] in own:
                self._sums[own[self._cameras[row]]] += self._sums[row]
            else:
                self._views[group].append(row)
        self._lengths[group] = max(self._products(group, [group])[0], 1e-24) ** 0.5

    def _products(self, group: int, others: list[int]) -> np.ndarray:
        own, views = self._views[group], [self._views[other] for other in others]
        theirs = [row for rows in views for row in rows]
        stretch = self._stretch[np.ix_(self._cameras[theirs], self._cameras[own])]
        by_view = (stretch * (self._sums[theirs] @ self._sums[own].T)).sum(1)
        owners = np.arange(len(others)).repeat([len(rows) for rows in views])
        return np.bincount(owners, by_view, len(others))

    def _stretch_of(self, one: int, other: int) -> float:
        """Most pairs across two cameras are strangers, and a median is not moved by the rest."""
        some, others = (self._sample_of(camera) for camera in (one, other))
        _, deviation = _spread(some @ others.T)
        pieces = min(len(some), len(others))
        return max(1, self._deviation / deviation) ** (pieces / (pieces + _PRIOR_PIECES))

    def _sample_of(self, camera: int) -> np.ndarray:
        pieces = np.flatnonzero(self._cameras == camera)
        return unit(self._sums[pieces[:: math.ceil(len(pieces) / MAX_STRANGER_PAIRS**0.5)]])


def unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def _spread(similarities: np.ndarray) -> tuple[float, float]:
    """The median, and a standard deviation that a few outliers do not move."""
    median = np.median(similarities)
    deviation = _MAD_TO_DEVIATION * np.median(abs(similarities - median))
    return median, max(deviation, MIN_DEVIATION)
