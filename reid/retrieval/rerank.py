"""k-reciprocal re-ranking (Zhong et al., 2017), without a matrix of all pairs."""

from collections.abc import Iterator

import torch
from torch import Tensor

from reid.graph import jaccard
from reid.neighbours.search import Search
from reid.neighbours.sparse import Sparse, ranges

K1, K2, JACCARD_WEIGHT = 20, 6, 0.7


def reranked_scores(
    features: Tensor, query: Tensor, gallery: Tensor, search: Search, step: int
) -> Iterator[Tensor]:
    """Minus the final distance, as (step, gallery) chunks. `query` and `gallery` are rows."""
    used, places = torch.cat([query, gallery]).unique(return_inverse=True)
    features = features if len(used) == len(features) else features[used]
    query, gallery = places.split([len(query), len(gallery)])
    encoding = jaccard.plain_encoding(features, search.nearest(features, K1), K1, K2)
    columns, order = encoding.columns.sort(stable=True)
    transposed = Sparse(columns, encoding.rows[order], encoding.values[order], encoding.size)
    indptr, column_ptr = encoding.indptr(), transposed.indptr()

    for rows in query.split(step):
        squared = (features[rows] @ features.T).mul_(-2).add_(2).clamp_(min=0)
        squared /= squared.amax(1, keepdim=True).clamp(min=1e-12)
        scores = squared.mul_(JACCARD_WEIGHT - 1).sub_(JACCARD_WEIGHT)  # So far as if J were 1.

        owner, mine = ranges(indptr[rows], indptr[rows + 1] - indptr[rows])
        shared = encoding.columns[mine]
        entry, theirs = ranges(column_ptr[shared], column_ptr[shared + 1] - column_ptr[shared])
        minima = torch.minimum(encoding.values[mine][entry], transposed.values[theirs])
        overlap = Sparse.summed(owner[entry], transposed.columns[theirs], minima, encoding.size)
        scores[overlap.rows, overlap.columns] += JACCARD_WEIGHT * (
            1 - jaccard.distance(overlap.values)
        )
        yield scores.index_select(1, gallery)
