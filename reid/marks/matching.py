"""Which images share marks, after HotSpotter (Crall et al., 2013).

Each mark finds its nearest in one FAISS index, and a match scores its lead over the last of those.
Two images score the matches that agree on one shift, turn and scale between them.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.marks.points import Points
from reid.neighbours.sparse import Sparse, ranges
from reid.support.console import progress

DEPTH, DIMS = 24, 64  # The neighbours of a mark, and the numbers that describe it in the index.
GUESSES = 6  # The best matches of two images that are each tried as the shift between them.
MOST_PARTNERS = 96
_IMAGES_AT_ONCE, _SAMPLE = 32, 50_000


def match(points: list[Points]) -> Sparse:
    """Symmetric scores between images."""
    n, counts = len(points), torch.tensor([len(p.places) for p in points])
    if (total := int(counts.sum())) <= DEPTH:
        return Sparse(counts[:0], counts[:0], torch.zeros(0), n)
    owners, places = torch.repeat_interleave(counts), np.concatenate([p.places for p in points])
    sample = np.concatenate([p.descriptors[:: -(-total // _SAMPLE)] for p in points])
    describe = Whitening(sample)
    index = _index(describe(sample), total)
    for block in _blocks(points, describe):
        index.add(block)
    parts, start = [], 0
    with progress("Matching marks", total, "mark") as advance:
        for block in _blocks(points, describe):
            squares, found = map(torch.from_numpy, index.search(block, DEPTH))
            matches = _leads(squares, found, start, owners, torch.from_numpy(places))
            parts.append(_best_partners(_scores(*matches, owners, torch.from_numpy(places), n)))
            start += len(block)
            advance(len(block))
    one = Sparse.joined(parts)
    ends = torch.cat([one.rows, one.columns]), torch.cat([one.columns, one.rows])
    return Sparse.summed(*ends, one.values.repeat(2), n)


class Whitening:
    """Shortens descriptors, and damps the directions that nearly all marks share."""

    def __init__(self, sample: np.ndarray) -> None:
        rows = torch.from_numpy(sample).float()
        variances, axes = torch.linalg.eigh(rows.T.cov())
        self.mean, self.axes = rows.mean(0), axes[:, -DIMS:] / (variances[-DIMS:].abs() + 1) ** 0.25

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        return F.normalize((torch.from_numpy(descriptors) - self.mean) @ self.axes).numpy()


def agreeing(first: Tensor, second: Tensor, guess: Tensor, other: Tensor) -> Tensor:
    """Whether each `other` match lies where its `guess` says. The first two are matches' places."""
    a, b = (torch.complex(side[:, 0], side[:, 1]) for side in (first, second))
    turn = torch.polar(second[:, 2] / first[:, 2], second[:, 3] - first[:, 3])
    step = (a[other] - a[guess]) * turn[guess]
    reach, ratio = step.abs(), turn[other] / turn[guess]
    placed = (b[guess] + step - b[other]).abs() < 0.01 + 0.15 * reach
    return placed & (reach > 0.01) & ((ratio - 1.1).abs() < 0.52)


def _index(sample: np.ndarray, total: int) -> Any:
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    if total < 5000:
        return faiss.IndexFlatL2(DIMS)
    cells = min(int(2 * math.sqrt(total)), len(sample) // 16)
    index = faiss.index_factory(DIMS, f"IVF{cells},PQ{DIMS // 2}x4fs")
    index.nprobe, index.cp.niter, index.cp.min_points_per_centroid, index.pq.cp.niter = 12, 4, 1, 6
    index.train(sample)
    return index


def _blocks(points: list[Points], describe: Whitening) -> Iterator[np.ndarray]:
    for start in range(0, len(points), _IMAGES_AT_ONCE):
        block = np.concatenate([p.descriptors for p in points[start : start + _IMAGES_AT_ONCE]])
        if len(block):
            yield describe(block)


def _leads(
    squares: Tensor, found: Tensor, start: int, owners: Tensor, places: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """(mark, its match, the lead): a mark's best match in each other image."""
    own = torch.arange(start, start + len(found))
    distances, theirs = squares.clamp(0, 4).sqrt(), owners[found]
    ordered, order = theirs.sort(dim=1, stable=True)
    again = F.pad(ordered[:, 1:] == ordered[:, :-1], (1, 0))
    usable = ~again.scatter(1, order, again) & (theirs != owners[own, None]) & (found >= 0)
    # A mark that stays in its place from image to image is a fixed camera's background.
    still = usable & ((places[found, :3] - places[own, None, :3]).abs().amax(2) < 0.02)
    leads = (distances[:, -1:] - distances) * (usable & ~still & (still.sum(1, keepdim=True) < 3))
    rows, columns = (leads > 0).nonzero(as_tuple=True)
    return own[rows], found[rows, columns], leads[rows, columns]


def _scores(a: Tensor, b: Tensor, leads: Tensor, owners: Tensor, places: Tensor, n: int) -> Sparse:
    keys = owners[a] * n + owners[b]
    order = (keys - leads.double() / 3).argsort(stable=True)  # A pair's best matches go first.
    keys, counts = keys[order].unique_consecutive(return_counts=True)
    starts, leads, several = counts.cumsum(0) - counts, leads[order], counts > 2
    keys, starts, counts = keys[several], starts[several], counts[several]
    pair, guesses = ranges(starts, counts.clamp(max=GUESSES))
    guess, other = ranges(starts[pair], counts[pair])
    good = agreeing(places[a[order]], places[b[order]], guesses[guess], other)
    sums = torch.zeros(len(guesses)).index_add_(0, guess, good * leads[other])
    scores = torch.zeros(len(keys)).scatter_reduce_(0, pair, sums, "amax")
    return Sparse(keys // n, keys % n, scores, n).where(scores > 0)


def _best_partners(scores: Sparse) -> Sparse:
    order = (scores.rows - scores.values.double() / (scores.values.sum() + 1)).argsort(stable=True)
    ranks = order.argsort() - torch.searchsorted(scores.rows, scores.rows)
    return scores.where(ranks < MOST_PARTNERS)


def shared_marks(first: Points, second: Points) -> tuple[list[int], list[int]]:
    """For a person to see: the marks of two images that choose each other, and agree in place."""
    if not (len(first.places) and len(second.places)):
        return [], []
    mine, theirs = (torch.from_numpy(p.descriptors).float() for p in (first, second))
    distances = torch.cdist(mine, theirs)
    least, b = distances.min(1)
    a = least.argsort()
    a = a[distances.argmin(0)[b[a]] == a][:64]
    guess, other = torch.cartesian_prod(torch.arange(len(a)), torch.arange(len(a))).T
    places = torch.from_numpy(first.places)[a], torch.from_numpy(second.places)[b[a]]
    good = agreeing(*places, guess, other).view(len(a), -1)
    kept = a[good[good.sum(1).argmax()]]
    return (kept.tolist(), b[kept].tolist()) if len(kept) >= 3 else ([], [])
