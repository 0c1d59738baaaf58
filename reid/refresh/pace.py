"""Timing each refresh, and finding from that the shortest lag that hides the next."""

import math
import statistics
import time
from collections.abc import Callable
from typing import NamedTuple

# These four were chosen by hand, and have been tried only against a simulated clock.
MARGIN = 1.4  # A lag is this many times the steps that are allowed for its build.
STARVED = 0.3  # A worker starves if it keeps less than this share of its speed beside training.
# Two lags must differ by this share for their stalls to show the worker's speed.
LEAST_DIFFERENCE = 0.15
# A probe allows this share of the last lag. With the margin on top, its lag is 0.7 of that one.
PROBE = 0.5


class Timing(NamedTuple):
    """How long one build took, and the training steps around it, in seconds."""

    beside: float  # The time that it ran beside training.
    waited: float  # The time that it then ran while training waited for it.
    step: float  # A training step beside the build.
    step_alone: float  # A training step while the worker was idle.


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
        self._build_began = 0.0
        self._build_ended = math.inf  # It is infinite while the build runs.
        self._step_began: float | None = None  # It is None between two steps.
        self._steps: list[tuple[float, float]] = []  # (start, end) of each since the last install

    def step_begins(self) -> None:
        self._step_began = self._clock()

    def step_ends(self) -> None:
        if self._step_began is not None:
            self._steps.append((self._step_began, self._clock()))
        self._step_began = None

    def build_begins(self) -> None:
        self._build_began, self._build_ended = self._clock(), math.inf

    def build_ends(self) -> None:
        """The worker calls this."""
        self._build_ended = self._clock()

    def installed(self, generation: int) -> None:
        steps, self._steps = self._steps, []
        if not steps:  # The first generation, or one that a resume installs at once.
            return
        began, ended = self._build_began, self._build_ended
        beside, alone = [], []
        for start, end in steps:
            if began <= start < ended:
                beside.append(end - start)
            else:
                alone.append(end - start)
        _, last_step_ended = steps[-1]
        waited = max(0.0, ended - max(began, last_step_ended))
        timing = Timing(
            beside=ended - began - waited,
            waited=waited,
            step=_typical(beside or alone),
            step_alone=_typical(alone or beside),
        )
        self._measured(generation, timing)


def _typical(seconds: list[float]) -> float:
    """The median, kept above 0. It ignores the odd step that compiled or ended in an evaluation."""
    return max(statistics.median(seconds), 1e-9)


class Allowance:
    """The steps to allow for a build, from the timings of earlier ones of its kind.

    A late build does not say whether it needed more time, or got none of the device while training
    ran. Two late ones at different lags do: each further second beside training shortens the wait
    by the worker's speed there. A starving worker is allowed only the time of its own work, since a
    longer lag would make the targets stale and hide little.

    A longer lag that hides nothing more may also mean that the work has grown. So starving is sure
    only once a shorter lag has shown it too. If none comes by itself, one is tried as a probe.
    """

    def __init__(self) -> None:
        self.speed = 1.0  # The worker's speed beside training, as a share of its speed alone.
        self.is_sure = False  # Whether the timings so far establish that speed.
        self._late: Timing | None = None  # The last build, if training waited for it.

    @property
    def starves(self) -> bool:
        return self.speed < STARVED

    def after(self, timing: Timing) -> int:
        """Take in a build's timing, and return the steps to allow for the next, without margin."""
        earlier = self._late
        self._late = timing if timing.waited else None
        if not timing.waited:
            self.speed, self.is_sure = 1.0, False
        elif earlier and not math.isclose(earlier.beside, timing.beside, rel_tol=LEAST_DIFFERENCE):
            self._estimate_speed(earlier, timing)
        elif earlier and not self.is_sure:  # It was late twice at one lag, which shows no speed.
            return math.ceil(PROBE * timing.beside / timing.step)
        seconds_alone = self.speed * timing.beside + timing.waited
        allowed = seconds_alone if self.starves else seconds_alone / self.speed
        return math.ceil(allowed / timing.step)

    def _estimate_speed(self, earlier: Timing, later: Timing) -> None:
        """Compare two late builds that had different lags."""
        speed = (earlier.waited - later.waited) / (later.beside - earlier.beside)
        self.speed = min(max(0.0, speed), 1.0)
        self.is_sure = not self.starves or later.beside < earlier.beside
