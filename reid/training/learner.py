"""One optimiser step. Nothing here reads a value to the host, so the host never waits."""

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from reid.model.batchnorm import norm_layers, use_groups
from reid.model.encoder import Encoder
from reid.model.recompute import recompute_activations
from reid.support.devices import autocast, pick_precision
from reid.telemetry.timeline import Timeline
from reid.training.distributed import World
from reid.training.optimiser import create_optimiser
from reid.training.settings import Settings


class Learner:
    """The encoder with its optimiser. A step that is not finite changes nothing."""

    def __init__(
        self, encoder: Encoder, settings: Settings, world: World, timeline: Timeline
    ) -> None:
        self.encoder, self.world, self.timeline = encoder.train(), world, timeline
        self.device, self.passes = encoder.device, settings.train.accumulate
        self.precision = pick_precision(settings.train.precision, self.device)
        self.optimiser = create_optimiser(encoder, settings.optim)
        # fp16 needs its loss scaled up. GradScaler does the same, but keeps to itself which steps
        # it skipped, and the memory and the BatchNorm statistics must skip them too.
        self.scale = torch.full(
            (), 2.0**14 if self.precision == torch.float16 else 1.0, device=self.device
        )
        use_groups(encoder, settings.bn_group(world.size))
        self.statistics = [
            buffer
            for layer in norm_layers(encoder).values()
            for buffer in (layer.running_mean, layer.running_var)
            if buffer is not None
        ]
        if settings.train.recompute:
            recompute_activations(encoder.backbone)
        self.model: Any = encoder
        if world.size > 1:
            self.model = DistributedDataParallel(encoder, broadcast_buffers=False)
        self.no_sync = getattr(self.model, "no_sync", contextlib.nullcontext)
        if settings.train.compile:
            self.model = torch.compile(self.model, dynamic=False)

    def step(
        self,
        passes: Iterable[tuple[Tensor, Tensor]],
        criterion: Callable[[Tensor, Tensor], Tensor],
        lr: float,
    ) -> tuple[Tensor, Tensor]:
        """Learn from this rank's (inputs, image numbers), one pair for each forward pass.

        Returns the whole batch's features and its loss; zeros and NaN if the step was skipped.
        """
        before = torch.cat(self.statistics)
        features, results = [], []
        for done, (inputs, images) in enumerate(passes, 1):
            with contextlib.nullcontext() if done == self.passes else self.no_sync():
                with self._span("forward"):
                    if done > 1:  # Each pass starts from the same statistics, as each rank does.
                        self._set_statistics(before)
                    with autocast(self.device, self.precision):
                        output = self.model(inputs).float()
                    loss = criterion(output, images)
                    features.append(output.detach())
                    results.append(torch.cat([loss.detach()[None], *self.statistics]))
                with self._span("backward"):
                    (loss * (self.scale / self.passes)).backward()

        with self._span("optimiser"):
            loss, after = self.world.mean(torch.stack(results).mean(0)).split([1, len(before)])
            gradients = [p.grad for p in self.encoder.parameters() if p.grad is not None]
            sound = (loss[0] + after.sum() + nn.utils.get_total_norm(gradients)).isfinite()
            self._optimise(lr, sound)
            self._set_statistics(torch.where(sound, after, before))
            everyone = self.world.gather(torch.cat(features))
            return torch.where(sound, everyone, 0), torch.where(sound, loss[0], torch.nan)

    def state(self) -> dict[str, Any]:
        return {"optimiser": self.optimiser.state_dict()["state"], "scale": self.scale}

    def load_state(self, state: dict[str, Any]) -> None:
        moments = {int(index): values for index, values in state["optimiser"].items()}
        self.optimiser.load_state_dict({**self.optimiser.state_dict(), "state": moments})
        # A fused optimiser pairs elements by their place in memory, and files keep no strides.
        for parameter, values in self.optimiser.state.items():
            for name, value in values.items():
                if value.ndim:
                    values[name] = torch.empty_like(parameter).copy_(value)
        self.scale.copy_(state["scale"])

    def _optimise(self, lr: float, sound: Tensor) -> None:
        for group in self.optimiser.param_groups:
            group["lr"] = lr * group["scale"]
        half = self.precision == torch.float16
        # Fused optimisers read these two attributes, which is how GradScaler talks to them.
        vars(self.optimiser).update(
            found_inf=(~sound).float(), grad_scale=self.scale if half else None
        )
        self.optimiser.step()
        self.optimiser.zero_grad()
        if half:
            self.scale = (self.scale * torch.where(sound, 2 ** (1 / 2000), 0.5)).clamp(1, 2**24)

    def _set_statistics(self, flat: Tensor) -> None:
        torch._foreach_copy_(self.statistics, flat.split([len(s) for s in self.statistics]))

    def _span(self, name: str) -> contextlib.AbstractContextManager[None]:
        return self.timeline.span(name, device=self.device)
