"""The k-reciprocal Jaccard distance, plain and camera-aware, without an N×N matrix.

Zhong et al., "Re-ranking person re-identification with k-reciprocal encoding" (2017), and Chen et
al., "CA-Jaccard" (2024). Each image becomes a sparse distribution V over its mutual neighbours.
Two images are at distance 1 unless their distributions meet, so only such pairs are visited.
"""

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
MAX_MEETINGS = 512


def plain_encoding(features: Tensor, neighbours: Neighbours, k1: int, k2: int) -> Sparse:
    """V from lists of at least max(k1, k2) neighbours, self included."""
    wide, narrow = (neighbours.indices[:, :k] for k in (k1, min(k1, round(k1 / 2) + 1)))
    close = wide.masked_fill(~mutual(wide), -1)
    closest = narrow.masked_fill(~mutual(narrow), -1)
    parts = []
    for block in row_blocks(len(features), close.shape[1] * closest.shape[1]):
        added = _expansion(close[block], closest)
        members = torch.cat([close[block], added], 1)
        similarities = [
            neighbours.similarities[block, :k1],
            _dots(features[block], features, added),
        ]
        parts.append(_weights(members, torch.cat(similarities, 1), block.start, len(features)))
    return _average(Sparse.joined(parts), neighbours.indices[:, :k2])


def camera_encoding(own: Neighbours, other: Neighbours, own_k2: int, other_k2: int) -> Sparse:
    """V from each image's lists in its own camera (self included) and in the others."""
    members = [lists.indices.masked_fill(~mutual(lists.indices), -1) for lists in (own, other)]
    similarities = torch.cat([own.similarities, other.similarities], 1)
    weights = _weights(torch.cat(members, 1), similarities, 0, len(similarities))
    return _average(weights, torch.cat([own.indices[:, :own_k2], other.indices[:, :other_k2]], 1))


def without_strangers(own: Neighbours, other: Neighbours) -> Neighbours:
    """Drop those in an image's own camera that are less alike than all its others elsewhere.

    Among hundreds of cameras, most have seen an individual once or never.
    """
    last = other.similarities.masked_fill(other.indices < 0, torch.inf).amin(1, keepdim=True)
    strange = own.similarities < last.nan_to_num(posinf=-1).clamp(max=1)
    return Neighbours(own.similarities, own.indices.masked_fill(strange, -1))


def distance(overlap: Tensor) -> Tensor:
    """The Jaccard distance of two distributions, from the sum of their minima."""
    return (1 - overlap / (2 - overlap)).clamp_(min=0)


def close_pairs(encoding: Sparse, eps: float, check: Callable[[], None] = lambda: None) -> Sparse:
    """The distances of at most `eps` < 1, each pair once, with row < column."""
    # Sorted by column, the entries that follow one in its column are the later images it meets.
    columns, order = encoding.columns.sort(stable=True)
    images, values, place = encoding.rows[order], encoding.values[order], order.argsort()
    meetings = torch.searchsorted(columns, columns, right=True)[place] - place - 1
    meetings.clamp_(max=MAX_MEETINGS)

    indptr = encoding.indptr()
    work = torch.cat([meetings.new_zeros(1), meetings.cumsum(0)])[indptr[:-1]]
    firsts = (work // block_size(work.device)).unique_consecutive(return_counts=True)[1].cumsum(0)
    bounds = [0, *indptr[firsts].tolist()]
    parts = []
    for entries in map(slice, bounds, bounds[1:]):
        check()
        mine, theirs = ranges(place[entries] + 1, meetings[entries])
        minima = torch.minimum(encoding.values[entries][mine], values[theirs])
        pairs = Sparse.summed(encoding.rows[entries][mine], images[theirs], minima, encoding.size)
        pairs = Sparse(pairs.rows, pairs.columns, distance(pairs.values), pairs.size)
        parts.append(pairs.where(pairs.values <= eps))
    return Sparse.joined(parts)


def _expansion(close: Tensor, closest: Tensor) -> Tensor:
    """New members from the narrow sets of the old ones, where over ⅔ of a set is already in."""
    offered = closest[close].masked_fill_((close < 0)[:, :, None], -1)  # (rows, k1, k1 / 2)
    members, flat = close.sort(1).values, offered.flatten(1)
    at = torch.searchsorted(members, flat).clamp_(max=members.shape[1] - 1)
    inside = ((members.gather(1, at) == flat) & (flat >= 0)).view_as(offered)
    accepted = 3 * inside.sum(2, keepdim=True) > 2 * (offered >= 0).sum(2, keepdim=True)
    return distinct(offered.masked_fill_(inside | ~accepted, -1).flatten(1))


def _dots(queries: Tensor, keys: Tensor, lists: Tensor) -> Tensor:
    """As `dot_lists`, for lists that are mostly padding."""
    rows, places = (lists >= 0).nonzero(as_tuple=True)
    scores = queries.new_zeros(lists.shape)
    for part in row_blocks(len(rows), keys.shape[1]):
        at = rows[part], places[part]
        scores[at] = dot_lists(queries[at[0]], keys, lists[at][:, None])[:, 0]
    return scores


def _weights(members: Tensor, similarities: Tensor, first_row: int, size: int) -> Sparse:
    """A softmax of −(2 − 2·cos) over each row's members."""
    weights = (2 * similarities).masked_fill(members < 0, -torch.inf).softmax(1)
    at = (members >= 0).nonzero(as_tuple=True)
    return Sparse(at[0] + first_row, members[at], weights[at], size)


def _average(weights: Sparse, lists: Tensor) -> Sparse:
    """Replace each row by the mean of the rows in its list."""
    indptr, lengths = weights.indptr(), (lists >= 0).sum(1)
    parts = []
    entries_a_row = lists.shape[1] * (len(weights.rows) // weights.size)
    for block in row_blocks(weights.size, entries_a_row, block_size(lists.device)):
        rows, places = (lists[block] >= 0).nonzero(as_tuple=True)
        sources = lists[block][rows, places]
        owner, entries = ranges(indptr[sources], indptr[sources + 1] - indptr[sources])
        rows = rows[owner] + block.start
        values = weights.values[entries] / lengths[rows]
        parts.append(Sparse.summed(rows, weights.columns[entries], values, weights.size))
    return Sparse.joined(parts)
