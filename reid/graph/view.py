"""What a method sees when it builds targets."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.constraints.units import Constraints
from reid.evidence.sum import Allowed, TimeBonus
from reid.neighbours.search import Neighbours, Search, self_first, without_self
from reid.neighbours.sides import share_of_pairs_together, split_by_side
from reid.neighbours.sparse import Sparse
from reid.support.devices import upload
from reid.support.seeds import generator

LEAST_CROSSING = 1 / 3  # As with two cameras, of which one has four images in five. By hand.


@dataclass
class Graph:
    """Features and their neighbour lists. Each list is searched for only once."""

    features: Tensor  # (N, d) unit rows
    cameras: Tensor  # (N,) from 0; all 0 where unknown
    tracks: Tensor  # (N,) from 0; −1 where unknown
    broken: Tensor  # (N,) whether a row was zero or not finite, and now holds noise
    search: Search
    epoch: float = float("inf")  # How far training will be when these targets are installed.
    found: dict[str, Neighbours] = field(default_factory=dict)  # The lists so far; see `lists`.
    scenes: Tensor | None = None  # (N,) from 0: guessed groups that stand in for unknown cameras
    constraints: Constraints | None = None
    statistics: dict[str, float] = field(default_factory=dict)  # What its assembly found.
    marks: Sparse | None = None  # Weighted edges from local marks, where those count.
    time: TimeBonus | None = None  # Where time counts, the lists' similarities include this.
    # In training: each (N, width) output of the table encoder, before anything was added to it.
    # Elsewhere there is one table, the features.
    tables: tuple[Tensor, ...] = ()
    previous: Any = None  # In training, the `Targets` of the generation before, if there was one.
    # Where the images show several sides, each has one here, from 0. No list leads to another side.
    sides: Tensor | None = None
    listed_sides: Tensor | None = None  # The same, but −1 where a side is only assumed.

    def __post_init__(self) -> None:
        self.tables = self.tables or (self.features,)

    def __len__(self) -> int:
        return len(self.features)

    @property
    def in_training(self) -> bool:
        """Only training gives an epoch. Any other graph is for people to look at."""
        return math.isfinite(self.epoch)

    @property
    def domains(self) -> Tensor:
        """(N,) groups of images with one look: the scenes if there are any, else the cameras."""
        return self.cameras if self.scenes is None else self.scenes

    @functools.cached_property
    def one_camera(self) -> bool:
        return bool((self.cameras == self.cameras[0]).all())

    @functools.cached_property
    def one_domain(self) -> bool:
        """Whether no image can be compared with one of another domain."""
        if self.sides is not None:
            return len(split_by_side(self.domains, self.sides).unique()) == len(self.sides.unique())
        return self.one_camera if self.scenes is None else not self.scenes.any()

    @functools.cached_property
    def side_size(self) -> float:
        """How many images an image's side has, on average. Without sides, that is all of them."""
        if self.sides is None:
            return len(self)
        return int(self.sides.bincount().square().sum()) / len(self)

    @functools.cached_property
    def crossing_share(self) -> float:
        """The share of the pairs within a side whose images are in two domains."""
        return 1 - float(share_of_pairs_together(self.domains, self.sides))

    @property
    def mostly_one_domain(self) -> bool:
        """Whether the other domains have too few images to fill the lists of the largest."""
        return self.crossing_share < LEAST_CROSSING

    def nearest(self, k: int) -> Neighbours:
        """Each image itself, then its k − 1 nearest."""
        found = self.lists(
            "all", k, lambda: self.search.nearest(self.features, k, sides=self.sides)
        )
        return self._timed_after_self("all", found, torch.ne)

    def in_own_camera(self, k: int) -> Neighbours:
        """Each image itself, then its k − 1 nearest in its own domain."""
        domains = split_by_side(self.domains, self.sides)
        found = self.lists("own", k, lambda: self.search.within(self.features, domains, k))
        return self._timed_after_self("own", found, lambda a, b: domains[a] == domains[b], domains)

    def in_other_cameras(self, k: int) -> Neighbours:
        """Each image's k nearest in the other domains."""
        domains, sides = self.domains, self.sides
        found = self.lists("other", k, lambda: self.search.across(self.features, domains, k, sides))
        return self._timed("other", found, lambda a, b: domains[a] != domains[b])

    def lists(self, name: str, k: int, find: Callable[[], Neighbours]) -> Neighbours:
        """The lists kept under `name`. `find` runs only if they are absent or shorter than k."""
        if name not in self.found or self.found[name].indices.shape[1] < k:
            self.found[name] = find()
        return self.found[name].first(k)

    def _timed(
        self, name: str, found: Neighbours, allowed: Allowed, within: Tensor | None = None
    ) -> Neighbours:
        time, k = self.time, found.indices.shape[1]
        if time is None or not k:
            return found

        def may_list(a: Tensor, b: Tensor) -> Tensor:
            if self.sides is None:
                return allowed(a, b)
            return allowed(a, b) & (self.sides[a] == self.sides[b])

        return self.lists(
            f"{name}, timed",
            k,
            lambda: time.lists(self.features, found, may_list, self.search.check, within),
        )

    def _timed_after_self(
        self, name: str, found: Neighbours, allowed: Allowed, within: Tensor | None = None
    ) -> Neighbours:
        if self.time is None:
            return found
        return self_first(self._timed(name, without_self(found), allowed, within))


def repair(table: Tensor) -> Tensor:
    """Replace rows that are zero or not finite by noise, in place, and return which they were."""
    lengths = table.norm(dim=1)
    broken = ~(lengths.isfinite() & (lengths > 0))
    if count := int(broken.sum()):
        noise = generator(0, "repair").standard_normal((count, table.shape[1]))
        table[broken] = F.normalize(upload(noise.astype("float32"), table.device))
    return broken
