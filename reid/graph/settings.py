"""The `graph` settings; conf/_graph.yaml explains each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from reid.data.records import Source
from reid.marks.cache import marks_if_wanted
from reid.neighbours.search import SearchConfig
from reid.neighbours.sparse import Sparse
from reid.support.devices import upload
from reid.support.errors import one_of, require, within

NO_TIMES = (
    "no image has a time. Times come from EXIF, a list's `time` column, a pattern's `time` group "
    "or a feature file's `times`. Add them, or leave this setting out."
)


def auto_or_bool(key: str, value: object) -> bool | str:
    word = str(value).lower()
    one_of(key, word, "auto", "true", "false")
    return "auto" if word == "auto" else word == "true"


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
    time: bool | str  # True, False or "auto"

    def __post_init__(self) -> None:
        super().__post_init__()
        within("graph.colour", self.colour, 0, 1)
        within("graph.colour_fade", self.colour_fade, 0.001)
        within("graph.scenes", self.scenes, 0, 1000)
        within("graph.whiten", self.whiten, 0.01)
        within("graph.aids_until", self.aids_until, 1)
        self.marks = auto_or_bool("graph.marks", self.marks)
        self.time = auto_or_bool("graph.time", self.time)

    def times_of(
        self, times: np.ndarray | None, cameras: np.ndarray, device: torch.device
    ) -> Tensor | None:
        """The images' times for a graph, or None where time is not used."""
        if times is None or not np.isfinite(times).any():
            require(self.time is not True, f"graph.time=true: {NO_TIMES}")
            return None
        # With one camera, nothing can tell a burst from an individual's only visit.
        is_used = (
            len(np.unique(cameras[np.isfinite(times)])) > 1 if self.time == "auto" else self.time
        )
        return upload(times, device) if is_used else None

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
