"""The k-reciprocal Jaccard distance, plain and camera-aware, without an N×N matrix.

Zhong et al., "Re-ranking person re-identification with k-reciprocal encoding" (2017), and Chen et
al., "CA-Jaccard" (2024). Each image becomes a sparse distribution V over its mutual neighbours.
Two images are at distance 1 unless their distributions meet, so only such pairs are visited.
"""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import (
    Sparse,
    block_size,
    distinct,
    dot_lists,
    mutual,
    ranges,
    row_blocks,
)

# Thousands of identical images all share the same few neighbours, and would make N² pairs. So an
# image meets at most this many others through any one neighbour, which still links them all.
# The number was chosen by hand.
MAX_MEETINGS = 512


def plain_encoding(features: Tensor, neighbours: Neighbours, k1: int, k2: int) -> Sparse:
    """V from lists of at least max(k1, k2) neighbours, self included.

    An image's members are its mutual neighbours among the first k1, expanded by their own mutual
    neighbours among half as many. Its row is then averaged with those of its first k2.
    """
    wide = _only_mutual(neighbours.indices[:, :k1])
    narrow = _only_mutual(neighbours.indices[:, : min(k1, round(k1 / 2) + 1)])
    parts = []
    for block in row_blocks(len(features), wide.shape[1] * narrow.shape[1]):
        added = _expansion(wide[block], narrow)
        added_similarities = _dots(features[block], features, added)
        members = torch.cat([wide[block], added], 1)
        similarities = torch.cat([neighbours.similarities[block, :k1], added_similarities], 1)
        parts.append(_weights(members, similarities, block.start, len(features)))
    return _average(Sparse.joined(parts), neighbours.indices[:, :k2])


def camera_encoding(own: Neighbours, other: Neighbours, own_k2: int, other_k2: int) -> Sparse:
    """V from each image's lists in its own camera (self included) and in the others."""
    members = torch.cat([_only_mutual(own.indices), _only_mutual(other.indices)], 1)
    similarities = torch.cat([own.similarities, other.similarities], 1)
    weights = _weights(members, similarities, 0, len(similarities))
    return _average(weights, torch.cat([own.indices[:, :own_k2], other.indices[:, :other_k2]], 1))


def distance(overlap: Tensor) -> Tensor:
    """The Jaccard distance of two distributions, from the sum of their minima."""
    return (1 - overlap / (2 - overlap)).clamp_(min=0)


def close_pairs(encoding: Sparse, eps: float, check: Callable[[], None] = lambda: None) -> Sparse:
    """The distances of at most `eps` < 1, each pair once, with row < column.

    Two images *meet* where both have an entry in one column of V. `check` is called between blocks.
    """
    # Sorted by column, the entries that follow one in its column are the later images it meets.
    columns, order = encoding.columns.sort(stable=True)
    images, values = encoding.rows[order], encoding.values[order]
    place = order.argsort()  # Where each entry of `encoding` stands in that order.
    meetings = torch.searchsorted(columns, columns, right=True)[place] - place - 1
    meetings.clamp_(max=MAX_MEETINGS)

    parts = []
    for entries in _blocks_of_whole_rows(encoding, meetings):
        check()
        mine, theirs = ranges(place[entries] + 1, meetings[entries])
        minima = torch.minimum(encoding.values[entries][mine], values[theirs])
        sums = Sparse.summed(encoding.rows[entries][mine], images[theirs], minima, encoding.size)
        distances = Sparse(sums.rows, sums.columns, distance(sums.values), sums.size)
        parts.append(distances.where(distances.values <= eps))
    return Sparse.joined(parts)


def _blocks_of_whole_rows(encoding: Sparse, meetings: Tensor) -> list[slice]:
    """Slices of the entries that divide no row, each with about one block's worth of meetings."""
    indptr = encoding.indptr()
    work_before_row = torch.cat([meetings.new_zeros(1), meetings.cumsum(0)])[indptr[:-1]]
    block_of_row = work_before_row // block_size(meetings.device)
    _, rows_in_block = block_of_row.unique_consecutive(return_counts=True)
    bounds = [0, *indptr[rows_in_block.cumsum(0)].tolist()]
    return [slice(start, stop) for start, stop in itertools.pairwise(bounds)]


def _only_mutual(lists: Tensor) -> Tensor:
    return lists.masked_fill(~mutual(lists), -1)


def _expansion(wide: Tensor, narrow: Tensor) -> Tensor:
    """Padded lists of new members for some rows of the wide sets. `narrow` has all N rows.

    Each member offers its narrow set, which is accepted if over ⅔ of it is in the wide set already.
    """
    offered = narrow[wide].masked_fill_((wide < 0)[:, :, None], -1)  # (rows, k1, k1 / 2)
    members, flat = wide.sort(1).values, offered.flatten(1)
    places = torch.searchsorted(members, flat).clamp_(max=members.shape[1] - 1)
    inside = ((members.gather(1, places) == flat) & (flat >= 0)).view_as(offered)
    accepted = 3 * inside.sum(2, keepdim=True) > 2 * (offered >= 0).sum(2, keepdim=True)
    return distinct(offered.masked_fill_(inside | ~accepted, -1).flatten(1))


def _dots(queries: Tensor, keys: Tensor, lists: Tensor) -> Tensor:
    """As `dot_lists`, for lists that are mostly padding."""
    rows, places = (lists >= 0).nonzero(as_tuple=True)
    scores = queries.new_zeros(lists.shape)
    for part in row_blocks(len(rows), keys.shape[1]):
        row, place = rows[part], places[part]
        scores[row, place] = dot_lists(queries[row], keys, lists[row, place][:, None])[:, 0]
    return scores


def _weights(members: Tensor, similarities: Tensor, first_row: int, size: int) -> Sparse:
    """A softmax of −(2 − 2·cos) over each row's members, as the rows of V from `first_row`."""
    weights = (2 * similarities).masked_fill(members < 0, -torch.inf).softmax(1)
    rows, places = (members >= 0).nonzero(as_tuple=True)
    return Sparse(rows + first_row, members[rows, places], weights[rows, places], size)


def _average(weights: Sparse, lists: Tensor) -> Sparse:
    """Replace each row by the mean of the rows in its list."""
    indptr, lengths = weights.indptr(), (lists >= 0).sum(1)
    parts = []
    entries_per_row = lists.shape[1] * (len(weights.rows) // weights.size)
    for block in row_blocks(weights.size, entries_per_row, block_size(lists.device)):
        rows, places = (lists[block] >= 0).nonzero(as_tuple=True)
        sources = lists[block][rows, places]
        owner, entries = ranges(indptr[sources], indptr[sources + 1] - indptr[sources])
        rows = rows[owner] + block.start
        values = weights.values[entries] / lengths[rows]
        parts.append(Sparse.summed(rows, weights.columns[entries], values, weights.size))
    return Sparse.joined(parts)
