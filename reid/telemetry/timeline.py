"""Where the time goes: named spans on lanes, measured without making the host wait."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from reid.support.devices import CPU

TRAINING, REFRESH, WRITER = "training", "refresh", "writer"


class Span(NamedTuple):
    lane: str
    name: str
    start: float  # Seconds since the run began, not counting breaks before a resume.
    seconds: float


class Timeline:
    """Any thread may add spans. Only `search` nests, inside `graph`; the others add up.

    On CUDA a span is two events in the current stream, read once the card has passed them. Its
    length is then the card's time, including any that the card spent waiting for the host.
    """

    def __init__(self) -> None:
        self.totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._zero = time.perf_counter()
        self._lock = threading.Lock()
        self._done: list[Span] = []
        self._taken: set[str] = set()  # The lanes that are in a whole span.
        self._queued: dict[str, deque] = defaultdict(deque)
        self._origins: dict[torch.device, tuple[float, torch.cuda.Event]] = {}

    def now(self) -> float:
        return time.perf_counter() - self._zero

    def continue_from(self, seconds: float, totals: dict[str, dict[str, float]]) -> None:
        """Put an earlier part of the run before all that was measured so far."""
        with self._lock:
            self._zero -= seconds
            self._done = [span._replace(start=span.start + seconds) for span in self._done]
            for lane, names in totals.items():
                for name, length in names.items():
                    self.totals[lane][name] += length

    @contextmanager
    def span(
        self, name: str, lane: str = TRAINING, device: torch.device = CPU, whole: bool = False
    ) -> Iterator[None]:
        """A `whole` span takes the place of those that its lane opens within it."""
        if lane in self._taken:
            yield
            return
        if whole:
            self._taken.add(lane)
        start, first = self.now(), _mark(device)
        try:
            yield
        finally:
            self._taken.discard(lane)
            last = _mark(device)
            with self._lock:
                if first is None:
                    self._add(Span(lane, name, start, self.now() - start))
                else:
                    origin = self._origins.setdefault(device, (start, first))
                    self._queued[lane].append((name, origin, first, last))

    def drain(self) -> list[Span]:
        """The spans that have ended since the last call."""
        with self._lock:
            for lane, queue in self._queued.items():
                while queue and queue[0][3].query() and queue[0][1][1].query():
                    name, (zero, origin), first, last = queue.popleft()
                    start = zero + origin.elapsed_time(first) / 1e3
                    self._add(Span(lane, name, start, first.elapsed_time(last) / 1e3))
            done, self._done = self._done, []
        return done

    def seconds(self) -> dict[str, dict[str, float]]:
        """lane → name → total seconds."""
        with self._lock:
            return {lane: dict(names) for lane, names in self.totals.items()}

    def _add(self, span: Span) -> None:
        self._done.append(span)
        self.totals[span.lane][span.name] += span.seconds


def _mark(device: torch.device) -> torch.cuda.Event | None:
    if device.type != "cuda":
        return None
    return torch.cuda.current_stream(device).record_event(torch.cuda.Event(enable_timing=True))
