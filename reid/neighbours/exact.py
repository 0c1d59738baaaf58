"""Exact top-k search by inner product, a tile of the score matrix at a time."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor

from reid.neighbours.faiss_gpu import MAX_K, FaissGpuBackend
from reid.neighbours.torch_backend import TorchBackend, TorchTopK

# Both sizes were chosen by hand.
TILE = 2048  # The side of a square tile of scores.
KEY_TILES = 8  # A search that does not use symmetry takes so many tiles of keys at once.


@dataclass(frozen=True)
class Problem:
    """For each row i, find the k largest `queries[i] · keys[j]` among the rows j of other groups.

    That matrix of scores must be symmetric. It is when `queries` is `keys`.
    """

    queries: Tensor  # (N, d)
    keys: Tensor  # (N, d)
    groups: Tensor | None  # (N,); None puts each row in a group of its own
    k: int
    signs: Tensor | None = None  # (d,) factors for every query, which saves storing their product
    # (share, number of shares), where several ranks divide the work. Each finds the best in its own
    # share, and the best of all their results is the answer.
    part: tuple[int, int] = (0, 1)

    def __len__(self) -> int:
        return len(self.keys)

    def among(self, rows: Tensor) -> "Problem":
        """The same problem for a set that has only these rows."""
        keys = self.keys.index_select(0, rows)
        queries = keys if self.queries is self.keys else self.queries.index_select(0, rows)
        groups = None if self.groups is None else self.groups[rows]
        return replace(self, queries=queries, keys=keys, groups=groups)

    def asking(self, rows: Tensor) -> Tensor:
        """(rows, d): a copy of these rows' queries, with the signs applied."""
        queries = self.queries.index_select(0, rows)
        return queries if self.signs is None else queries.mul_(self.signs)

    def turns(self) -> Iterator[bool]:
        """For one piece of work after another, whether it falls to this share."""
        share, shares = self.part
        return itertools.cycle(turn == share for turn in range(shares))

    def hide_own_group(self, scores: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        """In a tile of scores, set to −inf those whose row and column are of one group.

        Without groups, `columns` must be sorted: each row's one own score is then looked up, which
        saves making a mask of the whole tile.
        """
        if self.groups is not None:
            return scores.masked_fill_(self.groups[rows, None] == self.groups[columns], -torch.inf)
        positions = torch.searchsorted(columns, rows).clamp_(max=len(columns) - 1)[:, None]
        is_own = columns[positions] == rows[:, None]
        replacements = scores.gather(1, positions).masked_fill_(is_own, -torch.inf)
        return scores.scatter_(1, positions, replacements)


class _Block(NamedTuple):
    """The rows along one side of a tile. Rows are sorted by group, so a block spans a range."""

    rows: Tensor
    first_group: int
    last_group: int


def search_exact(
    problem: Problem, backend: TorchBackend, check: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """(scores, indices), each (N, k). `check` is called before each tile, and may raise to stop.

    The scores are symmetric, so only the tiles on and above the diagonal are computed, and each
    serves its columns as well as its rows.
    """
    if isinstance(backend, FaissGpuBackend) and problem.k < MAX_K:
        return _search_whole_rows(problem, backend, check)
    blocks = _blocks_by_group(problem)
    best = backend.running_top_k(len(problem), problem.k, problem.keys.device)
    turns = problem.turns()
    for index, block in enumerate(blocks):
        queries = problem.asking(block.rows)
        for other in blocks[index:]:
            all_one_group = block.first_group == other.last_group
            if all_one_group or not next(turns):
                continue
            check()
            scores = backend.products(queries, problem.keys.index_select(0, other.rows))
            if block.last_group >= other.first_group:  # The two blocks have a group in common.
                problem.hide_own_group(scores, block.rows, other.rows)
            best.add(block.rows, other.rows, scores)
            if other is not block:
                best.add(other.rows, block.rows, scores.T)
    return best.result()


def _blocks_by_group(problem: Problem) -> list[_Block]:
    """All rows, sorted by group and cut into blocks of `TILE`."""
    if problem.groups is None:
        order = torch.arange(len(problem), device=problem.keys.device)
        sorted_groups = list(range(len(problem)))
    else:
        order = problem.groups.argsort(stable=True)
        sorted_groups = problem.groups[order].tolist()
    blocks = []
    for start in range(0, len(problem), TILE):
        groups = sorted_groups[start : start + TILE]
        blocks.append(_Block(order[start : start + TILE], groups[0], groups[-1]))
    return blocks


def search_rows(problem: Problem, rows: Tensor) -> tuple[Tensor, Tensor]:
    """The exact answer for a few rows: (scores, indices), each (rows, k)."""
    best = TorchTopK(len(rows), problem.k, rows.device)
    queries = problem.asking(rows)
    result_rows = torch.arange(len(rows), device=rows.device)
    keys_at_once = KEY_TILES * TILE
    for start in range(0, len(problem), keys_at_once):
        keys = problem.keys[start : start + keys_at_once]
        columns = torch.arange(start, start + len(keys), device=rows.device)
        best.add(result_rows, columns, problem.hide_own_group(queries @ keys.T, rows, columns))
    return best.result()


def search_gallery(
    queries: Tensor, keys: Tensor, k: int, backend: TorchBackend
) -> tuple[Tensor, Tensor]:
    """(scores, indices), each (queries, k), where the keys are another set. Needs k ≤ len(keys)."""
    if isinstance(backend, FaissGpuBackend) and k <= MAX_K:
        return backend.top(queries, keys, k)
    best = backend.running_top_k(len(queries), k, keys.device)
    for rows in torch.arange(len(queries), device=keys.device).split(TILE):
        for columns in torch.arange(len(keys), device=keys.device).split(TILE):
            best.add(rows, columns, backend.products(queries[rows], keys[columns]))
    return best.result()


class _RangeSearch(NamedTuple):
    """Rows that search the keys from `start` up to `stop`, in the keys' order by group."""

    rows: Tensor
    start: int
    stop: int


def _search_whole_rows(
    problem: Problem, backend: FaissGpuBackend, check: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """`search_exact` by FAISS's GPU kernel, which gives each row's best and never a tile of scores.

    The keys are copied into their groups' order a block at a time, since all may not fit twice.
    """
    order, searches = _range_searches(problem)
    scores = torch.full((len(problem), problem.k), -torch.inf, device=order.device)
    indices = torch.full((len(problem), problem.k), -1, device=order.device)

    def merge_best(rows: Tensor, keys: Tensor, key_rows: Tensor) -> None:
        # Ask for one more than k, since a row may find itself.
        found, positions = backend.top(problem.asking(rows), keys, min(problem.k + 1, len(keys)))
        columns = key_rows[positions]
        found.masked_fill_(columns == rows[:, None], -torch.inf)
        scores[rows], kept = torch.cat([scores[rows], found], 1).topk(problem.k)
        indices[rows] = torch.cat([indices[rows], columns], 1).gather(1, kept)

    turns = problem.turns()
    keys_at_once = KEY_TILES * TILE
    for offset in range(0, len(problem), keys_at_once):
        key_rows = order[offset : offset + keys_at_once]
        keys = problem.keys.index_select(0, key_rows)
        for search in searches:
            start = max(search.start - offset, 0)
            stop = min(search.stop - offset, len(keys))
            if start >= stop:  # None of its keys are in this block.
                continue
            for rows in search.rows.split(TILE):
                if next(turns):
                    check()
                    merge_best(rows, keys[start:stop], key_rows[start:stop])
    return scores, indices.masked_fill_(scores == -torch.inf, -1)


def _range_searches(problem: Problem) -> tuple[Tensor, list[_RangeSearch]]:
    """The rows' order by group, and the searches that together make up the problem.

    The kernel takes no mask, so each group searches the keys before it and the keys after it.
    """
    n = len(problem)
    if problem.groups is None:
        order = torch.arange(n, device=problem.keys.device)
        return order, [_RangeSearch(order, 0, n)]
    order = problem.groups.argsort(stable=True)
    _, sizes = problem.groups.unique(return_counts=True)
    searches = []
    for start, stop in itertools.pairwise([0, *sizes.cumsum(0).tolist()]):
        members = order[start:stop]
        searches += [_RangeSearch(members, 0, start), _RangeSearch(members, stop, n)]
    return order, searches
