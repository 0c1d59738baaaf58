"""What the methods that cluster share: the default linkage, and the published DBSCAN."""

from dataclasses import dataclass

import torch
from torch import Tensor

from reid.constraints.applying import apply_constraints
from reid.graph import jaccard
from reid.graph.clustering import cluster_sizes, dbscan, renumber, vote_by_track
from reid.graph.flanks import without_guessed_bridges
from reid.graph.grouping import camera_lists, group_by_linkage, plain_lists, without_stranded
from reid.graph.view import Graph
from reid.methods.base import LEAST_TEMPERATURE, MOST_NEIGHBOURS, Targets
from reid.neighbours.sparse import Sparse
from reid.support.errors import one_of, require, within

DBSCAN_K1, DBSCAN_OTHER_K1 = 20, 11  # DBSCAN's lists, where no length is given.

# Shares of the images, chosen by hand, above which clusters are degenerate.
GIANT_SHARE = 0.5  # One cluster of this size gets a warning.
USELESS_SHARE = 0.9  # One of this size leaves nothing to contrast.
OUTLIER_SHARE = 0.8  # So many outliers get a warning.


@dataclass(frozen=True)
class Clustered:
    """A subclass turns `group` into its targets. See conf/method/_clustered.yaml for settings."""

    jaccard: str
    eps: float | None
    min_samples: int
    k1: int | None
    k2: int
    own_k1: int
    other_k1: int | None
    own_k2: int
    other_k2: int
    first_k2: list[int] | None
    instances: int
    temperature: float
    momentum: float
    join: float | None

    per_image = False
    makes_clusters = True
    outliers_train = False  # A subclass that gives the outliers slots says so here.

    def __post_init__(self) -> None:
        one_of("method.jaccard", self.jaccard, "plain", "camera")
        within("method.eps", self.eps, 0, 0.99)
        within("method.join", self.join, 0.001, 1)
        for key in ("min_samples", "k1", "k2", "own_k1", "other_k1", "instances"):
            within(f"method.{key}", getattr(self, key), 1, MOST_NEIGHBOURS)
        within("method.own_k2", self.own_k2, 1, self.own_k1)
        within("method.other_k2", self.other_k2, 0)
        require(
            self.first_k2 is None or (len(self.first_k2) == 2 and min(self.first_k2) > 0),
            "method.first_k2 is null, or two counts such as [3,3].",
        )
        within("method.temperature", self.temperature, LEAST_TEMPERATURE)
        within("method.momentum", self.momentum, 0, 1)

    def momentum_at(self, progress: float) -> float:
        return self.momentum

    def group(self, graph: Graph) -> Targets:
        """The clusters, each with one slot. With nothing to contrast, each unit has its own."""
        labels, statistics = self.cluster(graph)
        # As a cluster of its own, a track would be pushed away from itself in the other cameras.
        labels = vote_by_track(labels, graph.tracks, outliers_form_clusters=graph.one_domain)
        labels = renumber(labels.masked_fill(graph.broken, -1))
        known = graph.constraints
        if known is not None:
            labels = apply_constraints(
                without_guessed_bridges(labels, graph), graph.features, known
            )

        usable, warnings = self._check(labels, statistics)
        if usable:
            slots = labels
        elif known is not None:
            slots = known.units
        else:
            slots = torch.arange(len(graph), device=labels.device)
        return Targets(slots, labels, statistics=statistics, warnings=warnings)

    def cluster(self, graph: Graph) -> tuple[Tensor, dict[str, float]]:
        """(N,) labels before tracks and constraints correct them, and the numbers to log."""
        if self.eps is None:
            return self._link(graph)
        (labels,) = self.dbscan(graph, self.eps)
        return labels, {"eps": self.eps}

    def dbscan(self, graph: Graph, *radii: float) -> list[Tensor]:
        """(N,) labels for each radius. The Jaccard distances are found once for them all."""
        links = jaccard.close_pairs(self.encoding(graph), max(radii), graph.search.check)
        sound = ~(graph.broken[links.rows] | graph.broken[links.columns])
        return [dbscan(links.where(sound & (links.values <= r)), self.min_samples) for r in radii]

    def encoding(self, graph: Graph) -> Sparse:
        """Each image's distribution over its neighbours, which the Jaccard distance compares."""
        if not self._by_camera(graph):
            k1 = self.k1 or DBSCAN_K1
            lists = graph.nearest(max(k1, self.k2))
            return jaccard.plain_encoding(graph.features, lists, k1, self.k2)
        own = graph.in_own_camera(self.own_k1)
        other = graph.in_other_cameras(self.other_k1 or DBSCAN_OTHER_K1)
        if self.first_k2 and graph.epoch < 1:
            return jaccard.camera_encoding(own, other, *self.first_k2)
        other_k2 = min(self.other_k2, other.indices.shape[1])
        return jaccard.camera_encoding(own, other, self.own_k2, other_k2)

    def _link(self, graph: Graph) -> tuple[Tensor, dict[str, float]]:
        if self._by_camera(graph) and not graph.mostly_one_domain:
            lists = camera_lists(graph, self.other_k1, self.own_k1 - 1)
        else:  # `k1` counts the image itself.
            lists = plain_lists(graph, None if self.k1 is None else max(1, self.k1 - 1))
        labels, least = group_by_linkage(graph, lists, self.join)
        has_real_cameras = lists.by_camera and graph.scenes is None
        if has_real_cameras and graph.in_training and self.join is None:
            labels = without_stranded(labels, graph.cameras, self.own_k1)
        return labels, {"list_length": lists.length, "join": least}

    def _check(self, labels: Tensor, statistics: dict[str, float]) -> tuple[bool, list[str]]:
        """Whether the clusters leave anything to contrast, and the warnings about them."""
        outliers, sizes = cluster_sizes(labels)
        outlier_share = outliers / len(labels)
        largest_share = max(sizes, default=0) / len(labels)
        loosen, tighten = self._advice(statistics)
        giant = f"One cluster holds {largest_share:.0%} of the images."
        fallback = "Each image trains as a cluster of its own for this generation."

        if largest_share > GIANT_SHARE:
            if len(sizes) < 2 or largest_share > USELESS_SHARE:
                return False, [f"{giant} {fallback} {tighten}"]
            return True, [f"{giant} Training goes on with it. {tighten}"]
        if len(sizes) < 2:
            return False, [f"The graph has {len(sizes)} clusters. {fallback} {loosen}"]
        if outlier_share > OUTLIER_SHARE and not self.outliers_train:
            idle = f"{outlier_share:.0%} of the images are outliers, which do not train."
            return True, [f"{idle} {loosen}"]
        return True, []

    def _advice(self, statistics: dict[str, float]) -> tuple[str, str]:
        """What to tell the user to get looser clusters, and to get tighter ones."""
        if self.eps is None:
            setting = f"method.join (now {statistics['join']:.2g})"
            return f"Lower {setting}.", f"Raise {setting}."
        return (
            f"Raise method.eps (now {self.eps:g}) or lower method.min_samples.",
            f"Lower method.eps (now {self.eps:g}), or give a low method.k1 and method.other_k1.",
        )

    def _by_camera(self, graph: Graph) -> bool:
        return self.jaccard == "camera" and not graph.one_domain
