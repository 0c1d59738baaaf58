"""Each generation's lag where it is measured, and what a run says when it waits for a refresh."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import torch

from reid.refresh.pace import MARGIN, Allowance, Timing
from reid.refresh.schedule import Schedule
from reid.support.console import log
from reid.support.files import read_json, write_json
from reid.training.distributed import World
from reid.training.settings import Settings

LAGS = "lags.json"
# A wait is reported only if it is this long, both in seconds and as a share of the time since the
# previous generation. Both were chosen by hand.
LEAST_SECONDS, LEAST_SHARE = 1.0, 0.02
CURE_ON_MPS = "Apple's GPU cannot refresh beside training. Raise refresh.every."


class Lags:
    """Takes each refresh's timing, sets later lags by it, and advises on stalls.

    It writes the lags into `schedule.lags`, which the refresher reads.
    """

    def __init__(
        self,
        settings: Settings,
        schedule: Schedule,
        world: World,
        device: torch.device,
        raise_priority: Callable[[], bool],
    ) -> None:
        """`raise_priority` gives the worker more of the device, and says whether it could."""
        self.refresh, self.schedule = settings.refresh, schedule
        self.world, self.device = world, device
        self._raise_priority = raise_priority
        # Refreshes that encode the images are timed apart from those that do not.
        self._allowances: dict[bool, Allowance] = defaultdict(Allowance)
        self._path: Path | None = None
        self._long_waits = 0
        self._latest_cure: str | None = None

    @property
    def cure(self) -> str | None:
        """What would shorten this run's stalls, if that is known."""
        return CURE_ON_MPS if self.device.type == "mps" else self._latest_cure

    def keep_in(self, folder: Path) -> None:
        """Repeat the lags that are recorded in this folder, and record those to come."""
        path = self._path = folder / LAGS
        stored: dict[str, int] = self.world.from_first(
            lambda: read_json(path)["lags"] if path.exists() else {}
        )
        self.schedule.lags.update({int(generation): lag for generation, lag in stored.items()})

    def measured(self, generation: int, timing: Timing) -> None:
        """The refresher's `Pace` calls this after each install."""
        if self.refresh.measure_lag:
            cure = self._adapt_lag(generation, timing)
        else:
            cure = self._cure_for_a_fixed_lag(generation, timing)
        if cure:
            self._report_wait(generation, timing, cure)

    def _report_wait(self, generation: int, timing: Timing, cure: str) -> None:
        """Warn once, at the second long wait, since the first may only be a cold start."""
        steps_alone = self.schedule.every - timing.beside / timing.step
        since_previous = steps_alone * timing.step_alone + timing.beside + timing.waited
        share = timing.waited / since_previous
        if timing.waited < LEAST_SECONDS or share < LEAST_SHARE:
            return
        self._latest_cure = cure
        self._long_waits += 1
        is_last = generation == self.schedule.generations - 1
        if self._long_waits == 2 or (self._long_waits == 1 and is_last):
            log.warning(
                f"Training waited {timing.waited:,.1f} s for generation {generation}, or "
                f"{share:.0%} of the time since the one before. {cure}"
            )

    def _adapt_lag(self, generation: int, timing: Timing) -> str | None:
        """Set the lag of the next refresh of this kind. Returns a cure if that will not hide it."""
        allowance = self._allowances[self.refresh.encodes(generation)]
        steps = self.world.largest(allowance.after(timing))
        self._set_next_lag(generation, min(int(MARGIN * steps), self.schedule.every))
        if allowance.starves and self._raise_priority():
            log.info("The refresh got too little of the card, so it now has training's priority.")
            self._allowances.clear()
            return None
        if not allowance.is_sure:
            return None
        own_card = "" if self.refresh.device else ", or give it its own card with refresh.device"
        if allowance.starves:
            return (
                f"The refresh keeps {allowance.speed:.0%} of its speed beside training, so a "
                f"longer lag would only make its targets stale. Raise refresh.every{own_card}."
            )
        if steps > self.schedule.every:
            return (
                f"A refresh lasts {steps:,} steps, and one is due every {self.schedule.every:,}. "
                f"Start again with refresh.every={math.ceil(MARGIN * steps)}{own_card}."
            )
        return None

    def _set_next_lag(self, generation: int, lag: int) -> None:
        """Give this lag to the next refresh of the same kind, unless a resume has restored one."""
        encodes = self.refresh.encodes
        later = range(generation + 1, self.schedule.generations)
        coming = next((n for n in later if encodes(n) == encodes(generation)), None)
        if coming is not None and coming not in self.schedule.lags:
            self.schedule.lags[coming] = lag
            if self._path and self.world.first:
                write_json(self._path, {"lags": self.schedule.lags}, None)

    def _cure_for_a_fixed_lag(self, generation: int, timing: Timing) -> str | None:
        schedule, lag = self.schedule, self.schedule.lag_of(generation)
        if schedule.mode == "blocking" or not lag:  # The user asked for this wait.
            return None
        steps_late = timing.waited / min(timing.step, timing.step_alone)
        enough = lag + math.ceil(MARGIN * steps_late)
        if lag + steps_late <= schedule.every:
            cure = f"refresh.lag={min(enough, schedule.every)}"
        else:
            cure = f"refresh.every={enough} refresh.lag={enough}"
        return f"A run with {cure} would have hidden it. A slow method can state its build_steps."
