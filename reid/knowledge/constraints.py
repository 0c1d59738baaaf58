"""What is known of who is who, from tracks, names and answers, as one type."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid.neighbours.sparse import members_of, renumber

Pair = tuple[int, int]
_STAND_INS = 16  # For a long track that fell apart, so many images differ from another's.


@dataclass(frozen=True)
class Constraints:
    """A unit is a set of images that are known to show one individual. Most hold one image."""

    units: Tensor  # (N,) each image's unit, from 0
    apart: Tensor  # (pairs, 2) units that are known to differ
    marks: Tensor  # (2, units) names, then earlier numbers. Two of a kind differ; −1 is none.
    vouched: Tensor  # (units,) whether it has a mark or a "same". Such a unit is no outlier.

    def named(self) -> Tensor:
        """(N,) whether an image's unit has a name."""
        return (self.marks[0] >= 0)[self.units]

    def settled_by_people(self) -> int:
        """The number of such images. An earlier catalogue's groups are only a model's guess."""
        names, earlier = self.marks
        return int((self.vouched & ((names >= 0) | (earlier < 0)))[self.units].sum())

    def differ(self, a: Tensor, b: Tensor) -> Tensor:
        """Whether images are known to differ, for two tensors of images that broadcast."""
        a, b, count = self.units[a], self.units[b], len(self.vouched)
        listed = torch.cat([self.apart, self.apart.flip(1)])
        found = torch.isin(a * count + b, listed[:, 0] * count + listed[:, 1])
        for marks in self.marks:
            found |= (marks[a] != marks[b]) & (marks[a] >= 0) & (marks[b] >= 0)
        return found

    def joiner(self) -> "Joiner":
        return Joiner(self.apart.tolist(), self.marks.cpu().numpy())


class Joiner:
    """Joins sets, but never two that hold things known to differ."""

    def __init__(self, apart: Iterable[Sequence[int]], marks: np.ndarray) -> None:
        self.marks, self._parents = marks.copy(), np.arange(marks.shape[1])
        self.foes: dict[int, set[int]] = defaultdict(set)  # Between the sets' roots.
        for a, b in apart:
            self.foes[a].add(b)
            self.foes[b].add(a)

    def root(self, at: int) -> int:
        while (parent := int(self._parents[at])) != at:
            self._parents[at] = at = int(self._parents[parent])
        return at

    def roots(self) -> np.ndarray:
        while ((above := self._parents[self._parents]) != self._parents).any():
            self._parents = above
        return above

    def differ(self, a: int, b: int) -> bool:
        a, b = self.root(a), self.root(b)
        marked = any(0 <= min(x, y) != max(x, y) for x, y in self.marks[:, [a, b]].tolist())
        return marked or b in self.foes.get(a, ())

    def join(self, a: int, b: int) -> bool:
        """Whether the two are one set afterwards."""
        a, b = sorted((self.root(a), self.root(b)), key=lambda at: -len(self.foes.get(at, ())))
        if a == b or self.differ(a, b):
            return a == b
        self._parents[b], self.marks[:, a] = a, self.marks[:, [a, b]].max(1)
        for foe in self.foes.pop(b, ()):
            self.foes[foe].discard(b)
            self.foes[foe].add(a)
            self.foes[a].add(foe)
        return True


def settle(
    tracks: np.ndarray,
    together: Sequence[Pair] = (),
    names: np.ndarray | None = None,
    same: Sequence[Pair] = (),
    different: Sequence[Pair] = (),
    earlier: np.ndarray | None = None,
) -> tuple[Constraints, list[Pair]]:
    """The constraints, and the pairs that are said to be the same but cannot be.

    Pairs are of images. `together` has one image each of two tracks that share a frame. `earlier`
    are a catalogue's numbers. "Different" outranks "same", and people outrank both a tracker and
    an earlier catalogue. Arrays have −1 where nothing is known.
    """
    count = len(tracks)
    names, earlier = (np.full(count, -1) if given is None else given for given in (names, earlier))
    nodes, broken = _nodes(tracks, names, different)
    apart = [(nodes[a], nodes[b]) for a, b in different]
    images = {track: nodes[tracks == track].tolist() for track in broken}
    for pair in together:
        one, other = (images.get(tracks[at], [nodes[at]]) for at in pair)
        for all_of, some_of in [(one, other), (other, one)][: 1 + (len(other) > _STAND_INS)]:
            apart += itertools.product(all_of, some_of[:: -(-len(some_of) // _STAND_INS)])
    marks = np.full((2, nodes.max() + 1), -1)
    np.maximum.at(marks[0], nodes, names)
    joiner = Joiner(apart, marks)

    named = [(rows[0], row) for rows in _members(names) for row in rows[1:]]
    refused = [(a, b) for a, b in [*named, *same] if not joiner.join(nodes[a], nodes[b])]
    for rows in _members(earlier):
        parts = {joiner.root(node) for node in nodes[rows]}
        split = any(not parts.isdisjoint(joiner.foes.get(root, ())) for root in parts)
        # A group that people have split is left to the features, which know who goes where.
        if not split and len({joiner.marks[0, root] for root in parts} - {-1}) < 2:
            for root in parts:
                joiner.join(nodes[rows[0]], root)

    roots, units = np.unique(joiner.roots()[nodes], return_inverse=True)
    marks, vouched = joiner.marks[:, roots], np.zeros(len(roots), bool)
    np.maximum.at(marks[1], units, earlier)
    vouched[units[(names >= 0) | (earlier >= 0)]] = True
    vouched[units[np.array(same, int).ravel()]] = True
    foes = np.array([(a, b) for a, some in joiner.foes.items() for b in sorted(some) if a < b], int)
    arrays = units, np.searchsorted(roots, foes.reshape(-1, 2)), marks, vouched
    return Constraints(*map(torch.from_numpy, arrays)), refused


def on_tracks(known: Constraints | None, tracks: np.ndarray, together: list[Pair]) -> Constraints:
    """What people have said, joined with tracks that were found later."""
    if known is None:
        return settle(tracks, together)[0]
    units, members = known.units.cpu(), _members(known.units.cpu().numpy())
    same = [(rows[0], row) for rows in members for row in rows[1:]]
    different = [(members[a][0], members[b][0]) for a, b in known.apart.tolist()]
    return settle(tracks, together, known.marks.cpu()[0, units].numpy(), same, different)[0]


def _nodes(
    tracks: np.ndarray, names: np.ndarray, different: Sequence[Pair]
) -> tuple[np.ndarray, set[int]]:
    """Each track is a node, but one that holds two individuals falls apart into its images."""
    broken = {int(tracks[a]) for a, b in different if tracks[a] == tracks[b]}
    with_names = np.unique(np.stack([tracks, names], 1)[names >= 0], axis=0)[:, 0]
    broken |= set(with_names[1:][with_names[1:] == with_names[:-1]].tolist())
    alone = (tracks < 0) | np.isin(tracks, list(broken))
    keys = np.where(alone, -1 - np.arange(len(tracks)), tracks)
    return np.unique(keys, return_inverse=True)[1], broken - {-1}


def _members(labels: np.ndarray) -> list[np.ndarray]:
    return [rows.numpy() for rows in members_of(renumber(torch.as_tensor(labels).long()))]
