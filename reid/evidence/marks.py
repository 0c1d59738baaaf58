"""Marks as evidence: columns beside the features, with a share that the data give them."""

import math

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.neighbours.exact import Problem, search_rows
from reid.neighbours.sides import share_of_pairs_together, within_sides
from reid.neighbours.sparse import Sparse
from reid.support.devices import upload
from reid.support.seeds import generator

# These numbers were chosen by hand, on the suite of docs/results.md.
NEAR = 20  # Looks object to a match that is not among so many nearest.
OBJECTION_WORTH = 115  # The marks' score that the strongest possible objection equals.
_STEEPNESS = 3  # The power by which the stronger side takes the share.
MOST_SHARE = 0.85  # The rest is left to looks, which decide where no mark matches.
_TWO_STEP_WEIGHT = 1.5  # What matching the same others counts for, beside a direct match.

MOST_DIMS = 4096  # The most columns of `spread`.
_PROBES = 512  # The images whose matches are compared with their looks.


def share_of(scores: Sparse, features: Tensor) -> float:
    """The marks' share of the similarity: high, unless strong looks object to their best matches.

    Weak looks object to good marks too, so an objection counts by the looks' strength.
    """
    n = len(features)
    probes = torch.arange(0, n, math.ceil(n / _PROBES), device=features.device)
    similarities, lists = search_rows(Problem(features, features, None, min(NEAR, n - 1)), probes)
    best = _largest(scores)
    firsts = scores.where(scores.values == best[scores.rows])
    partners = lists.new_zeros(n).scatter_reduce_(0, firsts.rows, firsts.columns, "amax")
    is_far = (lists != partners[probes, None]).all(1)
    far_share = float((best[probes] * is_far).sum() / best[probes].sum().clamp(min=1e-6))

    against = OBJECTION_WORTH * far_share * float(similarities[:, 0].median()) ** 3
    support = float(best[best > 0].median())
    matched = float((best > 0).float().mean())
    return min(MOST_SHARE, matched) / (1 + (against / support) ** _STEEPNESS)


def follow_cameras(edges: Sparse, cameras: Tensor, sides: Tensor | None = None) -> bool:
    """Whether marks cross from one camera to another under half as often as chance would.

    `edges` are from `weights_of`.
    """
    by_chance = 1 - share_of_pairs_together(cameras, sides)
    crossing = (edges.values * (cameras[edges.rows] != cameras[edges.columns])).sum()
    return bool(2 * crossing < by_chance * edges.values.sum())


def weights_of(scores: Sparse, sides: Tensor | None = None) -> Sparse:
    """Damp the scores that are weak for this set, and those of images that match many others.

    Matches between two sides are chance. They help to damp the others, and are then dropped.
    """
    rows, columns, values = scores.rows, scores.columns, scores.values
    values = values.square() / (values + _largest(scores).median())
    factors = values.new_zeros(scores.size).index_add_(0, rows, values).clamp(min=1e-6).rsqrt()
    edges = Sparse(rows, columns, values * factors[rows] * factors[columns], scores.size)
    return within_sides(edges, sides)


def spread(edges: Sparse, dims: int = MOST_DIMS) -> Tensor:
    """Unit rows that are alike where two images match, or match the same others.

    A row has a number for each image. Past `MOST_DIMS` images, several share one.
    """
    n, device = edges.size, edges.rows.device
    own, width = torch.arange(n, device=device), min(n, MOST_DIMS)
    rows, columns = torch.cat([edges.rows, own]), torch.cat([edges.columns, own])
    step = Sparse.summed(rows, columns, torch.cat([edges.values, _largest(edges) + 1e-6]), n)
    near = step.values.new_zeros((n, width))
    near.index_put_((step.rows, step.columns % width), step.values, accumulate=True)
    far = F.embedding_bag(
        step.columns, near, step.indptr()[:-1], mode="sum", per_sample_weights=step.values
    )
    both = F.normalize(near, out=near).add_(
        F.normalize(far.sqrt_(), out=far), alpha=_TWO_STEP_WEIGHT
    )
    both.sub_(F.normalize(both, out=both).mean(0))  # What all images share tells none apart.
    if dims < MOST_DIMS:
        signs = upload(generator(0, "spread").choice([-1, 1], width).astype("float32"), device)
        both = both.new_zeros((n, dims)).index_add_(1, own[:width] % dims, both * signs)
    return F.normalize(both, out=both)


def joined(features: Tensor, more: Tensor, share: float) -> Tensor:
    """Two sets of unit rows side by side, so that `share` of the similarity comes from `more`."""
    return torch.cat([features * (1 - share) ** 0.5, more * share**0.5], 1)


def _largest(edges: Sparse) -> Tensor:
    """(N,) the weight of each image's heaviest edge."""
    return edges.values.new_zeros(edges.size).scatter_reduce_(0, edges.rows, edges.values, "amax")
