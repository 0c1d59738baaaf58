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
from reid.graph.sparse import dot_lists
from reid.support.devices import upload

SAMPLE = 512
RECALL_DEPTH = 30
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

    slack = 1 - wanted
    for _ in range(3):
        small = _project(problem, shuffled, tuning, truth, slack / 4, check)
        centres, cells = _partition(small.keys, shuffled, check)
        probes = _probes_needed(small.keys[tuning], centres, cells, truth, slack / 2)
        share = probes / len(centres) * small.keys.shape[1] / problem.keys.shape[1]
        if share > 0.4:  # The exact search computes only half of the products.
            break
        scores, indices = _scan(small, centres, cells, probes, backend, check)
        if small is not problem:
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


def _project(
    problem: Problem,
    shuffled: Tensor,
    tuning: Tensor,
    truth: Tensor,
    loss: float,
    check: Callable[[], None],
) -> Problem:
    """The problem in the fewest dimensions whose shortlists miss at most `loss` of the truth."""
    dims = [d for d in (64, 128, 192, 256, 384, 512) if 2 * d <= problem.keys.shape[1]]
    if not dims:
        return problem
    sample = problem.keys[shuffled[-8192:]]
    basis = sample[: dims[-1]].T
    for _ in range(2):  # Subspace iteration; QR leaves the strongest directions first.
        basis = torch.linalg.qr(sample.T @ (sample @ basis)).Q
    check()
    keys = problem.keys @ basis
    queries = keys if problem.queries is problem.keys else problem.queries @ basis
    for d in dims:
        check()
        small = Problem(queries[:, :d], keys[:, :d], problem.groups, problem.k + 32)
        found = (search_rows(small, tuning)[1][:, None] == truth[:, :, None]).any(2)
        if (~found & (truth >= 0)).sum() <= loss * (truth >= 0).sum():
            kept = small.keys.contiguous()
            return dataclasses.replace(
                small, keys=kept, queries=kept if queries is keys else small.queries.contiguous()
            )
    return problem


def _closeness(points: Tensor, centres: Tensor) -> Tensor:
    """Orders the centres as the Euclidean distance does, largest first."""
    return torch.addmm(centres.square().sum(1), points, centres.T, beta=-0.5)


def _partition(keys: Tensor, shuffled: Tensor, check: Callable[[], None]) -> tuple[Tensor, Tensor]:
    """k-means on a sample: the centres, and the cell of every row."""

    def assign(points: Tensor) -> Tensor:
        check()
        return torch.cat([_closeness(part, centres).max(1).indices for part in points.split(4096)])

    count = max(1, min(round(2 * math.sqrt(len(keys))), len(keys) // 32))
    sample = keys[shuffled[: 48 * count]]
    centres = sample[-count:]
    for _ in range(6):
        cells = assign(sample)
        sums = torch.zeros_like(centres).index_add_(0, cells, sample)
        sizes = cells.bincount(minlength=count)[:, None]
        centres = torch.where(sizes > 0, sums / sizes, centres)
    return centres, assign(keys)


def _probes_needed(
    points: Tensor, centres: Tensor, cells: Tensor, truth: Tensor, loss: float
) -> int:
    ranks = _closeness(points, centres).argsort(1, descending=True).argsort(1)
    needed = ranks.gather(1, cells[truth])[truth >= 0].float()
    return int(needed.quantile(1 - loss)) + 1 if len(needed) else 1


def _scan(
    problem: Problem,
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
        near = [
            _closeness(problem.keys[b], centres).topk(probes, sorted=False)
            for b in block.split(4096)
        ]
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
