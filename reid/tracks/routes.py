"""What the clock says of two pieces in two cameras: whether both can be one, and how likely.

All is learnt from *anchors*: pairs of pieces in two cameras, each the other's best match.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import bdtrc

from reid.data.records import CLOCK_TOLERANCE
from reid.evidence.time import Timing, learn_timing

# These were chosen by hand.
SURE = 0.01  # Two views overlap if chance would put their anchors at once less often than this.
_SAMPLE = 32  # So many pieces stand for a group's times.


class Views(Enum):
    """How the views of two cameras lie."""

    OVERLAP = "overlap"
    APART = "apart"  # Nobody is in both at once.
    UNKNOWN = "unknown"


def judge_views(at_once: int, anchors: int, by_chance: float) -> Views:
    """From how many of two cameras' anchors were seen at once, and how many chance would give.

    Most cameras do not overlap, so they count as apart unless the anchors speak against that.
    """
    if not at_once:
        return Views.APART
    chance_of_so_many = bdtrc(at_once - 1, anchors, min(1, by_chance / anchors))  # Binomial.
    if chance_of_so_many < SURE:
        return Views.OVERLAP
    return Views.APART if 2 * at_once < anchors else Views.UNKNOWN


class Stays(NamedTuple):
    """Where and when each of P pieces was seen. Its times are NaN if its clip has no clock."""

    cameras: np.ndarray  # (P,) from 0
    begins: np.ndarray  # (P,) in seconds
    ends: np.ndarray

    def gaps(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The seconds between pieces, or minus those that they share. `a` and `b` broadcast."""
        return np.maximum(self.begins[a], self.begins[b]) - np.minimum(self.ends[a], self.ends[b])

    def hand_overs(self, a: np.ndarray, b: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """The earlier piece's end and the later one's beginning, as rows of `moments`."""
        a_is_first = self.begins[a] <= self.begins[b]
        earlier, later = np.where(a_is_first, a, b), np.where(a_is_first, b, a)
        return torch.from_numpy(len(self.begins) + earlier), torch.from_numpy(later)

    def moments(self) -> tuple[torch.Tensor, torch.Tensor]:
        """(2P,) times and cameras: of each piece's beginning, and then of each one's end."""
        times = np.concatenate([self.begins, self.ends])
        return torch.from_numpy(times), torch.from_numpy(np.tile(self.cameras, 2))


@dataclass(frozen=True)
class Routes:
    """Which cameras overlap, and how long the ways between them take."""

    stays: Stays
    apart: np.ndarray  # (cameras, cameras)
    overlapping: list[tuple[int, int]]
    timing: Timing | None  # None where the gaps tell nothing.

    @classmethod
    def learnt(cls, stays: Stays, anchors: np.ndarray) -> "Routes":
        """`anchors` is (pairs, 2), each with its lower camera first."""
        anchors = anchors[np.isfinite(stays.gaps(*anchors.T))]
        apart = ~np.eye(stays.cameras.max() + 1, dtype=bool)
        overlapping = []
        for (one, other), pairs in by_cameras(anchors, stays.cameras):
            views = _views_by(stays, pairs)
            apart[one, other] = apart[other, one] = views is Views.APART
            if views is Views.OVERLAP:
                overlapping.append((one, other))
        left, arrived = stays.hand_overs(*anchors.T)
        both_ways = torch.cat([left, arrived]), torch.cat([arrived, left])
        timing = learn_timing(*stays.moments(), *both_ways)
        return cls(stays, apart, overlapping, timing)

    def nats(self, some: list[int], groups: list[list[int]]) -> np.ndarray:
        """What time says of joining some pieces with each of the groups.

        That is the mean log likelihood ratio of their pairs. A pair within a camera gives 0.
        """
        if self.timing is None:
            return np.zeros(len(groups))
        samples = [pieces[:_SAMPLE] for pieces in groups]
        counts = [len(sample) for sample in samples]
        a, b = np.array(some[:_SAMPLE])[:, None], np.concatenate(samples)
        nats = self.timing.nats(*self.stays.hand_overs(a, b)).numpy()
        nats[self.stays.cameras[a] == self.stays.cameras[b]] = 0
        return np.bincount(np.arange(len(groups)).repeat(counts), nats.mean(0)) / counts

    def forbid(self, some: list[int], others: list[int]) -> bool:
        """Whether joining these two groups of pieces would put somebody in two places at once."""
        a, b = np.array(some)[:, None], np.array(others)
        apart = self.apart[self.stays.cameras[a], self.stays.cameras[b]]
        return bool((apart & (self.stays.gaps(a, b) < -CLOCK_TOLERANCE)).any())


def by_cameras(
    anchors: np.ndarray, cameras: np.ndarray
) -> Iterator[tuple[tuple[int, int], np.ndarray]]:
    """Each two cameras that have anchors, with those. `cameras` has each piece's."""
    of_anchors = cameras[anchors]
    for one, other in np.unique(of_anchors, axis=0).tolist():
        yield (one, other), anchors[(of_anchors == (one, other)).all(1)]


def _views_by(stays: Stays, anchors: np.ndarray) -> Views:
    """Judge two cameras by their anchors. By chance, a piece would match any of the other's."""
    own, theirs = anchors.T
    timed = np.flatnonzero((stays.cameras == stays.cameras[theirs[0]]) & np.isfinite(stays.begins))
    begun = np.searchsorted(np.sort(stays.begins[timed]), stays.ends[own], "right")
    ended = np.searchsorted(np.sort(stays.ends[timed]), stays.begins[own])
    in_view_meanwhile = begun - ended  # For each anchor, how many of the other camera's pieces.
    at_once_by_chance = in_view_meanwhile.sum() / len(timed)
    at_once = int((stays.gaps(own, theirs) <= 0).sum())
    return judge_views(at_once, len(anchors), at_once_by_chance)
