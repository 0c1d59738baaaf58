"""The one thread that does all slow work, so that no edit waits for it."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from reid.support.console import log
from reid.support.errors import UserError, require

T = TypeVar("T")

# These were chosen by hand.
SECONDS_BETWEEN_LOOKS = 0.3
SECONDS_BEFORE_RETRY = 15

_STOPPING = "The app is stopping. Start it again, and do this once more."


@dataclass
class Chore:
    """Something that is done whenever it is due. After a failure it is tried again later."""

    words: str  # What the start page says meanwhile.
    is_due: Callable[[], bool]
    do: Callable[[], object]
    rest: float = 0  # It then waits for so many times as long as it took.
    problem: str = ""
    not_before: float = 0.0


@dataclass(frozen=True)
class _Job:
    words: str
    do: Callable[[], Any]
    result: Future[Any]


class Worker:
    """It does its chores in their order, and the jobs that requests give it in between."""

    def __init__(self, chores: list[Chore]) -> None:
        self.chores = chores
        self.activity = ""
        self._jobs: queue.SimpleQueue[_Job] = queue.SimpleQueue()
        self._is_closed = False
        self._closing = threading.Lock()
        self._thread = threading.Thread(target=self._work, name="reid-app-worker")

    @property
    def problems(self) -> list[str]:
        return list(dict.fromkeys(chore.problem for chore in self.chores if chore.problem))

    @property
    def is_busy(self) -> bool:
        is_due = any(chore.is_due() and not chore.problem for chore in self.chores)
        return is_due or bool(self.activity) or not self._jobs.empty()

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        with self._closing:
            self._is_closed = True
            self._jobs.put(_Job("", lambda: None, Future()))  # This wakes it.
        if self._thread.is_alive():
            self._thread.join()

    def call(self, words: str, do: Callable[[], T]) -> T:
        """Have the worker do something, and wait for its result or its error."""
        job = _Job(words, do, Future())
        with self._closing:
            require(not self._is_closed, _STOPPING)
            self._jobs.put(job)
        return job.result.result()

    def _work(self) -> None:
        while not self._is_closed:
            self._do_chores()
            with contextlib.suppress(queue.Empty):
                self._do_job(self._jobs.get(timeout=SECONDS_BETWEEN_LOOKS))
        while not self._jobs.empty():
            self._jobs.get().result.set_exception(UserError(_STOPPING))

    def _do_job(self, job: _Job) -> None:
        try:
            with self._showing(job.words):
                job.result.set_result(job.do())
        except Exception as error:
            job.result.set_exception(error)
        for chore in self.chores:  # The job may have put right what kept a chore from being done.
            chore.not_before = 0.0

    def _do_chores(self) -> None:
        for chore in self.chores:
            if self._is_closed or time.monotonic() < chore.not_before:
                continue
            try:
                if chore.is_due():
                    began = time.monotonic()
                    with self._showing(chore.words):
                        chore.do()
                    chore.not_before = began + (1 + chore.rest) * (time.monotonic() - began)
                chore.problem = ""
            except Exception as error:
                if not isinstance(error, UserError | OSError) and not chore.problem:
                    log.exception(f"The app's worker has failed: {error!r}")
                chore.problem = in_words(error)
                chore.not_before = time.monotonic() + SECONDS_BEFORE_RETRY

    @contextlib.contextmanager
    def _showing(self, words: str) -> Iterator[None]:
        self.activity = words
        try:
            yield
        finally:
            self.activity = ""


def in_words(error: Exception) -> str:
    if isinstance(error, UserError | OSError):
        return str(error)
    return f"The app has met a fault of its own ({error!r}). Its terminal says more."
