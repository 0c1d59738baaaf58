"""All that learns in a run: the encoder, and any heads and teacher that a method adds."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from reid.methods.base import Loss, Method, Targets
from reid.methods.memory import Memory
from reid.support.errors import within

Outputs = Tensor | tuple[Tensor, ...]  # Each has a row for each image. The first fills the memory.


class Objective(nn.Module):
    """The module that training optimises. It is the encoder alone, unless a subclass adds heads.

    A method chooses its own by having `objective(encoder)`. The optimiser, the other ranks and
    checkpoints then see all of its parameters and buffers.
    """

    def __init__(self, encoder: Any, method: Method, teacher: float | None = None) -> None:
        """`teacher` is the momentum of a teacher to add; see `add_teacher`."""
        super().__init__()
        self.encoder, self.method = encoder, method
        self.teacher: Any = None
        self.teacher_momentum = 0.0
        # Layers that a method keeps as fields, and calls in its loss, learn too.
        fields = getattr(method, "__dict__", {})
        layers = {name: value for name, value in fields.items() if isinstance(value, nn.Module)}
        self.method_layers = nn.ModuleDict(layers)
        if teacher is not None:
            self.add_teacher(teacher)

    def add_teacher(self, momentum: float) -> None:
        """Keep a running average of the encoder. `momentum` is its old weights' share in a step."""
        within("The teacher's momentum", momentum, 0, 1)
        self.teacher = copy.deepcopy(self.encoder).eval().requires_grad_(False)
        self.teacher_momentum = momentum

    @property
    def table_encoder(self) -> Any:
        """The encoder that a refresh takes its snapshot of."""
        return self.encoder if self.teacher is None else self.teacher

    @property
    def saved_encoder(self) -> Any:
        """The encoder that is scored, and that becomes the run's model."""
        return self.table_encoder

    def forward(self, inputs: Tensor) -> Outputs:
        """Runs on one BatchNorm group of augmented images or more, in the run's precision."""
        return self.encoder(inputs)

    def loss(self, outputs: Any, images: Tensor, targets: Targets, memory: Memory) -> Loss:
        """The mean over a pass, from `forward`'s outputs in float32, with no read to the host."""
        return self.method.loss(outputs, images, targets, memory)

    def after_step(self, sound: Tensor) -> None:
        """Runs after the optimiser. Where `sound` is false the step was skipped: change nothing."""
        if self.teacher is not None:
            averaged, live = _float_tensors(self.teacher), _float_tensors(self.encoder)
            moves = torch._foreach_sub(live, averaged)
            # `sound` is on the device, so it is a factor here: a branch on it would make us wait.
            torch._foreach_mul_(moves, sound * (1 - self.teacher_momentum))
            torch._foreach_add_(averaged, moves)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher is not None:
            self.teacher.eval()
        return self

    def own_state(self) -> dict[str, Tensor]:
        """The state dict without the encoder's part, which is stored with its architecture."""
        return {k: v for k, v in self.state_dict().items() if not k.startswith("encoder.")}


def _float_tensors(model: nn.Module) -> list[Tensor]:
    tensors = [*model.parameters(), *model.buffers()]
    return [tensor for tensor in tensors if tensor.is_floating_point()]


def objective_of(method: Method, encoder: Any, teacher: float | None = None) -> Objective:
    """The method's own objective or the plain one, with a teacher if one is asked for."""
    make = getattr(method, "objective", None)
    objective: Objective = make(encoder) if make else Objective(encoder, method)
    if teacher is not None:
        objective.add_teacher(teacher)
    return objective
