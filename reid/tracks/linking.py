"""Joining pieces of tracks into individuals, by appearance and by motion.

A link's score is how far two pieces' similarity lies above that of strangers, in standard
deviations, plus a bonus from their motion or their track. Pieces that share a frame never join.
"""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch

from reid.neighbours.search import Search
from reid.support.devices import CPU
from reid.tracks.footage import Footage, means_of
from reid.tracks.motion import motion_bonus

# The numbers in these two groups were chosen by hand.
NEAREST_CANDIDATES = 10  # A piece may join this many that look most like it,
FOLLOWING_CANDIDATES = 40  # and this many that begin soonest after it ends.
MAX_STRANGER_PAIRS = 4000  # The similarity of strangers is measured on a sample of this size.
MIN_DEVIATION = 0.02  # Its standard deviation is taken to be at least this.

# Scores, in those standard deviations.
LINK_THRESHOLD = 4.5  # A link must score more than this.
SAME_TRACK_BONUS = 4.5  # For consecutive pieces of one track.
MIN_MOTION_BONUS = 0.1  # A smaller bonus does not make two pieces candidates.

_MAD_TO_DEVIATION = 1.48  # A normal distribution's standard deviation over its median deviation.
_FRAMES_PER_CAMERA = 2**32  # More than any clip has.

Bonuses = dict[int, dict[int, float]]  # piece → each piece that it may join → their bonus


def link(
    features: np.ndarray,
    footage: Footage,
    pieces: np.ndarray,
    search: Search,
    device: torch.device = CPU,
) -> np.ndarray:
    """Each image's individual, or −1 if it is in no piece. `features` is (N, d), `pieces` (N,)."""
    members = footage.rows_by_group(pieces)
    means = means_of(features, members)
    sizes = np.array([len(rows) for rows in members], float)
    _, together = footage.split_by(pieces)
    cannot_link = pieces[np.array(together)]  # (pairs, 2)

    bonuses = _bonuses(footage, members)
    count = min(NEAREST_CANDIDATES + 1, len(means))  # A piece is its own nearest neighbour.
    nearest = search.nearest(torch.from_numpy(_unit(means)).to(device), count).indices
    for a, neighbours in enumerate(nearest[:, 1:].tolist()):
        for b in neighbours:
            bonuses[a].setdefault(b, 0)
            bonuses[b].setdefault(a, 0)

    individuals = _Agglomeration(means, sizes, cannot_link, bonuses).run()
    return np.where(pieces >= 0, individuals[pieces], -1)


class _Link(NamedTuple):
    """A possible link between the groups `a` and `b`. The best sorts first."""

    minus_score: float
    a: int
    b: int
    size: float  # The images in both when it was scored. If either has grown, it is out of date.


class _Agglomeration:
    """Joins groups of pieces, the best link first, for as long as any passes the threshold.

    Each piece starts as a group. It updates `means`, `sizes` and `bonuses` in place.
    """

    def __init__(
        self, means: np.ndarray, sizes: np.ndarray, cannot_link: np.ndarray, bonuses: Bonuses
    ) -> None:
        self.means = means
        self.sizes = sizes
        self.bonuses = bonuses
        self.stranger_median, self.stranger_deviation = _similarity_of_strangers(means, cannot_link)
        self.cannot_link: dict[int, set[int]] = defaultdict(set)
        for a, b in cannot_link.tolist():
            self.cannot_link[a].add(b)
            self.cannot_link[b].add(a)
        self.parents = np.arange(len(means))  # The group that each has joined, or else itself.
        self.heap: list[_Link] = []

    def run(self) -> np.ndarray:
        """Each piece's group, which has the number of one of its pieces."""
        for a in range(len(self.means)):
            self._propose(a, [b for b in self.bonuses[a] if b > a])
        while self.heap:
            best = heapq.heappop(self.heap)
            if self._still_holds(best):
                self._join(best.a, best.b)
                self._propose(best.a, list(self.bonuses[best.a]))
        roots = self.parents
        while (roots[roots] != roots).any():
            roots = roots[roots]
        return roots

    def _propose(self, a: int, candidates: list[int]) -> None:
        """Score the links from `a` to the candidates, and queue those that pass."""
        allowed = [b for b in candidates if b not in self.cannot_link[a]]
        similarities = _unit(self.means[allowed]) @ _unit(self.means[a])
        margins = (similarities - self.stranger_median) / self.stranger_deviation - LINK_THRESHOLD
        for b, margin in zip(allowed, margins.tolist(), strict=True):
            score = margin + self.bonuses[a][b]
            if score > 0:
                heapq.heappush(self.heap, _Link(-score, a, b, self.sizes[a] + self.sizes[b]))

    def _still_holds(self, queued: _Link) -> bool:
        a, b = queued.a, queued.b
        both_exist = self.parents[a] == a and self.parents[b] == b
        unchanged = self.sizes[a] + self.sizes[b] == queued.size
        return both_exist and unchanged and b not in self.cannot_link[a]

    def _join(self, a: int, b: int) -> None:
        """Merge `b` into `a`, which takes over its constraints and its candidates."""
        size = self.sizes[a] + self.sizes[b]
        self.means[a] = (self.sizes[a] * self.means[a] + self.sizes[b] * self.means[b]) / size
        self.sizes[a] = size
        self.parents[b] = a
        for other in self.cannot_link.pop(b, ()):
            self.cannot_link[other].add(a)
            self.cannot_link[a].add(other)
        for other, bonus in self.bonuses.pop(b).items():
            del self.bonuses[other][b]
            if other != a:
                larger = max(bonus, self.bonuses[a].get(other, 0))
                self.bonuses[a][other] = self.bonuses[other][a] = larger


def _similarity_of_strangers(means: np.ndarray, cannot_link: np.ndarray) -> tuple[float, float]:
    """The median and a robust standard deviation, over pairs of pieces that share a frame."""
    stride = math.ceil(len(cannot_link) / MAX_STRANGER_PAIRS)
    a, b = cannot_link[::stride].T
    similarities = np.einsum("ij,ij->i", _unit(means[a]), _unit(means[b]))
    median = np.median(similarities)
    deviation = _MAD_TO_DEVIATION * np.median(abs(similarities - median))
    return median, max(deviation, MIN_DEVIATION)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def _bonuses(footage: Footage, members: list[np.ndarray]) -> Bonuses:
    """The bonuses of pieces that begin where another was heading, or that continue its track."""
    first_rows = np.array([rows[0] for rows in members])
    last_rows = np.array([rows[-1] for rows in members])
    # All clips are laid on one clock, so far apart that no motion leads from one to the next.
    offsets = footage.cameras[first_rows] * _FRAMES_PER_CAMERA
    begins = offsets + footage.spans[first_rows, 0]
    ends = offsets + footage.spans[last_rows, 1]
    earlier, later = _following_pairs(begins, ends)
    for_motion = motion_bonus(
        leaving=footage.motion[last_rows[earlier], 1],
        entering=footage.motion[first_rows[later], 0],
        gaps=begins[later] - ends[earlier],
    )

    bonuses: Bonuses = defaultdict(dict)
    for pair in np.flatnonzero(for_motion > MIN_MOTION_BONUS):
        a, b = int(earlier[pair]), int(later[pair])
        bonuses[a][b] = bonuses[b][a] = float(for_motion[pair])
    # The pieces of a track have consecutive numbers, in the order of time.
    for a in np.flatnonzero(np.diff(footage.tracks[first_rows]) == 0).tolist():
        bonuses[a][a + 1] = bonuses[a + 1][a] = SAME_TRACK_BONUS
    return bonuses


def _following_pairs(begins: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair each piece with those that begin soonest after it ends: (the earlier, the later)."""
    by_beginning = np.argsort(begins, kind="stable")
    first_after = np.searchsorted(begins[by_beginning], ends, "right")
    following = first_after[:, None] + np.arange(FOLLOWING_CANDIDATES)  # (pieces, candidates)
    earlier, column = np.nonzero(following < len(begins))
    return earlier, by_beginning[following[earlier, column]]
