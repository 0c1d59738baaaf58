"""Nearest neighbours behind one interface, whatever the backend and the size."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.neighbours.approximate import SAMPLE, search_approximate
from reid.neighbours.backends import choose_backend
from reid.neighbours.exact import Problem, search_exact
from reid.neighbours.sparse import members_of
from reid.neighbours.torch_backend import TorchBackend
from reid.support.devices import settled_clock
from reid.support.errors import one_of, within
from reid.support.seeds import generator

# graph.search=auto is exact up to so many images. In a larger set, it is still exact within a group
# of up to a sixth of that. All three numbers were chosen by hand.
EXACT_UP_TO = {"cpu": 50_000, "cuda": 500_000}
_GROUP_DIVISOR = 6


def exact_up_to(device: torch.device) -> int:
    return EXACT_UP_TO.get(device.type, EXACT_UP_TO["cpu"])


@dataclass
class SearchConfig:
    """The `graph` settings that concern the search."""

    backend: str
    search: str
    recall: float

    def __post_init__(self) -> None:
        one_of("graph.backend", self.backend, "faiss", "torch")
        one_of("graph.search", self.search, "auto", "exact", "approximate")
        within("graph.recall", self.recall, 0.1, 1)


@dataclass(frozen=True)
class Neighbours:
    """(N, k) lists, nearest first. Short lists end in index −1 with a similarity of −inf."""

    similarities: Tensor
    indices: Tensor

    def first(self, k: int) -> "Neighbours":
        return Neighbours(self.similarities[:, :k], self.indices[:, :k])


class Answer(NamedTuple):
    """The solution of a `Problem`."""

    scores: Tensor  # (N, k)
    indices: Tensor  # (N, k)
    recall: float


class Search:
    """The searches of one generation. It keeps count of their time and their lowest recall.

    With `sides`, (N,) from 0, a row lists only rows of its own side.
    """

    def __init__(
        self,
        backend: TorchBackend,
        mode: str = "auto",
        recall: float = 0.97,
        seed: int = 0,
        check: Callable[[], None] = lambda: None,
        span: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """`mode` and `recall` are `graph.search` and `graph.recall`.

        `check` is called between tiles, and may raise to stop. `span` surrounds each search.
        """
        self.backend = backend
        self.mode = mode
        self.wanted_recall = recall
        self.seed = seed
        self.check = check
        self.span = span
        # What the searches so far came to.
        self.seconds = 0.0
        self.recall = 1.0
        self.approximate = False  # Whether any of them was tried approximately.

    @classmethod
    def configured(cls, config: SearchConfig, device: torch.device) -> "Search":
        return cls(choose_backend(config.backend, device), config.search, config.recall)

    def nearest(
        self,
        features: Tensor,
        k: int,
        queries: Tensor | None = None,
        signs: Tensor | None = None,
        sides: Tensor | None = None,
    ) -> Neighbours:
        """Each row itself, then its k − 1 nearest by `queries · features`, which is symmetric.

        The queries are the features, times `signs` if those are given.
        """
        queries = features if queries is None else queries
        problem = Problem(queries, features, groups=None, k=k - 1, signs=signs)
        return self_first(self._run_by_side(problem, sides))

    def within(self, features: Tensor, groups: Tensor, k: int) -> Neighbours:
        """Each row itself, then its k − 1 nearest in its own group."""
        problem = Problem(features, features, groups=None, k=k - 1)
        return self_first(self._run_in_parts(problem, groups))

    def across(
        self, features: Tensor, groups: Tensor, k: int, sides: Tensor | None = None
    ) -> Neighbours:
        """Each row's k nearest in the other groups. With `within`, this costs one search in all."""
        return self._run_by_side(Problem(features, features, groups, k), sides)

    def _run_by_side(self, problem: Problem, sides: Tensor | None) -> Neighbours:
        if sides is None:
            return self._run(problem, len(problem))
        return self._run_in_parts(problem, sides)

    def _run_in_parts(self, problem: Problem, parts: Tensor) -> Neighbours:
        """Solve a problem among the rows of each part. A row with −1 gets an empty list."""
        found = _empty(len(problem), problem.k, problem.keys.device)
        for members in members_of(parts):
            if len(members) > 1:
                inner = self._run(problem.among(members), len(problem))
                found.similarities[members] = inner.similarities
                found.indices[members] = members[inner.indices].masked_fill(inner.indices < 0, -1)
        return found

    def _run(self, problem: Problem, set_size: int) -> Neighbours:
        """Solve a problem on a set of `set_size` rows, or on one group of that set."""
        device = problem.keys.device
        if problem.k == 0:
            return _empty(len(problem), 0, device)
        approximate = self._should_approximate(problem, set_size)
        wanted_recall = self.wanted_recall
        if len(problem) != set_size:
            # Within a group a high recall costs little, so miss only a third as many neighbours.
            wanted_recall = (2 + wanted_recall) / 3

        began = settled_clock(device)
        with self.span():
            found = self.answer(problem, wanted_recall if approximate else None)
            if found.recall < wanted_recall:  # The approximate search gave up.
                found = self.answer(problem, None)
        self.seconds += settled_clock(device) - began
        self.recall = min(self.recall, found.recall)
        self.approximate = self.approximate or approximate
        return Neighbours(found.scores, found.indices)

    def _should_approximate(self, problem: Problem, set_size: int) -> bool:
        if self.mode == "auto":
            limit = exact_up_to(problem.keys.device)
            return set_size > limit and len(problem) > limit // _GROUP_DIVISOR
        # The approximate search needs rows for its two samples.
        return self.mode == "approximate" and len(problem) >= 2 * SAMPLE

    def answer(self, problem: Problem, recall: float | None) -> Answer:
        """Search exactly if `recall` is None, and otherwise approximately.

        An approximate search may give up, and its answer then has a recall of 0.
        """
        if recall is None:
            return Answer(*search_exact(problem, self.backend, self.check), recall=1.0)
        rng = generator(self.seed, "search")
        return Answer(*search_approximate(problem, self.backend, recall, rng, self.check))


def _empty(rows: int, k: int, device: torch.device) -> Neighbours:
    return Neighbours(
        torch.full((rows, k), -torch.inf, device=device), torch.full((rows, k), -1, device=device)
    )


def self_first(others: Neighbours) -> Neighbours:
    """Put each row at the head of its own list.

    The search leaves the row out, and it is added here, because among identical images a search
    could rank a row after its copies or drop it.
    """
    own = torch.arange(len(others.indices), device=others.indices.device)[:, None]
    return Neighbours(
        F.pad(others.similarities, (1, 0), value=1.0), torch.cat([own, others.indices], 1)
    )


def without_self(lists: Neighbours) -> Neighbours:
    """The reverse of `self_first`."""
    return Neighbours(lists.similarities[:, 1:], lists.indices[:, 1:])
