"""A lag that follows the clock: the shortest that hides a refresh, with a margin."""

import math
import statistics
import time
from collections.abc import Callable

MARGIN = 1.4


class Pace:
    """Times a `Refresher`'s builds, and the steps beside them.

    After each install, `measured(generation, steps)` is told how many steps that build lasted.
    """

    def __init__(
        self, measured: Callable[[int, int], None], clock: Callable[[], float] = time.perf_counter
    ) -> None:
        self._measured, self._clock = measured, clock
        self._began, self._ended = 0.0, math.inf  # The latest build.
        self._steps: list[tuple[float, float]] = []  # (start, seconds), since the last install
        self._start: float | None = None  # Of the step under way.

    def step_begins(self) -> None:
        self._start = self._clock()

    def step_ends(self) -> None:
        if self._start is not None:
            self._steps.append((self._start, self._clock() - self._start))
        self._start = None

    def build_begins(self) -> None:
        self._began, self._ended = self._clock(), math.inf

    def build_ends(self) -> None:
        """The worker calls this."""
        self._ended = self._clock()

    def installed(self, generation: int) -> None:
        """Steps are slower beside a build, so those are the measure if there were any.

        The median passes over steps that compiled, or that an evaluation followed.
        """
        steps, self._steps = self._steps, []
        if not steps:  # The first generation, or one that a resume installs at once.
            return
        beside = [seconds for start, seconds in steps if self._began <= start < self._ended]
        step = statistics.median(beside or [seconds for _, seconds in steps])
        self._measured(generation, math.ceil((self._ended - self._began) / max(step, 1e-9)))


def lag_for(steps: int, every: int) -> int:
    """The lag for a build that lasted so many steps."""
    return min(int(MARGIN * steps), every)
