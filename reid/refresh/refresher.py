"""Builds generations beside a training loop, and installs each at its fixed step."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Generic, Self, TypeVar

import torch

from reid.refresh.pace import Pace
from reid.refresh.schedule import Schedule
from reid.refresh.streams import Parcel
from reid.refresh.worker import Worker
from reid.support.devices import CPU

Request = TypeVar("Request")
Result = TypeVar("Result")


class Refresher(Generic[Request, Result]):
    """Call `advance(step)` before every step, inside a `with` block.

    - `snapshot(generation)` runs in your thread, and returns copies of all that the build reads.
    - `build(request, check)` runs on the worker. It must be a pure function of the request, and
      should call `check()` between slices of work so that it can be cancelled.
    - `install(result)` runs in your thread. Replay there what you computed since the snapshot.

    The outcome then depends on the schedule alone, never on how fast the worker is.
    """

    def __init__(
        self,
        schedule: Schedule,
        snapshot: Callable[[int], Request],
        build: Callable[[Request, Callable[[], None]], Result],
        install: Callable[[Result], None],
        *,
        device: torch.device = CPU,
        build_device: torch.device | None = None,
        threads: int | None = None,
        poll: Callable[[], None] = lambda: None,
        span: Callable[[str], AbstractContextManager[object]] = nullcontext,
        pace: Pace | None = None,
    ) -> None:
        """`poll` is called while training waits, and may raise. `span` times a named block.

        `pace` reports how long each build lasts, so that you can set later `schedule.lags`.
        """
        self.schedule = schedule
        self.installed = 0  # The count of installed generations, and so the next one's number.
        self.request: Request | None = None  # The request whose generation is not installed yet.
        self.stalls: dict[int, float] = {}  # generation → seconds that training stood still for it
        self._snapshot, self._build, self._install = snapshot, build, install
        self._poll, self._span = poll, span
        self._pace = pace or Pace(lambda generation, timing: None)
        self._future: Future[Parcel[Result]] | None = None
        self._worker = Worker("reid-refresh", device, threads, build_device)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._worker.close()

    @property
    def pending(self) -> bool:
        """Whether a generation has been requested, and is not installed yet."""
        return self._future is not None

    def advance(self, step: int) -> None:
        """Install and request whatever is due before this step."""
        self._pace.step_ends()
        self._catch_up(step)
        self._pace.step_begins()

    def _catch_up(self, step: int) -> None:
        while self.installed < self.schedule.generations:
            if self._future is None:
                if step < self.schedule.request_step(self.installed):
                    return
                with self._span("snapshot"):
                    request = self._snapshot(self.installed)
                self._submit(request)
            elif step >= self.schedule.install_step(self.installed):
                self._wait(self._future, then_install=True)
            else:
                if self._future.done():
                    self._future.result()  # A failure need not wait for its install step.
                elif self.schedule.mode == "blocking":
                    self.settle()
                return

    def settle(self) -> None:
        """Wait until the worker is idle. That changes the timing, never the outcome."""
        if self._future is not None:
            self._wait(self._future, then_install=False)

    def raise_priority(self) -> bool:
        """Give a starving worker training's priority. Returns whether that changed anything."""
        return self._worker.raise_priority()

    def resume(self, installed: int, request: Request | None) -> None:
        """Go on from a checkpoint of `installed` and `request`, building that generation again."""
        self.installed = installed
        if request is not None:
            self._submit(request)

    def _submit(self, request: Request) -> None:
        self.request = request
        self._pace.build_begins()
        with self._stalling() if self._worker.takes_turns else nullcontext():
            self._future = self._worker.submit(self._timed_build, request)

    def _timed_build(self, request: Request) -> Result:
        result = self._build(request, self._worker.check)
        self._pace.build_ends()
        return result

    def _wait(self, future: Future[Parcel[Result]], then_install: bool) -> None:
        generation = self.installed
        with self._stalling():
            self._worker.wait(future, self._poll)
            if then_install:
                self._install(self._worker.collect(future))
                self._future, self.request, self.installed = None, None, generation + 1
                self._pace.installed(generation)

    @contextmanager
    def _stalling(self) -> Iterator[None]:
        """Count the block's time as a stall for the coming generation."""
        generation, began = self.installed, time.perf_counter()
        with self._span("stall" if generation else "first_generation"):
            yield
        self.stalls[generation] = self.stalls.get(generation, 0) + time.perf_counter() - began
