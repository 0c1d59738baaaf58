"""Unsupervised re-identification that rebuilds its memory and graph while it trains.

The names below load on first use, so that `import reid` does not wait for torch.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from reid._moved import Forwarder

sys.meta_path.insert(0, Forwarder())

if TYPE_CHECKING:
    from reid.api import (
        Features,
        Refresher,
        Schedule,
        UserError,
        extract,
        fit,
        load,
        pseudo_label,
        score,
    )

__all__ = [
    "Features",
    "Refresher",
    "Schedule",
    "UserError",
    "extract",
    "fit",
    "load",
    "pseudo_label",
    "score",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'reid' has no attribute {name!r}")
    return getattr(importlib.import_module("reid.api"), name)
