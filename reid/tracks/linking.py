"""Linking pieces of tracks into individuals: which pairs are tried, and with what bonus."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch

from reid.evidence.looks import SURE_DEPTH, sure_pairs
from reid.neighbours.search import Neighbours, Search
from reid.support.devices import CPU
from reid.tracks.footage import Footage
from reid.tracks.joining import Bonuses, Joining
from reid.tracks.likeness import Likeness, unit
from reid.tracks.motion import motion_bonus
from reid.tracks.routes import Routes, Stays

# All the numbers in this file were chosen by hand.
NEAREST_CANDIDATES = 10  # A piece may join this many that look most like it,
FOLLOWING_CANDIDATES = 40  # and this many that begin soonest after it ends.

# These are in the unit of `reid.tracks.joining`.
SAME_TRACK_BONUS = 4.5  # For consecutive pieces of one track.
MIN_MOTION_BONUS = 0.1  # A smaller bonus does not make two pieces candidates.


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

    likeness = Likeness(sums, stays.cameras, strangers, anchors)
    sizes = np.array([len(rows) for rows in members], float)
    individuals = Joining(sizes, likeness, bonuses, strangers, routes).run()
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
    return pairs[values > MIN_MOTION_BONUS], values[values > MIN_MOTION_BONUS]


def _for_tracks(tracks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pieces of a track have consecutive numbers, in the order of time."""
    earlier = np.flatnonzero(np.diff(tracks) == 0)
    return np.stack([earlier, earlier + 1], 1), np.full(len(earlier), SAME_TRACK_BONUS)


def _following_pairs(begins: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """(pairs, 2): each piece, and one of those that begin soonest after it ends."""
    by_beginning = np.argsort(begins, kind="stable")
    first_after = np.searchsorted(begins[by_beginning], ends, "right")
    following = first_after[:, None] + np.arange(FOLLOWING_CANDIDATES)  # (pieces, candidates)
    earlier, column = np.nonzero(following < len(by_beginning))
    return np.stack([earlier, by_beginning[following[earlier, column]]], 1)
