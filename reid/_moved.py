"""Modules that have moved still import under their earlier names."""

import importlib
import pkgutil
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

_SEARCH = ("approximate", "backends", "exact", "faiss_gpu", "kmeans", "sparse", "torch_backend")
MOVED = {
    **{f"reid.graph.{name}": f"reid.neighbours.{name}" for name in _SEARCH},
    **{f"reid.graph.{n}": f"reid.knowledge.{n}" for n in ("constraints", "obeying", "questions")},
    **{f"reid.telemetry.{name}": f"reid.pages.{name}" for name in ("charts", "report", "sweep")},
    "reid.checkup": "reid.doctor",
    "reid.cluster.catalogue": "reid.pages.catalogue",
    "reid.data.answers": "reid.knowledge.answers",
    "reid.discovery": "reid.cluster",
    "reid.graph.search": "reid.neighbours.search",
    "reid.profiling": "reid.profiler",
    "reid.retrieval.knowledge": "reid.knowledge.subjects",
    "reid.retrieval.pictures": "reid.pages.pictures",
    "reid.review.page": "reid.pages.review",
    "reid.telemetry.pages": "reid.pages.html",
}
# Single names that have left a module which is still there, and where they are now.
LEFT = {
    "reid.cli.restarts": {"remembered": "reid.cli.merging:remembered"},
    "reid.cluster.tracks": {"describe_track": "reid.data.clips:describe_track"},
    "reid.data.annotations": {"read_yolo": "reid.data.yolo:read_yolo"},
    "reid.methods.memory": {"mean_rows": "reid.neighbours.sparse:mean_rows"},
    "reid.neighbours.search": {"GraphConfig": "reid.graph.settings:GraphConfig"},
    "reid.retrieval.matches": {"write_matches": "reid.pages.matches:write_matches"},
    "reid.retrieval.metrics": {"Protocol": "reid.retrieval.metrics:AnswerKey"},
}


class Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: Any, target: object = None) -> ModuleSpec | None:
        for old, new in MOVED.items():
            if f"{name}.".startswith(f"{old}."):
                return ModuleSpec(name, self, loader_state=new + name.removeprefix(old))
        if name in LEFT and (spec := PathFinder.find_spec(name, path)):
            spec.loader = _Lending(name, str(spec.origin))
            return spec
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


class _Lending(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def find(name: str) -> Any:
            if name not in LEFT[self.name]:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            return pkgutil.resolve_name(LEFT[self.name][name])

        super().exec_module(module)
        vars(module)["__getattr__"] = find
