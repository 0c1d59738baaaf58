"""The two ways in which targets group images. Both classes have the same methods."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid.graph.clustering import adjusted_rand, cluster_sizes, pair_counts
from reid.neighbours.sparse import common, members_of


@dataclass(frozen=True)
class Clusters:
    """Each image is in one cluster, or in none."""

    labels: Tensor  # (N,) from 0; −1 for an outlier

    title = "Cluster"  # What a page calls a group, before its number.
    column = "cluster"  # The heading of `cells` in a spreadsheet.

    def statistics(self) -> dict[str, float]:
        outliers, sizes = cluster_sizes(self.labels)
        return {"clusters": len(sizes), "outliers": outliers, "largest": max(sizes, default=0)}

    def agreement(self, other: "Clusters") -> float:
        return adjusted_rand(self.labels, other.labels)

    def pair_counts(self, identities: Tensor) -> tuple[int, int, int]:
        """Among images of known identity: the pairs that are right, claimed and true."""
        return pair_counts(self.labels.masked_fill(identities < 0, -1), identities)

    def mates(self, rows: Tensor) -> Tensor:
        """(rows, N): whether an image is in each row's group."""
        return (self.labels[rows, None] == self.labels) & (self.labels >= 0)

    def arrays(self) -> dict[str, np.ndarray]:
        """What targets.npz holds."""
        return {"labels": self.labels.cpu().numpy()}

    def members(self) -> list[np.ndarray]:
        """The images of each cluster."""
        return [rows.numpy() for rows in members_of(self.labels.cpu())]

    def cells(self) -> list[int]:
        """Each image's cell in a spreadsheet."""
        return self.labels.tolist()


@dataclass(frozen=True)
class Positives:
    """Each image has a set of its own, and the sets may overlap."""

    lists: Tensor  # (N, most positives), padded with −1. Each image lists itself.

    title = "Positives of row"
    column = "positives"

    def statistics(self) -> dict[str, float]:
        counts = (self.lists >= 0).sum(1)
        return {"positives": float(counts.float().mean()), "alone": int((counts == 1).sum())}

    def agreement(self, other: "Positives") -> float:
        """The Jaccard index of the two sets of pairs, leaving out each image with itself."""
        both = _pairs_in(common(self.lists, other.lists))
        either = _pairs_in(self.lists) + _pairs_in(other.lists) - both
        return both / either if either else 1.0

    def pair_counts(self, identities: Tensor) -> tuple[int, int, int]:
        """As for clusters, but each pair counts once in each direction."""
        lists, known = self.lists, identities >= 0
        claimed = (lists >= 0) & known[lists] & known[:, None]
        right = claimed & (identities[lists] == identities[:, None])
        # Each image lists itself, which is no pair.
        counts = torch.stack([right.sum(), claimed.sum()]) - known.sum()
        right_count, claimed_count = counts.tolist()
        true_count = 2 * pair_counts(identities, identities)[0]
        return right_count, claimed_count, true_count

    def mates(self, rows: Tensor) -> Tensor:
        """(rows, N): whether an image is a positive of one of each row's positives.

        If the positives are right, all of those show one individual.
        """
        positives = self.lists[rows]
        positives = torch.where(positives < 0, rows[:, None], positives)
        reached = self.lists[positives].flatten(1)
        # The padding goes to an extra first column, which is then dropped.
        mask = reached.new_zeros((len(rows), len(self.lists) + 1), dtype=torch.bool)
        return mask.scatter_(1, reached + 1, True)[:, 1:]

    def arrays(self) -> dict[str, np.ndarray]:
        """Row i's positives are `indices[indptr[i]:indptr[i + 1]]`."""
        lists = np.sort(self.lists.cpu().numpy(), 1)
        return {"indptr": np.append(0, (lists >= 0).sum(1).cumsum()), "indices": lists[lists >= 0]}

    def members(self) -> list[np.ndarray]:
        """The positives of each image."""
        arrays = self.arrays()
        return np.split(arrays["indices"], arrays["indptr"][1:-1])

    def cells(self) -> list[str]:
        return [" ".join(map(str, rows)) for rows in self.members()]


def _pairs_in(lists: Tensor) -> int:
    """The number of entries in padded lists, without each image's entry for itself."""
    return int((lists >= 0).sum()) - len(lists)
