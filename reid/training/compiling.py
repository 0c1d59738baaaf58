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
CUDA_GRAPH_FIRST_STEPS = 3  # One step compiles, one warms up, and one records the graph.


class Compiler:
    """A step has four compiled parts: augmentation, the model, the loss and the memory update.

    Each is a function of tensors. Uploads, timing events and the fused optimiser run between them.
    """

    def __init__(self, config: TrainConfig, device: torch.device) -> None:
        on_cuda = device.type == "cuda"
        self.optional = config.compile == "auto"  # Whether a failure to compile is no error.
        self.cuda_graphs = config.cuda_graphs and on_cuda
        if self.optional:
            is_long = config.epochs * config.steps >= LEAST_STEPS
            self.on = on_cuda and (is_long or self.cuda_graphs)
        else:
            self.on = bool(config.compile)
        self.steps, self.seconds = 0, 0.0  # What this process has spent on warming up.
        if self.on:  # The jobs of a sweep share a process, and so torch's limit on recompiling.
            torch.compiler.reset()

    @property
    def first_steps(self) -> int:
        """The steps that compile, warm up or record. No other thread may use torch meanwhile."""
        if not self.on:
            return 0
        return CUDA_GRAPH_FIRST_STEPS if self.cuda_graphs else 1

    @property
    def is_warming_up(self) -> bool:
        return self.steps < self.first_steps

    @contextlib.contextmanager
    def warming_up(self) -> Iterator[None]:
        """Surrounds each of the first steps, to count and time them."""
        if not self.steps:
            log.info("Compiling the step, which can take minutes. train.compile=false skips it.")
        began = time.perf_counter()
        yield
        self.steps += 1
        self.seconds += time.perf_counter() - began
        if self.on and not self.is_warming_up:
            log.info(f"Compiled in {self.seconds:,.0f} s.")

    def wrap(self, function: Callable[..., T], replay: bool = False) -> Callable[..., T]:
        """The function, compiled for as long as the compiler is on.

        `replay` says that it has large, fixed shapes, and so may run as a CUDA graph.
        """
        if not self.on:
            return function
        options = inductor_options(replay and self.cuda_graphs) if BACKEND == "inductor" else None
        compiled = torch.compile(function, backend=BACKEND, options=options)

        def call(*arguments: Any) -> T:
            return compiled(*arguments) if self.on else function(*arguments)

        return call

    def share(self, blocks: Iterable[nn.Module]) -> None:
        """Have blocks that differ only in their weights compiled once."""
        if self.on:
            for block in blocks:
                block.forward = functools.partial(_as_region, block)

    def may_resize(self, tree: object) -> None:
        """Compile these tensors' sizes as symbols, so that a new generation needs no new code."""
        if self.on:
            for tensor in tensors_in(tree):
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
