"""The two ways in which targets group images, behind one set of questions."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from reid.graph.clustering import adjusted_rand, cluster_sizes, pair_counts
from reid.neighbours.sparse import common, members_of


@dataclass(frozen=True)
class Clusters:
    labels: Tensor  # (N,) from 0; −1 for an outlier

    title, column = "Cluster", "cluster"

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
        return {"labels": self.labels.cpu().numpy()}

    def members(self) -> list[np.ndarray]:
        """The images of each cluster."""
        return [rows.numpy() for rows in members_of(self.labels.cpu())]

    def cells(self) -> list[str]:
        """One for each image, for a spreadsheet."""
        return self.labels.tolist()


@dataclass(frozen=True)
class Positives:
    lists: Tensor  # (N, most positives), padded with −1. Each image lists itself.

    title, column = "Positives of row", "positives"

    def statistics(self) -> dict[str, float]:
        counts = (self.lists >= 0).sum(1)
        return {"positives": float(counts.float().mean()), "alone": int((counts == 1).sum())}

    def agreement(self, other: "Positives") -> float:
        """The Jaccard index of the two sets of pairs, leaving out each image with itself."""
        both, mine, theirs = (
            int((lists >= 0).sum()) - len(lists)
            for lists in (common(self.lists, other.lists), self.lists, other.lists)
        )
        return both / (mine + theirs - both) if mine + theirs else 1.0

    def pair_counts(self, identities: Tensor) -> tuple[int, int, int]:
        """As for clusters, but each pair counts once in each direction."""
        lists, known = self.lists, identities >= 0
        counted = (lists >= 0) & known[lists] & known[:, None]
        right = counted & (identities[lists] == identities[:, None])
        found = (torch.stack([right.sum(), counted.sum()]) - known.sum()).tolist()
        return found[0], found[1], 2 * pair_counts(identities, identities)[0]

    def mates(self, rows: Tensor) -> Tensor:
        """The positives of each row's positives, which are all one individual if it is right."""
        lists = self.lists[rows]
        lists = self.lists[torch.where(lists < 0, rows[:, None], lists)].flatten(1)
        found = lists.new_zeros((len(rows), len(self.lists) + 1), dtype=torch.bool)
        return found.scatter_(1, lists + 1, True)[:, 1:]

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
