"""Numbers from the device, read when they arrive instead of waited for."""

from collections import deque
from collections.abc import Iterator
from typing import Generic, TypeVar

import torch
from torch import Tensor

T = TypeVar("T")


class Readback(Generic[T]):
    """A queue of small tensors on their way to the host. Each has a label, such as its step."""

    def __init__(self) -> None:
        self._queue: deque[tuple[T, Tensor, torch.cuda.Event | None]] = deque()

    def put(self, label: T, values: Tensor) -> None:
        if values.device.type == "cuda":
            copy = values.to("cpu", non_blocking=True)  # torch pins the memory of such a copy.
            arrived = torch.cuda.current_stream(values.device).record_event()
            self._queue.append((label, copy, arrived))
        else:
            self._queue.append((label, values.cpu(), None))

    def take(self, wait: bool = False) -> Iterator[tuple[T, list[float]]]:
        """Yield those that have arrived, in order. With `wait`, wait for all the others too."""
        while self._queue:
            label, values, arrived = self._queue[0]
            if arrived is not None and not arrived.query():
                if not wait:
                    return
                arrived.synchronize()
            self._queue.popleft()
            yield label, values.tolist()
