"""The refresh itself: a pure function from a request to a generation."""

import dataclasses
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from reid.constraints.units import Constraints
from reid.data.images import TrainingImages
from reid.data.labelled import LabelledSet
from reid.graph.assembly import Colour, assemble
from reid.graph.enrich import standardised_colour
from reid.graph.flanks import flanks_apart
from reid.graph.mending import mended
from reid.graph.scenes import find_scenes
from reid.graph.view import Graph, repair
from reid.methods import health
from reid.methods.base import Method, Targets
from reid.methods.constrained import build_targets
from reid.model.encoder import Encoder
from reid.neighbours.backends import choose_backend
from reid.neighbours.search import Search
from reid.neighbours.sparse import Sparse, mean_rows
from reid.support.devices import graph_device, settled_clock, upload
from reid.support.errors import require
from reid.support.seeds import generator
from reid.support.trees import map_tensors
from reid.telemetry.timeline import REFRESH, Timeline
from reid.tracks.footage import Footage
from reid.training.distributed import World
from reid.training.settings import Settings
from reid.training.shared_search import SharedSearch
from reid.training.sources import SourceBuilder, exemplars_of
from reid.training.table import Check, TableMaker


@dataclass(frozen=True)
class Request:
    """All that a build reads, as copies that training never touches again.

    It holds either `weights` or `memory`.
    """

    generation: int
    weights: dict[str, Tensor] | None  # For a table overhaul, which encodes every image.
    memory: Tensor | None  # For a graph re-initialisation, which starts from the live memory.
    previous: Targets | None  # The previous generation's targets ...
    scenes: Tensor | None = None  # ... and its scenes.
    constraints: Constraints | None = None  # All that is known of identities.
    # For each labelled source, the encoder with that source's BatchNorm statistics.
    source_weights: list[dict[str, Tensor]] = field(default_factory=list)

    @classmethod
    def restore(cls, tree: dict[str, Any]) -> "Request":
        """A request from a checkpoint, which stores each dataclass as a dict."""
        fields = dict(tree)
        if tree["previous"]:
            fields["previous"] = Targets(**tree["previous"])
        if tree.get("constraints"):
            fields["constraints"] = Constraints(**tree["constraints"])
        return cls(**fields)


@dataclass(frozen=True)
class Generation:
    """The result of one refresh: all that training needs until the next."""

    rows: Tensor  # (slots, dim) the new memory. Training owns it from the install on.
    targets: Targets
    slots: Tensor  # A host copy of the targets' slots, so that an install waits for no device.
    batches: Tensor  # (refresh.every, batch) image numbers, on the host.
    report: dict[str, Any]
    scenes: Tensor | None = None  # (N,) on the host, where they stand in for cameras.
    # As `rows` and `batches`, for each labelled source.
    source_rows: list[Tensor] = field(default_factory=list)
    source_batches: list[Tensor] = field(default_factory=list)

    @classmethod
    def restore(cls, tree: dict[str, Any]) -> "Generation":
        """A generation from a checkpoint or from another rank, where it is a dict."""
        return cls(**{**tree, "targets": Targets(**tree["targets"])})

    def to(self, device: torch.device) -> "Generation":
        targets = map_tensors(lambda tensor: tensor.to(device), self.targets)
        source_rows = [rows.to(device) for rows in self.source_rows]
        return dataclasses.replace(
            self, rows=self.rows.to(device), targets=targets, source_rows=source_rows
        )


class Builder:
    """Turns a request into a generation: a table, then a graph, then targets and batches.

    Once made, it belongs to the worker. It keeps only what is the same for every request.
    """

    def __init__(
        self,
        settings: Settings,
        method: Method,
        images: TrainingImages,
        encoder: Encoder,
        table_encoder: nn.Module,
        device: torch.device,
        world: World,
        timeline: Timeline,
        labelled_sets: Sequence[LabelledSet] = (),
    ) -> None:
        require(
            method.per_image or settings.refresh.encode_every == 1,
            "refresh.encode_every above 1 builds graphs from the memory, but this method's memory "
            "has no row for each image. Leave it at 1, and raise refresh.every instead.",
        )
        self.settings, self.method, self.images = settings, method, images
        self.world, self.timeline, self.schedule = world, timeline, settings.schedule()
        self.device = device  # Images are encoded here.
        self.graph_device = graph_device(device)
        self.training_device = encoder.device
        self.maker = TableMaker(settings, images, encoder, table_encoder, device, world)
        self.sources = [
            SourceBuilder(
                one, TableMaker(settings, exemplars_of(one), encoder, encoder, device, world)
            )
            for one in labelled_sets
        ]
        self.backend = choose_backend(settings.graph.backend, self.graph_device)
        self.cameras = upload(images.cameras, self.graph_device)
        self.tracks = upload(images.tracks, self.graph_device)
        self.sides = None if images.sides is None else upload(images.sides, self.graph_device)
        self.times = settings.graph.times_of(images.times, images.cameras, self.graph_device)
        needs_scenes = settings.graph.enrich and not images.cameras.any()
        self.most_scenes = settings.graph.scenes if needs_scenes else 0
        self.colour: Tensor | None = None  # Standardised, and kept for as long as it has a share.
        # A run may set these before its first request.
        self.marks: Sparse | None = None
        self.footage: Footage | None = None  # For clips whose tracks are to be mended.
        self.watch: Callable[[Tensor], None] = lambda table: None  # It sees each repaired table.
        # It adds figures to a generation's report, which is only logged.
        self.audit: Callable[[Graph, Targets], dict[str, float]] = lambda graph, targets: {}

    def __call__(self, request: Request, check: Check) -> Generation:
        began = settled_clock(self.device)
        request = map_tensors(lambda tensor: tensor.to(self.device), request)
        with self._span("encode"):
            table = self.table(request, check)
            title = "Encoding a source" if request.generation == 0 else ""
            source_rows = [
                source.rows(weights, title, check)
                for source, weights in zip(self.sources, request.source_weights, strict=True)
            ]
            colour_share, _ = self._aids(request.generation)
            raw_colour = None
            if colour_share and self.colour is None:
                # Rank 0 standardises this below. The others get no rows, but note that it is done.
                raw_colour = self.colour = self.maker.colour(check).to(self.graph_device)
        encode_seconds = settled_clock(self.device) - began
        search = self._search(request.generation, check)

        def on_first_rank() -> Generation:
            tables = (table,) if request.weights is None else self.maker.split(table)
            graph = self._graph(request, tables[0], raw_colour, search)
            previous = map_tensors(lambda one: one.to(self.graph_device), request.previous)
            graph = dataclasses.replace(graph, tables=tables, previous=previous)
            return self._generation(request, tables[0], graph, source_rows)

        with self._span("graph"):
            made: Any = search.lead(on_first_rank)
        generation = made if isinstance(made, Generation) else Generation.restore(made)
        seconds = settled_clock(self.device) - began
        generation.report.update(seconds=seconds, encode_seconds=encode_seconds)
        return generation.to(self.training_device)

    def table(self, request: Request, check: Check) -> Tensor:
        """The features (images, dim): freshly encoded, or the request's copy of the memory."""
        if request.weights is None:
            assert request.memory is not None
            return request.memory.to(self.graph_device)
        # Only the first encoding has a progress bar. Later ones run beside training's.
        title = "Encoding" if request.generation == 0 else ""
        return self.maker.table(request.weights, title, check).to(self.graph_device)

    def _span(self, name: str) -> AbstractContextManager[None]:
        return self.timeline.span(name, REFRESH, self.device)

    def _aids(self, generation: int) -> tuple[float, float | None]:
        """Colour's share and the whitening's damping, for this generation's graph."""
        return self.settings.graph.aids(self.schedule.install_step(generation), self.schedule.steps)

    def _search(self, generation: int, check: Check) -> SharedSearch:
        return SharedSearch(
            self.world,
            self.graph_device,
            self.backend,
            self.settings.graph.search,
            self.settings.graph.recall,
            seed=self.settings.seed + generation,
            check=check,
            span=lambda: self._span("search"),
        )

    def _scenes(self, request: Request, table: Tensor, check: Check) -> Tensor | None:
        """Each image's scene, where scenes stand in for cameras.

        They are found once and handed on, since training removes what shows them.
        """
        if not self.most_scenes or self.footage:  # A clip is one scene.
            return None
        if request.scenes is not None:
            return request.scenes.to(self.graph_device)
        return find_scenes(table, self.most_scenes, generator(self.settings.seed, "scenes"), check)

    def _graph(
        self, request: Request, table: Tensor, raw_colour: Tensor | None, search: Search
    ) -> Graph:
        settings = self.settings
        broken = repair(table)
        self.watch(table)
        scenes = self._scenes(request, table, search.check)
        colour_share, damping = self._aids(request.generation)
        if not colour_share:
            self.colour = None
        elif raw_colour is not None:
            domains = self.cameras if scenes is None else scenes
            self.colour = standardised_colour(raw_colour, domains)
        graph = assemble(
            table,
            self.cameras,
            self.tracks,
            search,
            enrich=settings.graph.enrich,
            scenes=scenes,
            whiten=damping,
            colour=None if self.colour is None else Colour(self.colour, colour_share),
            epoch=self.schedule.install_step(request.generation) / settings.train.steps,
            broken=broken,
            constraints=request.constraints,
            marks=self.marks,
            insist=settings.graph.marks is True,
            times=self.times,
            sides=self.sides,
        )
        return flanks_apart(mended(graph, self.footage) if self.footage else graph)

    def _generation(
        self, request: Request, table: Tensor, graph: Graph, source_rows: list[Tensor]
    ) -> Generation:
        targets = build_targets(self.method, graph)
        rng = generator(self.settings.seed, "batches", request.generation)
        steps = min(self.schedule.every, self.schedule.steps)
        size = self.settings.train.batch_size
        batches = torch.from_numpy(self.method.batches(targets, steps, size, rng))
        source_batches = [source.batches(steps, size, rng) for source in self.sources]
        rows = mean_rows(table, targets.slots)
        report = self._report(request, graph, targets, len(rows))
        scenes = None if graph.scenes is None else graph.scenes.cpu()
        if scenes is not None:
            report["scenes"] = int(scenes.max()) + 1
        slots = targets.slots.cpu()
        return Generation(
            rows, targets, slots, batches, report, scenes, source_rows, source_batches
        )

    def _report(
        self, request: Request, graph: Graph, targets: Targets, memory_rows: int
    ) -> dict[str, Any]:
        """A generation's entry in the logs and the summary."""
        number, batch_size = request.generation, self.settings.train.batch_size
        warnings = health.warnings(graph, targets)
        if memory_rows * getattr(self.method, "instances", 1) < batch_size:
            warnings.append(
                f"The memory's {memory_rows} rows are too few for a batch of {batch_size}, so they "
                "repeat within it. Lower train.batch_size."
            )
        is_last = number == self.schedule.generations - 1
        return {
            "generation": number,
            "refresh": "graph" if request.weights is None else "table",
            "installed_step": self.schedule.install_step(number),
            "search": self.backend.name,
            "search_seconds": graph.search.seconds,
            **health.statistics(graph, targets, request.previous, with_evidence=is_last),
            **self.audit(graph, targets),
            "warnings": warnings,
        }
