"""Unsupervised re-identification that rebuilds its memory and graph while it trains.

The names below load on first use, so that `import reid` does not wait for torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from reid.api import (
        Features,
        Gallery,
        Refresher,
        Schedule,
        UserError,
        extract,
        fit,
        load,
        pseudo_label,
        same_or_new,
        score,
    )

__all__ = [
    "Features",
    "Gallery",
    "Refresher",
    "Schedule",
    "UserError",
    "extract",
    "fit",
    "load",
    "pseudo_label",
    "same_or_new",
    "score",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'reid' has no attribute {name!r}")
    return getattr(importlib.import_module("reid.api"), name)
