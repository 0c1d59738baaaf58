"""Joining groups of pieces by one sum of evidence, the best link first.

The sum is in standard deviations of the similarity of strangers. It has how alike two groups look,
and their bonus for motion or a shared track. Against it stands the *crowd*: the more individuals
there are, the likelier it is that two look alike. A usual time between two cameras narrows the
crowd down, and an unusual one counts against the link.
"""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from reid.tracks.likeness import LINK_THRESHOLD, Likeness
from reid.tracks.routes import Routes

# These were chosen by hand.
SMALL_CROWD = 100  # LINK_THRESHOLD is for up to so many individuals.
NAT = 1.5  # What it is worth that a link is e times likelier.
_SETTLED = 0.1  # Joining goes on for as long as it shrinks the crowd by this many nats.

Bonuses = dict[int, dict[int, float]]  # piece → each piece that it may join → their bonus


def crowd_nats(sizes: np.ndarray) -> float:
    """The logarithm of how many small crowds these groups make. Fragments count for little."""
    return max(0, float(entr(sizes / sizes.sum()).sum()) - math.log(SMALL_CROWD))


def margins(looks: np.ndarray, bonuses: np.ndarray, rivals: np.ndarray | float) -> np.ndarray:
    """By how much links pass. `rivals` is the crowd in nats, less what time has told.

    Whoever goes on from the very place, or in the same track, is not just one of the crowd.
    """
    left_to_looks = (1 - bonuses / LINK_THRESHOLD).clip(0)
    return looks + bonuses - NAT * np.maximum(rivals, 0) * left_to_looks - LINK_THRESHOLD


class _Link(NamedTuple):
    """A possible link between the groups `a` and `b`. The best sorts first."""

    minus_margin: float
    a: int
    b: int
    size: float  # The images in both when it was scored. If either has grown, it is out of date.


class Joining:
    """Each piece starts as a group. It updates `sizes`, `likeness` and `bonuses` in place."""

    def __init__(
        self,
        sizes: np.ndarray,
        likeness: Likeness,
        bonuses: Bonuses,
        strangers: np.ndarray,
        routes: Routes,
    ) -> None:
        self.sizes, self.likeness, self.bonuses, self.routes = sizes, likeness, bonuses, routes
        self.members = {piece: [piece] for piece in range(len(sizes))}  # The groups that are left.
        self.cannot_link: dict[int, set[int]] = defaultdict(set)
        for a, b in strangers.tolist():
            self._keep_apart(a, b)
        self.crowd = math.inf
        self.heap: list[_Link] = []

    def run(self) -> np.ndarray:
        """Each piece's group, which has the number of one of its pieces.

        The crowd is counted from the groups so far. Joining shrinks it, which lets more links pass.
        """
        while (crowd := crowd_nats(self.sizes[list(self.members)])) < self.crowd - _SETTLED:
            self.crowd = crowd
            self._join_all_that_pass()
        groups = np.empty(len(self.sizes), np.int64)
        for group, members in self.members.items():
            groups[members] = group
        return groups

    def _join_all_that_pass(self) -> None:
        for a in self.members:
            self._propose(a, [b for b in self.bonuses[a] if b > a])
        while self.heap:
            _, a, b, _ = best = heapq.heappop(self.heap)
            if not self._still_holds(best):
                continue
            if self.routes.forbid(self.members[a], self.members[b]):
                self._keep_apart(a, b)
            else:
                self._join(a, b)
                self._propose(a, list(self.bonuses[a]))

    def _propose(self, a: int, candidates: list[int]) -> None:
        """Score the links from `a` to the candidates, and queue those that pass."""
        allowed = [b for b in candidates if b not in self.cannot_link[a]]
        if not allowed:
            return
        bonuses = np.array([self.bonuses[a][b] for b in allowed])
        time = self.routes.nats(self.members[a], [self.members[b] for b in allowed])
        passing_by = margins(self.likeness.of(a, allowed), bonuses, self.crowd - time)
        for b, margin in zip(allowed, passing_by.tolist(), strict=True):
            if margin > 0:
                heapq.heappush(self.heap, _Link(-margin, a, b, self.sizes[a] + self.sizes[b]))

    def _still_holds(self, queued: _Link) -> bool:
        _, a, b, size = queued
        both_exist = a in self.members and b in self.members
        return both_exist and self.sizes[a] + self.sizes[b] == size and b not in self.cannot_link[a]

    def _keep_apart(self, a: int, b: int) -> None:
        self.cannot_link[a].add(b)
        self.cannot_link[b].add(a)

    def _join(self, a: int, b: int) -> None:
        """Merge `b` into `a`, which takes over its constraints and its candidates."""
        self.likeness.join(a, b)
        self.sizes[a] += self.sizes[b]
        self.members[a] += self.members.pop(b)
        for other in self.cannot_link.pop(b, ()):
            self._keep_apart(a, other)
        for other, bonus in self.bonuses.pop(b).items():
            del self.bonuses[other][b]
            if other != a:
                larger = max(bonus, self.bonuses[a].get(other, 0))
                self.bonuses[a][other] = self.bonuses[other][a] = larger
