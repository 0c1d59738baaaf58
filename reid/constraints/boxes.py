"""Boxes that lie apart in one photo show different individuals.

A photo with n boxes has about n²/2 such pairs. So the pairs are never listed: each image keeps its
box, and two boxes are compared when something would bring them together.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from reid.data.records import Source

# Two boxes that share more of the smaller one than this may be one animal that was detected twice,
# or an animal and its head. Chosen by hand, and low, since a wrong "different" does the more harm.
MOST_SHARED = 1 / 3


@dataclass(frozen=True)
class Boxes:
    """Where some images lie in their photos. A video's frame counts as a photo."""

    photos: np.ndarray  # (N,) a number for each photo; −1 for an image that the rule leaves alone
    edges: np.ndarray  # (N, 4) left, top, right and bottom

    @classmethod
    def of(cls, sources: Sequence[Source], tracks: Sequence[Hashable]) -> "Boxes":
        """`tracks` has each image's track, or None.

        A photo in which each box has a track of its own is left to the rule for tracks.
        """
        rows_in = defaultdict(list)
        for row, source in enumerate(sources):
            if source.box:
                rows_in[source.path, source.frame].append(row)
        photos, edges = np.full(len(sources), -1), np.zeros((len(sources), 4), np.float32)
        for number, rows in enumerate(rows_in.values()):
            if len(rows) > max(1, len({tracks[row] for row in rows} - {None})):
                photos[rows] = number
                edges[rows] = [_edges(sources[row]) for row in rows]
        return cls(photos, edges)

    @property
    def rows(self) -> np.ndarray:
        """The images that the rule concerns."""
        return np.flatnonzero(self.photos >= 0)

    def take(self, rows: np.ndarray) -> "Boxes":
        return Boxes(self.photos[rows], self.edges[rows])

    def apart(self, a: np.ndarray | int, b: np.ndarray) -> np.ndarray:
        """Whether images lie apart in one photo, for two arrays of rows that broadcast."""
        one, other = self.edges[a], self.edges[b]
        starts = np.maximum(one[..., :2], other[..., :2])
        ends = np.minimum(one[..., 2:], other[..., 2:])
        shared = (ends - starts).clip(min=0).prod(-1)
        in_one_photo = (self.photos[a] == self.photos[b]) & (self.photos[b] >= 0)
        return in_one_photo & (shared < MOST_SHARED * np.minimum(_area(one), _area(other)))

    def clashes(
        self, groups: np.ndarray, units: np.ndarray | None = None
    ) -> Iterator[tuple[int, int]]:
        """Two images that lie apart, for each photo and group that has some.

        `groups` and `units` are (N,), and −1 is no group. Two images of one unit never clash.
        """
        rows = self.rows[groups[self.rows] >= 0]
        keys = self.photos[rows] * (groups.max(initial=0) + 1) + groups[rows]
        order = keys.argsort(kind="stable")
        _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
        for start, count in zip(starts[counts > 1], counts[counts > 1], strict=True):
            together = rows[order[start : start + count]]
            for row in together.tolist():
                others = together if units is None else together[units[together] != units[row]]
                if len(apart := others[self.apart(row, others)]):
                    yield row, int(apart[0])
                    break


def _edges(source: Source) -> tuple[float, float, float, float]:
    """Those of the upright box around a turned one."""
    assert source.box is not None
    left, top, width, height = source.box
    x, y = left + width / 2, top + height / 2
    cos, sin = (abs(part(math.radians(source.turn))) for part in (math.cos, math.sin))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    return x - across, y - down, x + across, y + down


def _area(edges: np.ndarray) -> np.ndarray:
    return (edges[..., 2:] - edges[..., :2]).prod(-1)
