"""A catalogue, brought up to date with some images and answers; and its files."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.cluster import labelling
from reid.cluster.outputs import write_sheet, write_survey
from reid.cluster.placing import Placing
from reid.cluster.tracks import refuse_clashes, write_pieces
from reid.graph.mending import mended_tracks
from reid.graph.view import Graph
from reid.knowledge.answers import Answer
from reid.knowledge.obeying import apply_constraints
from reid.knowledge.record import Catalogue
from reid.knowledge.storage import RECORD, Store
from reid.methods.base import Method, Targets
from reid.methods.constrained import build_targets
from reid.neighbours.sparse import renumber
from reid.retrieval.collection import Images
from reid.retrieval.features import save_arrays
from reid.tracks.footage import Footage


@dataclasses.dataclass
class Making:
    """The first `given` images are the command's own, and the rest of earlier seasons."""

    placing: Placing
    images: Images
    given: int
    found: Targets | None = None  # The method's, if it was asked.
    linked: np.ndarray | None = (
        None  # Each image's individual by its clip, where tracks are mended.
    )

    @property
    def catalogue(self) -> Catalogue:
        return self.placing.catalogue

    @property
    def numbers(self) -> np.ndarray:
        return self.catalogue.numbers(self.placing.photos)

    def update(
        self, method: Method, fresh: np.ndarray, answers: list[Answer], regroup: bool
    ) -> None:
        """Place the `fresh` images, then take the answers."""
        placing, catalogue = self.placing, self.catalogue
        answers = placing.listed_names() + answers
        free = fresh = np.append(fresh, np.zeros(len(placing.photos) - len(fresh), bool))
        if regroup:
            edited = [catalogue.photos[at].placed_by == "edit" for at in placing.photos]
            free = fresh | ~(np.isin(self.numbers, list(catalogue.held())) | edited)
        if free.any() and self.images.mend and self.images.tracking.boxes:
            self._mend()
        if free.any():
            placing.propose(lambda graph: self._labels(method, graph), free, fresh, answers)
        if answers:
            placing.take(answers)
        refuse_clashes(self.images, self.numbers)

    def figures(self) -> dict[str, Any]:
        """Of the record's groups, whoever made them."""
        graph, photos = self.placing.graph_knowing([]), self.catalogue.photos
        labels = renumber(torch.from_numpy(self.numbers)).to(graph.features.device)
        noted = self.found.statistics if self.found else {}
        figures = labelling.review(
            graph, Targets(labels, labels, statistics=noted), self.images.data
        )
        members = self.catalogue.members()
        loose = members.pop(-1, [])
        return figures | {
            "images": len(photos),
            "clusters": len(members),
            "outliers": len(loose),
            "new_photos": sum(photo.new for photo in photos),
            "new_individuals": sum(all(photos[at].new for at in rows) for rows in members.values()),
        }

    def write(self, out: Path, occasion: str) -> None:
        """All but the page and the summary."""
        catalogue, data, numbers = self.catalogue, self.images.data, self.numbers
        paths = {} if data.paths is None else {"paths": data.paths[: self.given]}
        save_arrays(out / "targets.npz", {"labels": numbers[: self.given], **paths})
        write_sheet(out, catalogue, self.placing.photos[: self.given])
        write_survey(out, catalogue, occasion)
        if any(record.track for record in self.images.records):
            write_pieces(out, self.images, numbers, catalogue)
        Store(out / RECORD).write(catalogue)

    def _mend(self) -> None:
        images, placing = self.images, self.placing
        if images.subjects.together:
            footage = Footage.of(images.records, images.tracking, images.subjects.together)
            pieces, self.linked = mended_tracks(placing.graph, footage, images.colour)
            placing.subjects = placing.subjects.split_by(pieces)

    def _labels(self, method: Method, graph: Graph) -> Tensor:
        """A track that joins no other is an individual of its own."""
        own = self.placing.subjects.tracks if self.linked is None else self.linked
        tracks = torch.from_numpy(own).to(graph.features.device)
        if self.linked is not None and self.linked.min() >= 0:  # The method is for loose images.
            return (
                apply_constraints(renumber(tracks), graph.features, graph.constraints)
                if graph.constraints
                else tracks
            )
        graph = graph if self.linked is None else dataclasses.replace(graph, tracks=tracks)
        self.found = build_targets(method, graph)
        labels = self.found.clusters
        return renumber(torch.where((labels < 0) & (tracks >= 0), len(labels) + tracks, labels))
