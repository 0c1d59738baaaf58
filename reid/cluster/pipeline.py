"""Bringing a catalogue up to date with some images. The app and `reid.cluster` both call this."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.catalogue import boxes, enrolment, proposals, sides, survey
from reid.catalogue.answer_files import AnswerFile
from reid.catalogue.answers import as_answers, replies, take_answers
from reid.catalogue.events import id_from
from reid.catalogue.opening import take_files
from reid.catalogue.record import Catalogue
from reid.catalogue.renaming import listed_names
from reid.catalogue.sample import FairSample
from reid.cli.sampling import fair_sample, links_tracks, own_groups
from reid.cluster import labelling, overlaps
from reid.cluster.enrolling import enrol, with_the_others
from reid.cluster.respelling import respell_boxes
from reid.constraints.answers import Answer, content_text
from reid.constraints.applying import apply_constraints
from reid.constraints.subjects import Subjects
from reid.data.records import name_codes
from reid.graph.mending import mended_tracks
from reid.graph.settings import GraphConfig
from reid.graph.view import Graph
from reid.methods import health
from reid.methods.base import Method, Targets
from reid.methods.constrained import build_targets
from reid.model.encoder import Encoder
from reid.neighbours.sides import split_by_side
from reid.neighbours.sparse import dot_lists, mean_rows, renumber
from reid.retrieval.collection import Images
from reid.retrieval.graphs import graph_of
from reid.support.errors import require
from reid.support.trees import map_tensors
from reid.tracks.footage import Footage

LIST = "the list"  # The source of the events that a dataset's names make.


@dataclass(frozen=True)
class Grouper:
    """How the model groups photos."""

    method: Method
    graph: GraphConfig
    device: torch.device
    cache: Path  # Where matched marks are kept.


@dataclass
class Analysis:
    """A catalogue's photos that have features, as the rows of a graph. The given images lead."""

    catalogue: Catalogue
    ids: list[int]  # Each row's photo.
    images: Images
    graph: Graph  # Without constraints.
    upright: bool | None  # How marks are matched; None where they are not used.
    answer_warnings: list[str]  # About the listed names and the files of answers.
    # The photo of each given image. A copy beside its original is here, but is no row.
    given: list[int] = dataclasses.field(default_factory=list)
    method_warnings: list[str] = dataclasses.field(default_factory=list)
    targets: Targets | None = None  # The method's, if it was asked.
    own: Tensor | None = None  # The method's groups without constraints, once they were needed.

    @property
    def warnings(self) -> list[str]:
        """With the cautions about the groups as they are now."""
        with self.catalogue.transaction():
            cautions = [
                boxes.caution_about(self.catalogue, self.catalogue.photos(boxes.IS_BOX)),
                sides.caution_about_mixing(self.catalogue),
                sides.caution_about_count(self.catalogue),
            ]
        return self.answer_warnings + self.method_warnings + list(filter(None, cautions))

    def numbers(self, photos: Sequence[int] | None = None) -> np.ndarray:
        """The number of each row's group as it is now, or −1; or that of each of these photos."""
        sql = "SELECT photos.id, number FROM photos JOIN groups ON groups.id = group_id"
        number_of = dict(self.catalogue.database.run(sql))
        return np.array([number_of.get(id, -1) for id in photos or self.ids], np.int64)

    def constrained(
        self, subjects: Subjects | None = None, fixed: np.ndarray | None = None
    ) -> Graph:
        """The graph under all that people have decided, and under any `fixed` numbers."""
        subjects = subjects or self.images.subjects
        # Listed names count once they are events, and not a second time from here.
        subjects = dataclasses.replace(subjects, names=[""] * len(self.ids))
        subjects = subjects.split_by(self.numbers() if fixed is None else fixed)
        earlier = fixed if fixed is not None and fixed.max() >= 0 else None
        known = subjects.knowing(as_answers(self.catalogue), earlier).constraints
        known = map_tensors(lambda tensor: tensor.to(self.graph.features.device), known)
        return dataclasses.replace(self.graph, constraints=known)

    def sample(self, method: Method, to_ask: bool = False) -> FairSample:
        """The fair sample of the pairs that are proposed now, to count or also `to_ask` about."""
        with self.catalogue.transaction():
            answers, given = as_answers(self.catalogue), replies(self.catalogue)
            shown = self.numbers()
        if self.own is None and (given or to_ask):  # Else there is nothing to group again for.
            self.own = own_groups(method, self.graph)
        own = renumber(torch.from_numpy(shown)) if self.own is None else self.own
        unnamed = dataclasses.replace(self.images.subjects, names=[""] * len(self.ids))
        known = unnamed.knowing(answers)
        return fair_sample(self.images, self.graph, own, known, given, shown)

    def figures(
        self, constrained: Graph | None = None, counts: survey.Counts | None = None
    ) -> dict[str, Any]:
        """Of the groups as they are now, whoever made them. Give what you have found already."""
        graph = self.constrained() if constrained is None else constrained
        labels = renumber(torch.from_numpy(self.numbers())).to(self.graph.features.device)
        statistics = self.targets.statistics if self.targets else {}
        targets = Targets(labels, labels, statistics=statistics)
        new_individuals = """SELECT count(*) FROM (SELECT 1 FROM photos WHERE group_id IS NOT NULL
            GROUP BY group_id HAVING min(batch > 0 AND NOT decided))"""
        return {
            **labelling.review(graph, targets, self.images.data),
            **counted_figures(counts or survey.counts(self.catalogue)),
            "new_individuals": self.catalogue.database.value(new_individuals),
            "clusters_with_sides_joined": sides.fewest_individuals(self.catalogue),
        }


def counted_figures(counts: survey.Counts) -> dict[str, Any]:
    """Those figures of summary.json that need no model."""
    return {
        "images": counts.photos,
        "clusters": counts.groups,
        "outliers": counts.unplaced,
        "new_photos": counts.waiting,
        "status": {
            "confirmed": counts.confirmed,
            "proposed": counts.proposed,
            "unplaced": counts.unplaced,
        },
        "captures": {
            "confirmed": counts.captures_confirmed,
            "proposed": counts.captures_proposed,
            "left_out_unchecked": counts.captures_unchecked,
            "left_out_undated": counts.captures_undated,
            "left_out_far_off": counts.captures_far_off,
        },
    }


def update(
    catalogue: Catalogue,
    images: Images | None,
    grouper: Grouper,
    *,
    regroup: bool = False,
    files: Sequence[AnswerFile] = (),
    encoder: Encoder | None = None,
) -> Analysis:
    """Enrol the images, take their listed names and the files' answers, and propose places.

    The model places the photos that it has not considered yet. With `regroup` it also places anew
    those of the groups that no person has had a hand in. Without `images` it works on the stored
    features. `encoder`, or else that of the images, makes the features that other photos lack.

    The slow parts do not lock the catalogue, so people can go on editing.
    """
    respell_boxes(catalogue)
    given, warnings = [], []
    if images:
        given, encoder = enrol(catalogue, images), encoder or images.encoder
        if names := _listed_names(catalogue, images.subjects):
            warnings += take_answers(catalogue, names, LIST)
            warnings += _withdrawn_names(catalogue, given, images.subjects)
    warnings += take_files(catalogue, files)
    images, ids = with_the_others(catalogue, images, given, encoder)
    require(ids, "None of the catalogue's photos can be read. Name the folder where they are now.")
    images = _with_boxes_and_sides(catalogue, images, ids)

    graph = graph_of(images.data, grouper.graph, grouper.device, None, grouper.cache)
    upright = None if graph.marks is None else grouper.graph.upright
    analysis = Analysis(catalogue, ids, images, graph, upright, warnings, given)
    _propose(analysis, grouper.method, regroup)
    _note_how_typical(analysis)
    return analysis


def _with_boxes_and_sides(catalogue: Catalogue, images: Images, ids: list[int]) -> Images:
    """As the catalogue has them, since a new box may lie beside one of an earlier season."""
    by_id = catalogue.photos_by_id(ids)
    photos = [by_id[id] for id in ids]
    subjects = dataclasses.replace(
        images.subjects,
        boxes=boxes.boxes_among(catalogue, photos),
        sides=name_codes(photo.side for photo in photos),
    )
    data = dataclasses.replace(images.data, sides=np.array([photo.side for photo in photos], str))
    return dataclasses.replace(images, subjects=subjects, data=data)


def _listed_names(catalogue: Catalogue, subjects: Subjects) -> list[tuple[Answer, str]]:
    """The names that the user asked to bind, as answers with their origins."""
    found, first = [], enrolment.first_contents(catalogue)
    for path, number, name in zip(subjects.paths, subjects.contents, subjects.names, strict=True):
        if name:
            content = content_text(number)
            origin = id_from(first[content] or path)  # It outlasts saving the photo again.
            found.append((Answer(path, path, "same", name, content, content), origin))
    return found


def _withdrawn_names(catalogue: Catalogue, ids: list[int], subjects: Subjects) -> list[str]:
    """A warning, if the list no longer names some photos that it once did."""
    listed = listed_names(catalogue)
    named = {id for id, name in zip(ids, subjects.names, strict=True) if name}
    unnamed = catalogue.photos_by_id((listed.keys() & set(ids)) - named).values()
    kept = [photo for photo in unnamed if photo.group_id and listed[photo.id].source == LIST]
    if not kept:
        return []
    return [
        f"The list no longer names {len(kept):,} photo(s), such as {kept[0].path}. They stay "
        "confirmed where they are. To take one out, press Ungroup, or type -1 in clusters.csv."
    ]


def _propose(analysis: Analysis, method: Method, regroup: bool) -> None:
    catalogue, images = analysis.catalogue, analysis.images
    with catalogue.transaction():
        photos = catalogue.photos_by_id(analysis.ids)
        free = proposals.movable(catalogue, [photos[id] for id in analysis.ids], regroup)
        fixed = np.where(free, -1, analysis.numbers())
    if not free.any():
        return
    subjects, linked = images.subjects, None
    if links_tracks(images):
        use_cameras = images.dataset is None or images.dataset.cameras
        footage = Footage.of(images.records, images.tracking, subjects.together, use_cameras)
        pieces, linked, overlapping = mended_tracks(analysis.graph, footage, images.colour)
        overlaps.keep(catalogue, images, footage, overlapping)
        subjects = subjects.split_by(pieces)
    graph = analysis.constrained(subjects, fixed)
    labels = _labels(analysis, method, graph, subjects.tracks, linked)
    proposals.take_labels(catalogue, analysis.ids, labels.cpu().numpy(), free, regroup)


def _labels(
    analysis: Analysis, method: Method, graph: Graph, tracks: np.ndarray, linked: np.ndarray | None
) -> Tensor:
    """`linked` has each row's individual by its clip, where tracks were mended."""
    units = torch.from_numpy(tracks if linked is None else linked).to(graph.features.device)
    if linked is not None and linked.min() >= 0:  # The method is only needed for loose images.
        if graph.constraints is None:
            return units
        return apply_constraints(renumber(units), graph.features, graph.constraints)
    if linked is not None:
        graph = dataclasses.replace(graph, tracks=units)
    analysis.targets = build_targets(method, graph)
    analysis.method_warnings = health.warnings(graph, analysis.targets)
    labels = analysis.targets.clusters
    if graph.constraints is None and linked is None:
        analysis.own = labels
    # A track that joins no other is an individual of its own.
    return renumber(torch.where((labels < 0) & (units >= 0), len(labels) + units, labels))


def _note_how_typical(analysis: Analysis) -> None:
    """Pages show a group's most typical photos first. Each is typical of its own side."""
    features, shown = analysis.graph.features, analysis.images.data.coded("sides")
    labels = split_by_side(torch.from_numpy(analysis.numbers()), torch.from_numpy(shown))
    labels = labels.to(features.device)
    if labels.max() < 0:
        return
    typical = dot_lists(features, mean_rows(features, labels), labels.clamp(min=0)[:, None])[:, 0]
    rows = zip(typical.masked_fill(labels < 0, 0).tolist(), analysis.ids, strict=True)
    with analysis.catalogue.transaction():
        analysis.catalogue.database.run_many("UPDATE photos SET typical = ? WHERE id = ?", rows)
        analysis.catalogue.note_change()
