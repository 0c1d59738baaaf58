"""When each generation is requested and installed."""

import math
from dataclasses import dataclass, field

from reid.support.errors import one_of, require, within


@dataclass(frozen=True)
class Schedule:
    """Generation n is installed before step n × `every`, and requested `lag` steps earlier."""

    steps: int
    every: int
    lag: int
    mode: str = "async"  # "blocking" waits for a generation as soon as it has asked for it.
    warmup: int = 0  # So many generations after the first have no lag.
    # generation → its own lag, which takes the place of `lag`
    lags: dict[int, int] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        one_of("refresh.mode", self.mode, "async", "blocking")
        within("refresh.every", self.every, 1)
        within("refresh.warmup", self.warmup, 0)
        require(
            0 <= self.lag <= self.every,
            f"refresh.lag={self.lag} is impossible: only one generation is built at a time, and "
            f"one is due every {self.every} steps. Give a lag from 0 to {self.every}, or raise "
            "refresh.every.",
        )

    @property
    def generations(self) -> int:
        return math.ceil(self.steps / self.every)

    def install_step(self, generation: int) -> int:
        return generation * self.every

    def lag_of(self, generation: int) -> int:
        return self.lags.get(generation, self.lag) if generation > self.warmup else 0

    def request_step(self, generation: int) -> int:
        return self.install_step(generation) - self.lag_of(generation)
