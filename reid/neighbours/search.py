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

EXACT_UP_TO = {"cpu": 50_000, "cuda": 500_000}  # Images, for graph.search=auto.


def exact_up_to(device: torch.device) -> int:
    return EXACT_UP_TO.get(device.type, EXACT_UP_TO["cpu"])


@dataclass
class SearchConfig:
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
    scores: Tensor
    indices: Tensor
    recall: float


class Search:
    """The searches of one generation. It keeps count of their time and their lowest recall."""

    def __init__(
        self,
        backend: TorchBackend,
        mode: str = "auto",
        recall: float = 0.97,
        seed: int = 0,
        check: Callable[[], None] = lambda: None,
        span: Callable[[], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        """`check` is called between tiles, and may raise. `span` surrounds each search."""
        self.backend, self.mode, self.wanted_recall = backend, mode, recall
        self.seed, self.check, self.span = seed, check, span
        self.seconds, self.recall, self.approximate = 0.0, 1.0, False

    @classmethod
    def configured(cls, config: SearchConfig, device: torch.device) -> "Search":
        return cls(choose_backend(config.backend, device), config.search, config.recall)

    def nearest(
        self, features: Tensor, k: int, queries: Tensor | None = None, signs: Tensor | None = None
    ) -> Neighbours:
        """Each row itself, then its k − 1 nearest by `queries · features`, which is symmetric.

        The queries are the features, times `signs` if those are given.
        """
        queries = features if queries is None else queries
        return _self_first(self._run(Problem(queries, features, None, k - 1, signs), len(features)))

    def within(self, features: Tensor, groups: Tensor, k: int) -> Neighbours:
        """Each row itself, then its k − 1 nearest in its own group."""
        found = _empty(len(features), k - 1, features.device)
        for members in members_of(groups):
            if len(members) > 1:
                part = features.index_select(0, members)
                inner = self._run(Problem(part, part, None, k - 1), len(features))
                found.similarities[members] = inner.similarities
                found.indices[members] = members[inner.indices].masked_fill(inner.indices < 0, -1)
        return _self_first(found)

    def across(self, features: Tensor, groups: Tensor, k: int) -> Neighbours:
        """Each row's k nearest in the other groups. With `within`, this costs one search in all."""
        return self._run(Problem(features, features, groups, k), len(features))

    def _run(self, problem: Problem, whole: int) -> Neighbours:
        device = problem.keys.device
        if problem.k == 0:
            return _empty(len(problem), 0, device)
        limit, began = exact_up_to(device), settled_clock(device)
        large = self.mode == "auto" and whole > limit and len(problem) > limit // 6
        with self.span():
            approximate = large or (self.mode == "approximate" and len(problem) >= 2 * SAMPLE)
            # Within a group, a high recall costs little.
            wanted = self.wanted_recall if len(problem) == whole else (2 + self.wanted_recall) / 3
            found = self.answer(problem, wanted if approximate else None)
            if found.recall < wanted:
                found = self.answer(problem, None)
        self.approximate, self.recall = (
            self.approximate or approximate,
            min(self.recall, found.recall),
        )
        self.seconds += settled_clock(device) - began
        return Neighbours(found.scores, found.indices)

    def answer(self, problem: Problem, recall: float | None) -> Answer:
        """Exact, or approximate at this recall. That may give up, and then reports one of 0."""
        if recall is None:
            return Answer(*search_exact(problem, self.backend, self.check), 1.0)
        rng = generator(self.seed, "search")
        return Answer(*search_approximate(problem, self.backend, recall, rng, self.check))


def _empty(rows: int, k: int, device: torch.device) -> Neighbours:
    return Neighbours(
        torch.full((rows, k), -torch.inf, device=device), torch.full((rows, k), -1, device=device)
    )


def _self_first(others: Neighbours) -> Neighbours:
    """Placed by index: among duplicates, a search could leave a row out of its own list."""
    own = torch.arange(len(others.indices), device=others.indices.device)[:, None]
    return Neighbours(
        F.pad(others.similarities, (1, 0), value=1.0), torch.cat([own, others.indices], 1)
    )
