"""The `graph` settings; conf/_graph.yaml explains each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reid.data.records import Source
from reid.marks.cache import marks_if_wanted
from reid.neighbours.search import SearchConfig
from reid.neighbours.sparse import Sparse
from reid.support.errors import one_of, within


@dataclass
class GraphConfig(SearchConfig):
    enrich: bool
    colour: float
    colour_fade: float
    scenes: int
    whiten: float | None
    aids_until: int | None
    marks: bool | str  # True, False or "auto"
    marks_from: int
    upright: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        within("graph.colour", self.colour, 0, 1)
        within("graph.colour_fade", self.colour_fade, 0.001)
        within("graph.scenes", self.scenes, 0, 1000)
        within("graph.whiten", self.whiten, 0.01)
        within("graph.aids_until", self.aids_until, 1)
        word = str(self.marks).lower()
        one_of("graph.marks", word, "auto", "true", "false")
        self.marks = "auto" if word == "auto" else word == "true"

    def marks_of(
        self, sources: Sequence[Source], contents: np.ndarray, cache: Path
    ) -> Sparse | None:
        """The scores of the matches between these images, or None where marks are not used."""
        if not self.marks:
            return None
        least_side = self.marks_from if self.marks == "auto" else None
        return marks_if_wanted(sources, contents, cache, least_side, self.upright)

    def aids(self, step: int, steps: int) -> tuple[float, float | None]:
        """Colour's share and the whitening's damping, at this step of a run of `steps`."""
        until = self.aids_until or float("inf")
        faded = max(step / steps / self.colour_fade, step / until)
        share = self.colour * max(0.0, 1 - faded) if self.enrich else 0.0
        damping = self.whiten if step < until else None
        return share, damping
