"""Must-link and cannot-link constraints, gathered from tracks, names and answers."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from reid.constraints.boxes import Boxes
from reid.neighbours.sparse import members_of, renumber

Pair = tuple[int, int]

NAMES, EARLIER = 0, 1  # The two rows of `Constraints.tags`.
# Where a track has fallen apart into its images, at most this many stand in for it in the pairs
# that are known to differ. All pairs of two long tracks would be too many. Chosen by hand.
_STAND_INS = 16


@dataclass(frozen=True)
class Constraints:
    """What is known of who is who.

    A *unit* is a set of images that are known to show one individual. Most hold one image. A unit
    can have two *tags*: the code of its name, and its number in an earlier catalogue. Two units
    differ if they have unequal tags of one kind, or boxes that lie apart in one photo.
    """

    units: Tensor  # (N,) each image's unit, from 0
    apart: Tensor  # (pairs, 2) units that are known to differ
    tags: Tensor  # (2, units) the rows NAMES and EARLIER; −1 where a unit has no such tag
    vouched: Tensor  # (units,) whether a unit has a tag or a "same", and so is never an outlier
    photos: Tensor | None = None  # The two arrays of `Boxes`, if any photo has several.
    edges: Tensor | None = None
    sides: Tensor | None = None  # (N,) the side that each image shows, if any is known; or −1

    @property
    def boxes(self) -> Boxes | None:
        if self.photos is None or self.edges is None:
            return None
        return Boxes(self.photos.cpu().numpy(), self.edges.cpu().numpy())

    def named(self) -> Tensor:
        """(N,) whether an image's unit has a name."""
        return (self.tags[NAMES] >= 0)[self.units]

    def settled_by_people(self) -> int:
        """The number of images that people have named or joined.

        The unnamed groups of an earlier catalogue do not count, since they are a model's guess.
        """
        names, earlier = self.tags
        settled = self.vouched & ((names >= 0) | (earlier < 0))
        return int(settled[self.units].sum())

    def differ(self, a: Tensor, b: Tensor) -> Tensor:
        """Whether images are known to differ, for two tensors of images that broadcast."""
        lie_apart = self._lie_apart(a, b)
        a, b = self.units[a], self.units[b]
        count = len(self.vouched)
        both_ways = torch.cat([self.apart, self.apart.flip(1)])
        differ = torch.isin(a * count + b, both_ways[:, 0] * count + both_ways[:, 1])
        for tags in self.tags:
            differ |= (tags[a] != tags[b]) & (tags[a] >= 0) & (tags[b] >= 0)
        return differ | (lie_apart & (a != b))

    def _lie_apart(self, a: Tensor, b: Tensor) -> Tensor:
        a, b = torch.broadcast_tensors(a, b)
        apart = torch.zeros_like(a, dtype=torch.bool)
        if self.photos is not None and (boxes := self.boxes):
            near = (self.photos[a] == self.photos[b]) & (self.photos[a] >= 0)
            found = boxes.apart(a[near].cpu().numpy(), b[near].cpu().numpy())
            apart[near] = torch.from_numpy(found).to(a.device)
        return apart

    def joiner(self) -> "Joiner":
        """A `Joiner` whose nodes are the units."""
        joiner = Joiner(self.apart.tolist(), self.tags.cpu().numpy())
        if boxes := self.boxes:
            joiner.keep_apart(boxes, self.units.cpu().numpy())
        return joiner


class Joiner:
    """A union-find that refuses to join two sets which are known to differ.

    Each set goes by one of its nodes, its *root*, under which `tags` and `apart` describe it.
    """

    def __init__(self, apart: Iterable[Sequence[int]], tags: np.ndarray) -> None:
        """`apart` has pairs of nodes that differ. `tags` is (2, nodes), as in `Constraints`."""
        from scipy.cluster.hierarchy import DisjointSet  # Slow to import, and seldom needed.

        self.tags = tags.copy()
        self.apart: dict[int, set[int]] = defaultdict(set)  # The roots that each root differs from.
        for a, b in apart:
            self.apart[a].add(b)
            self.apart[b].add(a)
        self._sets = DisjointSet()  # Most nodes stay alone, so a node is added at its first join.
        self._roots: dict[int, int] = {}  # From SciPy's representative of a set to its root.
        self._boxes: Boxes | None = None
        self._boxed: dict[int, dict[int, list[int]]] = {}  # Each root's images, by their photo.

    def keep_apart(self, boxes: Boxes, nodes: np.ndarray) -> None:
        """From now on, sets differ if they have boxes that lie apart. `nodes` has each image's."""
        self._boxes, rows = boxes, boxes.rows
        roots, photos = self.roots()[nodes[rows]].tolist(), boxes.photos[rows].tolist()
        for row, root, photo in zip(rows.tolist(), roots, photos, strict=True):
            self._boxed.setdefault(root, {}).setdefault(photo, []).append(row)

    def root(self, node: int) -> int:
        return self._roots[self._sets[node]] if node in self._sets else node

    def roots(self) -> np.ndarray:
        """(nodes,) the root of every node."""
        roots = np.arange(self.tags.shape[1])
        joined = list(self._sets)
        roots[joined] = [self.root(node) for node in joined]
        return roots

    def join(self, a: int, b: int) -> bool:
        """Join the sets of two nodes if that is allowed. Returns whether they are now one set."""
        a, b = self.root(int(a)), self.root(int(b))
        if a == b:
            return True
        if self._differ(a, b):
            return False
        # The root with more entries in `apart` stays, so that the fewer have to move.
        if len(self.apart.get(b, ())) > len(self.apart.get(a, ())):
            a, b = b, a
        self._sets.add(a)
        self._sets.add(b)
        self._sets.merge(a, b)
        self._roots[self._sets[a]] = a
        self.tags[:, a] = np.maximum(self.tags[:, a], self.tags[:, b])
        for other in self.apart.pop(b, ()):
            self.apart[other].discard(b)
            self.apart[other].add(a)
            self.apart[a].add(other)
        if b in self._boxed:
            fewer, more = sorted((self._boxed.pop(a, {}), self._boxed.pop(b)), key=len)
            for photo, rows in fewer.items():
                more.setdefault(photo, []).extend(rows)
            self._boxed[a] = more
        return True

    def pairs_apart(self) -> np.ndarray:
        """(pairs, 2) the roots that are listed as differing, each pair once."""
        pairs = []
        for root, others in self.apart.items():
            pairs += [(root, other) for other in sorted(others) if root < other]
        return np.array(pairs, int).reshape(-1, 2)

    def _differ(self, a: int, b: int) -> bool:
        """Whether the sets with these roots are known to differ."""
        tags = zip(self.tags[:, a].tolist(), self.tags[:, b].tolist(), strict=True)
        tags_conflict = any(x >= 0 and y >= 0 and x != y for x, y in tags)
        return tags_conflict or b in self.apart.get(a, ()) or self._lie_apart(a, b)

    def _lie_apart(self, a: int, b: int) -> bool:
        if self._boxes is None:
            return False
        fewer, more = sorted((self._boxed.get(a, {}), self._boxed.get(b, {})), key=len)
        return any(
            self._boxes.apart(np.array(rows)[:, None], np.array(more[photo])).any()
            for photo, rows in fewer.items()
            if photo in more
        )


def build_constraints(
    tracks: np.ndarray,
    together: Sequence[Pair] = (),
    names: np.ndarray | None = None,
    same: Sequence[Pair] = (),
    different: Sequence[Pair] = (),
    earlier: np.ndarray | None = None,
    boxes: Boxes | None = None,
    sides: np.ndarray | None = None,
) -> tuple[Constraints, list[Pair]]:
    """The constraints, and the pairs that are said to be the same but cannot be.

    `tracks`, `names` and `earlier` (an earlier catalogue's numbers) are (N,), with −1 where nothing
    is known. Pairs are of images. `together` has one image each of two tracks that share a frame,
    and so show two individuals. Where the sources disagree, "different" outranks "same", and people
    outrank a tracker, an earlier catalogue and `boxes`, since a photo may show a mirror.
    """
    if names is None:
        names = np.full(len(tracks), -1)
    if earlier is None:
        earlier = np.full(len(tracks), -1)

    in_one_track = list(boxes.clashes(tracks)) if boxes else []
    mixed = _mixed_tracks(tracks, names, [*different, *in_one_track])
    nodes = _nodes(tracks, mixed)
    apart = [(nodes[a], nodes[b]) for a, b in different]
    apart += _nodes_seen_together(together, tracks, nodes, mixed)
    tags = np.full((2, nodes.max() + 1), -1)
    np.maximum.at(tags[NAMES], nodes, names)
    joiner = Joiner(apart, tags)

    refused = []
    for a, b in [*_linking_pairs(_members(names)), *same]:
        if not joiner.join(nodes[a], nodes[b]):
            refused.append((a, b))
    for images in _members(earlier):
        _join_unless_split(joiner, nodes[images])

    roots, units = np.unique(joiner.roots()[nodes], return_inverse=True)
    tags = joiner.tags[:, roots]
    np.maximum.at(tags[EARLIER], units, earlier)
    vouched = np.zeros(len(roots), bool)
    vouched[units[(names >= 0) | (earlier >= 0)]] = True
    vouched[units[np.array(same, int).ravel()]] = True
    constraints = Constraints(
        units=torch.from_numpy(units),
        apart=torch.from_numpy(np.searchsorted(roots, joiner.pairs_apart())),
        tags=torch.from_numpy(tags),
        vouched=torch.from_numpy(vouched),
    )
    if boxes and len(boxes.rows):
        photos, edges = torch.from_numpy(boxes.photos), torch.from_numpy(boxes.edges)
        constraints = replace(constraints, photos=photos, edges=edges)
    if sides is not None and sides.max() >= 0:
        constraints = replace(constraints, sides=torch.from_numpy(sides))
    return constraints, refused


def on_tracks(known: Constraints | None, tracks: np.ndarray, together: list[Pair]) -> Constraints:
    """What people have said, joined with tracks that were found later."""
    if known is None:
        return build_constraints(tracks, together)[0]
    units = known.units.cpu()
    members = _members(units.numpy())
    names = known.tags.cpu()[NAMES, units].numpy()
    different = [(members[a][0], members[b][0]) for a, b in known.apart.tolist()]
    same = _linking_pairs(members)
    sides = None if known.sides is None else known.sides.cpu().numpy()
    return build_constraints(tracks, together, names, same, different, None, known.boxes, sides)[0]


def _mixed_tracks(tracks: np.ndarray, names: np.ndarray, different: Sequence[Pair]) -> set[int]:
    """The tracks that hold two individuals, as a "different" or two names within them show."""
    mixed = {int(tracks[a]) for a, b in different if tracks[a] == tracks[b]}
    tracks_with_names = np.unique(np.stack([tracks, names], 1)[names >= 0], axis=0)
    named_tracks, name_counts = np.unique(tracks_with_names[:, 0], return_counts=True)
    mixed.update(named_tracks[name_counts > 1].tolist())
    return mixed - {-1}


def _nodes(tracks: np.ndarray, mixed: set[int]) -> np.ndarray:
    """(N,) each image's node. A track is one node, but a mixed one falls apart into its images."""
    alone = (tracks < 0) | np.isin(tracks, list(mixed))
    keys = np.where(alone, -1 - np.arange(len(tracks)), tracks)
    return np.unique(keys, return_inverse=True)[1]


def _nodes_seen_together(
    together: Sequence[Pair], tracks: np.ndarray, nodes: np.ndarray, mixed: set[int]
) -> list[Pair]:
    """The pairs of nodes that differ because their tracks share a frame."""
    nodes_of_mixed = {track: nodes[tracks == track].tolist() for track in mixed}
    apart: list[Pair] = []
    for a, b in together:
        one = nodes_of_mixed.get(tracks[a], [nodes[a]])
        other = nodes_of_mixed.get(tracks[b], [nodes[b]])
        apart += itertools.product(one, _stand_ins(other))
        if len(other) > _STAND_INS:  # Some of its nodes were passed over, and need pairs too.
            apart += itertools.product(other, _stand_ins(one))
    return apart


def _stand_ins(nodes: list[int]) -> list[int]:
    """At most `_STAND_INS` of the nodes, evenly spaced."""
    return nodes[:: math.ceil(len(nodes) / _STAND_INS)]


def _join_unless_split(joiner: Joiner, nodes: np.ndarray) -> None:
    """Join the nodes of an earlier catalogue's group, unless some are now known to differ.

    A group that people have split is left to the features, which can tell who goes where.
    """
    roots = {joiner.root(node) for node in nodes.tolist()}
    listed_apart = any(not roots.isdisjoint(joiner.apart.get(root, ())) for root in roots)
    names = {joiner.tags[NAMES, root] for root in roots} - {-1}
    if listed_apart or len(names) > 1:
        return
    for root in roots:
        joiner.join(nodes[0], root)


def _members(labels: np.ndarray) -> list[np.ndarray]:
    """The images of each label other than −1."""
    return [rows.numpy() for rows in members_of(renumber(torch.as_tensor(labels).long()))]


def _linking_pairs(groups: list[np.ndarray]) -> list[Pair]:
    """Pairs that link each group's first image with all its others."""
    return [(images[0], image) for images in groups for image in images[1:]]
