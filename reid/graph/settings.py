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
    scenes: int = 0
    whiten: float | None = None
    aids_until: int | None = None
    marks: bool | str = False
    marks_from: int = 0
    upright: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        within("graph.colour", self.colour, 0, 1)
        within("graph.colour_fade", self.colour_fade, 0.001)
        within("graph.scenes", self.scenes, 0, 1000)
        within("graph.whiten", self.whiten, 0.01)
        within("graph.aids_until", self.aids_until, 1)
        word = str(self.marks).lower()
        one_of("graph.marks", word, "auto", "true", "false")
        self.marks = word if word == "auto" else word == "true"

    def marks_of(
        self, sources: Sequence[Source], contents: np.ndarray, cache: Path
    ) -> Sparse | None:
        least = self.marks_from if self.marks == "auto" else None
        return (
            marks_if_wanted(sources, contents, cache, least, self.upright) if self.marks else None
        )

    def aids(self, step: int, steps: int) -> tuple[float, float | None]:
        """Colour's share and the whitening's damping, at this step of a run of `steps`."""
        until = self.aids_until or float("inf")
        left = 1 - max(step / steps / self.colour_fade, step / until)
        return self.enrich * self.colour * max(0.0, left), self.whiten if step < until else None
