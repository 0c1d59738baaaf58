"""The refresh itself: a pure function from a request to a generation."""

import copy
import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.data.augment import prepare
from reid.data.images import TrainingImages
from reid.graph.backends import choose_backend
from reid.graph.enrich import colour_descriptor, graph_features
from reid.graph.scenes import find_scenes
from reid.graph.search import Search
from reid.graph.view import Graph, repair
from reid.methods import health
from reid.methods.base import Method, Targets
from reid.methods.memory import mean_rows
from reid.model.encoder import Encoder, encode
from reid.support.console import progress
from reid.support.devices import graph_device, pick_precision, upload
from reid.support.errors import require
from reid.support.seeds import generator
from reid.support.trees import map_tensors
from reid.telemetry.timeline import REFRESH, Timeline
from reid.training.distributed import World
from reid.training.settings import Settings


@dataclass(frozen=True)
class Request:
    """Copies that training never touches again. It holds `weights` or `memory`."""

    generation: int
    weights: dict[str, Tensor] | None  # For a table overhaul, which encodes every image.
    memory: Tensor | None  # For a graph re-initialisation, which starts from the live memory.
    previous: Targets | None
    scenes: Tensor | None = None  # The previous generation's.

    @classmethod
    def restore(cls, tree: dict[str, Any]) -> "Request":
        return cls(**{**tree, "previous": tree["previous"] and Targets(**tree["previous"])})


@dataclass(frozen=True)
class Generation:
    rows: Tensor  # The new memory. Training owns it from the install on.
    targets: Targets
    slots: Tensor  # The targets' slots, on the host.
    batches: Tensor  # (refresh.every, batch) images, on the host.
    report: dict[str, Any]
    scenes: Tensor | None = None  # (N,) on the host, where they stand in for cameras.

    @classmethod
    def restore(cls, tree: dict[str, Any]) -> "Generation":
        return cls(**{**tree, "targets": Targets(**tree["targets"])})

    def to(self, device: torch.device) -> "Generation":
        targets = map_tensors(lambda tensor: tensor.to(device), self.targets)
        return dataclasses.replace(self, rows=self.rows.to(device), targets=targets)


class Builder:
    """Once made, it belongs to the worker. All it keeps is the same for every request."""

    def __init__(
        self,
        settings: Settings,
        method: Method,
        images: TrainingImages,
        encoder: Encoder,
        device: torch.device,
        world: World,
        timeline: Timeline,
    ) -> None:
        require(
            method.per_image or settings.refresh.encode_every == 1,
            "refresh.encode_every above 1 builds graphs from the memory, but this method's memory "
            "has no row for each image. Leave it at 1, and raise refresh.every instead.",
        )
        self.settings, self.method, self.images = settings, method, images
        self.device, self.home = device, encoder.device
        self.world, self.timeline, self.schedule = world, timeline, settings.schedule()
        self.encoder = copy.deepcopy(encoder).to(device).eval().requires_grad_(False)
        self.precision = pick_precision(settings.train.precision, device)
        place = graph_device(device)
        self.backend = choose_backend(settings.graph.backend if world.first else "torch", place)
        self.cameras, self.tracks = upload(images.cameras, place), upload(images.tracks, place)
        self.colour: Tensor | None = None
        wanted = settings.graph.enrich and not images.cameras.any()
        self.most_scenes = settings.graph.scenes if wanted else 0

    def __call__(self, request: Request, check: Callable[[], None]) -> Generation:
        began = time.perf_counter()
        request = map_tensors(lambda tensor: tensor.to(self.device), request)
        with self.timeline.span("encode", REFRESH, self.device):
            table = self.table(request, check)
            share = self._colour_share(request.generation)
            if not share:
                self.colour = None
            elif self.colour is None:
                self.colour = self._pass(colour_descriptor, self._pixels, torch.float32, "", check)
        encoded = time.perf_counter() - began
        made: Any = self.world.worker_from_first(
            lambda: self._generation(request, table, share, check)
        )
        generation = made if isinstance(made, Generation) else Generation.restore(made)
        generation.report.update(seconds=time.perf_counter() - began, encode_seconds=encoded)
        return generation.to(self.home)

    def table(self, request: Request, check: Callable[[], None]) -> Tensor:
        if request.weights is None:
            assert request.memory is not None
            return request.memory.to(self.cameras.device)
        self.encoder.load_state_dict(request.weights)

        def load(rows: np.ndarray) -> Tensor:
            return prepare(self._pixels(rows), self.encoder.size)

        title = "" if request.generation else "Encoding"  # Later ones hide behind training's bar.
        return self._pass(self.encoder, load, self.precision, title, check)

    def _pixels(self, rows: np.ndarray) -> Tensor:
        return self.images.store.read(rows, self.device)

    def _pass(
        self,
        model: Callable[[Tensor], Tensor],
        load: Callable[[np.ndarray], Tensor],
        precision: torch.dtype,
        title: str,
        check: Callable[[], None],
    ) -> Tensor:
        """Run all the images through a model, each rank its share."""

        def my_share(share: slice) -> Tensor:
            rows, size = self.images.rows[share], self.settings.refresh.batch_size
            with progress(title, len(rows), "image") as advance:

                def between_slices(count: int) -> None:
                    check()
                    advance(count)

                return encode(model, load, rows, size, precision, between_slices)

        return self.world.worker_gather(my_share, len(self.images)).to(self.cameras.device)

    def _colour_share(self, generation: int) -> float:
        config = self.settings.graph
        done = self.schedule.install_step(generation) / self.schedule.steps
        return config.enrich * config.colour * max(0.0, 1 - done / config.colour_fade)

    def _scenes(self, request: Request, table: Tensor, check: Callable[[], None]) -> Tensor | None:
        """Found once and handed on, since training removes from the features what shows them."""
        if not self.most_scenes:
            return None
        if request.scenes is not None:
            return request.scenes.to(table.device)
        return find_scenes(table, self.most_scenes, generator(self.settings.seed, "scenes"), check)

    def _generation(
        self, request: Request, table: Tensor, colour_share: float, check: Callable[[], None]
    ) -> Generation:
        settings, number = self.settings, request.generation
        step = self.schedule.install_step(number)
        search = Search(
            self.backend,
            settings.graph.search,
            settings.graph.recall,
            settings.seed + number,
            check,
            lambda: self.timeline.span("search", REFRESH, self.device),
        )
        with self.timeline.span("graph", REFRESH, self.device):
            broken, features = repair(table), table
            scenes = self._scenes(request, table, check)
            cameras = self.cameras if scenes is None else scenes
            if settings.graph.enrich:
                features = graph_features(table, cameras, self.colour, colour_share)
            graph = Graph(
                features, cameras, self.tracks, broken, search, step / settings.train.steps
            )
            targets = self.method.build(graph)

            rng, size = generator(settings.seed, "batches", number), settings.train.batch_size
            batches = self.method.batches(
                targets, min(self.schedule.every, self.schedule.steps), size, rng
            )
            rows = mean_rows(table, targets.slots)
            warnings = health.warnings(graph, targets)
            if len(rows) * getattr(self.method, "instances", 1) < size:
                warnings.append(
                    f"The memory's {len(rows)} rows are too few for a batch of {size}, so they "
                    "repeat within it. Lower train.batch_size."
                )
            report = {
                "generation": number,
                "refresh": "graph" if request.weights is None else "table",
                "requested_step": self.schedule.request_step(number),
                "installed_step": step,
                "search": self.backend.name,
                "search_seconds": search.seconds,
                **health.statistics(graph, targets, request.previous),
                "warnings": warnings,
            }
        if scenes is not None:
            report["scenes"], scenes = int(scenes.max()) + 1, scenes.cpu()
        slots = targets.slots.cpu()
        return Generation(rows, targets, slots, torch.from_numpy(batches), report, scenes)
