"""Approximate search: an inverted file over principal components, then exact re-scoring.

1. k-means divides the rows into cells. A query is scored only against the rows of its nearest
   cells, which it is said to probe.
2. Where it costs less, that scan uses only the first principal components. It then gives each row a
   shortlist, which is scored again with all dimensions.

A tuning sample of rows, whose exact answers are found first, decides how many cells and components
are enough. A testing sample measures the recall, and the search runs again, harder, if that is too
low. FAISS has an inverted file too, but this one also runs without FAISS and on torch's stream.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from reid.neighbours.axes import main_axes
from reid.neighbours.exact import Problem, search_rows
from reid.neighbours.kmeans import ROWS_AT_ONCE, closeness, kmeans
from reid.neighbours.torch_backend import RunningTopK, TorchBackend, TorchTopK
from reid.support.devices import upload

# All these numbers were chosen by hand. The recall is measured, so they decide mainly the speed.
SAMPLE = 512  # The rows in the tuning sample, and in the testing sample.
RECALL_DEPTH = 30  # The recall is that of so many nearest neighbours.
_ATTEMPTS = 3
_SCORE_TOLERANCE = 1e-5  # Two ways to compute one score may differ by this much.

_COMPONENT_COUNTS = (64, 128, 256, 384, 512)  # The choices for the scan.
_AXES_SAMPLE, _AXES_ROUNDS = 8192, 2  # The rows and the iterations that find the components.
_LEAST_EXTRA, _MOST_EXTRA = 8, 300  # How much longer than k a shortlist may be.

_CELL_DIMS = 256  # The cells are found among so many components.
_LEAST_ROWS_PER_CELL = 32  # On average.
_KMEANS_ROWS_PER_CELL, _KMEANS_ROUNDS = 48, 6
_FIRST_SWEEP_CELLS = 6

# Costs are counted in the multiply-adds of a matrix product.
_SELECTION_COST = 64  # Keeping the best costs this for each score.
_GATHER_COST = 20  # Re-scoring waits for memory, and costs this for each dimension.

_PAIRS_AT_ONCE = 1 << 22  # The (query, cell) pairs that are sorted together.
_SCORES_AT_ONCE = 1 << 22


class _InvertedFile(NamedTuple):
    points: Tensor  # (N, dims): the rows, in the space in which the cells were found
    centres: Tensor  # (cells, dims)
    cells: Tensor  # (N,): each row's cell


class _Sample(NamedTuple):
    """Rows with their exact answers."""

    rows: Tensor  # (rows,)
    scores: Tensor  # (rows, depth), padded with −inf
    indices: Tensor  # (rows, depth), padded with −1


class _Plan(NamedTuple):
    """What the scan solves: the problem itself, or one of fewer dimensions and a larger k."""

    scanned: Problem
    cost: float  # For one query, with any re-scoring.


def search_approximate(
    problem: Problem,
    backend: TorchBackend,
    wanted_recall: float,
    rng: np.random.Generator,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor, float]:
    """(scores, indices, measured recall). The scores are exact for the indices found.

    If an exact search would cost less, or the recall stays too low, it gives up: the lists are
    then empty, and the recall is 0.
    """
    device = problem.keys.device
    shuffled = upload(rng.permutation(len(problem)), device)
    tuning, testing = _samples(problem, shuffled)
    basis = _principal_axes(problem, shuffled)
    projected = problem if basis is None else _project(problem, basis[:, :_CELL_DIMS])
    index = _inverted_file(projected.keys[:, :_CELL_DIMS], shuffled, check)

    # Each share answers its own rows. All answer the testing rows too, so that they measure the
    # same recall and decide alike.
    share, shares = problem.part
    of_other_shares = torch.arange(len(problem), device=device) % shares != share
    skipped = of_other_shares.index_fill(0, testing.rows, False)
    rows = index.cells.argsort(stable=True)
    rows = rows[~skipped[rows]]

    # An exact search uses symmetry, and so scores only half of the keys for each query.
    exact_cost = len(problem) / 2 * (problem.keys.shape[1] + _SELECTION_COST)
    # This fraction of the true neighbours may be lost. Half of it is allowed to the cells, and a
    # quarter to the shortlists. The last quarter is a margin.
    slack = 1 - wanted_recall
    for _ in range(_ATTEMPTS):
        probes = _probes_needed(index, tuning, slack / 2)
        keys_per_query = probes * len(problem) / len(index.centres)
        plan = _cheapest_plan(problem, projected, basis, keys_per_query, tuning, slack / 4, check)
        if plan.cost > exact_cost:
            break
        scores, indices = _scan(plan.scanned, rows, index, probes, backend, check)
        if plan.scanned is not problem:
            del scores  # A long shortlist's rough scores take as much memory as the result.
            scores, indices = _rescore(problem, indices, rows, backend, check)
        recall = _recall(scores, testing)
        if recall >= wanted_recall:
            scores.masked_fill_(of_other_shares[:, None], -torch.inf)
            indices.masked_fill_(of_other_shares[:, None], -1)
            return scores, indices, recall
        slack /= 4
    no_scores, no_indices = TorchTopK(len(problem), problem.k, device).result()
    return no_scores, no_indices, 0.0


def _samples(problem: Problem, shuffled: Tensor) -> tuple[_Sample, _Sample]:
    """The tuning sample and the testing sample, from the two ends of the shuffled rows."""
    tuning, testing = shuffled[:SAMPLE], shuffled[-SAMPLE:]
    shallow = dataclasses.replace(problem, k=min(problem.k, RECALL_DEPTH))
    scores, indices = search_rows(shallow, torch.cat([tuning, testing]))
    middle = len(tuning)
    return (
        _Sample(tuning, scores[:middle], indices[:middle]),
        _Sample(testing, scores[middle:], indices[middle:]),
    )


def _recall(scores: Tensor, testing: _Sample) -> float:
    """The fraction of the sample's true neighbours that lists with these (N, k) scores hold.

    A neighbour counts if it scores as well as the worst true one, so that one of several identical
    images is as good as another.
    """
    found = scores[testing.rows, : testing.scores.shape[1]]
    real = testing.scores > -torch.inf
    worst = testing.scores.masked_fill(~real, torch.inf).amin(1, keepdim=True)
    if not real.any():
        return 1.0
    return float((found >= worst - _SCORE_TOLERANCE).sum() / real.sum())


def _principal_axes(problem: Problem, shuffled: Tensor) -> Tensor | None:
    """(d, components): the keys' axes, strongest first. None if they have too few dimensions."""
    components = min(problem.keys.shape[1] // 2, max(_COMPONENT_COUNTS), len(problem))
    if components < min(_COMPONENT_COUNTS):
        return None
    sample = problem.keys[shuffled[-_AXES_SAMPLE:]]
    return main_axes(sample, sample[:components].T, _AXES_ROUNDS)


def _project(problem: Problem, basis: Tensor) -> Problem:
    """The problem in the coordinates of `basis`, with any signs applied to the queries."""
    keys = problem.keys @ basis
    if problem.signs is not None:
        queries = problem.queries @ (problem.signs[:, None] * basis)
    elif problem.queries is problem.keys:
        queries = keys
    else:
        queries = problem.queries @ basis
    return dataclasses.replace(problem, queries=queries, keys=keys, signs=None)


def _inverted_file(points: Tensor, shuffled: Tensor, check: Callable[[], None]) -> _InvertedFile:
    """About 2·√N cells."""
    count = min(round(2 * math.sqrt(len(points))), len(points) // _LEAST_ROWS_PER_CELL)
    count = max(1, count)
    sample = shuffled[: _KMEANS_ROWS_PER_CELL * count]
    centres, cells = kmeans(points, sample, count, _KMEANS_ROUNDS, check)
    return _InvertedFile(points, centres, cells)


def _probes_needed(index: _InvertedFile, tuning: _Sample, loss: float) -> int:
    """How many cells a query must probe to lose only the fraction `loss` of its neighbours."""
    nearest_first = closeness(index.points[tuning.rows], index.centres).argsort(1, descending=True)
    cell_ranks = nearest_first.argsort(1)  # (rows, cells)
    return _depth_needed(cell_ranks.gather(1, index.cells[tuning.indices]), tuning, loss)


def _shortlist_needed(reduced: Problem, tuning: _Sample, loss: float) -> int:
    """How long a shortlist must be to lose only the fraction `loss` of a query's neighbours.

    The result is above `reduced.k` if even that is too short.
    """
    _, shortlists = search_rows(reduced, tuning.rows)
    hits = shortlists[:, None] == tuning.indices[:, :, None]  # (rows, depth, shortlist)
    entries_before_the_hit = (hits.cumsum(2) == 0).sum(2)
    return _depth_needed(entries_before_the_hit, tuning, loss)


def _depth_needed(ranks: Tensor, tuning: _Sample, loss: float) -> int:
    """How deep to go into a ranking in which the true neighbours have these (rows, depth) ranks."""
    ranks = ranks[tuning.indices >= 0].float()
    return int(ranks.quantile(1 - loss)) + 1 if len(ranks) else 1


def _cheapest_plan(
    problem: Problem,
    projected: Problem,
    basis: Tensor | None,
    keys_per_query: float,
    tuning: _Sample,
    loss: float,
    check: Callable[[], None],
) -> _Plan:
    """Choose the scan's dimensions. Fewer make it cheaper, but need a longer shortlist.

    `projected` is the problem on the first components of `basis`. More are added only if needed.
    """
    full_dims = problem.keys.shape[1]
    shortest, longest = problem.k + _LEAST_EXTRA, problem.k + _MOST_EXTRA

    def cost_of(dims: int, shortlist: int) -> float:
        return keys_per_query * (dims + _SELECTION_COST) + shortlist * full_dims * _GATHER_COST

    best = _Plan(problem, cost_of(full_dims, shortlist=0))
    if basis is None:
        return best
    for dims in _COMPONENT_COUNTS:
        if dims > basis.shape[1]:
            break
        if cost_of(dims, shortest) >= best.cost:
            break  # Not even the shortest list would gain, with these dimensions or with more.
        check()
        if dims > projected.keys.shape[1]:
            projected = _project(problem, basis)
        queries, keys = projected.queries[:, :dims], projected.keys[:, :dims]
        reduced = Problem(queries, keys, problem.groups, longest)
        length = max(_shortlist_needed(reduced, tuning, loss), shortest)
        if length <= longest and cost_of(dims, length) < best.cost:
            best = _Plan(dataclasses.replace(reduced, k=length), cost_of(dims, length))
    return best


def _scan(
    problem: Problem,
    rows: Tensor,
    index: _InvertedFile,
    probes: int,
    backend: TorchBackend,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor]:
    """(scores, indices), each (N, k): for each of `rows`, the best in the cells that it probes.

    The work goes cell by cell, so that all the queries that probe a cell make one matrix product.
    """
    cell_count = len(index.centres)
    cell_sizes = index.cells.bincount(minlength=cell_count).tolist()
    members_of_cells = index.cells.argsort(stable=True).split(cell_sizes)
    best = backend.running_top_k(len(problem), problem.k, rows.device)
    # A long scan first sweeps only each query's nearest cells, so that few of the later scores
    # displace one of the best.
    sweeps = [probes]
    if probes > 4 * _FIRST_SWEEP_CELLS:
        sweeps = [_FIRST_SWEEP_CELLS, probes - _FIRST_SWEEP_CELLS]
    for block in rows.split(max(1, _PAIRS_AT_ONCE // probes)):
        for probed in _nearest_cells(index, block, probes).split(sweeps, 1):
            visitors_of_cells = _visitors(block, probed, cell_count)
            for members, visitors in zip(members_of_cells, visitors_of_cells, strict=True):
                if len(members) and len(visitors):
                    check()
                    _score_cell(problem, visitors, members, best)
    return best.result()


def _nearest_cells(index: _InvertedFile, rows: Tensor, count: int) -> Tensor:
    """(rows, count), the nearest first."""
    nearest = [
        closeness(index.points[block], index.centres).topk(count).indices
        for block in rows.split(ROWS_AT_ONCE)
    ]
    return torch.cat(nearest)


def _visitors(rows: Tensor, probed: Tensor, cell_count: int) -> tuple[Tensor, ...]:
    """For each cell, the rows that probe it. `probed` is (rows, probes): the cells of each row."""
    pairs_by_cell = probed.flatten().int().argsort(stable=True)
    visitors = rows[pairs_by_cell // probed.shape[1]]
    return visitors.split(probed.flatten().bincount(minlength=cell_count).tolist())


def _score_cell(problem: Problem, visitors: Tensor, members: Tensor, best: RunningTopK) -> None:
    keys = problem.keys.index_select(0, members)
    for rows in visitors.split(max(1, _SCORES_AT_ONCE // len(members))):
        scores = problem.asking(rows) @ keys.T
        best.add(rows, members, problem.hide_own_group(scores, rows, members))


def _rescore(
    problem: Problem,
    shortlists: Tensor,
    rows: Tensor,
    backend: TorchBackend,
    check: Callable[[], None],
) -> tuple[Tensor, Tensor]:
    """(scores, indices), each (N, k): the best of each shortlist, scored with all dimensions.

    Only `rows` are filled in. They come sorted by cell, so that the shortlists of one block name
    much the same keys, which stay in the cache.
    """
    scores = shortlists.new_empty((len(problem), problem.k), dtype=torch.float32)
    indices = shortlists.new_empty((len(problem), problem.k))
    for block in rows.split(ROWS_AT_ONCE):
        check()
        lists = shortlists[block]
        exact_scores = backend.list_products(problem.asking(block), problem.keys, lists)
        scores[block], kept = exact_scores.topk(problem.k)
        indices[block] = lists.gather(1, kept)
    return scores, indices
