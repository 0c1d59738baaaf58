"""The training loop."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from reid.constraints.units import Constraints
from reid.data import augment
from reid.data.images import TrainingImages
from reid.data.labelled import LabelledSet
from reid.methods.base import Loss, Method
from reid.methods.memory import Memory, blend
from reid.methods.objective import Outputs, objective_of
from reid.model.encoder import Encoder
from reid.model.files import encoder_state
from reid.refresh.pace import Pace
from reid.refresh.refresher import Refresher
from reid.support.devices import upload
from reid.support.seeds import generator, torch_seeded
from reid.support.trees import map_tensors
from reid.telemetry.timeline import Timeline
from reid.training.build import Builder, Generation, Request
from reid.training.cores import share_cores
from reid.training.distributed import World
from reid.training.lags import Lags
from reid.training.learner import Inputs, Learner, SourceStep
from reid.training.optimiser import learning_rate
from reid.training.settings import Settings
from reid.training.sources import SourceDomain, exemplars_of, source_loss
from reid.training.workload import counted_lag


class Trainer:
    """Trains an encoder against a memory, which a worker builds afresh for each generation.

    Use it inside `with trainer.refresher:`, which ends the worker.
    """

    generation: Generation
    memory: Memory

    def __init__(
        self,
        settings: Settings,
        method: Method,
        images: TrainingImages,
        encoder: Encoder,
        world: World,
        timeline: Timeline,
        poll: Callable[[], None] = lambda: None,
        known: Callable[[int], Constraints | None] | None = None,
        labelled_sets: Sequence[LabelledSet] = (),
    ) -> None:
        """`poll` is called during a stall, and may raise.

        `known` takes a generation's number, and gives the constraints for its graph.
        `labelled_sets` are the sources, if there are any.
        """
        with torch_seeded(settings.seed, "objective"):
            objective = objective_of(method, encoder, settings.train.teacher)
        self.objective = objective.to(encoder.device)
        of_tables = objective.table_encoder
        # A source adds a batch to each step, and its exemplars to each refresh. The lag counts
        # steps, so it depends on the images for each batch of a step: the mean size of the sets.
        # Small sources are not relied on to shorten it.
        sizes = [len(images), *(len(exemplars_of(one)) for one in labelled_sets)]
        to_encode = max(len(images), sum(sizes) // len(sizes))
        self.settings = settings = _with_lag(settings, method, encoder, to_encode, of_tables)
        self.method, self.images, self.world, self.known = method, images, world, known
        self.encoder, self.device, self.schedule = encoder, encoder.device, settings.schedule()
        self.span = functools.partial(timeline.span, device=self.device)
        self.step = 0
        self.missed: list[tuple[int, Tensor]] = []  # (step, features) since the pending snapshot

        self.learner = Learner(self.objective, settings, world, timeline)
        self.compiler = self.learner.compiler
        self._augment = self.compiler.wrap(augment.augment)
        self._prepare = self.compiler.wrap(augment.prepare)
        self._blend = self.compiler.wrap(blend)
        self._loss = self.compiler.wrap(self.objective.loss)
        self._source_loss = self.compiler.wrap(source_loss)
        self.sources = [SourceDomain(one, self.learner.statistics.read()) for one in labelled_sets]

        build_device = settings.refresh.device_beside(self.device)
        self.builder = Builder(
            settings,
            method,
            images,
            encoder,
            of_tables,
            build_device,
            world,
            timeline,
            labelled_sets,
        )
        both_on_cpu = self.device.type == build_device.type == "cpu"
        # A compiled step would be compiled again for each thread count.
        may_share = both_on_cpu and not self.compiler.on and not settings.refresh.measure_lag
        self.cores = share_cores(settings, method, encoder, to_encode, may_share, of_tables)
        self.lags = Lags(
            settings, self.schedule, world, self.device, lambda: self.refresher.raise_priority()
        )
        self.refresher: Refresher[Request, Generation] = Refresher(
            self.schedule,
            self.snapshot,
            self.build,
            self.install,
            device=self.device,
            build_device=build_device,
            threads=settings.refresh.threads,
            poll=poll,
            span=self.span,
            pace=Pace(self.lags.measured),
        )

    def steps(self) -> Iterator[Tensor]:
        """Train to the end, yielding each step's loss. Between two steps, `state` is complete."""
        while self.step < self.schedule.steps:
            self.refresher.advance(self.step)  # May install a generation, and may request one.
            batch = self.batch(self.step)
            with self.cores.for_step(self.step), self._compiling():
                features, loss = self.compiler.attempt(functools.partial(self.learn, batch))
                self.compiler.attempt(functools.partial(self.remember, batch, features))
            self.step += 1
            yield loss

    @contextlib.contextmanager
    def _compiling(self) -> Iterator[None]:
        """Surrounds each step. A step that compiles runs while the worker is idle, as one span."""
        if not self.compiler.is_warming_up:
            yield
            return
        self.refresher.settle()
        with self.span("compile", whole=True), self.compiler.warming_up():
            yield

    def learn(self, batch: np.ndarray) -> tuple[Tensor, Tensor]:
        """Augment, encode, take the loss against the memory, and move the weights.

        The features are the batch's, and then those of each source's batch.
        """
        of_sources = [self._source_step(number) for number in range(len(self.sources))]
        draw = self.step * self.world.size + self.world.rank
        with torch_seeded(self.settings.seed, "dropout", draw, self.device):
            return self.learner.step(self.passes(batch), self.criterion, self.lr(), of_sources)

    def remember(self, batch: np.ndarray, features: Tensor) -> None:
        """Move the memory, and keep the features for a generation that is being built."""
        with self.span("memory"):
            compiled = self._blend if self.compiler.on else None
            own, *of_sources = self._by_domain(features)
            self.memory.update(batch, own, self.momentum(self.step), compiled)
            for source, theirs in zip(self.sources, of_sources, strict=True):
                source.remember(self.step, theirs)
            if self.refresher.pending and self.settings.refresh.replay:
                self.missed.append((self.step, features))

    def _by_domain(self, features: Tensor) -> Sequence[Tensor]:
        """A step's features: the target's, and then each source's."""
        return features.chunk(1 + len(self.sources)) if self.sources else [features]

    def _source_step(self, number: int) -> SourceStep:
        source = self.sources[number]

        def criterion(features: Tensor, images: Tensor) -> Tensor:
            classes = source.classes[images]
            return self._source_loss(features, classes, source.memory.rows, source.owners)

        batch, stream = source.batch(self.step), f"augment source {number}"
        passes = self._passes(source.images, batch, ("augmented",), stream)
        return SourceStep(passes, criterion, source.statistics)

    def batch(self, step: int) -> np.ndarray:
        """The numbers of a step's images, for all ranks together."""
        return self.generation.batches.numpy()[step % self.schedule.every]

    def passes(self, batch: np.ndarray) -> Iterator[tuple[Inputs, Tensor]]:
        """This rank's views of its images, and their numbers, for each forward pass."""
        return self._passes(self.images, batch, self.objective.views, "augment")

    def _passes(
        self, images: TrainingImages, batch: np.ndarray, kinds: Sequence[str], stream: str
    ) -> Iterator[tuple[Inputs, Tensor]]:
        """The random draws are for the whole batch, so they do not depend on how it is divided."""
        config, size = self.settings.augment, self.encoder.size
        with self.span("augment"):
            rng = generator(self.settings.seed, stream, self.step)
            rows = images.pick_rows(batch, rng)
            draws_of_views = [
                None if kind == "plain" else augment.draw(config, size, len(batch), rng)
                for kind in kinds
            ]
        mine = np.arange(len(batch))[self.world.share(len(batch))]
        for part in np.split(mine, self.learner.passes):
            with self.span("batch"):
                pixels = images.store.read(rows[part], self.device)
            with self.span("augment"):
                views = tuple(
                    self._prepare(pixels, size)
                    if draws is None
                    else self._augment(pixels, upload(draws[part], self.device), config, size)
                    for draws in draws_of_views
                )
            yield views if len(views) > 1 else views[0], upload(batch[part], self.device)

    def criterion(self, features: Outputs, images: Tensor) -> Loss:
        return self._loss(features, images, self.generation.targets, self.memory)

    def lr(self) -> float:
        settings = self.settings
        return learning_rate(settings.optim, self.step, settings.train.steps, self.schedule.steps)

    def momentum(self, step: int) -> float:
        return self.method.momentum_at(step / self.schedule.steps)

    def snapshot(self, generation: int) -> Request:
        """Copy all that the build of this generation will read."""
        constraints = self.known(generation) if self.known else None
        previous = self.generation.targets if generation else None
        scenes = self.generation.scenes if generation else None
        weights = memory = None
        if self.settings.refresh.encodes(generation):
            weights = map_tensors(torch.clone, self.objective.table_encoder.state_dict())
        else:
            memory = self.memory.rows.clone()
        source_weights = [self._weights_with(source.statistics) for source in self.sources]
        return Request(generation, weights, memory, previous, scenes, constraints, source_weights)

    def _weights_with(self, statistics: Tensor) -> dict[str, Tensor]:
        with self.learner.statistics.swapped_for(statistics):
            return map_tensors(torch.clone, self.encoder.state_dict())

    def build(self, request: Request, check: Callable[[], None]) -> Generation:
        with self.cores.for_build(request.generation):
            return self.builder(request, check)

    def install(self, generation: Generation) -> None:
        """Begin a generation: take its memory and targets, and let the objective adapt to them."""
        self._take(generation)
        number = generation.report["generation"]
        with torch.no_grad(), torch_seeded(self.settings.seed, "install", number, self.device):
            self.objective.install(generation.targets, self.memory)

    def _take(self, generation: Generation) -> None:
        """Swap the memory, and replay on it the updates that its snapshot missed."""
        memory = Memory(generation.rows, generation.slots.numpy())
        missed = [(step, self._by_domain(features)) for step, features in self.missed]
        for at, source in enumerate(self.sources):
            theirs = [(step, features[1 + at]) for step, features in missed]
            source.take(generation.source_rows[at], generation.source_batches[at], theirs)
        if missed:
            steps, features = zip(*((step, features[0]) for step, features in missed), strict=True)
            images = np.concatenate([self.batch(step) for step in steps])
            momenta = np.repeat([self.momentum(step) for step in steps], len(features[0]))
            memory.update(images, torch.cat(features), momenta)
        self.compiler.may_resize(generation.targets)
        if not self.method.per_image:
            self.compiler.may_resize(memory.rows)
        self.generation, self.memory, self.missed = generation, memory, []

    def state(self) -> dict[str, Any]:
        """All that the next step depends on. Random draws and the schedule follow from `step`."""
        live = {"encoder": encoder_state(self.encoder), "learner": self.learner.state()}
        source_statistics = [source.statistics.clone() for source in self.sources]
        generation = None
        if self.refresher.installed:
            source_rows = [source.memory.rows.clone() for source in self.sources]
            rows = self.memory.rows.clone()
            generation = replace(self.generation, rows=rows, source_rows=source_rows)
        return {
            **map_tensors(torch.clone, live),
            "step": self.step,
            "generation": generation,
            "installed": self.refresher.installed,
            "request": self.refresher.request,
            "missed": list(self.missed),
            "source_statistics": source_statistics,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        """Go on from a stored `state`. The encoder must have been restored from it already."""
        self.step = state["step"]
        self.learner.load_state(state["learner"])
        for source, statistics in zip(self.sources, state["source_statistics"], strict=True):
            source.statistics.copy_(statistics)
        if state["generation"]:  # The objective saw its install before the checkpoint.
            self._take(Generation.restore(state["generation"]).to(self.device))
        self.missed = [(step, features.to(self.device)) for step, features in state["missed"]]
        request = Request.restore(state["request"]) if state["request"] else None
        self.refresher.resume(state["installed"], request)


def _with_lag(
    settings: Settings, method: Method, encoder: Encoder, images: int, table_encoder: nn.Module
) -> Settings:
    """The settings with `refresh.lag` and `refresh.measure_lag` decided, if they were not."""
    lag = settings.refresh.lag
    if lag is None and settings.refresh.mode == "async":
        lag = counted_lag(settings, method, encoder, images, table_encoder)
    refresh = replace(settings.refresh, lag=lag, measure_lag=settings.measures_lag(encoder.device))
    return replace(settings, refresh=refresh)
