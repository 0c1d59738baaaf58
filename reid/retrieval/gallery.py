"""A gallery's index: a feature file that knows its model, and can be added to."""

import os
from pathlib import Path

import numpy as np

from reid.data.records import Record
from reid.retrieval.features import Features
from reid.support.console import log
from reid.support.errors import require


def check_model(features: Features, origin: Path, model: str, dim: int) -> None:
    """Features of two models cannot be compared, even if they have the same length."""
    require(
        features.features.shape[1] == dim and features.model in (None, model),
        f"{origin} holds features of another model than the run's. "
        "Embed those images again with this run, or use the run that made the file.",
    )
    require(
        features.paths is not None and np.isfinite(features.features).all(),
        f"{origin} needs `paths`, and features that are finite and not zero. "
        "Write it with reid.embed.",
    )
    if features.model is None:
        log.warning(f"{origin} does not say which model made it. Make sure that it was this run's.")


def not_yet_in(index: Features, saved: Path, records: list[Record]) -> list[Record]:
    """The images that the index lacks, or that have changed since it was saved."""
    assert index.paths is not None
    known, saved_at = set(index.paths.tolist()), saved.stat().st_mtime_ns

    def changed(path: str) -> bool:
        return os.path.exists(path) and os.stat(path).st_ctime_ns > saved_at

    return [r for r in records if str(r.source) not in known or changed(r.source.path)]


def merged(old: Features, new: Features) -> Features:
    """Both sets. A path that is in both keeps its new row."""
    assert old.paths is not None and new.paths is not None
    old = old.take(~np.isin(old.paths, new.paths))

    def column(name: str) -> np.ndarray | None:
        parts = [(getattr(part, name), len(part)) for part in (old, new)]
        if all(values is None for values, _ in parts):
            return None
        return np.concatenate([np.full(n, "") if v is None else v.astype(str) for v, n in parts])

    features = np.concatenate([old.features, new.features])
    return Features(
        features, column("paths"), column("identities"), column("cameras"), model=new.model
    )
