"""What the methods that cluster by Jaccard distance share."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from reid.constraints.applying import apply_constraints
from reid.graph import jaccard
from reid.graph.bursts import views_of
from reid.graph.clustering import cluster_sizes, dbscan, renumber, vote_by_track
from reid.graph.communities import individuals
from reid.graph.gaps import across_a_gap
from reid.graph.lengths import Length, list_length
from reid.graph.pairs import come_in_pairs, mutual_nearest
from reid.graph.radius import RADII, best_radius
from reid.graph.view import Graph
from reid.methods.base import LEAST_TEMPERATURE, MOST_NEIGHBOURS, Targets
from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import Sparse
from reid.support.errors import one_of, require, within

# The lengths of the neighbour lists where none is given and the data show none. They suit 10 to 20
# images of an individual. The rules for pairs, gaps and bursts get lists at least this long.
USUAL_K1 = 20
USUAL_OTHER_K1 = 11

# Shares of the images, chosen by hand, above which clusters are degenerate.
GIANT_SHARE = 0.5  # One cluster of this size gets a warning.
USELESS_SHARE = 0.9  # One of this size leaves nothing to contrast.
OUTLIER_SHARE = 0.8  # So many outliers get a warning.


class Clustering(NamedTuple):
    """What a clustering rule found."""

    labels: Tensor  # (N,) from 0; −1 for an outlier
    statistics: dict[str, float]
    in_pairs: bool = False  # Whether the rule took each individual to have two images.


@dataclass(frozen=True)
class Clustered:
    """A subclass turns `group` into its targets. conf/method/_clustered.yaml explains the settings.

    `gaps` has a default because only the YAML files for `CameraProxy` give it.
    """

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
    pairs: bool | None
    adapt: bool
    gaps: bool = field(default=False, kw_only=True)

    per_image = False

    def __post_init__(self) -> None:
        one_of("method.jaccard", self.jaccard, "plain", "camera")
        within("method.eps", self.eps, 0, 0.99)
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
        found = self._cluster(graph)
        # As a cluster of its own, a track would be pushed away from itself in the other cameras.
        labels = vote_by_track(found.labels, graph.tracks, outliers_form_clusters=graph.one_domain)
        labels = renumber(labels.masked_fill(graph.broken, -1))
        known = graph.constraints
        if known is not None:
            labels = apply_constraints(labels, graph.features, known)

        usable, warnings = self._check(labels, found.statistics.get("eps"), found.in_pairs)
        if usable:
            slots = labels
        elif known is not None:
            slots = known.units
        else:
            slots = torch.arange(len(graph), device=labels.device)
        return Targets(
            slots, labels, statistics=found.statistics, warnings=warnings, pairs=found.in_pairs
        )

    def length(self, graph: Graph) -> Length:
        """The lists' length: `other_k1` where they go by camera, and else `k1`.

        Where that setting is null, the length is read from the data.
        """
        by_camera = self._by_camera(graph)
        given = self.other_k1 if by_camera else self.k1
        if given is not None:
            return Length(given)
        return list_length(graph, by_camera, USUAL_OTHER_K1 if by_camera else USUAL_K1)

    def in_pairs(self, graph: Graph, length: Length) -> bool:
        """Whether each individual has two images: as `pairs` says, or else as the data show."""
        if self.pairs is None and self.jaccard == "camera" and not graph.one_camera:
            return come_in_pairs(self._lists(graph, length)[-1])
        return bool(self.pairs)

    def encoding(self, graph: Graph, length: Length) -> Sparse:
        """Each image's distribution over its neighbours, which the Jaccard distance compares."""
        k = length.k
        if not self._by_camera(graph):
            k2 = min(self.k2, k) if self.k1 is None else self.k2
            return jaccard.plain_encoding(graph.features, graph.nearest(max(k, k2)), k, k2)
        own = graph.in_own_camera(self.own_k1)
        other = graph.in_other_cameras(k)
        if self.adapt:
            own = jaccard.without_strangers(own, other)
        if self.first_k2 and graph.epoch < 1:
            return jaccard.camera_encoding(own, other, *self.first_k2)
        most_averaged = k - 1 if self.other_k1 is None else k
        return jaccard.camera_encoding(own, other, self.own_k2, min(self.other_k2, most_averaged))

    def _cluster(self, graph: Graph) -> Clustering:
        """By the first rule that applies: pairs, the marks' communities, a gap, or DBSCAN."""
        if self.pairs:
            return _mutual_pairs(graph)
        length = self.length(graph)
        if self.in_pairs(graph, length):
            return _mutual_pairs(graph)
        if self.eps is None and graph.marks is not None:
            return Clustering(*individuals(graph.marks))
        if self.eps is None and self.gaps:
            gap = across_a_gap(graph, self._lists(graph, length))
            if gap is not None:
                return Clustering(gap.labels, {"gap": gap.similarity})
        if self.adapt:
            views = views_of(graph, self._lists(graph, length)[0])
            if views is not None:  # A burst is clustered as one image.
                found = self._dbscan(views.graph, self.length(views.graph))
                statistics = found.statistics | {"views": len(views.graph)}
                return Clustering(found.labels[views.of_image], statistics)
        return self._dbscan(graph, length)

    def _dbscan(self, graph: Graph, length: Length) -> Clustering:
        """DBSCAN on the Jaccard distance, at `eps` or else at the radius that suits the data."""
        widest = RADII[-1] if self.eps is None else self.eps
        links = jaccard.close_pairs(self.encoding(graph, length), widest, graph.search.check)
        links = _without_broken(links, graph)
        if self.eps is None:
            labels, eps = best_radius(links, self.min_samples, self._by_camera(graph), length.fits)
        else:
            labels, eps = dbscan(links, self.min_samples), self.eps
        return Clustering(labels, {"eps": eps, "list_length": length.k})

    def _check(self, labels: Tensor, eps: float | None, in_pairs: bool) -> tuple[bool, list[str]]:
        """Whether the clusters leave anything to contrast, and the warnings about them."""
        outliers, sizes = cluster_sizes(labels)
        outlier_share = outliers / len(labels)
        largest_share = max(sizes, default=0) / len(labels)
        loosen, tighten = _advice(eps, in_pairs)
        giant = f"One cluster holds {largest_share:.0%} of the images."
        fallback = "Each image trains as a cluster of its own for this generation."

        if largest_share > GIANT_SHARE:
            if len(sizes) < 2 or largest_share > USELESS_SHARE:
                return False, [f"{giant} {fallback} {tighten}"]
            return True, [f"{giant} Training goes on with it. {tighten}"]
        if len(sizes) < 2:
            return False, [f"The graph has {len(sizes)} clusters. {fallback} {loosen}"]
        if outlier_share > OUTLIER_SHARE:
            idle = f"{outlier_share:.0%} of the images are outliers, which do not train."
            return True, [f"{idle} {loosen}"]
        if in_pairs and self.pairs is None:
            return True, [
                "Each individual seems to have two images, so only mutual nearest neighbours are "
                "joined. Set method.pairs=true if that is so, and method.pairs=false if not."
            ]
        return True, []

    def _lists(self, graph: Graph, length: Length) -> list[Neighbours]:
        """The lists that the rules for pairs, gaps and bursts read.

        By camera these are two: within an image's own camera, and in the others. Else there is one.
        They are long enough for the Jaccard distance too, so that it need not search again.
        """
        if not self._by_camera(graph):
            k1 = self.k1 or max(length.k, USUAL_K1)
            return [graph.nearest(max(k1, self.k2))]
        other_k1 = self.other_k1 or max(length.k, USUAL_OTHER_K1)
        return [graph.in_own_camera(self.own_k1), graph.in_other_cameras(other_k1)]

    def _by_camera(self, graph: Graph) -> bool:
        return self.jaccard == "camera" and not graph.one_domain


def _mutual_pairs(graph: Graph) -> Clustering:
    """Clusters of two images that are each other's nearest, across cameras if there are any."""
    lists = graph.nearest(2) if graph.one_camera else graph.in_other_cameras(1)
    links = _without_broken(mutual_nearest(lists.indices[:, -1:]), graph)
    return Clustering(dbscan(links, min_samples=2), {}, in_pairs=True)


def _without_broken(links: Sparse, graph: Graph) -> Sparse:
    return links.where(~(graph.broken[links.rows] | graph.broken[links.columns]))


def _advice(eps: float | None, in_pairs: bool) -> tuple[str, str]:
    """What to tell the user to get looser clusters, and to get tighter ones."""
    if eps is not None:
        return (
            f"Raise method.eps (now {eps:g}) or lower method.min_samples.",
            f"Lower method.eps (now {eps:g}), or give a low method.k1 and method.other_k1.",
        )
    advice = "Set method.pairs=false." if in_pairs else "Give a method.eps."
    return advice, advice
