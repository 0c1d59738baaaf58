"""The processes of a `torchrun` job. Alone, every operation here returns its input."""

import contextlib
import datetime
import json
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional as F

from reid.refresh.worker import Cancelled
from reid.support.trees import put_together, take_apart

T = TypeVar("T")

# A rank that dies closes its sockets, which ends the others at once. This limit is for one that
# hangs, and must leave rank 0 the time to evaluate or to build a large graph.
TIMEOUT = datetime.timedelta(hours=1)


@dataclass(frozen=True)
class World:
    rank: int = 0
    size: int = 1
    host_group: Any = None  # gloo, for the training thread's flags, so that no card waits for them
    worker_group: Any = None  # gloo, for the refresh worker: NCCL is for the main thread only

    @property
    def first(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This rank's contiguous part of `count` things."""
        return slice(self.rank * count // self.size, (self.rank + 1) * count // self.size)

    def mean(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            dist.all_reduce(tensor)
            tensor /= self.size
        return tensor

    def gather(self, tensor: Tensor) -> Tensor:
        """The equal parts of all ranks, end to end."""
        if self.size == 1:
            return tensor
        parts = [torch.empty_like(tensor) for _ in range(self.size)]
        dist.all_gather(parts, tensor)
        return torch.cat(parts)

    def largest(self, value: int) -> int:
        return _largest(value, self.host_group) if self.size > 1 else value

    def from_first(self, make: Callable[[], T]) -> T:
        """Run `make` on rank 0, and give every rank its result as plain data."""
        return _broadcast(make, self.first, self.host_group) if self.size > 1 else make()

    def worker_collect(self, make: Callable[[], list[Tensor]]) -> list[list[Tensor]]:
        """On the workers: each makes tensors of the same shapes, and rank 0 gets every rank's."""
        try:
            made = [tensor.cpu().contiguous() for tensor in make()]
        except BaseException:
            _largest(1, self.worker_group)  # Or the others would wait for ours.
            raise
        if _largest(0, self.worker_group):
            raise Cancelled("The refresh of another rank stopped.")
        found = [[torch.empty_like(t) for _ in range(self.size * self.first)] for t in made]
        for tensor, parts in zip(made, found, strict=True):
            dist.gather(tensor, parts or None, 0, self.worker_group)
        return found

    def worker_gather(self, make: Callable[[slice], Tensor], count: int) -> Tensor:
        """On the workers: each makes its share of `count` rows, and rank 0 gets all of them."""
        if self.size == 1:
            return make(slice(0, count))
        sizes = [(r + 1) * count // self.size - r * count // self.size for r in range(self.size)]
        padding = (0, 0, 0, max(sizes) - sizes[self.rank])
        (parts,) = self.worker_collect(lambda: [F.pad(make(self.share(count)), padding)])
        kept = [part[:size] for part, size in zip(parts, sizes, strict=False)]
        return torch.cat(kept) if kept else torch.empty(0)

    def worker_broadcast(self, tensor: Tensor | None, shape: list[int]) -> Tensor:
        """On the workers: rank 0's float32 tensor. The others give None."""
        data = torch.empty(shape) if tensor is None else tensor.cpu().contiguous()
        dist.broadcast(data, 0, self.worker_group)
        return data if tensor is None else tensor

    def worker_from_first(self, make: Callable[[], T]) -> T:
        return _broadcast(make, self.first, self.worker_group) if self.size > 1 else make()


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


@contextlib.contextmanager
def join_world(device: torch.device) -> Iterator[World]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield World()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    groups = [dist.new_group(backend="gloo", timeout=TIMEOUT) for _ in range(2)]
    yield World(dist.get_rank(), dist.get_world_size(), *groups)
    # Not after an error: this waits for the other ranks, and exiting is what tells them.
    dist.destroy_process_group()


def _largest(value: int, group: Any) -> int:
    tensor = torch.tensor([value])
    dist.all_reduce(tensor, dist.ReduceOp.MAX, group)
    return int(tensor)


def _broadcast(make: Callable[[], T], first: bool, group: Any) -> T:
    """The structure goes as JSON, and each tensor as it is: packing would hold up other threads."""
    try:
        text, tensors = take_apart(make()) if first else ("", {})
    except BaseException:
        _largest(0, group)  # A length of 0 tells the others that nothing will come.
        raise
    kinds = {name: (str(t.dtype).removeprefix("torch."), t.shape) for name, t in tensors.items()}
    header = json.dumps([text, kinds]).encode()
    length = _largest(len(header) * first, group)
    if not length:
        raise Cancelled("Rank 0 stopped; its own message says why.")
    data = torch.frombuffer(bytearray(header if first else length), dtype=torch.uint8)
    dist.broadcast(data, 0, group)
    text, kinds = json.loads(data.numpy().tobytes())
    for name, (dtype, shape) in kinds.items():
        tensor = tensors.setdefault(name, torch.empty(shape, dtype=getattr(torch, dtype)))
        if tensor.numel():
            dist.broadcast(tensor.view(-1).view(torch.uint8), 0, group)
    return put_together(text, tensors)
