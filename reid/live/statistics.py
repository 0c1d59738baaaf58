"""What recent frames say of the footage: the usual crop, and how alike strangers are."""

from dataclasses import dataclass, field

import numpy as np
import torch

from reid.graph.enrich import COLOUR_DAMPING, FEATURE_DAMPING, PRIOR_IMAGES, scales
from reid.tracks.cutting import CUT_LEVEL, MAX_STRANGER_PAIRS
from reid.tracks.likeness import LEAST_UNIT, spread, unit

# A running mean stands for at most so many crops, so it follows the light. Chosen by hand.
MEMORY = 500


@dataclass
class RunningSum:
    """A sum of rows in which older ones fade, once there are more than `MEMORY`."""

    total: np.ndarray
    count: float = 0

    def add(self, total: np.ndarray, count: float) -> None:
        kept = min(1, MEMORY / (self.count + count))
        self.total = (self.total + total) * kept
        self.count = (self.count + count) * kept

    @property
    def mean(self) -> np.ndarray:
        return self.total / self.count


def standardised(
    features: np.ndarray, colours: np.ndarray, own: RunningSum, overall: RunningSum
) -> tuple[np.ndarray, np.ndarray]:
    """One frame's features and colours as `reid.graph.enrich` would standardise them.

    The sums of their camera and of all cameras take the frame in. Each is (2, d + colour's d): the
    values and their squares.
    """
    rows = np.hstack([features, colours], dtype=float)
    for sums in (own, overall):
        sums.add(np.stack([rows.sum(0), np.square(rows).sum(0)]), len(rows))
    trust = own.count / (own.count + PRIOR_IMAGES)
    means, squares = trust * own.mean + (1 - trust) * overall.mean
    # A first crop is its own mean. In float32 that leaves 0, and no rounding error to scale up.
    centred = rows.astype(np.float32) - means.astype(np.float32)
    variances = torch.from_numpy((squares - means**2).clip(0))

    def part(columns: slice, damping: float) -> np.ndarray:
        factors = scales(variances[columns], damping).numpy()
        return unit((centred[:, columns] * factors).astype(np.float32))

    width = features.shape[1]
    return part(slice(width), FEATURE_DAMPING), part(slice(width, None), COLOUR_DAMPING)


def _no_values() -> np.ndarray:
    return np.empty(0, np.float32)


@dataclass
class Similarities:
    """The latest similarities whose meaning is known. Crops of one frame show strangers."""

    strangers_by_feature: np.ndarray = field(default_factory=_no_values)
    strangers_by_look: np.ndarray = field(default_factory=_no_values)  # Colour is in a look.
    within_tracks: np.ndarray = field(default_factory=_no_values)  # Across possible cuts.

    def add(self, features: np.ndarray, looks: np.ndarray, within_tracks: list[float]) -> None:
        """Take in one frame."""
        pairs = np.triu_indices(len(features), 1)
        by_feature, by_look = (features @ features.T)[pairs], (looks @ looks.T)[pairs]
        self.strangers_by_feature = _latest(self.strangers_by_feature, by_feature)
        self.strangers_by_look = _latest(self.strangers_by_look, by_look)
        self.within_tracks = _latest(self.within_tracks, np.array(within_tracks, np.float32))

    @property
    def knows_strangers(self) -> bool:
        return len(self.strangers_by_look) > 0

    def cut_threshold(self) -> float:
        """A track is cut where its similarity falls below this."""
        if not self.knows_strangers or not len(self.within_tracks):
            return -np.inf
        strangers = np.median(self.strangers_by_feature)
        return float(strangers + CUT_LEVEL * (np.median(self.within_tracks) - strangers))

    def deviations_above_strangers(self, similarities: np.ndarray) -> np.ndarray:
        median, deviation = spread(self.strangers_by_look)
        # A few individuals lie opposite each other around their own mean, but a newcomer does not.
        level = max(median, 0)
        return (similarities - level) / max(deviation, LEAST_UNIT)


def _latest(earlier: np.ndarray, more: np.ndarray) -> np.ndarray:
    return np.concatenate([earlier, more])[-MAX_STRANGER_PAIRS:]
