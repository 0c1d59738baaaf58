"""Approximate search: an inverted file over principal components, then exact re-scoring.

A sample of rows with known answers decides how many components and how many cells are enough. A
second sample measures the recall, and the search runs again, harder, if that is too low.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reid.graph.backends import TorchBackend
from reid.graph.exact import Problem, search_exact, search_rows
from reid.graph.kmeans import closeness, kmeans
from reid.graph.sparse import dot_lists
from reid.support.devices import upload

SAMPLE = 512
RECALL_DEPTH = 30
_DIMS, _CELL_DIMS, _LONGEST_SHORTLIST = (64, 128, 256, 384, 512), 256, 300
# Costs in multiply-adds of a matrix product: of keeping the best, for each score; and of
# re-scoring, which waits for memory, for each dimension.
_SELECTION_COST, _GATHER_COST = 64, 20
_PAIRS_AT_ONCE = 1 << 22  # (query, cell) pairs that are sorted together


def search_approximate(
    problem: Problem,
    backend: TorchBackend,
    wanted: float,
    rng: np.random.Generator,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor, float]:
    """(scores, indices, measured recall). The scores are exact for the indices found."""
    shuffled = upload(rng.permutation(len(problem)), problem.keys.device)
    tuning, testing = shuffled[:SAMPLE], shuffled[-SAMPLE:]
    shallow = dataclasses.replace(problem, k=min(problem.k, RECALL_DEPTH))
    truth, expected = search_rows(shallow, tuning)[1], search_rows(shallow, testing)

    projected = _project(problem, shuffled, check)
    points = projected.keys[:, :_CELL_DIMS]
    count = max(1, min(round(2 * math.sqrt(len(points))), len(points) // 32))
    centres, cells = kmeans(points, shuffled[: 48 * count], count, rounds=6, check=check)
    slack = 1 - wanted  # The share of true neighbours that may be lost, in cells and in shortlists.
    for _ in range(3):
        probes = _probes_needed(points[tuning], centres, cells, truth, slack / 2)
        pairs = probes * len(problem) / len(centres)
        cost, first = _cheapest(problem, projected, pairs, tuning, truth, slack / 4, check)
        if cost > len(problem) / 2 * (problem.keys.shape[1] + _SELECTION_COST):
            break
        scores, indices = _scan(first, points, centres, cells, probes, backend, check)
        if first is not problem:
            del scores  # A long shortlist's rough scores take as much memory as the result.
            scores, indices = _rescore(problem, indices, cells.argsort(stable=True), check)
        recall = _recall(scores[testing, : shallow.k], expected[0])
        if recall >= wanted:
            return scores, indices, recall
        slack /= 4
    return *search_exact(problem, backend, check), 1.0


def _recall(found: Tensor, expected: Tensor) -> float:
    """By score, so that one of several identical images counts as much as another."""
    real = expected > -torch.inf
    least = expected.masked_fill(~real, torch.inf).amin(1, keepdim=True)
    return float((found >= least - 1e-5).sum() / real.sum()) if real.any() else 1.0


def _project(problem: Problem, shuffled: Tensor, check: Callable[[], None]) -> Problem:
    """The problem in its principal components, strongest first; as it is, if it has few to lose."""
    dims = min(problem.keys.shape[1] // 2, max(_DIMS), len(problem))
    if dims < min(_DIMS):
        return problem
    sample = problem.keys[shuffled[-8192:]]
    basis = sample[:dims].T
    for _ in range(2):  # Subspace iteration.
        basis = torch.linalg.qr(sample.T @ (sample @ basis)).Q
        check()
    keys = problem.keys @ basis
    queries = keys if problem.queries is problem.keys else problem.queries @ basis
    return dataclasses.replace(problem, queries=queries, keys=keys)


def _cheapest(
    problem: Problem,
    projected: Problem,
    pairs: float,
    tuning: Tensor,
    truth: Tensor,
    loss: float,
    check: Callable[[], None],
) -> tuple[float, Problem]:
    """The first pass, and its cost for a query: fewer dimensions need a longer shortlist."""
    full, longest = problem.keys.shape[1], problem.k + _LONGEST_SHORTLIST
    choices = [(pairs * (full + _SELECTION_COST), problem)]
    for d in (d for d in _DIMS if d <= projected.keys.shape[1] < full):
        check()
        small = Problem(projected.queries[:, :d], projected.keys[:, :d], problem.groups, longest)
        hits = search_rows(small, tuning)[1][:, None] == truth[:, :, None]
        needed = _covering((hits.cumsum(2) == 0).sum(2), truth, loss)
        if needed <= longest:
            length = max(needed, problem.k + 8)
            cost = pairs * (d + _SELECTION_COST) + length * full * _GATHER_COST
            choices.append((cost, dataclasses.replace(small, k=length)))
    return min(choices, key=lambda choice: choice[0])


def _covering(ranks: Tensor, truth: Tensor, loss: float) -> int:
    """How deep to go into a ranking to lose only the share `loss` of the true neighbours."""
    ranks = ranks[truth >= 0].float()
    return int(ranks.quantile(1 - loss)) + 1 if len(ranks) else 1


def _probes_needed(
    points: Tensor, centres: Tensor, cells: Tensor, truth: Tensor, loss: float
) -> int:
    ranks = closeness(points, centres).argsort(1, descending=True).argsort(1)
    return _covering(ranks.gather(1, cells[truth]), truth, loss)


def _scan(
    problem: Problem,
    points: Tensor,
    centres: Tensor,
    cells: Tensor,
    probes: int,
    backend: TorchBackend,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor]:
    """Score each cell against all the queries that probe it, as one matrix product."""
    order = cells.argsort(stable=True)
    members = order.split(cells.bincount(minlength=len(centres)).tolist())
    best = backend.best(len(problem), problem.k, cells.device)
    for block in order.split(max(1, _PAIRS_AT_ONCE // probes)):
        near = [closeness(points[b], centres).topk(probes, sorted=False) for b in block.split(4096)]
        probed = torch.cat([part.indices for part in near]).flatten()
        visitors = block[probed.argsort(stable=True) // probes]
        counts = probed.bincount(minlength=len(centres)).tolist()
        for columns, everyone in zip(members, visitors.split(counts), strict=True):
            if len(columns) and len(everyone):
                check()
                keys = problem.keys[columns]
                for rows in everyone.split(max(1, _PAIRS_AT_ONCE // len(columns))):
                    scores = problem.queries.index_select(0, rows) @ keys.T
                    best.add(rows, columns, problem.hide_own_group(scores, rows, columns))
    return best.result()


def _rescore(
    problem: Problem, shortlist: Tensor, order: Tensor, check: Callable[[], None]
) -> tuple[Tensor, Tensor]:
    """Rows of one cell go together, so that their shortlists overlap in the cache."""
    scores = shortlist.new_empty((len(problem), problem.k), dtype=torch.float32)
    indices = shortlist.new_empty((len(problem), problem.k))
    for rows in order.split(4096):
        check()
        lists = shortlist[rows]
        scores[rows], kept = dot_lists(problem.queries[rows], problem.keys, lists).topk(problem.k)
        indices[rows] = lists.gather(1, kept)
    return scores, indices
