"""Numbers from the device, read when they arrive instead of waited for."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class Readback(Generic[T]):
    def __init__(self) -> None:
        self._queue: deque[tuple[T, Tensor, torch.cuda.Event | None]] = deque()

    def put(self, label: T, values: Tensor) -> None:
        if values.device.type == "cuda":
            copy = values.to("cpu", non_blocking=True)  # torch pins the memory of such a copy.
            self._queue.append(
                (label, copy, torch.cuda.current_stream(values.device).record_event())
            )
        else:
            self._queue.append((label, values.cpu(), None))

    def take(self, wait: bool = False) -> Iterator[tuple[T, list[float]]]:
        while self._queue:
            label, values, event = self._queue[0]
            if event is not None and not event.query():
                if not wait:
                    return
                event.synchronize()
            self._queue.popleft()
            yield label, values.tolist()
