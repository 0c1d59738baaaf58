"""DBSCAN's radius, read from the data.

As the radius grows, clusters first fill up, all at a like pace. Then they chain together, and a
few grow far larger than the rest. The best radius is the last before that.
"""

import numpy as np
from torch import Tensor

from reid.graph.clustering import cluster_sizes, dbscan
from reid.neighbours.sparse import Sparse

RADII = [step / 20 for step in range(7, 18)]
UNEVEN = 1.6  # The size of an image's cluster over the size of a cluster, both on average ...
RISE = 1.2  # ... or this times its value at tighter radii, where sizes differ by nature.
# The share of their peak to which the number of clusters may fall. Without cameras, clusters start
# as poses of an individual, which should merge. Across cameras, merging soon joins look-alikes.
FEWEST = {False: 0.25, True: 0.87}
# Lists that fit the individuals make whole clusters early. So once clusters hold this share of the
# images, a radius at which an image's cluster grows by this factor has joined individuals.
LEAST_HELD, JUMP = 0.25, 1.3


def best_radius(
    links: Sparse, min_samples: int, cameras: bool, lists_fit: bool = False
) -> tuple[Tensor, dict[str, float]]:
    """The labels, with their `eps`.

    `links` are the distances up to the last of `RADII`; `cameras` says whether their lists reach
    across cameras, and `lists_fit` whether those are known to be about as long as the individuals.
    """
    found = [dbscan(links.where(links.values <= eps), min_samples) for eps in RADII]
    sizes = [np.array(cluster_sizes(labels)[1], float) for labels in found]
    at = _choose(sizes, links.size, FEWEST[cameras])
    if lists_fit and not cameras:  # With two cameras, an individual's halves may join in a jump.
        at = min(at, _last_before_a_jump(sizes, links.size))
    return found[at], {"eps": RADII[at]}


def _choose(sizes: list[np.ndarray], images: int, fewest: float) -> int:
    counts, held, squares = (np.array([(s**power).sum() for s in sizes]) for power in (0, 1, 2))
    # Groups that stand well apart stay as they are over several radii, whatever their sizes.
    for at in range(len(sizes) - 2):
        whole = held[at] > 0.9 * images and sizes[at + 2].max() < 0.5 * images
        if whole and squares[at + 2] < 1.02 * squares[at]:
            return at + 2
    uneven = squares * counts / np.maximum(held, 1) ** 2
    first = int(np.argmax(counts >= counts.max() / 2))  # Among a few clusters, sizes are chance.
    limit = max(UNEVEN, RISE * uneven[first])
    for at in range(first + 1, len(sizes)):
        if uneven[at] > limit or (RADII[at] > 0.5 and counts[at] < fewest * counts[:at].max()):
            return at - 1
    return len(sizes) - 1


def _last_before_a_jump(sizes: list[np.ndarray], images: int) -> int:
    typical = [(s**2).sum() / max(1, s.sum()) for s in sizes]  # An image's cluster, on average.
    for at in range(len(sizes) - 1):
        jumps = typical[at + 1] > JUMP * typical[at]
        if jumps and sizes[at].sum() > LEAST_HELD * images:
            return at
    return len(sizes) - 1
