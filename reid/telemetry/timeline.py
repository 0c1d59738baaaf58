"""Where the time goes: named spans on lanes, measured without making the host wait."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from reid.support.devices import CPU

# The lanes. Each is the work of one thread.
TRAINING = "training"
REFRESH = "refresh"
WRITER = "writer"  # Of checkpoints.


class Span(NamedTuple):
    lane: str
    name: str
    start: float  # Seconds since the run began, not counting breaks before a resume.
    seconds: float


class _Origin(NamedTuple):
    """A device's first event and its time on our clock. Later events are timed from it."""

    time: float
    event: torch.cuda.Event


class _PendingSpan(NamedTuple):
    """A span on CUDA that has not been read yet."""

    name: str
    origin: _Origin
    begin: torch.cuda.Event
    end: torch.cuda.Event

    def is_ready(self) -> bool:
        return self.end.query() and self.origin.event.query()

    def read(self, lane: str) -> Span:
        start = self.origin.time + self.origin.event.elapsed_time(self.begin) / 1e3
        return Span(lane, self.name, start, self.begin.elapsed_time(self.end) / 1e3)


class Timeline:
    """Collects spans from any thread. A lane's spans add up, but `search` lies inside `graph`.

    On CUDA a span is two events in the current stream, read once the card has passed them. Its
    length is then the card's time, including any that the card spent waiting for the host.
    """

    def __init__(self) -> None:
        self._totals: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._zero = time.perf_counter()
        self._lock = threading.Lock()
        self._done: list[Span] = []
        self._lanes_in_whole_span: set[str] = set()
        self._pending: dict[str, deque[_PendingSpan]] = defaultdict(deque)  # By lane.
        self._origins: dict[torch.device, _Origin] = {}

    def now(self) -> float:
        """Seconds since the run began."""
        return time.perf_counter() - self._zero

    def continue_from(self, seconds: float, totals: dict[str, dict[str, float]]) -> None:
        """On a resume, put the run's earlier `seconds` and `totals` before all measured so far."""
        with self._lock:
            self._zero -= seconds
            self._done = [span._replace(start=span.start + seconds) for span in self._done]
            for lane, names in totals.items():
                for name, length in names.items():
                    self._totals[lane][name] += length

    @contextmanager
    def span(
        self, name: str, lane: str = TRAINING, device: torch.device = CPU, whole: bool = False
    ) -> Iterator[None]:
        """Time a block. Within a `whole` span, no other span of its lane is recorded."""
        if lane in self._lanes_in_whole_span:
            yield
            return
        if whole:
            self._lanes_in_whole_span.add(lane)
        start = self.now()
        begin = _record_event(device)
        try:
            yield
        finally:
            self._lanes_in_whole_span.discard(lane)
            end = _record_event(device)
            with self._lock:
                if begin is None or end is None:
                    self._add(Span(lane, name, start, self.now() - start))
                else:
                    origin = self._origins.setdefault(device, _Origin(start, begin))
                    self._pending[lane].append(_PendingSpan(name, origin, begin, end))

    def drain(self) -> list[Span]:
        """The spans that have ended since the last call."""
        with self._lock:
            for lane, pending in self._pending.items():
                while pending and pending[0].is_ready():
                    self._add(pending.popleft().read(lane))
            done, self._done = self._done, []
        return done

    def seconds(self) -> dict[str, dict[str, float]]:
        """The total seconds, by lane and by the spans' name."""
        with self._lock:
            return {lane: dict(names) for lane, names in self._totals.items()}

    def _add(self, span: Span) -> None:
        self._done.append(span)
        self._totals[span.lane][span.name] += span.seconds


def _record_event(device: torch.device) -> torch.cuda.Event | None:
    if device.type != "cuda":
        return None
    return torch.cuda.current_stream(device).record_event(torch.cuda.Event(enable_timing=True))
