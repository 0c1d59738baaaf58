"""Joining pieces of tracks into individuals, by one sum of evidence.

A link's score is how far two pieces' similarity lies above that of strangers, in standard
deviations, plus a bonus: within a camera from their motion or their track, and across cameras from
the time between them. Pieces never join if they share a frame, or were in two places at once.
"""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch

from reid.evidence.looks import SURE_DEPTH, sure_pairs
from reid.neighbours.search import Neighbours, Search
from reid.support.devices import CPU
from reid.tracks.footage import CLOCK_TOLERANCE, Footage
from reid.tracks.likeness import Likeness, unit
from reid.tracks.motion import motion_bonus
from reid.tracks.routes import Routes, Stays

# All the numbers in this file were chosen by hand.
NEAREST_CANDIDATES = 10  # A piece may join this many that look most like it,
FOLLOWING_CANDIDATES = 40  # and this many that begin soonest after it ends.

# Scores, in standard deviations of the similarity of strangers.
LINK_THRESHOLD = 4.5  # A link must score more than this.
SAME_TRACK_BONUS = 4.5  # For consecutive pieces of one track.
NAT_BONUS = 1.0  # For a gap that is e times likelier within one individual than between two.
MIN_BONUS = 0.1  # A smaller bonus does not make two pieces candidates.

Bonuses = dict[int, dict[int, float]]  # piece → each piece that it may join → their bonus


class Linked(NamedTuple):
    individuals: np.ndarray  # (N,) each image's, or −1 if it is in no piece
    overlapping: list[tuple[int, int]]  # The cameras whose views were found to overlap.


def link(
    features: np.ndarray,
    footage: Footage,
    pieces: np.ndarray,
    search: Search,
    device: torch.device = CPU,
) -> Linked:
    """`features` is (N, d), and `pieces` (N,)."""
    members = footage.rows_by_group(pieces)
    sums = np.stack([features[rows].sum(0) for rows in members])
    first_rows, last_rows = np.array([(rows[0], rows[-1]) for rows in members]).T
    stays = Stays(
        footage.cameras[first_rows], footage.times[first_rows, 0], footage.times[last_rows, 1]
    )
    _, together = footage.split_by(pieces)
    strangers = pieces[np.array(together)]  # (pairs, 2)

    alike, anchors = _look_alikes(torch.from_numpy(unit(sums)).to(device), stays.cameras, search)
    routes = Routes.learnt(stays, anchors)
    bonuses: Bonuses = defaultdict(dict)
    _add(bonuses, alike, np.zeros(len(alike)))
    _add(bonuses, *_for_motion(footage, first_rows, last_rows))
    _add(bonuses, *_for_tracks(footage.tracks[first_rows]))
    _add(bonuses, *_for_time(routes, alike))

    likeness = Likeness(sums, stays.cameras, strangers, anchors)
    individuals = _Agglomeration(len(sums), likeness, bonuses, strangers, routes).run()
    return Linked(np.where(pieces >= 0, individuals[pieces], -1), routes.overlapping)


def _look_alikes(
    looks: torch.Tensor, cameras: np.ndarray, search: Search
) -> tuple[np.ndarray, np.ndarray]:
    """Two (pairs, 2): the pieces that look most alike, and the anchors of `reid.tracks.routes`."""
    count = min(NEAREST_CANDIDATES + 1, len(looks))  # A piece is its own nearest neighbour.
    alike = _pairs_in(search.nearest(looks, count))
    other_cameras = len(np.unique(cameras)) - 1
    if not other_cameras:
        return alike, alike[:0]
    across = search.across(looks, torch.from_numpy(cameras).to(looks.device), count - 1)
    depth = min(other_cameras, SURE_DEPTH)  # Each of the other cameras may hold a match.
    anchors = sure_pairs(across, depth).T.cpu().numpy()
    lower_first = cameras[anchors[:, 0]] < cameras[anchors[:, 1]]
    return np.concatenate([alike, _pairs_in(across)]), anchors[lower_first]


def _pairs_in(lists: Neighbours) -> np.ndarray:
    indices = lists.indices.cpu().numpy()
    own, places = np.nonzero((indices >= 0) & (indices != np.arange(len(indices))[:, None]))
    return np.stack([own, indices[own, places]], 1)


def _add(bonuses: Bonuses, pairs: np.ndarray, values: np.ndarray) -> None:
    """Make these pairs candidates. Each keeps the largest bonus that it is given."""
    for (a, b), value in zip(pairs.tolist(), values.tolist(), strict=True):
        bonuses[a][b] = bonuses[b][a] = max(value, bonuses[a].get(b, 0))


def _for_motion(
    footage: Footage, first_rows: np.ndarray, last_rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs of which one begins where the other was heading, and their bonuses."""
    begins = footage.offsets[first_rows] + footage.spans[first_rows, 0]
    ends = footage.offsets[last_rows] + footage.spans[last_rows, 1]
    pairs = _following_pairs(begins, ends)
    earlier, later = pairs.T
    values = motion_bonus(
        leaving=footage.motion[last_rows[earlier], 1],
        entering=footage.motion[first_rows[later], 0],
        gaps=begins[later] - ends[earlier],
    )
    return pairs[values > MIN_BONUS], values[values > MIN_BONUS]


def _for_tracks(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pieces of a track have consecutive numbers, in the order of time."""
    earlier = np.flatnonzero(np.diff(tracks) == 0)
    return np.stack([earlier, earlier + 1], 1), np.full(len(earlier), SAME_TRACK_BONUS)


def _for_time(routes: Routes, alike: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pairs in two cameras whose gap is a usual one for that way, and their bonuses."""
    cameras, begins, ends = routes.stays
    pairs = np.concatenate([alike, _following_pairs(begins, ends - CLOCK_TOLERANCE)])
    pairs = pairs[cameras[pairs[:, 0]] != cameras[pairs[:, 1]]]
    values = NAT_BONUS * routes.nats(*pairs.T)
    return pairs[values > MIN_BONUS], values[values > MIN_BONUS]


def _following_pairs(begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(pairs, 2): each piece, and one of those that begin soonest after it ends. NaN has none."""
    by_beginning = np.argsort(begins, kind="stable")[: np.isfinite(begins).sum()]
    first_after = np.searchsorted(begins[by_beginning], ends, "right")
    following = first_after[:, None] + np.arange(FOLLOWING_CANDIDATES)  # (pieces, candidates)
    earlier, column = np.nonzero(following < len(by_beginning))
    return np.stack([earlier, by_beginning[following[earlier, column]]], 1)


class _Link(NamedTuple):
    """A possible link between the groups `a` and `b`. The best sorts first."""

    minus_score: float
    a: int
    b: int
    size: int  # The pieces in both when it was scored. If either has grown, it is out of date.


class _Agglomeration:
    """Joins groups of pieces, the best link first, for as long as any passes the threshold.

    Each piece starts as a group. It updates `likeness` and `bonuses` in place.
    """

    def __init__(
        self,
        count: int,
        likeness: Likeness,
        bonuses: Bonuses,
        strangers: np.ndarray,
        routes: Routes,
    ) -> None:
        self.count, self.likeness, self.bonuses, self.routes = count, likeness, bonuses, routes
        self.members = {piece: [piece] for piece in range(count)}  # Of the groups that are left.
        self.cannot_link: dict[int, set[int]] = defaultdict(set)
        for a, b in strangers.tolist():
            self._keep_apart(a, b)
        self.heap: list[_Link] = []

    def run(self) -> np.ndarray:
        """Each piece's group, which has the number of one of its pieces."""
        for a in range(self.count):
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
        groups = np.empty(self.count, np.int64)
        for group, members in self.members.items():
            groups[members] = group
        return groups

    def _propose(self, a: int, candidates: list[int]) -> None:
        """Score the links from `a` to the candidates, and queue those that pass."""
        allowed = [b for b in candidates if b not in self.cannot_link[a]]
        if not allowed:
            return
        for b, looks in zip(allowed, self.likeness.of(a, allowed).tolist(), strict=True):
            margin = looks + self.bonuses[a][b] - LINK_THRESHOLD
            if margin > 0:
                heapq.heappush(self.heap, _Link(-margin, a, b, self._size(a, b)))

    def _size(self, a: int, b: int) -> int:
        return len(self.members[a]) + len(self.members[b])

    def _still_holds(self, queued: _Link) -> bool:
        _, a, b, size = queued
        both_exist = a in self.members and b in self.members
        return both_exist and self._size(a, b) == size and b not in self.cannot_link[a]

    def _keep_apart(self, a: int, b: int) -> None:
        self.cannot_link[a].add(b)
        self.cannot_link[b].add(a)

    def _join(self, a: int, b: int) -> None:
        """Merge `b` into `a`, which takes over its constraints and its candidates."""
        self.likeness.join(a, b)
        self.members[a] += self.members.pop(b)
        for other in self.cannot_link.pop(b, ()):
            self._keep_apart(a, other)
        for other, bonus in self.bonuses.pop(b).items():
            del self.bonuses[other][b]
            if other != a:
                larger = max(bonus, self.bonuses[a].get(other, 0))
                self.bonuses[a][other] = self.bonuses[other][a] = larger
