"""k-reciprocal re-ranking (Zhong et al., 2017), without a matrix of all pairs."""

from collections.abc import Iterator

import torch
from torch import Tensor

from reid.evidence.sum import Allowed, TimeBonus
from reid.graph import jaccard
from reid.graph.sides import assumed_sides
from reid.neighbours.search import Neighbours, Search, self_first, without_self
from reid.neighbours.sides import comparable
from reid.neighbours.sparse import Sparse, ranges

# The usual values for this method, which calls them k1, k2 and 1 − λ.
K1 = 20
K2 = 6
JACCARD_WEIGHT = 0.7


def reranked_scores(
    features: Tensor,
    query: Tensor,
    gallery: Tensor,
    search: Search,
    chunk_size: int,
    time: TimeBonus | None = None,
    sides: Tensor | None = None,
) -> Iterator[Tensor]:
    """Yield minus the re-ranked distances, in chunks of shape (chunk_size, gallery).

    `query` and `gallery` are rows of `features`. The distance is a weighted mean of the Jaccard
    distance and the squared Euclidean distance, which is scaled to at most 1 for each query.
    `sides` has each row's, or −1. The scores between two sides mean nothing.
    """
    used, inverse = torch.cat([query, gallery]).unique(return_inverse=True)
    if len(used) < len(features):
        features, time = features[used], time and time.among(used)
        sides = None if sides is None else sides[used]
    query, gallery = inverse.split([len(query), len(gallery)])
    lists = _lists(features, search, time, sides)
    encoding = jaccard.plain_encoding(features, lists, K1, K2)
    columns, order = encoding.columns.sort(stable=True)
    transposed = Sparse(columns, encoding.rows[order], encoding.values[order], encoding.size)
    row_starts, column_starts = encoding.indptr(), transposed.indptr()

    def overlaps_of(rows: Tensor) -> Sparse:
        """For these rows and each image that shares a column, the sum of their entries' minima."""
        owners, entries = _entries_of(row_starts, rows)
        partner_of, partners = _entries_of(column_starts, encoding.columns[entries])
        minima = torch.minimum(encoding.values[entries][partner_of], transposed.values[partners])
        images = transposed.columns[partners]
        return Sparse.summed(owners[partner_of], images, minima, encoding.size)

    for rows in query.split(chunk_size):
        similarities = features[rows] @ features.T
        if time:
            similarities += time(rows[:, None], torch.arange(len(features), device=rows.device))
        squared = similarities.mul_(-2).add_(2).clamp_(min=0)
        if sides is not None:
            squared *= comparable(sides[rows, None], sides)
        squared /= squared.amax(1, keepdim=True).clamp(min=1e-12)
        # Most pairs have a Jaccard distance of 1. Start from that, then correct those that overlap.
        scores = squared.mul_(JACCARD_WEIGHT - 1).sub_(JACCARD_WEIGHT)
        overlaps = overlaps_of(rows)
        jaccard_similarity = 1 - jaccard.distance(overlaps.values)
        scores[overlaps.rows, overlaps.columns] += JACCARD_WEIGHT * jaccard_similarity
        yield scores.index_select(1, gallery)


def _lists(
    features: Tensor, search: Search, time: TimeBonus | None, listed: Tensor | None
) -> Neighbours:
    """Each row itself, and then its nearest of the same side."""
    sides = None if listed is None else assumed_sides(features, listed, search)
    lists = search.nearest(features, K1, sides=sides)
    if not time:
        return lists
    allowed: Allowed = torch.ne if sides is None else lambda a, b: sides[a] == sides[b]
    return self_first(time.lists(features, without_self(lists), allowed, search.check))


def _entries_of(indptr: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    """For each entry in these rows of a sparse matrix: which of `rows` has it, and its index."""
    return ranges(indptr[rows], indptr[rows + 1] - indptr[rows])
