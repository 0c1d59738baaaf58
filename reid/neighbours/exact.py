"""Exact top-k search of a set against itself, a tile at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from reid.neighbours.faiss_gpu import MAX_K, FaissGpuBackend
from reid.neighbours.torch_backend import TorchBackend

TILE = 2048
KEY_TILES = 8  # The tiles of keys that meet one tile of queries at once, where a row is whole.


@dataclass(frozen=True)
class Problem:
    """Find each row's best `queries[i] · keys[j]` among the rows j of other groups.

    That matrix of scores must be symmetric. It is when `queries` is `keys`.
    """

    queries: Tensor  # (N, d)
    keys: Tensor  # (N, d)
    groups: Tensor | None  # (N,); None puts each row in a group of its own
    k: int
    signs: Tensor | None = None  # (d,) factors of the queries, which saves a second matrix
    part: tuple[int, int] = (0, 1)  # Do only share n of so many. The shares' best are the answer.

    def __len__(self) -> int:
        return len(self.keys)

    def asking(self, rows: Tensor) -> Tensor:
        queries = self.queries.index_select(0, rows)
        return queries if self.signs is None else queries.mul_(self.signs)

    def turns(self) -> Iterator[bool]:
        """For one piece of work after another, whether it is this share's."""
        return itertools.cycle(turn == self.part[0] for turn in range(self.part[1]))

    def hide_own_group(self, scores: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """Without groups, `columns` must be in order: a row's one own score is looked up."""
        if self.groups is not None:
            return scores.masked_fill_(self.groups[rows, None] == self.groups[columns], -torch.inf)
        at = torch.searchsorted(columns, rows).clamp_(max=len(columns) - 1)[:, None]
        own = scores.gather(1, at).masked_fill_(columns[at] == rows[:, None], -torch.inf)
        return scores.scatter_(1, at, own)


def search_exact(
    problem: Problem, backend: TorchBackend, check: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """(scores, indices), each (N, k). A tile serves its columns too, which halves the work."""
    if isinstance(backend, FaissGpuBackend) and problem.k < MAX_K:
        return _search_whole_rows(problem, backend, check)
    device, groups = problem.keys.device, problem.groups
    order = (
        torch.arange(len(problem), device=device) if groups is None else groups.argsort(stable=True)
    )
    blocks = order.split(TILE)
    in_order = range(len(problem)) if groups is None else groups[order].tolist()
    spans = [(in_order[at * TILE], in_order[at * TILE + len(b) - 1]) for at, b in enumerate(blocks)]
    best = backend.best(len(problem), problem.k, device)
    mine = problem.turns()
    for i, rows in enumerate(blocks):
        queries = problem.asking(rows)
        for j in range(i, len(blocks)):
            if spans[i][0] == spans[j][1] or not next(mine):  # In the first case, all one group.
                continue
            check()
            scores = backend.products(queries, problem.keys.index_select(0, blocks[j]))
            if spans[i][1] >= spans[j][0]:
                problem.hide_own_group(scores, rows, blocks[j])
            best.add(rows, blocks[j], scores)
            if j > i:
                best.add(blocks[j], rows, scores.T)
    return best.result()


def search_rows(problem: Problem, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The exact answer for a few rows."""
    best = TorchBackend().best(len(rows), problem.k, rows.device)
    queries, places = problem.asking(rows), torch.arange(len(rows), device=rows.device)
    for start in range(0, len(problem), KEY_TILES * TILE):
        keys = problem.keys[start : start + KEY_TILES * TILE]
        columns = torch.arange(start, start + len(keys), device=rows.device)
        best.add(places, columns, problem.hide_own_group(queries @ keys.T, rows, columns))
    return best.result()


def search_gallery(
    queries: Tensor, keys: Tensor, k: int, backend: TorchBackend
) -> tuple[Tensor, Tensor]:
    """Each query's best k ≤ len(keys) among keys that are another set."""
    if isinstance(backend, FaissGpuBackend) and k <= MAX_K:
        return backend.top(queries, keys, k)
    best = backend.best(len(queries), k, keys.device)
    for rows in torch.arange(len(queries), device=keys.device).split(TILE):
        for columns in torch.arange(len(keys), device=keys.device).split(TILE):
            best.add(rows, columns, backend.products(queries[rows], keys[columns]))
    return best.result()


def _search_whole_rows(
    problem: Problem, backend: FaissGpuBackend, check: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """FAISS's GPU kernel takes no mask, so each group searches the rows before it and after it.

    The keys are gathered in their groups' order a block at a time, since all may not fit twice.
    """
    n, device, groups = len(problem), problem.keys.device, problem.groups
    order = torch.arange(n, device=device)
    jobs = [(order, 0, n)]
    if groups is not None:
        order = groups.argsort(stable=True)
        ends = groups.unique(return_counts=True)[1].cumsum(0).tolist()
        spans = zip([0, *ends], ends, strict=False)
        jobs = [(order[a:b], low, high) for a, b in spans for low, high in ((0, a), (b, n))]
    scores = torch.full((n, problem.k), -torch.inf, device=device)
    indices = torch.full((n, problem.k), -1, device=device)
    mine, width = problem.turns(), KEY_TILES * TILE
    for first in range(0, n, width):
        block = order[first : first + width]
        keys = problem.keys.index_select(0, block)
        for members, low, high in jobs:
            start, end = max(low - first, 0), min(high - first, len(block))
            for rows in itertools.compress(members.split(TILE) if start < end else (), mine):
                check()
                found, at = backend.top(
                    problem.asking(rows), keys[start:end], min(problem.k + 1, end - start)
                )
                columns = block[at + start]
                found.masked_fill_(columns == rows[:, None], -torch.inf)
                scores[rows], kept = torch.cat([scores[rows], found], 1).topk(problem.k)
                indices[rows] = torch.cat([indices[rows], columns], 1).gather(1, kept)
    return scores, indices.masked_fill_(scores == -torch.inf, -1)
