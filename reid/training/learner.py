"""One optimiser step. Except on `mps`, it reads no value to the host, so the host never waits."""

import contextlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.func import functional_call

from reid.methods.base import Loss
from reid.methods.objective import Objective, Outputs
from reid.model.attention import unfuse_attention
from reid.model.batchnorm import can_group, norm_layers, use_groups
from reid.model.folding import fold_frozen_prefix
from reid.model.stages import TransformerStages
from reid.model.winograd import use_winograd
from reid.support.console import log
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
Inputs = Tensor | tuple[Tensor, ...]  # The images of a pass, or several views of them.
GroupOutputs = tuple[Tensor, ...]  # The model's outputs for one part of a pass.
Runner = Callable[..., GroupOutputs]  # Runs a model on the views of such a part.

# torch does not promise that its fused optimisers on Apple's GPU heed GradScaler's attributes. So
# there, and only there, the host reads whether a step is sound.
SKIPS_ON_THE_HOST = {"mps"}
# The scale of the loss in fp16. Like GradScaler's, it halves at an overflow, and doubles over 2,000
# sound steps. Its first value and its limit were chosen by hand.
FIRST_SCALE, LARGEST_SCALE = 2.0**14, 2**24
SCALE_BACKOFF, SCALE_GROWTH = 0.5, 2 ** (1 / 2000)


class SourceStep(NamedTuple):
    """What a labelled source adds to a step. It passes through the encoder alone."""

    passes: Iterable[tuple[Inputs, Tensor]]
    criterion: Criterion
    statistics: Tensor  # The source's own for BatchNorm. A sound step moves them in place.


class _Learnt(NamedTuple):
    """What one domain's passes came to, on this rank."""

    features: Tensor
    loss: Tensor  # A scalar, or a vector of the named terms.
    move: Tensor  # How far the BatchNorm statistics should move.


class Learner:
    """An objective with its optimiser.

    A step is sound if its loss, its gradients and its BatchNorm statistics are all finite. Any
    other step is skipped, and leaves the model and the optimiser as they were.
    """

    def __init__(
        self, model: nn.Module, settings: Settings, world: World, timeline: Timeline
    ) -> None:
        """`model` is an objective, or an encoder alone."""
        self.objective = model if isinstance(model, Objective) else Objective(model, None)  # type: ignore[arg-type]
        self.objective.train()
        self.encoder, self.world, self.timeline = self.objective.encoder, world, timeline
        self.device = self.encoder.device
        self.passes, self.bn_group = settings.passes(world.size), settings.bn_group(world.size)
        recomputes = settings.recomputes(world.size)
        if self.objective.whole_batch and self.passes > 1:
            log.warning(
                "This method's loss compares all of a batch's images, so train.accumulate cannot "
                "divide them. A step takes one pass, and recomputes activations instead."
            )
            self.passes, recomputes = 1, True
        self._gathers = self.objective.whole_batch and world.size > 1
        self.precision = pick_precision(settings.train.precision, self.device)
        self.terms: dict[str, Tensor] = {}  # The last step's terms, if the loss names them.

        self.trained = {n: p for n, p in self.objective.named_parameters() if p.requires_grad}
        self.optimiser = create_optimiser(self.objective, settings.optim)
        if isinstance(self.optimiser, Muon):
            self.optimiser.half = self.precision == torch.bfloat16
        # fp16 needs its loss scaled up. GradScaler does the same, but keeps to itself which steps
        # it skipped, and the memory and the BatchNorm statistics must skip them too.
        scale = FIRST_SCALE if self.precision == torch.float16 else 1.0
        self.scale = torch.full((), scale, device=self.device)

        self._choose_kernels(recomputes)
        self.weights = StepWeights(self.objective, self.precision)
        self.gradients = Gradients(list(self.trained.values()))
        self.statistics = Statistics(self.objective)

        self.compiler = Compiler(settings.train, self.device)
        if self.device.type == "cpu" and not self.compiler.on:
            fold_frozen_prefix(self.encoder, self.precision)
        blocks_are_alike = not (self.encoder.config.drop_path or recomputes)
        if isinstance(self.encoder.stages, TransformerStages) and blocks_are_alike:
            self.compiler.share(self.encoder.backbone.get_submodule("blocks").children())
        self._run_objective = self._runner(self.objective)
        self._run_encoder = self._runner(Objective(self.encoder, None))  # type: ignore[arg-type]
        self._can_group = can_group(self.objective)
        backbone_norms = norm_layers(self.encoder.backbone).values()
        self._backbone_has_norms = any(norm.training for norm in backbone_norms)

    def _choose_kernels(self, recomputes: bool) -> None:
        """Switch the model's layers to the forms that suit these settings and this device."""
        use_groups(self.objective, self.bn_group)
        if recomputes:
            self.encoder.stages.recompute(self.encoder.backbone)
        if self.device.type == "cpu" and self.precision == torch.float32:
            use_winograd(self.encoder)
        if self.device.type == "cpu" and self.precision == torch.bfloat16:
            unfuse_attention(self.encoder)

    def step(
        self,
        passes: Iterable[tuple[Inputs, Tensor]],
        criterion: Criterion,
        lr: float,
        sources: Sequence[SourceStep] = (),
    ) -> tuple[Tensor, Tensor]:
        """Learn from this rank's (inputs, image numbers), one pair for each forward pass.

        Returns the whole batch's features (batch, dim), followed by those of each source's, and
        the loss. If the step was skipped, they are zeros and NaN.
        """
        self.compiler.begin_step()
        self.gradients.begin()
        self.terms = {}
        origin = self.statistics.read()
        try:
            domains = [self._learn_domain(self._run_objective, passes, criterion, origin)]
            for source in sources:
                self.statistics.write(source.statistics)
                domains.append(self._learn_domain(self._run_encoder, *source))
        except BaseException:
            self.statistics.write(origin)
            raise
        with self._span("optimiser"), torch.no_grad():
            loss = self._total([self.world.mean(domain.loss) for domain in domains])
            moves = [self.world.mean(domain.move) for domain in domains]
            gradient_norm = torch.linalg.vector_norm(self.world.mean(self.gradients.flat))
            sound = sum((move.sum() for move in moves), loss + gradient_norm).isfinite()
            self._optimise(lr, sound)
            self.statistics.write(torch.where(sound, origin + moves[0], origin))
            for source, move in zip(sources, moves[1:], strict=True):
                source.statistics.add_(torch.where(sound, move, 0))
            self.objective.after_step(sound)
            batches = [self.world.gather(domain.features) for domain in domains]
            features = torch.cat(batches) if sources else batches[0]
            return torch.where(sound, features, 0), torch.where(sound, loss, torch.nan)

    def _total(self, losses: list[Tensor]) -> Tensor:
        """The sum of the target's loss and the sources'. Their parts become `terms`."""
        loss, *of_sources = losses
        if self.terms:
            self.terms = dict(zip(self.terms, loss, strict=True))
            loss = loss.sum()
        if of_sources:
            named = {f"source_{number}": one for number, one in enumerate(of_sources, 1)}
            self.terms = (self.terms or {"target": loss}) | named
        return sum(of_sources, loss)

    def _learn_domain(
        self,
        run: Runner,
        passes: Iterable[tuple[Inputs, Tensor]],
        criterion: Criterion,
        origin: Tensor,
    ) -> _Learnt:
        """Add the gradients of one domain's batch. The model has the statistics `origin`."""
        moves: list[Tensor] = []  # How far each call of the model would move the statistics.
        features, losses = [], []
        for inputs, images in passes:
            pass_features, pass_loss = self._learn(run, inputs, images, criterion, origin, moves)
            features.append(pass_features)
            losses.append(pass_loss)
        with self._span("optimiser"), torch.no_grad():
            loss, move = (torch.stack(each).mean(0) for each in (losses, moves))
            return _Learnt(torch.cat(features), loss, move)

    def _learn(
        self,
        run: Runner,
        inputs: Inputs,
        images: Tensor,
        criterion: Criterion,
        origin: Tensor,
        moves: list[Tensor],
    ) -> tuple[Tensor, Tensor]:
        """Add one pass's gradients, and return its features and its loss."""
        with self._span("forward"):
            groups = self._forward_in_groups(run, _as_tuple(inputs), origin, moves)
            outputs = _joined(groups)
            features = outputs[0].detach()
            if self._gathers:
                outputs = [self._of_all_ranks(output) for output in outputs]
                images = self.world.gather(images)
            loss = self._loss(criterion, outputs, images)
        with self._span("backward"):
            self._backward(loss, outputs, groups)
        return features, loss.detach()

    def _of_all_ranks(self, output: Tensor) -> Tensor:
        whole = self.world.gather(output.detach().contiguous())
        return whole.requires_grad_(output.requires_grad)

    def _own_part(self, gradient: Tensor) -> Tensor:
        """The gradient of this rank's rows of an output."""
        if not self._gathers:
            return gradient
        # The ranks' gradients are averaged later, but these are parts of one sum.
        return gradient[self.world.share(len(gradient))] * self.world.size

    def _forward_in_groups(
        self, run: Runner, views: tuple[Tensor, ...], origin: Tensor, moves: list[Tensor]
    ) -> list[GroupOutputs]:
        """Run the model on one pass, and add to `moves` how each call moved the statistics.

        Uncompiled, a backbone with BatchNorm takes one group at a time, so that no layer has to
        join the groups by a copy. Other models take the whole pass in one call.
        """
        compiled = self.compiler.on
        is_first_pass = not moves
        if is_first_pass and not compiled:
            self.weights.cast()
        in_one_call = self._can_group and (compiled or not self._backbone_has_norms)
        groups = []
        size = len(views[0]) if in_one_call else self.bn_group
        for part in zip(*(view.split(size) for view in views), strict=True):
            before = self.statistics.read() if moves else origin
            groups.append(run(*part))
            moves.append(self.statistics.move(origin, before, self.statistics.read()))
        return groups

    def _loss(self, criterion: Criterion, outputs: list[Tensor], images: Tensor) -> Tensor:
        """The loss of a whole pass: a scalar, or a vector of its terms if it names them."""
        loss = criterion(tuple(outputs) if len(outputs) > 1 else outputs[0], images)
        if isinstance(loss, dict):
            self.terms = dict(loss)
            return torch.stack(list(loss.values()))
        return loss

    def _backward(self, loss: Tensor, outputs: list[Tensor], groups: list[GroupOutputs]) -> None:
        """Add a pass's gradients, from the loss to the joined outputs and on through each group."""
        learning = [at for at, output in enumerate(outputs) if output.requires_grad]
        gradients = torch.autograd.grad(
            loss.sum() if self.terms else loss,
            [*(outputs[at] for at in learning), *self.gradients.parameters],
            self.scale / self.passes,
            allow_unused=True,
        )
        of_outputs, of_parameters = gradients[: len(learning)], gradients[len(learning) :]
        # an output that the loss uses → its gradient, in one chunk for each group
        chunks = {
            at: self._own_part(gradient).chunk(len(groups))
            for at, gradient in zip(learning, of_outputs, strict=True)
            if gradient is not None
        }
        stand_ins = {} if self.compiler.on else self.weights.stand_ins
        weights: Any = [stand_ins.get(name, own) for name, own in self.trained.items()]
        for number, group in enumerate(groups):
            used = [group[at] for at in chunks]
            upstream = [chunks[at][number] for at in chunks]
            self.gradients.add(torch.autograd.grad(used, weights, upstream, materialize_grads=True))
        self.gradients.add_some(of_parameters)  # These reach layers that the loss itself calls.

    def _runner(self, model: Objective) -> Runner:
        """The model in the run's precision, compiled for as long as the compiler is on."""
        names = model.state_dict().keys()
        stand_ins: Any = {n: one for n, one in self.weights.stand_ins.items() if n in names}

        def forward(*views: Tensor) -> GroupOutputs:
            with autocast(self.device, self.precision):
                return _as_tuple(model(*views))

        def eager(*views: Tensor) -> GroupOutputs:
            with autocast(self.device, self.precision):
                return _as_tuple(functional_call(model, stand_ins, views, tie_weights=False))

        compiled = self.compiler.wrap(forward, replay=True)
        return lambda *views: compiled(*views) if self.compiler.on else eager(*views)

    def _optimise(self, lr: float, sound: Tensor) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = lr * group["scale"]
        is_scaled = self.precision == torch.float16
        if self.device.type not in SKIPS_ON_THE_HOST:
            # Fused optimisers read these two attributes, which is how GradScaler talks to them.
            vars(self.optimiser).update(
                found_inf=(~sound).float(), grad_scale=self.scale if is_scaled else None
            )
            self.optimiser.step()
        elif sound:
            self.gradients.flat /= self.scale
            self.optimiser.step()
        if is_scaled:
            factor = torch.where(sound, SCALE_GROWTH, SCALE_BACKOFF)
            self.scale = (self.scale * factor).clamp(1, LARGEST_SCALE)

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


def _joined(groups: list[GroupOutputs]) -> list[Tensor]:
    """Each of the model's outputs for the whole pass, in float32, as the leaf of a new graph."""
    outputs = []
    for parts in zip(*groups, strict=True):
        with torch.no_grad():
            output = torch.cat(parts).float()
        outputs.append(output.requires_grad_(parts[0].requires_grad))
    return outputs


def _as_tuple(tensors: Inputs | Outputs) -> tuple[Tensor, ...]:
    return (tensors,) if isinstance(tensors, Tensor) else tuple(tensors)
