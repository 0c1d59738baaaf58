"""How well targets match the true identities. These figures are logged, and never trained on."""

import numpy as np
from torch import Tensor

from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.groupings import Clusters, Positives
from reid.neighbours.sides import split_by_side
from reid.support.devices import upload


def against_identities(graph: Graph, targets: Targets, identities: np.ndarray) -> dict[str, float]:
    """The precision and recall of the groups' pairs, and the NMI if the groups are clusters.

    `identities` is (N,), with −1 where unknown. Only images of known identity count. Named images
    do not, since the groups were made to follow their names. If none counts, the result is empty.
    Nor does a pair of two different sides count.
    """
    if graph.constraints:
        identities = np.where(graph.constraints.named().cpu().numpy(), -1, identities)
    known = identities >= 0
    if not known.any():
        return {}
    grouping, truth = targets.grouping, upload(identities, graph.features.device)
    right, claimed, true = _pair_counts(grouping, truth, graph.listed_sides)
    found = {"pair_precision": right / max(1, claimed), "pair_recall": right / max(1, true)}
    if isinstance(grouping, Clusters):  # Sets that overlap are no partition, and so have no NMI.
        flanks = (split_by_side(labels, graph.sides) for labels in (grouping.labels, truth))
        found["nmi"] = nmi(*(labels.cpu().numpy()[known] for labels in flanks))
    return found


def _pair_counts(
    grouping: Clusters | Positives, identities: Tensor, sides: Tensor | None
) -> tuple[int, int, int]:
    """The pairs that are right, claimed and true, among those that may show one side."""
    if sides is None:
        return grouping.pair_counts(identities)

    def among(images: Tensor) -> np.ndarray:
        return np.array(grouping.pair_counts(identities.masked_fill(~images, -1)))

    # The images of unknown side pair with each side's, but with each other only once.
    unknown = among(sides < 0)
    each = [among((sides == side) | (sides < 0)) - unknown for side in range(int(sides.max()) + 1)]
    right, claimed, true = (unknown + sum(each)).tolist()
    return right, claimed, true


def nmi(labels: np.ndarray, identities: np.ndarray) -> float:
    """Mutual information over the mean of the two entropies. Each outlier is its own cluster."""
    labels = np.where(labels < 0, labels.max() + 1 + np.arange(len(labels)), labels)
    separately = _entropy(labels) + _entropy(identities)
    jointly = _entropy(labels * (identities.max() + 1) + identities)
    if not separately:  # One cluster, and one identity.
        return 1.0
    return max(0.0, 2 * (separately - jointly) / separately)


def _entropy(labels: np.ndarray) -> float:
    shares = np.unique(labels, return_counts=True)[1] / len(labels)
    return float(-(shares * np.log(shares)).sum())
