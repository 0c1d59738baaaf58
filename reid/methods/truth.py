"""How well targets match the true identities. These figures are logged, and never trained on."""

import numpy as np

from reid.graph.view import Graph
from reid.methods.base import Targets
from reid.methods.groupings import Clusters
from reid.support.devices import upload


def against_identities(graph: Graph, targets: Targets, identities: np.ndarray) -> dict[str, float]:
    """The precision and recall of the groups' pairs, and the NMI if the groups are clusters.

    `identities` is (N,), with −1 where unknown. Only images of known identity count. Named images
    do not, since the groups were made to follow their names. If none counts, the result is empty.
    """
    if graph.constraints:
        identities = np.where(graph.constraints.named().cpu().numpy(), -1, identities)
    known = identities >= 0
    if not known.any():
        return {}
    grouping = targets.grouping
    right, claimed, true = grouping.pair_counts(upload(identities, graph.features.device))
    found = {"pair_precision": right / max(1, claimed), "pair_recall": right / max(1, true)}
    if isinstance(grouping, Clusters):  # Sets that overlap are no partition, and so have no NMI.
        found["nmi"] = nmi(grouping.labels.cpu().numpy()[known], identities[known])
    return found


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
