"""DBSCAN's radius, read from the data.

As the radius grows, clusters first fill up, all at a like pace. Then they chain together, and a
few grow far larger than the rest. The best radius is the last before that.
"""

import numpy as np
from torch import Tensor

from reid.graph.clustering import cluster_sizes, dbscan
from reid.neighbours.sparse import Sparse

# These numbers were all chosen by hand.
RADII = [step / 20 for step in range(7, 18)]  # From 0.35 to 0.85.
# Unevenness is the mean size of an image's cluster over the mean size of a cluster. Clusters have
# chained once it passes UNEVEN, and also RISE times its value at tight radii.
UNEVEN = 1.6
RISE = 1.2
# Above the radius MERGING_FROM, the number of clusters may fall to this share of its peak. Without
# cameras, clusters start as poses, which should merge. With them, merging soon joins look-alikes.
MERGING_FROM = 0.5
FEWEST_WITHOUT_CAMERAS = 0.25
FEWEST_WITH_CAMERAS = 0.87
# Clusters are settled if they hold this share of the images, and if two radii later the pairs in
# them have grown by less than this factor, and no cluster has this share of the images.
SETTLED_HELD, SETTLED_GROWTH, SETTLED_LARGEST = 0.9, 1.02, 0.5
# Lists that fit the individuals make whole clusters early. So once clusters hold this share of the
# images, a radius at which an image's cluster grows by this factor has joined individuals.
LEAST_HELD, JUMP = 0.25, 1.3


def best_radius(
    links: Sparse, min_samples: int, cameras: bool, lists_fit: bool = False
) -> tuple[Tensor, float]:
    """DBSCAN's labels at the best radius, and that radius.

    `links` are the distances up to the last of `RADII`; `cameras` says whether their lists reach
    across cameras, and `lists_fit` whether those are known to be about as long as the individuals.
    """
    found = [dbscan(links.where(links.values <= eps), min_samples) for eps in RADII]
    sizes = [np.array(cluster_sizes(labels)[1], float) for labels in found]
    fewest = FEWEST_WITH_CAMERAS if cameras else FEWEST_WITHOUT_CAMERAS
    at = _choose(sizes, links.size, fewest)
    if lists_fit and not cameras:  # With two cameras, an individual's halves may join in a jump.
        at = min(at, _last_before_a_jump(sizes, links.size))
    return found[at], RADII[at]


def _choose(sizes: list[np.ndarray], images: int, fewest: float) -> int:
    """A place in `RADII`, from the clusters' sizes at each radius."""
    counts = np.array([len(some) for some in sizes], float)
    held = np.array([some.sum() for some in sizes])
    squares = np.array([(some**2).sum() for some in sizes])
    # Groups that stand well apart stay as they are over several radii, whatever their sizes.
    for at in range(len(sizes) - 2):
        whole = held[at] > SETTLED_HELD * images and sizes[at + 2].max() < SETTLED_LARGEST * images
        if whole and squares[at + 2] < SETTLED_GROWTH * squares[at]:
            return at + 2
    uneven = squares * counts / np.maximum(held, 1) ** 2
    first = int(np.argmax(counts >= counts.max() / 2))  # Among a few clusters, sizes are chance.
    limit = max(UNEVEN, RISE * uneven[first])
    for at in range(first + 1, len(sizes)):
        too_few = RADII[at] > MERGING_FROM and counts[at] < fewest * counts[:at].max()
        if uneven[at] > limit or too_few:
            return at - 1
    return len(sizes) - 1


def _last_before_a_jump(sizes: list[np.ndarray], images: int) -> int:
    typical = [(s**2).sum() / max(1, s.sum()) for s in sizes]  # An image's cluster, on average.
    for at in range(len(sizes) - 1):
        jumps = typical[at + 1] > JUMP * typical[at]
        if jumps and sizes[at].sum() > LEAST_HELD * images:
            return at
    return len(sizes) - 1
