"""Ranking by features and local marks together."""

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from reid.data.records import Source
from reid.evidence.marks import follow_cameras, joined, share_of, spread, weights_of
from reid.marks.cache import marks_of, obstacle
from reid.neighbours.sparse import Sparse
from reid.retrieval.features import Features
from reid.retrieval.sides import sides_of
from reid.support.console import log
from reid.support.errors import require

NO_PATHS = "Marks need the images, and these features have no `paths`. Add them, or turn marks off."
# Named images play the stranger in so many turns. On cows and their faces, 12 did no better.
TURNS = 6


def images_in(data: Features) -> tuple[list[Source], np.ndarray]:
    """Each row's image, and the hash of its content, which is 0 where it is not known."""
    require(data.paths is not None, NO_PATHS)
    sources = [Source.parse(path) for path in np.asarray(data.paths).astype(str).tolist()]
    contents = np.zeros(len(data), np.int64) if data.contents is None else data.contents
    return sources, contents


def why_no_marks(parts: list[Features]) -> str:
    """Why the marks of these sets cannot be matched; empty if they can."""
    for part in parts:
        if part.paths is None:
            return "a feature file has no `paths`"
        for source in images_in(part)[0]:
            if not os.path.exists(source.path):
                return f"an image is gone: {source.path}"
    return obstacle(sum(map(len, parts)))


def with_marks(parts: list[Features], cache: Path, upright: bool) -> list[Features] | None:
    """Append dimensions to the features, so that their similarity also counts matching marks.

    `parts` are sets such as the queries and the gallery. None if their marks tell nothing.
    """
    matched = match_marks(parts, cache, upright)
    return None if matched is None else matched.extend(parts)


@dataclasses.dataclass(frozen=True)
class MatchedMarks:
    """The matches among the distinct images of some sets."""

    names: np.ndarray  # (images,), sorted
    looks: np.ndarray  # (images, d)
    sides: torch.Tensor | None
    scores: Sparse
    share: float  # The marks' share of the similarity.

    def extend(self, parts: list[Features]) -> list[Features]:
        """These sets, with features that count the marks too."""
        mark_features = spread(weights_of(self.scores, self.sides))
        extended = []
        for part in parts:
            rows = self._rows_of(part)
            features = joined(torch.from_numpy(self.looks[rows]), mark_features[rows], self.share)
            extended.append(dataclasses.replace(part, features=features.numpy()))
        return extended

    def as_strangers(
        self, probes: Features, gallery: Features
    ) -> Iterator[tuple[Features, Features]]:
        """Some probes at a time, and the gallery, as if those probes matched nobody of their own.

        An image's true matches drown its chance ones, and a stranger has no true ones. So a named
        image stands in for a stranger only once its matches with its own individual are removed.
        Those with unnamed images go too, since they may show it.
        """
        probe_rows, gallery_rows = self._rows_of(probes), self._rows_of(gallery)
        identities = [np.asarray(part.identities).astype(str) for part in (probes, gallery)]
        individual = np.full(len(self.names), -1)
        _, codes = np.unique(np.concatenate(identities), return_inverse=True)
        individual[np.concatenate([probe_rows, gallery_rows])] = codes
        ends = np.stack([self.scores.rows.numpy(), self.scores.columns.numpy()])
        first, second = individual[ends]
        is_chance = (first != second) & (first >= 0) & (second >= 0)
        for turn in range(min(TURNS, len(probes))):
            chosen = np.arange(turn, len(probes), TURNS)
            is_kept = is_chance | ~np.isin(ends, probe_rows[chosen]).any(0)
            cut = dataclasses.replace(self, scores=self.scores.where(torch.from_numpy(is_kept)))
            strangers, known = cut.extend([probes.take(chosen), gallery])
            yield strangers, known

    def _rows_of(self, part: Features) -> np.ndarray:
        return np.searchsorted(self.names, [str(source) for source in images_in(part)[0]])


def match_marks(parts: list[Features], cache: Path, upright: bool) -> MatchedMarks | None:
    """Match marks across all these sets. None if they tell nothing."""
    sources, contents, cameras = [], [], []
    for part in parts:
        part_sources, part_contents = images_in(part)
        sources += part_sources
        contents.append(part_contents)
        cameras.append(np.full(len(part), "") if part.cameras is None else part.cameras.astype(str))

    # An image that is in two parts is matched once.
    names, distinct = np.unique([str(source) for source in sources], return_index=True)
    distinct_sources = [sources[row] for row in distinct]
    scores = marks_of(distinct_sources, np.concatenate(contents)[distinct], cache, upright)
    _, camera_codes = np.unique(np.concatenate(cameras)[distinct], return_inverse=True)
    sides = sides_of(*parts)
    sides = None if sides is None else sides[distinct]
    edges = weights_of(scores, sides)
    if not len(edges.rows) or follow_cameras(edges, torch.from_numpy(camera_codes), sides):
        log.warning("Hardly any marks match, or only within a camera, so the features alone rank.")
        return None

    looks = np.concatenate([part.features for part in parts])[distinct]
    return MatchedMarks(names, looks, sides, scores, share_of(scores, torch.from_numpy(looks)))
