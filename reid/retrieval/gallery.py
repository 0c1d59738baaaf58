"""A gallery's index: a feature file that knows its model and its images, and can be added to."""

import dataclasses
import hashlib
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from reid.data.records import Record, Source
from reid.retrieval.features import (
    COLUMNS,
    KNOWN_ARRAYS,
    Features,
    features_from,
    load_arrays,
    load_features,
)
from reid.support.console import log
from reid.support.errors import require
from reid.support.files import true_names

_LABELS = ("identities", "cameras", "tracks", "split")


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


def stamp_of(path: str) -> int:
    """Changes when the file does. It is 0 for a missing one."""
    try:
        status = os.stat(path)
    except OSError:
        return 0
    facts = b"%d %d %d" % (status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return int.from_bytes(hashlib.sha256(facts).digest()[:8], "little", signed=True)


def same_image(first: Features, a: int, second: Features, b: int) -> bool:
    """Whether two rows are one image: by two paths, or before and after a move. A copy is not."""
    assert first.paths is not None and second.paths is not None
    one, other = Source.parse(str(first.paths[a])), Source.parse(str(second.paths[b]))
    if one == other or one[1:] != other[1:]:
        return one == other
    if os.path.exists(one.path) and os.path.exists(other.path):
        return os.path.samefile(one.path, other.path)
    contents = [0 if f.contents is None else f.contents[at] for f, at in ((first, a), (second, b))]
    if all(contents):
        return bool(contents[0] == contents[1])
    if not (os.path.exists(one.path) or os.path.exists(other.path)):
        return False
    alike = first.features[a] @ second.features[b] > 1 - 1e-5  # For a file of an earlier release.
    return bool(alike) and Path(one.path).name == Path(other.path).name


def listed_in(
    index: Features, records: list[Record], embed: Callable[[list[Record]], Features]
) -> Features:
    """The features of these records, with their labels. Only new and changed images are read."""
    rows = _current_rows(index, records)
    held = [record for record, row in zip(records, rows, strict=True) if row >= 0]
    parts = [index.take(rows[rows >= 0])]
    if fresh := [record for record, row in zip(records, rows, strict=True) if row < 0]:
        parts.append(embed(fresh))
        readable = set(np.asarray(parts[1].paths).tolist())
        held += [record for record in fresh if str(record.source) in readable]
    found = _joined(parts)
    labelled = Features.of(held, found.features, parts[-1].model)
    return dataclasses.replace(labelled, contents=found.contents, stamps=found.stamps)


def add_to_index(path: Path, new: Features) -> Features:
    """Merge rows into the saved index. Writers take turns, and each reads what the last wrote."""
    if path.exists() and _holds(index := load_features(path), new):
        return index
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        for leftover in path.parent.iterdir():  # Of a writer that was killed.
            if leftover.name.startswith(f".{path.name}.") and leftover.suffix == ".partial":
                leftover.unlink()
        if path.exists():
            arrays = load_arrays(path)
            index = features_from(path, arrays)
            require(
                index.model in (None, new.model),
                f"{path} holds features of another model than the run's. Name another index.",
            )
            foreign = set(arrays) - set(KNOWN_ARRAYS)
            require(
                not foreign,
                f"{path} also holds {', '.join(sorted(foreign))}, which new rows would lack. "
                f"Give it as gallery={path}, with another index=FILE.",
            )
            new = merged(index, new)
        new.save(path)
        return new


def merged(old: Features, new: Features) -> Features:
    """Both sets. An image in both keeps its new row, and any label that only the old set has."""
    earlier = _earlier_rows(old, new)
    if new.tracks is not None and old.tracks is not None:  # Each set numbers its own from 0.
        before, now = old.coded("tracks"), new.coded("tracks")
        old = dataclasses.replace(old, tracks=before)
        new = dataclasses.replace(new, tracks=np.where(now < 0, -1, now + before.max() + 1))
    both = _joined([old, new])
    for name in _LABELS:
        if getattr(new, name) is None and (column := getattr(both, name)) is not None:
            column[len(old) :][earlier >= 0] = column[earlier[earlier >= 0]]
    order = np.arange(len(both))
    order[earlier[earlier >= 0]] = len(old) + np.flatnonzero(
        earlier >= 0
    )  # Rows keep their places.
    return both.take(order[np.append(np.ones(len(old), bool), earlier < 0)])


def _earlier_rows(old: Features, new: Features) -> np.ndarray:
    """For each new row, the old row of the same image, or −1."""
    before, now = (true_names(np.asarray(part.paths).tolist()) for part in (old, new))
    row_of = {name: row for row, name in enumerate(before)}
    earlier = np.array([row_of.pop(name, -1) for name in now], np.int64)
    moved = defaultdict(list)  # By content, or by the file's name where that is not recorded.
    for name, row in row_of.items() if (earlier < 0).any() else ():
        content = 0 if old.contents is None else old.contents[row]
        moved[content or os.path.basename(name)].append(row)
    for at in np.flatnonzero(earlier < 0).tolist():
        for key in (0 if new.contents is None else new.contents[at], os.path.basename(now[at])):
            rows = moved.get(key, []) if earlier[at] < 0 else []
            if found := [row for row in rows if same_image(old, row, new, at)][:1]:
                earlier[at] = found[0]
                rows.remove(found[0])
    return earlier


def _current_rows(index: Features, records: list[Record]) -> np.ndarray:
    if index.stamps is None:
        return np.full(len(records), -1)
    row_of = {name: at for at, name in enumerate(true_names(np.asarray(index.paths).tolist()))}
    rows = np.array([row_of.get(n, -1) for n in true_names([str(r.source) for r in records])])
    stamps = np.array([stamp_of(record.source.path) for record in records], np.int64)
    return np.where((stamps == index.stamps[rows]) | (stamps == 0), rows, -1)


def _holds(index: Features, new: Features) -> bool:
    """Whether adding would change nothing, so that an index in a read-only place still serves."""
    after = merged(index, new)
    same = [np.array_equal(getattr(after, n), getattr(index, n)) for n in COLUMNS if n != "tracks"]
    if not (all(same) and np.array_equal(after.features, index.features)):
        return False
    tracks = np.stack([after.coded("tracks"), index.coded("tracks")], 1)
    return len(np.unique(tracks, axis=0)) == len(set(tracks[:, 0])) == len(set(tracks[:, 1]))


def _joined(parts: list[Features]) -> Features:
    def column(name: str) -> np.ndarray | None:
        known = [values for part in parts if (values := getattr(part, name)) is not None]
        if not known:
            return None
        text = any(values.dtype.kind == "U" for values in known)
        blank = "" if text else -1 if name in _LABELS else 0
        filled = [np.full(len(p), blank) if (v := getattr(p, name)) is None else v for p in parts]
        return np.concatenate([values.astype(str) if text else values for values in filled])

    features = np.concatenate([part.features for part in parts])
    return Features(features, model=parts[-1].model, **{name: column(name) for name in COLUMNS})
