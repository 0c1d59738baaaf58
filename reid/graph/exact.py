"""Exact top-k search of a set against itself, a tile at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from reid.graph.backends import TorchBackend
from reid.graph.faiss_gpu import MAX_K, FaissGpuBackend

TILE = 2048


@dataclass(frozen=True)
class Problem:
    """Find each row's best `queries[i] · keys[j]` among the rows j of other groups.

    That matrix of scores must be symmetric. It is when `queries` is `keys`.
    """

    queries: Tensor  # (N, d)
    keys: Tensor  # (N, d)
    groups: Tensor | None  # (N,); None puts each row in a group of its own
    k: int

    def __len__(self) -> int:
        return len(self.keys)

    def hide_own_group(self, scores: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
        if self.groups is not None:
            rows, columns = self.groups[rows], self.groups[columns]
        return scores.masked_fill_(rows[:, None] == columns, -torch.inf)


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
    for i, rows in enumerate(blocks):
        queries = problem.queries[rows]
        for j in range(i, len(blocks)):
            if spans[i][0] == spans[j][1]:  # The whole tile lies within one group.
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
    queries, places = problem.queries[rows], torch.arange(len(rows), device=rows.device)
    for start in range(0, len(problem), 8 * TILE):
        keys = problem.keys[start : start + 8 * TILE]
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
    """FAISS's GPU kernel takes no mask, so each group searches the rows before it and after it."""
    n, device, groups = len(problem), problem.keys.device, problem.groups
    order, keys = torch.arange(n, device=device), problem.keys
    jobs = [(order, 0, n)]
    if groups is not None:
        order = groups.argsort(stable=True)
        keys, ends = keys[order], groups.unique(return_counts=True)[1].cumsum(0).tolist()
        spans = zip([0, *ends], ends, strict=False)
        jobs = [
            (order[a:b], low, high)
            for a, b in spans
            for low, high in ((0, a), (b, n))
            if low < high
        ]
    scores = torch.full((n, problem.k), -torch.inf, device=device)
    indices = torch.full((n, problem.k), -1, device=device)
    for members, start, end in jobs:
        for rows in members.split(TILE):
            check()
            found, at = backend.top(
                problem.queries[rows], keys[start:end], min(problem.k + 1, end - start)
            )
            columns = order[at + start]
            found.masked_fill_(columns == rows[:, None], -torch.inf)
            scores[rows], kept = torch.cat([scores[rows], found], 1).topk(problem.k)
            indices[rows] = torch.cat([indices[rows], columns], 1).gather(1, kept)
    return scores, indices.masked_fill_(scores == -torch.inf, -1)
