"""One long-lived thread with a low-priority stream, that runs one job at a time."""

import concurrent.futures
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from reid.refresh import streams
from reid.refresh.streams import Parcel
from reid.support.devices import thread_count

In = TypeVar("In")
Out = TypeVar("Out")
POLL_SECONDS = 0.05  # Chosen by hand, so that Ctrl-C during a stall seems to act at once.


class Cancelled(Exception):
    """Raised inside a job whose result nobody will collect."""


class Worker:
    """The thread lives as long as the run, since cuDNN keeps its plans per thread.

    Values come and go on `device`. A job may compute on a `second_device` in between.
    """

    def __init__(
        self,
        name: str,
        device: torch.device,
        threads: int | None = None,
        second_device: torch.device | None = None,
    ) -> None:
        self._device, self._threads = device, threads or torch.get_num_threads()
        self._stream = streams.new_stream(device, streams.LOW)
        self._priority = streams.LOW
        self._second_stream = None
        if second_device and second_device != device:
            self._second_stream = streams.new_stream(second_device, streams.LOW)
        self._cancelled = threading.Event()
        self._pool = ThreadPoolExecutor(1, thread_name_prefix=name)

    @property
    def takes_turns(self) -> bool:
        """Whether `submit` waits. Apple's GPU has one queue, which two threads must not feed."""
        return self._device.type == "mps"

    def raise_priority(self) -> bool:
        """From the next job on, share the card equally with training. False if nothing changes.

        Call it only once every job has been collected.
        """
        if self._stream is None or self._priority == streams.HIGH:
            return False
        self._stream = streams.new_stream(self._device, streams.HIGH)
        self._priority = streams.HIGH
        return True

    def submit(self, job: Callable[[In], Out], argument: In) -> Future[Parcel[Out]]:
        future = self._pool.submit(self._run, job, streams.publish(argument, self._device))
        if self.takes_turns:
            concurrent.futures.wait([future])
        return future

    def wait(self, future: Future[Parcel[Out]], poll: Callable[[], None] = lambda: None) -> None:
        """Block until a job is done, and raise its exception here. `poll` may raise to give up."""
        while not concurrent.futures.wait([future], timeout=POLL_SECONDS).done:
            poll()
        future.result()

    def collect(self, future: Future[Parcel[Out]]) -> Out:
        return streams.receive(future.result(), self._device)

    def check(self) -> None:
        """Raise `Cancelled` once the worker is closed. Jobs call it between slices of work."""
        if self._cancelled.is_set():
            raise Cancelled

    def close(self) -> None:
        self._cancelled.set()
        self._pool.shutdown()

    def _run(self, job: Callable[[In], Out], parcel: Parcel[In]) -> Parcel[Out]:
        # Grad mode, the thread count, the stream and the card all belong to the thread.
        with (
            torch.no_grad(),
            thread_count(self._threads),
            streams.running_on(self._stream),
            streams.running_on(self._second_stream),
        ):
            argument = streams.receive(parcel, self._device)
            return streams.publish(job(argument), self._device)
