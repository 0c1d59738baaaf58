"""Modules that have moved still import under their earlier names."""

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "reid.checkup": "reid.doctor",
    "reid.discovery": "reid.cluster",
    "reid.profiling": "reid.profiler",
    "reid.telemetry.charts": "reid.pages.charts",
    "reid.telemetry.pages": "reid.pages.html",
    "reid.telemetry.report": "reid.pages.report",
    "reid.telemetry.sweep": "reid.pages.sweep",
}


class Forwarder(MetaPathFinder, Loader):
    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        for old, new in MOVED.items():
            if f"{name}.".startswith(f"{old}."):
                return ModuleSpec(name, self, loader_state=new + name.removeprefix(old))
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
