"""`torch.compile` for the parts of a step, and the way back to eager execution if it fails."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch._dynamo.exc import TorchDynamoException

from reid.support.console import log
from reid.support.errors import UserError
from reid.support.trees import tensors_in
from reid.training.settings import TrainConfig

T = TypeVar("T")
BACKEND: Any = "inductor"


class Compiler:
    """A step has four compiled parts: augmentation, the model, the loss and the memory update.

    Each is a function of tensors. Uploads, timing events and the fused optimiser run between them.
    """

    def __init__(self, config: TrainConfig, device: torch.device) -> None:
        self.optional = config.compile == "auto"
        self.on = device.type == "cuda" if self.optional else bool(config.compile)
        self.cuda_graphs = config.cuda_graphs and device.type == "cuda"
        if self.on:  # The jobs of a sweep share a process, and torch's limit on recompiling.
            torch.compiler.reset()

    @property
    def first_steps(self) -> int:
        """The steps that compile, warm up or record. No other thread may use torch meanwhile."""
        return self.on * (3 if self.cuda_graphs else 1)

    def wrap(self, function: Callable[..., T], replay: bool = False) -> Callable[..., T]:
        """With `replay`, the function has large, fixed shapes, and may run as a CUDA graph."""
        if not self.on:
            return function
        mode = "reduce-overhead" if replay and self.cuda_graphs else None
        compiled = torch.compile(function, backend=BACKEND, mode=mode)
        return lambda *arguments: (compiled if self.on else function)(*arguments)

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
                    f"train.compile=true, but torch cannot compile the step ({reason}). It needs "
                    "a C++ compiler, and Triton on a GPU. Install them, or set train.compile=false."
                ) from error
        log.warning(
            f"Training goes on uncompiled, since torch cannot compile the step ({reason}). "
            "train.compile=false silences this."
        )
        self.on = False
        return work()
