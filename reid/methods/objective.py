"""All that learns in a run: the encoder, and any heads and teacher that a method adds."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn

from reid.methods.base import Loss, Method, Targets
from reid.methods.memory import Memory
from reid.model.encoder import Encoder
from reid.support.errors import one_of, require, within

Outputs = Tensor | tuple[Tensor, ...]  # Each has a row for each image. The first fills the memory.


class Objective(nn.Module):
    """The module that training optimises. It is the encoder alone, unless a subclass adds heads.

    A method chooses its own by having `objective(encoder)`. The optimiser, the other ranks and
    checkpoints then see all of its parameters and buffers.
    """

    # The arguments of `forward`: each is the batch "augmented" by draws of its own, or "plain".
    views: tuple[str, ...] = ("augmented",)
    whole_batch = False  # Whether the loss compares images, and so needs those of all the ranks.
    # Whether the teacher runs in training mode, and keeps BatchNorm statistics of its own.
    teacher_keeps_statistics = False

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
        if self.teacher is None:
            self.teacher = copy.deepcopy(self.encoder).eval().requires_grad_(False)
        self.teacher_momentum = momentum

    @property
    def table_encoder(self) -> Any:
        """The module that a refresh takes its snapshot of. It gives one table, or several."""
        # torch files an assigned module among the children, where this property would hide it.
        return self._modules.get("table_encoder", self._steadiest_encoder)

    @property
    def saved_encoder(self) -> Any:
        """The encoder that is scored, and that becomes the run's model."""
        of_tables = self.table_encoder
        usual = of_tables if isinstance(of_tables, Encoder) else self._steadiest_encoder
        return self._modules.get("saved_encoder", usual)

    @property
    def _steadiest_encoder(self) -> Any:
        return self.encoder if self.teacher is None else self.teacher

    def forward(self, *views: Tensor) -> Outputs:
        """Runs on one BatchNorm group of images or more, in the run's precision."""
        return self.encoder(*views)

    def loss(self, outputs: Any, images: Tensor, targets: Targets, memory: Memory) -> Loss:
        """The mean over a pass, from `forward`'s outputs in float32, with no read to the host."""
        return self.method.loss(outputs, images, targets, memory)

    def install(self, targets: Targets, memory: Memory) -> None:
        """Runs once for each generation, before its first step, and may overwrite parameters."""

    def after_step(self, sound: Tensor) -> None:
        """Runs after the optimiser. Where `sound` is false the step was skipped: change nothing."""
        if self.teacher is not None:
            averaged, live = self._averaged(self.teacher), self._averaged(self.encoder)
            moves = torch._foreach_sub(live, averaged)
            # `sound` is on the device, so it is a factor here: a branch on it would make us wait.
            torch._foreach_mul_(moves, sound * (1 - self.teacher_momentum))
            torch._foreach_add_(averaged, moves)

    def _averaged(self, model: nn.Module) -> list[Tensor]:
        buffers = [] if self.teacher_keeps_statistics else model.buffers()
        return [tensor for tensor in (*model.parameters(), *buffers) if tensor.is_floating_point()]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.teacher is not None and not self.teacher_keeps_statistics:
            self.teacher.eval()
        return self

    def own_state(self) -> dict[str, Tensor]:
        """The state dict without the encoder's part, which is stored with its architecture."""
        # A module that wraps the encoder lists its tensors again, under other names.
        encoders = {id(tensor) for tensor in self.encoder.state_dict(keep_vars=True).values()}
        state = self.state_dict(keep_vars=True)
        return {name: one.detach() for name, one in state.items() if id(one) not in encoders}


def objective_of(method: Method, encoder: Any, teacher: float | None = None) -> Objective:
    """The method's own objective or the plain one, with a teacher if one is asked for."""
    make = getattr(method, "objective", None)
    objective: Objective = make(encoder) if make else Objective(encoder, method)
    if teacher is not None:
        objective.add_teacher(teacher)
    _check(objective)
    return objective


def _check(objective: Objective) -> None:
    name = type(objective).__name__
    require(
        isinstance(objective.views, tuple | list) and objective.views,
        f'{name}.views must be a tuple of one view or more, such as ("augmented", "plain").',
    )
    for view in objective.views:
        one_of(f"{name}.views", view, "augmented", "plain")
    require(
        isinstance(objective.table_encoder, nn.Module),
        f"{name}.table_encoder must be a torch.nn.Module, since a refresh copies its weights.",
    )
    require(
        isinstance(objective.saved_encoder, Encoder),
        f"{name}.saved_encoder is no encoder, and a model's file can hold nothing else. "
        "Name the objective's encoder or its teacher.",
    )
