"""The usual times from one camera to another, learnt as they come.

The formulas are those of `reid.evidence.time`. Here an *anchor* is a piece whose looks alone match
an individual that another camera has seen.
"""

from dataclasses import dataclass, field

import numpy as np
import torch

from reid.evidence.time import REACH, gap_bins, likelihood_ratios

_BINS = 2 * REACH + 1


def _no_cameras() -> np.ndarray:
    return np.zeros((0, 0, _BINS), np.float32)


@dataclass
class Routes:
    """Each array is (from camera, to camera, bins of the gap). Cameras count in order of coming.

    The methods take `gaps` (cameras, individuals): the seconds from each individual's last crop in
    each camera to one piece's first. They are NaN for the piece's own camera, and where unseen.
    """

    seen: np.ndarray = field(default_factory=_no_cameras)  # The anchors' gaps.
    by_chance: np.ndarray = field(default_factory=_no_cameras)  # Had they matched just anybody.
    table: np.ndarray = field(default_factory=_no_cameras)  # The log likelihood ratios.

    def add_camera(self) -> None:
        self.seen, self.by_chance, self.table = (
            np.pad(array, [(0, 1), (0, 1), (0, 0)])
            for array in (self.seen, self.by_chance, self.table)
        )

    def learn(self, camera: int, gaps: np.ndarray, individual: int) -> None:
        """Take in an anchor: a piece in `camera` that shows `individual`."""
        is_known = np.isfinite(gaps)
        for origin in np.flatnonzero(is_known[:, individual]):
            bins = _bins(gaps[origin])
            self.seen[origin, camera, bins[individual]] += 1
            anybody = bins[is_known[origin]]
            self.by_chance[origin, camera] += np.bincount(anybody, minlength=_BINS) / len(anybody)
        by_route = (torch.from_numpy(part).flatten(0, 1) for part in (self.seen, self.by_chance))
        self.table = likelihood_ratios(*by_route).log().numpy().reshape(self.seen.shape)

    def nats(self, camera: int, gaps: np.ndarray) -> np.ndarray:
        """(individuals,) the log likelihood ratios, summed over the cameras that have seen each."""
        origins, individuals = np.nonzero(np.isfinite(gaps))
        nats = self.table[origins, camera, _bins(gaps[origins, individuals])]
        return np.bincount(individuals, nats, gaps.shape[1])


def _bins(seconds: np.ndarray) -> np.ndarray:
    return gap_bins(torch.from_numpy(seconds)).numpy()
