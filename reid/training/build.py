"""The refresh itself: a pure function from a request to a generation."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from reid.data.images import TrainingImages
from reid.graph.assembly import Colour, assemble
from reid.graph.enrich import standardised_colour
from reid.graph.mending import mended
from reid.graph.scenes import find_scenes
from reid.graph.view import Graph, repair
from reid.knowledge.constraints import Constraints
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
from reid.training.table import TableMaker


@dataclass(frozen=True)
class Request:
    """Copies that training never touches again. It holds `weights` or `memory`."""

    generation: int
    weights: dict[str, Tensor] | None  # For a table overhaul, which encodes every image.
    memory: Tensor | None  # For a graph re-initialisation, which starts from the live memory.
    previous: Targets | None
    scenes: Tensor | None = None  # The previous generation's.
    constraints: Constraints | None = None  # All that is known of identities.

    @classmethod
    def restore(cls, tree: dict[str, Any]) -> "Request":
        kinds = {"previous": Targets, "constraints": Constraints}
        return cls(
            **tree | {key: kind(**tree[key]) for key, kind in kinds.items() if tree.get(key)}
        )


@dataclass(frozen=True)
class Generation:
    rows: Tensor  # The new memory. Training owns it from the install on.
    targets: Targets
    slots: Tensor  # A host copy of the targets' slots, so that an install waits for no device.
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
        self.maker = TableMaker(settings, images, encoder, device, world)
        self.encoder, self.precision = self.maker.folded.encoder, self.maker.precision
        self.place = place = graph_device(device)
        self.backend = choose_backend(settings.graph.backend, place)
        self.cameras, self.tracks = upload(images.cameras, place), upload(images.tracks, place)
        wanted = settings.graph.enrich and not images.cameras.any()
        self.most_scenes = settings.graph.scenes if wanted else 0
        self.marks: Sparse | None = None  # Whoever has found them puts them here, before a request.
        self.footage: Footage | None = None  # So too for clips whose tracks are to be mended.
        self.watch: Callable[[Tensor], None] = lambda table: None  # Sees each sound table.
        self.colour: Tensor | None = None  # Standardised, and kept for as long as it has a share.

    def __call__(self, request: Request, check: Callable[[], None]) -> Generation:
        began, settings, number = settled_clock(self.device), self.settings, request.generation
        request = map_tensors(lambda tensor: tensor.to(self.device), request)
        with self.timeline.span("encode", REFRESH, self.device):
            table = self.table(request, check)
            fresh = self._aids(number)[0] and self.colour is None
            colour = self.maker.colour(check).to(self.place) if fresh else None
        encoded = settled_clock(self.device) - began
        search = SharedSearch(
            self.world,
            self.place,
            self.backend,
            settings.graph.search,
            settings.graph.recall,
            settings.seed + number,
            check,
            lambda: self.timeline.span("search", REFRESH, self.device),
        )
        if fresh:
            self.colour = colour  # Rank 0 standardises it below; the others hold no rows.
        with self.timeline.span("graph", REFRESH, self.device):
            made: Any = search.lead(
                lambda: self._generation(
                    request, table, self._graph(request, table, colour, search)
                )
            )
        generation = made if isinstance(made, Generation) else Generation.restore(made)
        seconds = settled_clock(self.device) - began
        generation.report.update(seconds=seconds, encode_seconds=encoded)
        return generation.to(self.home)

    def table(self, request: Request, check: Callable[[], None]) -> Tensor:
        if request.weights is None:
            assert request.memory is not None
            return request.memory.to(self.place)
        title = "" if request.generation else "Encoding"  # Later ones hide behind training's bar.
        return self.maker.table(request.weights, title, check).to(self.place)

    def _aids(self, generation: int) -> tuple[float, float | None]:
        return self.settings.graph.aids(self.schedule.install_step(generation), self.schedule.steps)

    def _graph(
        self, request: Request, table: Tensor, raw_colour: Tensor | None, search: Search
    ) -> Graph:
        settings, broken, scenes = self.settings, repair(table), None
        self.watch(table)
        # Scenes are found once and handed on, since training removes what shows them.
        most_scenes = 0 if self.footage else self.most_scenes  # A clip is one scene.
        if most_scenes and request.scenes is not None:
            scenes = request.scenes.to(self.place)
        elif most_scenes:
            rng = generator(settings.seed, "scenes")
            scenes = find_scenes(table, most_scenes, rng, search.check)
        share, whiten = self._aids(request.generation)
        if not share:
            self.colour = None
        elif raw_colour is not None:
            self.colour = standardised_colour(
                raw_colour, self.cameras if scenes is None else scenes
            )
        graph = assemble(
            table,
            self.cameras,
            self.tracks,
            search,
            enrich=settings.graph.enrich,
            scenes=scenes,
            whiten=whiten,
            colour=None if self.colour is None else Colour(self.colour, share),
            epoch=self.schedule.install_step(request.generation) / settings.train.steps,
            broken=broken,
            constraints=request.constraints,
            marks=self.marks,
            insist=settings.graph.marks is True,
        )
        return mended(graph, self.footage) if self.footage else graph

    def _generation(self, request: Request, table: Tensor, graph: Graph) -> Generation:
        number, targets = request.generation, build_targets(self.method, graph)
        rng, size = generator(self.settings.seed, "batches", number), self.settings.train.batch_size
        batches = self.method.batches(
            targets, min(self.schedule.every, self.schedule.steps), size, rng
        )
        rows, warnings = mean_rows(table, targets.slots), health.warnings(graph, targets)
        if len(rows) * getattr(self.method, "instances", 1) < size:
            warnings.append(
                f"The memory's {len(rows)} rows are too few for a batch of {size}, so they "
                "repeat within it. Lower train.batch_size."
            )
        last = number == self.schedule.generations - 1
        report = {
            "generation": number,
            "refresh": "graph" if request.weights is None else "table",
            "installed_step": self.schedule.install_step(number),
            "search": self.backend.name,
            "search_seconds": graph.search.seconds,
            **health.statistics(graph, targets, request.previous, with_evidence=last),
            "warnings": warnings,
        }
        if (scenes := graph.scenes) is not None:
            scenes = scenes.cpu()
            report["scenes"] = int(scenes.max()) + 1
        slots = targets.slots.cpu()
        return Generation(rows, targets, slots, torch.from_numpy(batches), report, scenes)
