"""Which images share marks, after HotSpotter (Crall et al., 2013).

The marks of all images go into one FAISS index, in which each finds its nearest. A match is worth
its lead: how much nearer it is than the last of those neighbours. So a mark that looks like many
others is worth little. Two images score the leads of the matches that agree on one transform
between them, which is a shift, a turn and a change of scale.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from reid.marks.points import Points
from reid.neighbours.sparse import Sparse, ranges
from reid.support.console import progress

# All these numbers were chosen by hand. Lengths are fractions of an image's side.
NEIGHBOURS = 24  # Each mark looks up so many.
DIMS = 64  # The numbers that describe a mark in the index.
HYPOTHESES = 6  # So many of two images' best matches are each tried as the transform between them.
LEAST_MATCHES = 3  # Two images with fewer matches have nothing in common.
MOST_PARTNERS = 96  # An image keeps its scores with so many others.
_MOST_COMPARED = 64  # `shared_marks` considers so many matches.
# It takes a match that is nearer than this fraction of the next (Lowe's ratio test). Without the
# test, most pairs of different nyala or lions that look alike share a few marks by chance.
_CLEAR_RATIO = 0.9

# A match agrees with a hypothesis if it lies where that predicts, give or take a fixed slack and a
# fraction of its distance from the hypothesis's own mark. If it is nearer to that mark than
# `_SAME_SPOT`, it is no further evidence.
_FIXED_SLACK, _RELATIVE_SLACK = 0.01, 0.15
_SAME_SPOT = 0.01
# The ratio of their turns and scales, as a complex number, must lie in this disc too. That allows
# scales from 0.58 to 1.62 times the hypothesis's, or about 28 degrees either way.
_RATIO_CENTRE, _RATIO_RADIUS = 1.1, 0.52

# A match whose place and size differ by less than this has not moved. A mark with so many such
# matches is background.
_UNMOVED, _BACKGROUND_MATCHES = 0.02, 3

_EXACT_BELOW = 5000  # Fewer marks than this are searched exactly.
_SAMPLED_MARKS = 50_000  # The whitening and the index are fitted to about so many.
_IMAGES_AT_ONCE = 32


class _Marks(NamedTuple):
    """The marks of all images, numbered in one sequence."""

    images: Tensor  # (marks,): the image that each is in
    places: Tensor  # (marks, 4), as in `Points`
    image_count: int


class _Matches(NamedTuple):
    """Each tensor is (matches,)."""

    marks: Tensor  # The mark that searched.
    others: Tensor  # The mark that it found, in another image.
    leads: Tensor


class _Whitening:
    """Shortens descriptors, and damps the directions that nearly all marks share."""

    def __init__(self, sample: np.ndarray) -> None:
        rows = torch.from_numpy(sample).float()
        variances, axes = torch.linalg.eigh(rows.T.cov())  # The strongest come last.
        self.mean = rows.mean(0)
        # A full whitening would divide by the square root. The fourth root goes half as far.
        self.axes = axes[:, -DIMS:] / (variances[-DIMS:].abs() + 1) ** 0.25

    def __call__(self, descriptors: np.ndarray) -> np.ndarray:
        """(marks, 128) → (marks, DIMS) of unit length."""
        return F.normalize((torch.from_numpy(descriptors) - self.mean) @ self.axes).numpy()


def match(points: list[Points]) -> Sparse:
    """Symmetric (images, images) scores, from the marks of each image."""
    counts = torch.tensor([len(own.places) for own in points])
    total = int(counts.sum())
    if total <= NEIGHBOURS:
        nowhere = torch.zeros(0, dtype=torch.int64)
        return Sparse(nowhere, nowhere, torch.zeros(0), len(points))
    places = torch.from_numpy(np.concatenate([own.places for own in points]))
    marks = _Marks(torch.repeat_interleave(counts), places, len(points))

    stride = math.ceil(total / _SAMPLED_MARKS)
    sample = np.concatenate([own.descriptors[::stride] for own in points])
    whiten = _Whitening(sample)
    index = _empty_index(whiten(sample), total)
    for block in _whitened_blocks(points, whiten):
        index.add(block)

    parts, first_mark = [], 0
    with progress("Matching marks", total, "mark") as advance:
        for block in _whitened_blocks(points, whiten):
            squared_distances, neighbours = map(torch.from_numpy, index.search(block, NEIGHBOURS))
            matches = _usable_matches(marks, first_mark, neighbours, squared_distances)
            parts.append(_best_partners(_score_image_pairs(marks, matches)))
            first_mark += len(block)
            advance(len(block))
    return _plus_transpose(Sparse.joined(parts))


def _empty_index(sample: np.ndarray, total: int) -> Any:
    """A FAISS index that suits `total` marks, trained on the sample."""
    import faiss

    faiss.omp_set_num_threads(torch.get_num_threads())
    if total < _EXACT_BELOW:
        return faiss.IndexFlatL2(DIMS)
    # An inverted file of about 2·√total cells, each with 16 of the sample or more on average. It
    # keeps four bits for every two dimensions, in FAISS's "fast scan" layout.
    cells = min(int(2 * math.sqrt(total)), len(sample) // 16)
    index = faiss.index_factory(DIMS, f"IVF{cells},PQ{DIMS // 2}x4fs")
    index.nprobe = 12
    index.cp.niter = 4  # The rounds of k-means for the cells.
    index.pq.cp.niter = 6  # And those for the codes.
    index.cp.min_points_per_centroid = 1  # Otherwise FAISS warns of a small sample.
    index.train(sample)
    return index


def _whitened_blocks(points: list[Points], whiten: _Whitening) -> Iterator[np.ndarray]:
    """The descriptors of a few whole images at a time."""
    for start in range(0, len(points), _IMAGES_AT_ONCE):
        block = np.concatenate([own.descriptors for own in points[start : start + _IMAGES_AT_ONCE]])
        if len(block):
            yield whiten(block)


def _usable_matches(
    marks: _Marks, first_mark: int, neighbours: Tensor, squared_distances: Tensor
) -> _Matches:
    """Each mark's best match in each other image, unless it is background.

    The last two arguments are (marks, NEIGHBOURS), nearest first, for the marks from `first_mark`.
    """
    own = torch.arange(first_mark, first_mark + len(neighbours))
    their_images = marks.images[neighbours]
    in_another_image = (their_images != marks.images[own, None]) & (neighbours >= 0)
    usable = in_another_image & _first_in_row(their_images)

    # A mark that stays in its place from image to image is a fixed camera's background.
    movement = (marks.places[neighbours, :3] - marks.places[own, None, :3]).abs().amax(2)
    unmoved = usable & (movement < _UNMOVED)
    is_background = unmoved.sum(1, keepdim=True) >= _BACKGROUND_MATCHES
    usable &= ~unmoved & ~is_background

    distances = squared_distances.clamp(0, 4).sqrt()  # Unit vectors are at most 2 apart.
    leads = distances[:, -1:] - distances
    rows, columns = (usable & (leads > 0)).nonzero(as_tuple=True)
    return _Matches(own[rows], neighbours[rows, columns], leads[rows, columns])


def _first_in_row(values: Tensor) -> Tensor:
    """For each entry of a matrix, whether it is the first in its row to have its value."""
    ordered, order = values.sort(dim=1, stable=True)
    repeats = F.pad(ordered[:, 1:] == ordered[:, :-1], (1, 0))
    return ~repeats.scatter(1, order, repeats)


def _score_image_pairs(marks: _Marks, matches: _Matches) -> Sparse:
    """For two images, the largest sum of the leads that agree with one of their hypotheses."""
    n = marks.image_count
    pair_keys = marks.images[matches.marks] * n + marks.images[matches.others]
    # Sort by pair, and within a pair by falling lead. A lead is at most 2, so a third of it never
    # reaches the next pair's key.
    order = (pair_keys - matches.leads.double() / 3).argsort(stable=True)
    leads = matches.leads[order]
    first_places = marks.places[matches.marks[order]]
    second_places = marks.places[matches.others[order]]

    pairs, counts = pair_keys[order].unique_consecutive(return_counts=True)
    starts = counts.cumsum(0) - counts
    enough = counts >= LEAST_MATCHES
    pairs, starts, counts = pairs[enough], starts[enough], counts[enough]

    # Each of a pair's first matches is a hypothesis, and is tested on every match of that pair.
    pair_of, hypotheses = ranges(starts, counts.clamp(max=HYPOTHESES))  # (hypotheses,)
    hypothesis_of, tested = ranges(starts[pair_of], counts[pair_of])  # (tests,)
    agrees = _agrees(first_places, second_places, hypotheses[hypothesis_of], tested)
    support = torch.zeros(len(hypotheses)).index_add_(0, hypothesis_of, agrees * leads[tested])
    scores = torch.zeros(len(pairs)).scatter_reduce_(0, pair_of, support, "amax")
    return Sparse(pairs // n, pairs % n, scores, n).where(scores > 0)


def _agrees(first: Tensor, second: Tensor, hypothesis: Tensor, tested: Tensor) -> Tensor:
    """(tests,): whether the match `tested[i]` fits the transform of the match `hypothesis[i]`.

    `first` and `second` are (matches, 4): the places of each match's marks in the two images.
    """
    # Positions are complex numbers here, so that one product both turns and scales them.
    first_x, first_y, first_size, first_angle = first.unbind(1)
    second_x, second_y, second_size, second_angle = second.unbind(1)
    source, target = torch.complex(first_x, first_y), torch.complex(second_x, second_y)
    transforms = torch.polar(second_size / first_size, second_angle - first_angle)

    predicted_offset = (source[tested] - source[hypothesis]) * transforms[hypothesis]
    distance = predicted_offset.abs()
    error = (target[hypothesis] + predicted_offset - target[tested]).abs()
    is_in_place = error < _FIXED_SLACK + _RELATIVE_SLACK * distance
    ratio = transforms[tested] / transforms[hypothesis]
    turns_alike = (ratio - _RATIO_CENTRE).abs() < _RATIO_RADIUS
    return is_in_place & turns_alike & (distance > _SAME_SPOT)


def _best_partners(scores: Sparse) -> Sparse:
    """Keep the `MOST_PARTNERS` highest scores of each row."""
    # Sort by row, and within a row by falling score. The fractions are all below 1.
    fractions = scores.values.double() / (scores.values.sum() + 1)
    order = (scores.rows - fractions).argsort(stable=True)
    row_starts = torch.searchsorted(scores.rows, scores.rows)
    rank_in_row = order.argsort() - row_starts
    return scores.where(rank_in_row < MOST_PARTNERS)


def _plus_transpose(scores: Sparse) -> Sparse:
    rows = torch.cat([scores.rows, scores.columns])
    columns = torch.cat([scores.columns, scores.rows])
    return Sparse.summed(rows, columns, scores.values.repeat(2), scores.size)


def shared_marks(first: Points, second: Points) -> tuple[list[int], list[int]]:
    """The marks that two images share: their numbers in each, pair by pair.

    They are marks that are clearly each other's nearest, and that agree on one transform. The
    images may be given in either order.
    """
    if first.descriptors.tobytes() > second.descriptors.tobytes():
        return shared_marks(second, first)[::-1]
    if min(len(first.places), len(second.places)) < LEAST_MATCHES:
        return [], []
    in_first, in_second = _clear_matches(first, second)
    first_places = torch.from_numpy(first.places)[in_first]
    second_places = torch.from_numpy(second.places)[in_second]

    # A mark that has not moved is a fixed camera's background, unless the images are copies.
    has_moved = (first_places - second_places)[:, :3].abs().amax(1) >= _UNMOVED
    is_copy = np.array_equal(first.descriptors, second.descriptors)
    matches = (has_moved | is_copy).nonzero()[:_MOST_COMPARED, 0]
    if len(matches) < LEAST_MATCHES:
        return [], []

    # Every match is a hypothesis, and is tested on every match.
    agrees = _agrees(first_places, second_places, matches[:, None], matches[None, :])
    kept = matches[agrees[agrees.sum(1).argmax()]]
    if len(kept) < LEAST_MATCHES:
        return [], []
    return in_first[kept].tolist(), in_second[kept].tolist()


def _clear_matches(first: Points, second: Points) -> tuple[Tensor, Tensor]:
    """The marks that are each other's nearest, well ahead of the next. The closest come first."""
    distances = torch.cdist(
        torch.from_numpy(first.descriptors).float(), torch.from_numpy(second.descriptors).float()
    )
    forth, nearest = distances.topk(2, dim=1, largest=False)  # (first's marks, 2)
    back = distances.topk(2, dim=0, largest=False).values.T[nearest[:, 0]]
    least, next_least = forth[:, 0], torch.minimum(forth[:, 1], back[:, 1])
    # If another mark were nearer to the partner, `next_least` would be no more than `least`.
    in_first = least.argsort(stable=True)
    in_first = in_first[(least < _CLEAR_RATIO * next_least)[in_first]]
    return in_first, nearest[in_first, 0]
