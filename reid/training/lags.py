"""Each generation's lag, where it is measured. The run's folder records them for a resume."""

import math
from pathlib import Path

from reid.refresh.pace import MARGIN, lag_for
from reid.refresh.schedule import Schedule
from reid.support.console import log
from reid.support.files import read_json, write_json
from reid.training.distributed import World
from reid.training.settings import Settings

LAGS = "lags.json"


class Lags:
    """It writes into `schedule.lags`, which the refresher reads."""

    def __init__(self, settings: Settings, schedule: Schedule, world: World) -> None:
        self.settings, self.schedule, self.world = settings, schedule, world
        self._record: Path | None = None
        self._too_long = 0  # The refreshes so far that no lag could hide.

    def keep_in(self, folder: Path) -> None:
        """Repeat the lags that are recorded there, and record those to come."""
        path = self._record = folder / LAGS
        stored: dict = self.world.from_first(
            lambda: read_json(path)["lags"] if path.exists() else {}
        )
        self.schedule.lags.update({int(generation): lag for generation, lag in stored.items()})

    def measured(self, generation: int, steps: int) -> None:
        """Give the next refresh of the same kind a lag that would have hidden this one."""
        schedule, period = self.schedule, self.settings.refresh.encode_every
        steps = self.world.largest(steps)
        later = range(generation + 1, schedule.generations)
        coming = next((n for n in later if bool(n % period) == bool(generation % period)), None)
        if coming is not None and coming not in schedule.lags:
            schedule.lags[coming] = lag_for(steps, schedule.every)
            if self._record and self.world.first:
                write_json(self._record, {"lags": schedule.lags}, None)
        if steps > schedule.every:
            self._too_long += 1
            if self._too_long == 2:  # One may be a cold start.
                self._warn(steps)

    def _warn(self, steps: int) -> None:
        cures = [f"Start again with refresh.every={math.ceil(MARGIN * steps)}"]
        if not self.settings.refresh.device:
            cures.append("give it a card of its own with refresh.device")
        log.warning(
            f"A refresh lasts {steps:,} steps, and one is due every {self.schedule.every:,}, so no "
            f"lag can hide it. {', or '.join(cures)}."
        )
