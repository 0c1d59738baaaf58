"""What the methods that cluster by Jaccard distance share."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from reid.graph import jaccard
from reid.graph.bursts import views_of
from reid.graph.clustering import cluster_sizes, dbscan, renumber, vote_by_track
from reid.graph.communities import individuals
from reid.graph.gaps import across_a_gap
from reid.graph.lengths import Length, list_length
from reid.graph.pairs import come_in_pairs, mutual_nearest
from reid.graph.radius import RADII, best_radius
from reid.graph.view import Graph
from reid.knowledge.obeying import obey
from reid.methods.base import Targets
from reid.neighbours.search import Neighbours
from reid.neighbours.sparse import Sparse
from reid.support.errors import one_of, require, within

# The lengths of lists where none is given and the data show none. They suit 10 to 20 images of an
# individual. The rules that look at lists before the Jaccard distance get at least these.
USUAL_K1, USUAL_OTHER_K1 = 20, 11


@dataclass(frozen=True)
class Clustered:
    """conf/method/_clustered.yaml explains the settings."""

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
    pairs: bool | None = field(default=False, kw_only=True)
    adapt: bool = field(default=False, kw_only=True)
    gaps: bool = field(default=False, kw_only=True)

    per_image = False

    def __post_init__(self) -> None:
        one_of("method.jaccard", self.jaccard, "plain", "camera")
        within("method.eps", self.eps, 0, 0.99)
        for key in ("min_samples", "k1", "k2", "own_k1", "other_k1", "instances"):
            within(f"method.{key}", getattr(self, key), 1, 2000)
        within("method.own_k2", self.own_k2, 1, self.own_k1)
        within("method.other_k2", self.other_k2, 0)
        require(
            self.first_k2 is None or (len(self.first_k2) == 2 and min(self.first_k2) > 0),
            "method.first_k2 is null, or two counts such as [3,3].",
        )
        within("method.temperature", self.temperature, 0.005)
        within("method.momentum", self.momentum, 0, 1)

    def encoding(self, graph: Graph) -> Sparse:
        length = self._length(graph).k
        if not self._by_camera(graph):
            k2 = self.k2 if self.k1 else min(self.k2, length)
            return jaccard.plain_encoding(
                graph.features, graph.nearest(max(length, k2)), length, k2
            )
        own, other = graph.in_own_camera(self.own_k1), graph.in_other_cameras(length)
        own = jaccard.without_strangers(own, other) if self.adapt else own
        if self.first_k2 and graph.epoch < 1:
            return jaccard.camera_encoding(own, other, *self.first_k2)
        other_k2 = min(self.other_k2, self.other_k1 or length - 1)
        return jaccard.camera_encoding(own, other, self.own_k2, other_k2)

    def in_pairs(self, graph: Graph) -> bool:
        if self.pairs is None and self.jaccard == "camera" and not graph.one_camera:
            return come_in_pairs(self._lists(graph)[-1])
        return bool(self.pairs)

    def links(self, graph: Graph, in_pairs: bool) -> Sparse:
        """The pairs of images that are close enough to share a cluster."""
        if not in_pairs:
            reach = RADII[-1] if self.eps is None else self.eps
            return jaccard.close_pairs(self.encoding(graph), reach, graph.search.check)
        lists = graph.nearest(2) if graph.one_camera else graph.in_other_cameras(1)
        return mutual_nearest(lists.indices[:, -1:])

    def group(self, graph: Graph, in_pairs: bool | None = None) -> Targets:
        """The clusters, each with one slot. With nothing to contrast, each image has its own."""
        in_pairs = self.in_pairs(graph) if in_pairs is None else in_pairs
        labels, found = self._dense_groups(graph, True) if in_pairs else self._groups(graph)
        # As a cluster of its own, a track would be pushed away from itself in the other cameras.
        labels = vote_by_track(labels, graph.tracks, found_new=graph.one_domain)
        labels = renumber(labels.masked_fill(graph.broken, -1))
        if known := graph.constraints:
            labels = obey(labels, graph.features, known)
        usable, warnings = self._check(labels, found.get("eps"), in_pairs)
        alone = known.units if known else torch.arange(len(graph), device=labels.device)
        slots = labels if usable else alone
        return Targets(slots, labels, statistics=found, warnings=warnings, pairs=in_pairs)

    def cluster(self, graph: Graph, in_pairs: bool | None = None) -> tuple[Any, ...]:
        """`group`'s labels, slots and warnings."""
        targets = self.group(graph, in_pairs)
        return targets.labels, targets.slots, targets.warnings

    def _groups(self, graph: Graph) -> tuple[Tensor, dict[str, float]]:
        """By the first rule that applies: the marks' communities, a plain gap, or DBSCAN."""
        if self.eps is None and graph.marks is not None:
            return individuals(graph.marks)
        if self.eps is None and self.gaps and (gap := across_a_gap(graph, self._lists(graph))):
            return gap[0], {"gap": gap[1]}
        if self.adapt and (bursts := views_of(graph, self._lists(graph)[0])):
            labels, found = self._dense_groups(bursts[0], False)
            return labels[bursts[1]], found | {"views": len(bursts[0])}
        return self._dense_groups(graph, False)

    def _dense_groups(self, graph: Graph, in_pairs: bool) -> tuple[Tensor, dict[str, float]]:
        """DBSCAN's labels, and its radius. Pairs have none."""
        links = self.links(graph, in_pairs)
        links = links.where(~(graph.broken[links.rows] | graph.broken[links.columns]))
        if in_pairs:
            return dbscan(links, 2), {}
        length = self._length(graph)
        if self.eps is not None:
            labels, found = dbscan(links, self.min_samples), {"eps": self.eps}
        else:
            labels, found = best_radius(
                links, self.min_samples, self._by_camera(graph), length.fits
            )
        return labels, found | {"list_length": length.k}

    def _check(self, labels: Tensor, eps: float | None, in_pairs: bool) -> tuple[bool, list[str]]:
        """Whether there is anything to contrast, and warnings."""
        left_out, sizes = cluster_sizes(labels)
        outliers, largest = left_out / len(labels), max(sizes, default=0) / len(labels)
        looser = tighter = "Set method.pairs=false." if in_pairs else "Give a method.eps."
        if eps is not None:
            looser = f"Raise method.eps (now {eps:g}) or lower method.min_samples."
            tighter = (
                f"Lower method.eps (now {eps:g}), or give a low method.k1 and method.other_k1."
            )
        giant = f"One cluster holds {largest:.0%} of the images."
        if len(sizes) < 2 or largest > 0.9:
            found = giant if largest > 0.5 else f"The graph has {len(sizes)} clusters."
            warning = f"{found} Each image trains as a cluster of its own for this generation."
            return False, [f"{warning} {tighter if largest > 0.5 else looser}"]
        if largest > 0.5:
            return True, [f"{giant} Training goes on with it. {tighter}"]
        if outliers > 0.8:
            return True, [
                f"{outliers:.0%} of the images are outliers, which do not train. {looser}"
            ]
        guessed = (
            "Each individual seems to have two images, so only mutual nearest neighbours are "
            "joined. Set method.pairs=true if that is so, and method.pairs=false if not."
        )
        return True, [guessed] if in_pairs and self.pairs is None else []

    def _lists(self, graph: Graph) -> list[Neighbours]:
        """At least as long as the Jaccard distance needs. The first has an image's own camera."""
        if not self._by_camera(graph):
            k1 = self.k1 or max(self._length(graph).k, USUAL_K1)
            return [graph.nearest(max(k1, self.k2))]
        other_k1 = self.other_k1 or max(self._length(graph).k, USUAL_OTHER_K1)
        return [graph.in_own_camera(self.own_k1), graph.in_other_cameras(other_k1)]

    def _by_camera(self, graph: Graph) -> bool:
        return self.jaccard == "camera" and not graph.one_domain

    def _length(self, graph: Graph) -> Length:
        """`other_k1` where the lists go by camera, and else `k1`: as given, or from the data."""
        across = self._by_camera(graph)
        given, usual = (self.other_k1, USUAL_OTHER_K1) if across else (self.k1, USUAL_K1)
        return Length(given) if given else list_length(graph, across, usual)

    def momentum_at(self, progress: float) -> float:
        return self.momentum
