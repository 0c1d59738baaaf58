"""A lag that follows the clock: the shortest that hides a refresh, with a margin."""

import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

MARGIN = 1.4
STARVED = 0.3  # A worker starves if it keeps less than this share of its speed beside training.
# Two lags must differ by this share for their stalls to show the worker's speed.
LEAST_DIFFERENCE = 0.15


class Timing(NamedTuple):
    """Of one build, in seconds."""

    beside: float  # It ran for so long beside training ...
    waited: float  # ... and then for so long while training waited.
    step: float  # A training step beside it.
    step_alone: float  # One before or after it.


class Pace:
    """Times a `Refresher`'s builds, and the steps beside them.

    After each install, it calls `measured(generation, timing)`.
    """

    def __init__(
        self,
        measured: Callable[[int, Timing], None],
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._measured, self._clock = measured, clock
        self._began, self._ended = 0.0, math.inf  # The latest build.
        self._steps: list[tuple[float, float]] = []  # (start, end), since the last install
        self._start: float | None = None  # Of the step under way.

    def step_begins(self) -> None:
        self._start = self._clock()

    def step_ends(self) -> None:
        if self._start is not None:
            self._steps.append((self._start, self._clock()))
        self._start = None

    def build_begins(self) -> None:
        self._began, self._ended = self._clock(), math.inf

    def build_ends(self) -> None:
        """The worker calls this."""
        self._ended = self._clock()

    def installed(self, generation: int) -> None:
        steps, self._steps = self._steps, []
        if not steps:  # The first generation, or one that a resume installs at once.
            return
        beside, alone = list[float](), list[float]()
        for start, end in steps:
            (beside if self._began <= start < self._ended else alone).append(end - start)
        waited = max(0.0, self._ended - max(self._began, steps[-1][1]))
        timing = Timing(
            beside=self._ended - self._began - waited,
            waited=waited,
            step=_usual(beside or alone),
            step_alone=_usual(alone or beside),
        )
        self._measured(generation, timing)


def _usual(seconds: list[float]) -> float:
    """The median passes over steps that compiled, or that an evaluation followed."""
    return max(statistics.median(seconds), 1e-9)


class Allowance:
    """The steps to allow for a build, from the timings of earlier ones of its kind.

    A late build does not say whether it needed more time, or got none of the device while training
    ran. Two late ones at different lags do: each further second beside training shortens the wait
    by the worker's speed there. A starving worker is allowed only the time of its own work, since a
    longer lag would make the targets stale and hide little.

    A longer lag that hides nothing more may also mean that the work has grown. So starving is sure
    only once a shorter lag has shown it too, and one is tried if none comes by itself.
    """

    def __init__(self) -> None:
        self.speed = 1.0  # The worker's beside training, over its speed alone.
        self.is_sure = False  # Of that speed.
        self._late: Timing | None = None  # The last build, if training waited for it.

    @property
    def starves(self) -> bool:
        return self.speed < STARVED

    def after(self, timing: Timing) -> int:
        before = self._late
        self._late = timing if timing.waited else None
        if not timing.waited:
            self.speed, self.is_sure = 1.0, False
        elif before and not math.isclose(before.beside, timing.beside, rel_tol=LEAST_DIFFERENCE):
            speed = (before.waited - timing.waited) / (timing.beside - before.beside)
            self.speed = min(max(0.0, speed), 1.0)
            self.is_sure = not self.starves or timing.beside < before.beside
        elif before and not self.is_sure:  # Late twice at one lag, so try a shorter one.
            return math.ceil(timing.beside / timing.step / 2)
        own_work = self.speed * timing.beside + timing.waited
        return math.ceil((own_work if self.starves else own_work / self.speed) / timing.step)
