"""Stand-ins for CUDA's streams and events that report every race, by vector clocks.

Tensors stay on the CPU. Each operation counts as queued on the calling thread's current stream.
"""

import contextlib
import threading
from collections import defaultdict

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

CUDA = torch.device("cuda", 0)


class Stream:
    def __init__(self, checker, name, device=CUDA):
        self.checker, self.name, self.device, self.clock = checker, name, device, defaultdict(int)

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
    def __init__(self, checker):
        super().__init__()
        self.checker = checker

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        if not func.is_view:
            given = dict(zip((a.name for a in func._schema.arguments), args, strict=False)) | (
                kwargs or {}
            )
            written = [
                given.get(a.name)
                for a in func._schema.arguments
                if a.alias_info and a.alias_info.is_write
            ]
            self.checker.launch(func, tree_leaves(given), tree_leaves((written, result)))
        return result


class Checker:
    """`removed` is a (stream's name, "event" or "stream") wait that is to have no effect."""

    def __init__(self, monkeypatch, removed=None):
        self.removed, self.waits, self.races = removed, set(), []
        self.names = {-1: iter(["training"]), 0: iter(["refresh", "writer"])}
        self.default, self.local, self.lock = (
            Stream(self, "default"),
            threading.local(),
            threading.Lock(),
        )
        self.writes, self.reads, self.alive = {}, defaultdict(dict), []
        monkeypatch.setattr(
            torch.cuda,
            "Stream",
            lambda device, priority: Stream(self, next(self.names[priority]), device),
        )
        monkeypatch.setattr(torch.cuda, "current_stream", self.current)
        monkeypatch.setattr(torch.cuda, "device", lambda device: contextlib.nullcontext())
        monkeypatch.setattr(torch.cuda, "stream", self.running_on)

    def current(self, device=None):
        entered = reversed(getattr(self.local, "streams", []))
        return next((stream for stream in entered if device in (None, stream.device)), self.default)

    @contextlib.contextmanager
    def running_on(self, stream):
        before = getattr(self.local, "streams", [])
        self.local.streams = [*before, stream]
        try:
            with contextlib.nullcontext() if before else Watch(self):
                yield
        finally:
            self.local.streams = before

    def launch(self, func, inputs, outputs):
        stream = self.current()
        with self.lock:
            stream.clock[stream] += 1
            for tensors, writing in ((inputs, False), (outputs, True)):
                for tensor in (t for t in tensors if isinstance(t, torch.Tensor) and t.numel()):
                    self.alive.append(tensor.untyped_storage())  # So that no address is used twice.
                    key = self.alive[-1].data_ptr()
                    earlier = [
                        *self.writes.get(key, {}).items(),
                        *(self.reads[key].items() if writing else ()),
                    ]
                    for other, time in earlier:
                        if stream.clock[other] < time:
                            self.races.append((other.name, stream.name, str(func)))
                    (self.writes.setdefault(key, {}) if writing else self.reads[key])[stream] = (
                        stream.clock[stream]
                    )
