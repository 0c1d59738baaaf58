"""Each generation's lag where it is measured, and what a run says when it waits for a refresh."""

import math
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from reid.refresh.pace import MARGIN, Allowance, Timing
from reid.refresh.schedule import Schedule
from reid.support.console import log
from reid.support.files import read_json, write_json
from reid.training.distributed import World
from reid.training.settings import Settings

LAGS = "lags.json"
# A shorter wait for one generation is not worth a word: in seconds, and as a share of its time.
LEAST_SECONDS, LEAST_SHARE = 1.0, 0.02


class Lags:
    """It writes into `schedule.lags`, which the refresher reads."""

    def __init__(
        self,
        settings: Settings,
        schedule: Schedule,
        world: World,
        raise_priority: Callable[[], bool] = lambda: False,
    ) -> None:
        """`raise_priority` gives the worker more of the device, and says whether it could."""
        self.refresh, self.schedule, self.world = settings.refresh, schedule, world
        self.cure: str | None = None  # For the latest wait that was worth a word.
        self._raise_priority = raise_priority
        self._allowances: dict[bool, Allowance] = defaultdict(Allowance)  # By `_encodes`.
        self._record: Path | None = None
        self._waits = 0  # Those worth a word.

    def keep_in(self, folder: Path) -> None:
        """Repeat the lags that are recorded there, and record those to come."""
        path = self._record = folder / LAGS
        stored: dict = self.world.from_first(
            lambda: read_json(path)["lags"] if path.exists() else {}
        )
        self.schedule.lags.update({int(generation): lag for generation, lag in stored.items()})

    def measured(self, generation: int, timing: Timing) -> None:
        if self.refresh.measure_lag:
            cure = self._follow(generation, timing)
        else:
            cure = self._cure_for_a_fixed_lag(generation, timing)
        steps_alone = self.schedule.every - timing.beside / timing.step
        share = timing.waited / (steps_alone * timing.step_alone + timing.beside + timing.waited)
        if not cure or timing.waited < LEAST_SECONDS or share < LEAST_SHARE:
            return
        self.cure, self._waits = cure, self._waits + 1
        first_is_the_last = self._waits == 1 and generation == self.schedule.generations - 1
        if self._waits == 2 or first_is_the_last:  # The first may be a cold start.
            log.warning(
                f"Training waited {timing.waited:,.1f} s for generation {generation}, or "
                f"{share:.0%} of the time since the one before. {cure}"
            )

    def _follow(self, generation: int, timing: Timing) -> str | None:
        """Set the lag of the next refresh of this kind. Returns a cure if that will not hide it."""
        allowance = self._allowances[self._encodes(generation)]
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
        later = range(generation + 1, self.schedule.generations)
        coming = next((n for n in later if self._encodes(n) == self._encodes(generation)), None)
        if coming is not None and coming not in self.schedule.lags:
            self.schedule.lags[coming] = lag
            if self._record and self.world.first:
                write_json(self._record, {"lags": self.schedule.lags}, None)

    def _cure_for_a_fixed_lag(self, generation: int, timing: Timing) -> str | None:
        schedule = self.schedule
        lag = schedule.install_step(generation) - schedule.request_step(generation)
        if schedule.mode == "blocking" or not lag:  # The wait was asked for.
            return None
        late = timing.waited / min(timing.step, timing.step_alone)
        enough = lag + math.ceil(MARGIN * late)
        if lag + late <= schedule.every:
            cure = f"refresh.lag={min(enough, schedule.every)}"
        else:
            cure = f"refresh.every={enough} refresh.lag={enough}"
        return f"A run with {cure} would have hidden it. A slow method can state its build_steps."

    def _encodes(self, generation: int) -> bool:
        return generation % self.refresh.encode_every == 0
