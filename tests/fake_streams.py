"""Stand-ins for CUDA's streams and events that report every race, by vector clocks.

Tensors stay on the CPU. Each operation counts as queued on the calling thread's current stream.
"""

import contextlib
import threading
from collections import defaultdict
from typing import NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from reid.refresh.streams import HIGH, LOW

CUDA = torch.device("cuda", 0)


class Race(NamedTuple):
    """Two streams touched one tensor in no fixed order, and at least one of them wrote it."""

    earlier: str  # The streams' names.
    later: str
    operation: str


class Stream:
    """Its `clock` says, for each stream, how many of that one's operations are sure to be done.

    An event is a copy of a clock.
    """

    def __init__(self, checker, name, device=CUDA):
        self.checker, self.name, self.device = checker, name, device
        self.clock = defaultdict(int)

    def record_event(self):
        return dict(self.clock)

    def wait_event(self, event, kind="event"):
        self.checker.waits.add((self.name, kind))
        if (self.name, kind) != self.checker.removed:
            for stream, time in event.items():
                self.clock[stream] = max(self.clock[stream], time)

    def wait_stream(self, other):
        self.wait_event(other.record_event(), "stream")


class Watch(TorchDispatchMode):
    """Tells the checker what each operation of one thread reads and writes."""

    def __init__(self, checker):
        super().__init__()
        self.checker = checker

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        if not func.is_view:
            declared = func._schema.arguments
            given = {one.name: value for one, value in zip(declared, args, strict=False)} | kwargs
            in_place = [one for one in declared if one.alias_info and one.alias_info.is_write]
            written = [given.get(one.name) for one in in_place]
            self.checker.launch(func, tree_leaves(given), tree_leaves((written, result)))
        return result


class Checker:
    """Takes the place of torch.cuda's streams, and collects `races` and `waits`.

    A wait is a stream's name with "event" or "stream". The one given as `removed` has no effect.
    """

    def __init__(self, monkeypatch, removed=None):
        self.removed, self.waits, self.races = removed, set(), []
        # priority → the names of the streams that will be made with it, in order
        self.names = {HIGH: iter(["training"]), LOW: iter(["refresh", "writer"])}
        self.default = Stream(self, "default")
        self.local, self.lock = threading.local(), threading.Lock()
        # a storage's address → a stream → the time of its latest access
        self.writes, self.reads = defaultdict(dict), defaultdict(dict)
        self.storages = []  # They are kept alive, so that no address is used twice.
        monkeypatch.setattr(torch.cuda, "Stream", self.new_stream)
        monkeypatch.setattr(torch.cuda, "current_stream", self.current)
        monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
        monkeypatch.setattr(torch.cuda, "stream", self.running_on)

    def new_stream(self, device, priority):
        return Stream(self, next(self.names[priority]), device)

    def current(self, device=None):
        entered = reversed(getattr(self.local, "streams", []))
        return next((stream for stream in entered if device in (None, stream.device)), self.default)

    @contextlib.contextmanager
    def running_on(self, stream):
        before = getattr(self.local, "streams", [])
        self.local.streams = [*before, stream]
        try:
            # A thread is watched from its outermost stream on.
            with contextlib.nullcontext() if before else Watch(self):
                yield
        finally:
            self.local.streams = before

    def launch(self, func, inputs, outputs):
        stream = self.current()
        with self.lock:
            stream.clock[stream] += 1
            for address in self._addresses(inputs):
                self._check_order(stream, func, self.writes[address])
                self.reads[address][stream] = stream.clock[stream]
            for address in self._addresses(outputs):
                self._check_order(stream, func, self.writes[address])
                self._check_order(stream, func, self.reads[address])
                self.writes[address][stream] = stream.clock[stream]

    def _addresses(self, values):
        tensors = [value for value in values if isinstance(value, torch.Tensor) and value.numel()]
        storages = [tensor.untyped_storage() for tensor in tensors]
        self.storages += storages
        return [storage.data_ptr() for storage in storages]

    def _check_order(self, stream, func, accesses):
        for other, time in accesses.items():
            if stream.clock[other] < time:
                self.races.append(Race(other.name, stream.name, str(func)))
