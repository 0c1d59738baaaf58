"""Signals, held back until a moment when the run can be saved."""

import os
import signal
import threading
from types import FrameType
from typing import Any, Self


class Interrupted(KeyboardInterrupt):
    """A signal has stopped the run. `status` is the exit status that shells use for that signal."""

    def __init__(self, number: int) -> None:
        super().__init__(signal.Signals(number).name)
        self.status = 128 + number


class StopSignals:
    """While this is entered, a signal is only noted. A second Ctrl-C stops at once."""

    def __init__(self, patient: bool = False) -> None:
        """If `patient`, a second Ctrl-C is only noted too. torchrun gives each rank two for one."""
        self.patient = patient
        self._noted: list[int] = []
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        preempt = os.environ.get("SUBMITIT_PREEMPT_SIGNAL", "USR2")
        if threading.current_thread() is threading.main_thread():
            for name in {"SIGINT", "SIGTERM", "SIGBREAK", f"SIG{preempt}"}:
                if number := getattr(signal, name, None):  # Windows has SIGBREAK, but no SIGUSR2.
                    self._handlers[number] = signal.signal(number, self._note)
        return self

    def __exit__(self, *exception: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)

    @property
    def number(self) -> int:
        """The first signal that waits to be passed on, or 0."""
        return self._noted[0] if self._noted else 0

    def pass_on(self, number: int) -> None:
        """Stop, unless the program has its own handler, which then decides.

        submitit's lets a job go on after SIGTERM, and requeues it on SIGUSR2.
        """
        handler = self._handlers.get(number)
        if number == signal.SIGINT or not callable(handler):
            raise Interrupted(number)
        if number in self._noted:  # It is not, if the signal reached only another rank.
            self._noted.remove(number)
        handler(number, None)

    def _note(self, number: int, frame: FrameType | None) -> None:
        if self._noted and number == signal.SIGINT and not self.patient:
            raise KeyboardInterrupt
        if number not in self._noted:
            self._noted.append(number)
