"""CUDA streams, and handing tensors from one to another. On other devices all this is a no-op."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Generic, TypeVar

import torch

from reid.support.trees import tensors_in

T = TypeVar("T")
# Stream priorities. The default stream has the lowest, so training needs a stream of its own.
HIGH, LOW = -1, 0


@dataclass(frozen=True)
class Parcel(Generic[T]):
    """A value whose tensors may still be being written, and the event that says when they are."""

    value: T
    event: torch.cuda.Event | None


def publish(value: T, device: torch.device) -> Parcel[T]:
    """Wrap a value for another stream, which may use it once the work queued so far is done."""
    if device.type != "cuda":
        return Parcel(value, None)
    # Recorded before the parcel exists: waiting for an event that is not yet recorded is a no-op.
    return Parcel(value, torch.cuda.current_stream(device).record_event())


def receive(parcel: Parcel[T], device: torch.device) -> T:
    """Make the current stream, but not the host, wait until the value is ready."""
    if parcel.event is not None:
        stream = torch.cuda.current_stream(device)
        stream.wait_event(parcel.event)
        for tensor in tensors_in(parcel.value):
            if tensor.device == device:
                # Or the allocator could reuse its memory while this stream still reads it.
                tensor.record_stream(stream)
    return parcel.value


def new_stream(device: torch.device, priority: int) -> torch.cuda.Stream | None:
    """A stream that starts after all that the calling thread has queued so far."""
    if device.type != "cuda":
        return None
    stream = torch.cuda.Stream(device, priority=priority)
    stream.wait_stream(torch.cuda.current_stream(device))
    return stream


@contextmanager
def running_on(stream: torch.cuda.Stream | None) -> Iterator[None]:
    """Make a stream and its card the calling thread's current ones."""
    if stream is None:
        yield
        return
    with torch.cuda.device(stream.device), torch.cuda.stream(stream):
        yield


@contextmanager
def urgent_stream(device: torch.device) -> Iterator[None]:
    """Run the block on a stream whose kernels go before a refresh's."""
    stream = new_stream(device, HIGH)
    try:
        with running_on(stream):
            yield
    finally:
        if stream is not None:
            torch.cuda.current_stream(device).wait_stream(stream)
