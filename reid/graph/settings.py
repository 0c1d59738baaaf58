"""The `graph` settings; conf/_graph.yaml explains each."""

from dataclasses import dataclass

from reid.neighbours.search import SearchConfig
from reid.support.errors import within


@dataclass
class GraphConfig(SearchConfig):
    enrich: bool
    colour: float
    colour_fade: float
    scenes: int = 0
    whiten: float | None = None
    aids_until: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        within("graph.colour", self.colour, 0, 1)
        within("graph.colour_fade", self.colour_fade, 0.001)
        within("graph.scenes", self.scenes, 0, 1000)
        within("graph.whiten", self.whiten, 0.01)
        within("graph.aids_until", self.aids_until, 1)

    def aids(self, step: int, steps: int) -> tuple[float, float | None]:
        """Colour's share and the whitening's damping, at this step of a run of `steps`."""
        until = self.aids_until or float("inf")
        left = 1 - max(step / steps / self.colour_fade, step / until)
        return self.enrich * self.colour * max(0.0, left), self.whiten if step < until else None
