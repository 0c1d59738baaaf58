"""A gallery's index: a feature file that knows its model and its images, and can be added to."""

import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from reid.data.records import Record, Source
from reid.data.store import stamp_of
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

_LABELS = ("identities", "cameras", "tracks", "sides", "split")
# Two features of one image are at least this similar, despite rounding. Chosen by hand.
SAME_IMAGE_SIMILARITY = 1 - 1e-5


def check_model(features: Features, origin: Path, model: str, dim: int) -> None:
    """Refuse another model's features, which cannot be compared with ours even at one length."""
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


def same_image(first: Features, a: int, second: Features, b: int) -> bool:
    """Whether row `a` of `first` and row `b` of `second` are one image.

    They are if two paths lead to one file, or if the file has moved. A copy is another image.
    """
    assert first.paths is not None and second.paths is not None
    one = Source.parse(str(first.paths[a]))
    other = Source.parse(str(second.paths[b]))
    if one == other:
        return True
    if one._replace(path=other.path) != other:  # Their boxes or frames differ.
        return False
    one_exists, other_exists = os.path.exists(one.path), os.path.exists(other.path)
    if one_exists and other_exists:
        return os.path.samefile(one.path, other.path)
    if _content_of(first, a) and _content_of(second, b):
        return _content_of(first, a) == _content_of(second, b)
    if not one_exists and not other_exists:
        return False
    # The files of early releases record no contents, so a move shows only in feature and name.
    same_feature = bool(first.features[a] @ second.features[b] > SAME_IMAGE_SIMILARITY)
    return same_feature and Path(one.path).name == Path(other.path).name


def features_for_records(
    index: Features, records: list[Record], embed: Callable[[list[Record]], Features]
) -> Features:
    """The features of these records, with the records' labels.

    They come from `index` where they can. Only new and changed images are given to `embed`.
    """
    rows = _up_to_date_rows(index, records)
    kept = [record for record, row in zip(records, rows, strict=True) if row >= 0]
    missing = [record for record, row in zip(records, rows, strict=True) if row < 0]
    parts = [index.take(rows[rows >= 0])]
    if missing:
        embedded = embed(missing)
        parts.append(embedded)
        readable = set(_paths_of(embedded))
        kept += [record for record in missing if str(record.source) in readable]
    joined = _concatenated(parts)
    labelled = Features.of(kept, joined.features, joined.model)
    return dataclasses.replace(labelled, contents=joined.contents, stamps=joined.stamps)


def add_to_index(path: Path, new: Features) -> Features:
    """Merge rows into the saved index. Writers take turns, and each reads what the last wrote."""
    if path.exists():
        index = load_features(path)
        if _adds_nothing(index, new):  # No lock is taken, so the folder may be read-only.
            return index
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        _remove_partial_files(path)
        index = _merged(_load_for_adding(path, new.model), new) if path.exists() else new
        index.save(path)
        return index


def _remove_partial_files(path: Path) -> None:
    """Remove what a writer of `path` left behind when it was killed."""
    for file in path.parent.iterdir():
        if file.name.startswith(f".{path.name}.") and file.suffix == ".partial":
            file.unlink()


def _load_for_adding(path: Path, model: str | None) -> Features:
    """The saved index, unless it is another model's, or saving it again would lose arrays."""
    arrays = load_arrays(path)
    index = features_from(path, arrays)
    require(
        index.model in (None, model),
        f"{path} holds features of another model than the run's. Name another index.",
    )
    foreign = set(arrays) - set(KNOWN_ARRAYS)
    require(
        not foreign,
        f"{path} also holds {', '.join(sorted(foreign))}, which new rows would lack. "
        f"Give it as gallery={path}, with another index=FILE.",
    )
    return index


def _merged(old: Features, new: Features) -> Features:
    """The old images in their order, then the new ones.

    An image in both sets gets its new row, with any column of labels that only the old set has.
    """
    old_row_of = matching_rows(old, new)
    if new.tracks is not None and old.tracks is not None:
        # Each set numbers its tracks from 0, so move the new numbers past the old ones.
        old_tracks, new_tracks = old.coded("tracks"), new.coded("tracks")
        new_tracks = np.where(new_tracks < 0, -1, new_tracks + old_tracks.max() + 1)
        old = dataclasses.replace(old, tracks=old_tracks)
        new = dataclasses.replace(new, tracks=new_tracks)

    both = _concatenated([old, new])
    # These three hold rows of `both`.
    replaced = old_row_of[old_row_of >= 0]
    replacements = len(old) + np.flatnonzero(old_row_of >= 0)
    added = len(old) + np.flatnonzero(old_row_of < 0)
    for name in (*_LABELS, "times"):
        column = getattr(both, name)
        if column is not None and getattr(new, name) is None:
            column[replacements] = column[replaced]
    if new.identities is None and both.named_by_folder is not None:  # It goes with the names.
        both.named_by_folder[replacements] = both.named_by_folder[replaced]
    rows = np.arange(len(old))
    rows[replaced] = replacements
    return both.take(np.concatenate([rows, added]))


def matching_rows(old: Features, new: Features) -> np.ndarray:
    """For each new row, the old row of the same image, or −1. No old row is given twice."""
    new_paths = true_names(_paths_of(new))
    unmatched = {path: row for row, path in enumerate(true_names(_paths_of(old)))}
    old_row_of = np.array([unmatched.pop(path, -1) for path in new_paths], np.int64)
    if (old_row_of >= 0).all():
        return old_row_of

    # The other images may have moved. Find them by content, or by file name where that is unknown.
    candidates: dict[int | str, list[int]] = defaultdict(list)
    for path, row in unmatched.items():
        candidates[_content_of(old, row) or os.path.basename(path)].append(row)

    def claim_moved(new_row: int) -> int:
        for key in (_content_of(new, new_row), os.path.basename(new_paths[new_row])):
            for old_row in candidates.get(key, []):
                if same_image(old, old_row, new, new_row):
                    candidates[key].remove(old_row)
                    return old_row
        return -1

    for new_row in np.flatnonzero(old_row_of < 0).tolist():
        old_row_of[new_row] = claim_moved(new_row)
    return old_row_of


def _up_to_date_rows(index: Features, records: list[Record]) -> np.ndarray:
    """Each record's row in the index, or −1 if it has none or its file has changed since."""
    if index.stamps is None:
        return np.full(len(records), -1)
    row_of = {path: row for row, path in enumerate(true_names(_paths_of(index)))}
    paths = true_names([str(record.source) for record in records])
    rows = np.array([row_of.get(path, -1) for path in paths])
    stamps = np.array([stamp_of(record.source.path) for record in records], np.int64)
    unchanged, missing = stamps == index.stamps[rows], stamps == 0
    return np.where(unchanged | missing, rows, -1)


def _adds_nothing(index: Features, new: Features) -> bool:
    """Whether merging `new` would leave the index as it is, but for the numbers of its tracks."""
    merged = _merged(index, new)
    for name in ("features", *COLUMNS):
        ours, theirs = getattr(merged, name), getattr(index, name)
        has_nan = name == "times" and ours is not None and theirs is not None
        if name != "tracks" and not np.array_equal(ours, theirs, equal_nan=has_nan):
            return False
    # The tracks are the same if the old and the new numbers pair off one to one.
    before, after = index.coded("tracks").tolist(), merged.coded("tracks").tolist()
    pairs = set(zip(before, after, strict=True))
    return len(pairs) == len(set(before)) == len(set(after))


def _concatenated(parts: list[Features]) -> Features:
    features = np.concatenate([part.features for part in parts])
    columns = {name: _concatenated_column(parts, name) for name in COLUMNS}
    return Features(features, model=parts[-1].model, **columns)


def _concatenated_column(parts: list[Features], name: str) -> np.ndarray | None:
    """A part that lacks the column is filled with "unknown". If any part has text, all is text."""
    columns = [getattr(part, name) for part in parts]
    if all(column is None for column in columns):
        return None
    is_text = any(column is not None and column.dtype.kind == "U" for column in columns)
    unknown_number = -1 if name in _LABELS else np.nan if name == "times" else 0
    unknown = "" if is_text else unknown_number
    filled = [
        np.full(len(part), unknown) if column is None else column
        for part, column in zip(parts, columns, strict=True)
    ]
    return np.concatenate([column.astype(str) if is_text else column for column in filled])


def _paths_of(data: Features) -> list[str]:
    return np.asarray(data.paths).tolist()


def _content_of(data: Features, row: int) -> int:
    """The hash of a row's image, or 0 if it is unknown."""
    return 0 if data.contents is None else data.contents[row].item()
