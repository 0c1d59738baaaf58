"""Approximate search: an inverted file over principal components, then exact re-scoring.

A sample of rows with known answers decides how many components and how many cells are enough. A
second sample measures the recall, and the search runs again, harder, if that is too low.
FAISS has an inverted file too, but this one also runs without FAISS and on torch's stream.
"""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reid.neighbours.axes import main_axes
from reid.neighbours.exact import Problem, search_rows
from reid.neighbours.kmeans import closeness, kmeans
from reid.neighbours.torch_backend import Best, TorchBackend
from reid.support.devices import upload

SAMPLE = 512
RECALL_DEPTH = 30
_DIMS, _CELL_DIMS = (64, 128, 256, 384, 512), 256
_SPARE, _LONGEST_SHORTLIST = 8, 300  # The least and the most that a shortlist has beyond k.
# Costs in multiply-adds of a matrix product: of keeping the best, for each score; and of
# re-scoring, which waits for memory, for each dimension.
_SELECTION_COST, _GATHER_COST = 64, 20
_NEAR = 6  # Cells in the first sweep of a long scan.
_PAIRS_AT_ONCE = 1 << 22  # (query, cell) pairs that are sorted together
_SCORES_AT_ONCE = 1 << 22


def search_approximate(
    problem: Problem,
    backend: TorchBackend,
    wanted: float,
    rng: np.random.Generator,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor, float]:
    """(scores, indices, measured recall). The scores are exact for the indices found.

    Where an exact search would be the better choice, it gives up, with a recall of 0.
    """
    shuffled = upload(rng.permutation(len(problem)), problem.keys.device)
    tuning, testing = shuffled[:SAMPLE], shuffled[-SAMPLE:]
    shallow = dataclasses.replace(problem, k=min(problem.k, RECALL_DEPTH))
    known = search_rows(shallow, torch.cat([tuning, testing]))
    truth, expected = known[1][: len(tuning)], known[0][len(tuning) :]

    basis = _components(problem, shuffled)
    projected = problem if basis is None else _project(problem, basis[:, :_CELL_DIMS])
    points = projected.keys[:, :_CELL_DIMS]
    count = max(1, min(round(2 * math.sqrt(len(points))), len(points) // 32))
    centres, cells = kmeans(points, shuffled[: 48 * count], count, rounds=6, check=check)
    # Each share answers its own rows, and the testing rows too, so that all decide alike.
    theirs = torch.arange(len(problem), device=cells.device) % problem.part[1] != problem.part[0]
    order = cells.argsort(stable=True)
    order = order[~theirs.index_fill(0, testing, False)[order]]
    slack = 1 - wanted  # The share of true neighbours that may be lost, in cells and in shortlists.
    for _ in range(3):
        probes = _probes_needed(points[tuning], centres, cells, truth, slack / 2)
        pairs = probes * len(problem) / len(centres)
        cost, first = _cheapest(problem, projected, basis, pairs, tuning, truth, slack / 4, check)
        if cost > len(problem) / 2 * (problem.keys.shape[1] + _SELECTION_COST):
            break
        scores, indices = _scan(first, order, points, centres, cells, probes, backend, check)
        if first is not problem:
            del scores  # A long shortlist's rough scores take as much memory as the result.
            scores, indices = _rescore(problem, indices, order, backend, check)
        recall = _recall(scores[testing, : shallow.k], expected)
        if recall >= wanted:
            scores.masked_fill_(theirs[:, None], -torch.inf)
            return scores, indices.masked_fill_(theirs[:, None], -1), recall
        slack /= 4
    return *TorchBackend().best(len(problem), problem.k, cells.device).result(), 0.0


def _recall(found: Tensor, expected: Tensor) -> float:
    """By score, so that one of several identical images counts as much as another."""
    real = expected > -torch.inf
    least = expected.masked_fill(~real, torch.inf).amin(1, keepdim=True)
    return float((found >= least - 1e-5).sum() / real.sum()) if real.any() else 1.0


def _components(problem: Problem, shuffled: Tensor) -> Tensor | None:
    """The keys' principal axes, strongest first; None if they have few dimensions to lose."""
    dims = min(problem.keys.shape[1] // 2, max(_DIMS), len(problem))
    if dims < min(_DIMS):
        return None
    sample = problem.keys[shuffled[-8192:]]
    return main_axes(sample, sample[:dims].T, 2)


def _project(problem: Problem, basis: Tensor) -> Problem:
    keys = problem.keys @ basis
    queries = keys if problem.queries is problem.keys else problem.queries @ basis
    if problem.signs is not None:
        queries = problem.queries @ (problem.signs[:, None] * basis)
    return dataclasses.replace(problem, queries=queries, keys=keys, signs=None)


def _cheapest(
    problem: Problem,
    projected: Problem,
    basis: Tensor | None,
    pairs: float,
    tuning: Tensor,
    truth: Tensor,
    loss: float,
    check: Callable[[], None],
) -> tuple[float, Problem]:
    """The first pass, and its cost for a query: fewer dimensions need a longer shortlist."""
    full, longest = problem.keys.shape[1], problem.k + _LONGEST_SHORTLIST

    def cost_of(dims: int, shortlist: int) -> float:
        return pairs * (dims + _SELECTION_COST) + shortlist * full * _GATHER_COST

    choices = [(cost_of(full, 0), problem)]
    for d in (d for d in _DIMS if basis is not None and d <= basis.shape[1]):
        if cost_of(d, problem.k + _SPARE) >= min(cost for cost, _ in choices):
            break  # Not even the shortest list would gain, with these dimensions or with more.
        check()
        if basis is not None and d > projected.keys.shape[1]:
            projected = _project(problem, basis)
        small = Problem(projected.queries[:, :d], projected.keys[:, :d], problem.groups, longest)
        hits = search_rows(small, tuning)[1][:, None] == truth[:, :, None]
        needed = _covering((hits.cumsum(2) == 0).sum(2), truth, loss)
        if needed <= longest:
            length = max(needed, problem.k + _SPARE)
            choices.append((cost_of(d, length), dataclasses.replace(small, k=length)))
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
    order: Tensor,
    points: Tensor,
    centres: Tensor,
    cells: Tensor,
    probes: int,
    backend: TorchBackend,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor]:
    """Score each cell against the queries in `order` that probe it, as one matrix product."""
    members = cells.argsort(stable=True).split(cells.bincount(minlength=len(centres)).tolist())
    best = backend.best(len(problem), problem.k, cells.device)
    # The nearest cells go first, so that few of the later scores displace one of the best.
    sweeps = [_NEAR, probes - _NEAR] if probes > 4 * _NEAR else [probes]
    for block in order.split(max(1, _PAIRS_AT_ONCE // probes)):
        near = [closeness(points[part], centres).topk(probes).indices for part in block.split(4096)]
        for probed in torch.cat(near).split(sweeps, 1):
            visitors = block[probed.flatten().int().argsort(stable=True) // probed.shape[1]]
            counts = probed.flatten().bincount(minlength=len(centres)).tolist()
            for columns, everyone in zip(members, visitors.split(counts), strict=True):
                if len(columns) and len(everyone):
                    check()
                    _score_cell(problem, everyone, columns, best)
    return best.result()


def _score_cell(problem: Problem, visitors: Tensor, columns: Tensor, best: Best) -> None:
    keys = problem.keys.index_select(0, columns)
    for rows in visitors.split(max(1, _SCORES_AT_ONCE // len(columns))):
        scores = problem.asking(rows) @ keys.T
        best.add(rows, columns, problem.hide_own_group(scores, rows, columns))


def _rescore(
    problem: Problem,
    shortlist: Tensor,
    order: Tensor,
    backend: TorchBackend,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor]:
    """Rows of one cell go together, so that their shortlists overlap in the cache."""
    scores = shortlist.new_empty((len(problem), problem.k), dtype=torch.float32)
    indices = shortlist.new_empty((len(problem), problem.k))
    for rows in order.split(4096):
        check()
        lists = shortlist[rows]
        scores[rows], kept = backend.dots(problem.asking(rows), problem.keys, lists).topk(problem.k)
        indices[rows] = lists.gather(1, kept)
    return scores, indices
