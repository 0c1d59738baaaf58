"""The processes of a `torchrun` job. Alone, every operation here returns its input."""

import contextlib
import datetime
import functools
import itertools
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
_run_numbers = itertools.count()  # One process may train several runs, one after another.


@dataclass(frozen=True)
class World:
    """This process's place among the ranks, and the ways in which they talk.

    `mean` and `gather` go through the default group, which is NCCL on CUDA and so is for the main
    thread only. The methods named `worker_…` are for the refresh's threads.
    """

    rank: int = 0
    size: int = 1
    host_group: Any = None  # A gloo group for the main thread's flags, so that no card waits.
    worker_group: Any = None  # A gloo group for the refresh's threads.

    @property
    def first(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> slice:
        """This rank's contiguous part of `count` things."""
        return self._share_of(self.rank, count)

    def _share_of(self, rank: int, count: int) -> slice:
        return slice(rank * count // self.size, (rank + 1) * count // self.size)

    def mean(self, tensor: Tensor) -> Tensor:
        """Average the tensor over the ranks, in place."""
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
        """Have each worker make tensors of the same shapes, and bring them all to rank 0.

        Returns a list for each tensor: every rank's on rank 0, and an empty one on the others.
        """
        try:
            made = [tensor.cpu().contiguous() for tensor in make()]
        except BaseException:
            _largest(1, self.worker_group)  # Tell the others, or they would wait for our tensors.
            raise
        another_failed = _largest(0, self.worker_group)
        if another_failed:
            raise Cancelled("The refresh of another rank stopped.")
        collected = []
        for tensor in made:
            parts = [torch.empty_like(tensor) for _ in range(self.size)] if self.first else []
            dist.gather(tensor, parts or None, 0, self.worker_group)
            collected.append(parts)
        return collected

    def worker_gather(self, make: Callable[[slice], Tensor], count: int) -> Tensor:
        """Have each worker make its share of `count` rows. Only rank 0 gets them all."""
        if self.size == 1:
            return make(slice(0, count))
        shares = [self._share_of(rank, count) for rank in range(self.size)]
        sizes = [share.stop - share.start for share in shares]
        padding = (0, 0, 0, max(sizes) - sizes[self.rank])  # Rows that make the shapes equal.
        (parts,) = self.worker_collect(lambda: [F.pad(make(shares[self.rank]), padding)])
        if not self.first:
            return torch.empty(0)
        return torch.cat([part[:size] for part, size in zip(parts, sizes, strict=True)])

    def worker_broadcast(self, tensor: Tensor | None, shape: list[int]) -> Tensor:
        """Give every worker rank 0's float32 tensor. The others pass None."""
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
    store, rank, size = _rendezvous()
    # The store outlives a run. So each run has keys of its own there, or a rank that is early for
    # the next would read the others' old addresses, and wait at them.
    own_keys = dist.PrefixStore(f"run{next(_run_numbers)}", store)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=own_keys, rank=rank, world_size=size, timeout=TIMEOUT)
    host_group = dist.new_group(backend="gloo", timeout=TIMEOUT)
    worker_group = dist.new_group(backend="gloo", timeout=TIMEOUT)
    yield World(rank, size, host_group, worker_group)
    # An error skips this on purpose. It waits for the other ranks, and only our exit tells them.
    dist.destroy_process_group()


@functools.cache
def _rendezvous() -> tuple[dist.Store, int, int]:
    """The store through which the ranks find each other, this process's rank, and their count."""
    return next(dist.rendezvous("env://", timeout=TIMEOUT))


def _largest(value: int, group: Any) -> int:
    tensor = torch.tensor([value])
    dist.all_reduce(tensor, dist.ReduceOp.MAX, group)
    return int(tensor)


def _broadcast(make: Callable[[], T], first: bool, group: Any) -> T:
    """Send rank 0's result to the others: its structure as JSON, and then each of its tensors.

    Packing the tensors into one message would hold up the process's other threads.
    """
    try:
        text, tensors = take_apart(make()) if first else ("", {})
    except BaseException:
        _largest(0, group)  # A length of 0 tells the others that nothing will come.
        raise
    kinds = {name: (str(t.dtype).removeprefix("torch."), t.shape) for name, t in tensors.items()}
    header = json.dumps([text, kinds]).encode()
    length = _largest(len(header) if first else 0, group)
    if not length:
        raise Cancelled("Rank 0 stopped; its own message says why.")
    buffer = bytearray(header) if first else bytearray(length)
    data = torch.frombuffer(buffer, dtype=torch.uint8)
    dist.broadcast(data, 0, group)
    text, kinds = json.loads(data.numpy().tobytes())
    for name, (dtype, shape) in kinds.items():
        if not first:
            tensors[name] = torch.empty(shape, dtype=getattr(torch, dtype))
        if tensors[name].numel():
            dist.broadcast(tensors[name].view(-1).view(torch.uint8), 0, group)
    return put_together(text, tensors)
