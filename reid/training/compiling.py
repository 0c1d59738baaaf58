"""`torch.compile` for the parts of a step, and the way back to eager execution if it fails."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch._dynamo.exc import TorchDynamoException

from reid.support.console import log
from reid.support.errors import UserError
from reid.support.trees import tensors_in
from reid.training.settings import TrainConfig

T = TypeVar("T")
BACKEND: Any = "inductor"
# The shortest run that `auto` compiles. It is an estimate: two minutes of compiling, against a
# saving of 25 ms a step.
LEAST_STEPS = 5_000


class Compiler:
    """A step has four compiled parts: augmentation, the model, the loss and the memory update.

    Each is a function of tensors. Uploads, timing events and the fused optimiser run between them.
    """

    def __init__(self, config: TrainConfig, device: torch.device) -> None:
        self.optional, on_cuda = config.compile == "auto", device.type == "cuda"
        self.cuda_graphs = config.cuda_graphs and on_cuda
        wanted = self.cuda_graphs or config.epochs * config.steps >= LEAST_STEPS
        self.on = on_cuda and wanted if self.optional else bool(config.compile)
        self.steps, self.seconds = 0, 0.0  # Spent on warming up, by this process.
        if self.on:  # The jobs of a sweep share a process, and torch's limit on recompiling.
            torch.compiler.reset()

    @property
    def first_steps(self) -> int:
        """The steps that compile, warm up or record. No other thread may use torch meanwhile."""
        return self.on * (3 if self.cuda_graphs else 1)

    @property
    def is_warming_up(self) -> bool:
        return self.steps < self.first_steps

    @contextlib.contextmanager
    def warming_up(self) -> Iterator[None]:
        """Around each of the first steps."""
        if not self.steps:
            log.info("Compiling the step, which can take minutes. train.compile=false skips it.")
        began = time.perf_counter()
        yield
        self.steps, self.seconds = self.steps + 1, self.seconds + time.perf_counter() - began
        if self.on and not self.is_warming_up:
            log.info(f"Compiled in {self.seconds:,.0f} s.")

    def wrap(self, function: Callable[..., T], replay: bool = False) -> Callable[..., T]:
        """With `replay`, the function has large, fixed shapes, and may run as a CUDA graph."""
        if not self.on:
            return function
        options = inductor_options(replay and self.cuda_graphs) if BACKEND == "inductor" else None
        compiled = torch.compile(function, backend=BACKEND, options=options)
        return lambda *arguments: (compiled if self.on else function)(*arguments)

    def share(self, blocks: Iterable[nn.Module]) -> None:
        """Have blocks that differ only in their weights compiled once."""
        for block in blocks if self.on else ():
            block.forward = functools.partial(_as_region, block)

    def may_resize(self, tree: object) -> None:
        """Compile these tensors' sizes as symbols, so that a new generation needs no new code."""
        for tensor in tensors_in(tree) if self.on else ():
            torch._dynamo.maybe_mark_dynamic(tensor, list(range(tensor.ndim)))

    def begin_step(self) -> None:
        if self.on and self.cuda_graphs:
            torch.compiler.cudagraph_mark_step_begin()

    def attempt(self, work: Callable[[], T]) -> T:
        """Do the work, and again eagerly if compiling fails. A failed try must change nothing."""
        try:
            return work()
        except TorchDynamoException as error:
            reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
            if not self.optional:
                raise UserError(
                    f"train.compile=true, but torch cannot compile the step ({reason}). "
                    "Set train.compile=false, or install a compiler if that reason names one."
                ) from error
        log.warning(
            f"Training goes on uncompiled, since torch cannot compile the step ({reason}). "
            "train.compile=false silences this."
        )
        self.on = False
        return work()


@torch.compiler.nested_compile_region
def _as_region(block: nn.Module, x: Tensor) -> Tensor:
    return type(block).forward(block, x)


def inductor_options(cuda_graphs: bool) -> dict[str, Any]:
    """Those of our options that this release of torch knows."""
    wanted = {
        "triton.cudagraphs": cuda_graphs,
        # It would fuse the two reductions of a grouped BatchNorm, and then fail on their sizes.
        "triton.mix_order_reduction": False,
    }
    known = torch._inductor.list_options()
    return {key: value for key, value in wanted.items() if key in known}
