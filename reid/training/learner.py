"""One optimiser step. It reads no value to the host, but on `mps`, so the host never waits."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call

from reid.methods.base import Loss
from reid.methods.objective import Objective, Outputs
from reid.model.attention import unfuse_attention
from reid.model.batchnorm import can_group, norm_layers, use_groups
from reid.model.folding import fold_frozen_prefix
from reid.model.stages import Tokens
from reid.model.winograd import use_winograd
from reid.support.devices import autocast, pick_precision
from reid.telemetry.timeline import Timeline
from reid.training.compiling import Compiler
from reid.training.distributed import World
from reid.training.gradients import Gradients, StepWeights
from reid.training.muon import Muon
from reid.training.optimiser import create_optimiser, load_moments, moments_by_name
from reid.training.settings import Settings
from reid.training.statistics import Statistics

Criterion = Callable[[Any, Tensor], Loss]  # (the model's outputs, image numbers) → the loss
# torch does not promise that its fused optimisers on Apple's GPU heed GradScaler's attributes. So
# there, and only there, the host reads whether a step is sound.
SKIPS_ON_THE_HOST = {"mps"}


class Learner:
    """An objective with its optimiser. A step that is not finite changes nothing."""

    def __init__(
        self, model: nn.Module, settings: Settings, world: World, timeline: Timeline
    ) -> None:
        """`model` is an objective, or an encoder alone."""
        self.objective = model if isinstance(model, Objective) else Objective(model, None)  # type: ignore[arg-type]
        self.encoder, self.world, self.timeline = self.objective.train().encoder, world, timeline
        self.device, self.passes = self.encoder.device, settings.passes(world.size)
        self.precision = pick_precision(settings.train.precision, self.device)
        self.trained = {n: p for n, p in self.objective.named_parameters() if p.requires_grad}
        self.optimiser = create_optimiser(self.objective, settings.optim)
        if isinstance(self.optimiser, Muon):
            self.optimiser.half = self.precision == torch.bfloat16
        # fp16 needs its loss scaled up. GradScaler does the same, but keeps to itself which steps
        # it skipped, and the memory and the BatchNorm statistics must skip them too.
        self.scale = torch.full(
            (), 2.0**14 if self.precision == torch.float16 else 1.0, device=self.device
        )
        self.group = settings.bn_group(world.size)
        use_groups(self.objective, self.group)
        if settings.recomputes(world.size):
            self.encoder.stages.recompute(self.encoder.backbone)
        if self.device.type == "cpu" and self.precision == torch.float32:
            use_winograd(self.encoder)
        if self.device.type == "cpu" and self.precision == torch.bfloat16:
            unfuse_attention(self.encoder)
        self.weights = StepWeights(self.objective, self.precision)
        self.gradients = Gradients(list(self.trained.values()))
        self.statistics = Statistics(self.objective)
        self.compiler = Compiler(settings.train, self.device)
        if self.device.type == "cpu" and not self.compiler.on:
            fold_frozen_prefix(self.encoder, self.precision)
        alike = not (self.encoder.config.drop_path or settings.recomputes(world.size))
        if isinstance(self.encoder.stages, Tokens) and alike:
            self.compiler.share(self.encoder.backbone.get_submodule("blocks").children())
        self._compiled = self.compiler.wrap(self._forward, replay=True)
        self.terms: dict[str, Tensor] = {}  # The last step's, if the loss names them.
        self._can_group = can_group(self.objective)
        self._many_norms = any(n.training for n in norm_layers(self.encoder.backbone).values())

    def step(
        self, passes: Iterable[tuple[Tensor, Tensor]], criterion: Criterion, lr: float
    ) -> tuple[Tensor, Tensor]:
        """Learn from this rank's (inputs, image numbers), one pair for each forward pass.

        Returns the whole batch's features and its loss; zeros and NaN if the step was skipped.
        """
        self.compiler.begin_step()
        self.gradients.begin()
        origin, moves = self.statistics.read(), list[Tensor]()
        try:
            results = [self._learn(*one, criterion, origin, moves) for one in passes]
        except BaseException:
            self.statistics.write(origin)
            raise
        with self._span("optimiser"), torch.no_grad():
            features, losses = zip(*results, strict=True)
            loss, move = (self.world.mean(torch.stack(x).mean(0)) for x in (losses, moves))
            if self.terms:
                self.terms, loss = dict(zip(self.terms, loss, strict=True)), loss.sum()
            length = torch.linalg.vector_norm(self.world.mean(self.gradients.flat))
            sound = (loss + move.sum() + length).isfinite()
            self._optimise(lr, sound)
            self.statistics.write(torch.where(sound, origin + move, origin))
            self.objective.after_step(sound)
            everyone = self.world.gather(torch.cat(features))
            return torch.where(sound, everyone, 0), torch.where(sound, loss, torch.nan)

    def _learn(
        self,
        inputs: Tensor,
        images: Tensor,
        criterion: Criterion,
        origin: Tensor,
        moves: list[Tensor],
    ) -> tuple[Tensor, Tensor]:
        """Add one pass's gradients, and return its features and its loss, or the loss's terms.

        Without a compiler, the model takes one BatchNorm group at a time, so that no layer has to
        join the groups by a copy. The loss sees the whole pass either way.
        """
        compiled, parameters = self.compiler.on, self.gradients.parameters
        together = self._can_group and (compiled or not self._many_norms)
        with self._span("forward"):
            if not (compiled or moves):
                self.weights.cast()
            groups = []
            for part in inputs.split(len(inputs) if together else self.group):
                before = self.statistics.read() if moves else origin
                groups.append(self._compiled(part) if compiled else self._eager(part))
                moves.append(self.statistics.move(origin, before, self.statistics.read()))
            with torch.no_grad():
                joined = [torch.cat(parts).float() for parts in zip(*groups, strict=True)]
            learning = [at for at, output in enumerate(groups[0]) if output.requires_grad]
            leaves = [joined[at].requires_grad_() for at in learning]
            loss = criterion(tuple(joined) if len(joined) > 1 else joined[0], images)
            if isinstance(loss, dict):
                self.terms, loss = dict(loss), torch.stack(list(loss.values()))
        with self._span("backward"):
            total = loss.sum() if self.terms else loss
            found = torch.autograd.grad(
                total, [*leaves, *parameters], self.scale / self.passes, allow_unused=True
            )
            used = {at: g.chunk(len(groups)) for at, g in zip(learning, found) if g is not None}  # noqa: B905
            stand_ins = {} if compiled else self.weights.stand_ins
            weights: Any = [stand_ins.get(name, own) for name, own in self.trained.items()]
            for number, outputs in enumerate(groups):
                ends, given = [outputs[at] for at in used], [g[number] for g in used.values()]
                gradients = torch.autograd.grad(ends, weights, given, materialize_grads=True)
                self.gradients.add(gradients)
            self.gradients.add_some(found[len(leaves) :])  # Of layers that the loss itself calls.
        return joined[0].detach(), loss.detach()

    def _forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        with autocast(self.device, self.precision):
            return _as_tuple(self.objective(inputs))

    def _eager(self, inputs: Tensor) -> tuple[Tensor, ...]:
        stand_ins: Any = self.weights.stand_ins
        with autocast(self.device, self.precision):
            return _as_tuple(functional_call(self.objective, stand_ins, inputs, tie_weights=False))

    def _optimise(self, lr: float, sound: Tensor) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = lr * group["scale"]
        half = self.precision == torch.float16
        if self.device.type not in SKIPS_ON_THE_HOST:
            # Fused optimisers read these two attributes, which is how GradScaler talks to them.
            vars(self.optimiser).update(
                found_inf=(~sound).float(), grad_scale=self.scale if half else None
            )
            self.optimiser.step()
        elif sound:
            self.gradients.flat /= self.scale
            self.optimiser.step()
        if half:
            self.scale = (self.scale * torch.where(sound, 2 ** (1 / 2000), 0.5)).clamp(1, 2**24)

    def state(self) -> dict[str, Any]:
        return {
            "optimiser": moments_by_name(self.optimiser, self.trained),
            "scale": self.scale,
            "objective": self.objective.own_state(),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        load_moments(self.optimiser, self.trained, state["optimiser"])
        self.objective.load_state_dict(state["objective"], strict=False)
        self.scale.copy_(state["scale"])

    def _span(self, name: str) -> contextlib.AbstractContextManager[None]:
        return self.timeline.span(name, device=self.device)


def _as_tuple(outputs: Outputs) -> tuple[Tensor, ...]:
    return (outputs,) if isinstance(outputs, Tensor) else tuple(outputs)
