"""Feature files: an .npz of `features`, with what is known of each row."""

import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from reid.data.records import DISTRACTOR, JUNK, SPLITS, Record, codes, times_of, track_codes
from reid.support.errors import UserError, require
from reid.support.files import atomic
from reid.support.formats import FEATURES

COLUMNS = (
    "paths",
    "identities",
    "cameras",
    "tracks",
    "sides",
    "split",
    "contents",
    "stamps",
    "times",
    "named_by_folder",
)
KNOWN_ARRAYS = ("features", *COLUMNS, "model", "format_version")  # Other tools may add more.


@dataclass(frozen=True)
class Features:
    """N features, and columns of shape (N,) that say what is known of each image.

    Identities, cameras, tracks and sides are numbers or text. −1 and "" mean junk or unknown.
    """

    features: np.ndarray  # (N, d) float32 unit rows
    paths: np.ndarray | None = None
    identities: np.ndarray | None = None
    cameras: np.ndarray | None = None
    tracks: np.ndarray | None = None
    split: np.ndarray | None = None
    model: str | None = None  # The weights_sha256 of the model that gave them.
    contents: np.ndarray | None = None  # A hash of each image, which outlives a move; 0 if unknown.
    stamps: np.ndarray | None = None  # A hash of each file's size and dates when it was read.
    times: np.ndarray | None = None  # float64, in a unit that all cameras share; NaN if unknown.
    sides: np.ndarray | None = None  # Which side of its individual each image shows.
    named_by_folder: np.ndarray | None = None  # 1 where a search took the folder as the identity.

    def __len__(self) -> int:
        return len(self.features)

    @classmethod
    def of(cls, records: list[Record], features: np.ndarray, model: str | None) -> "Features":
        """Features with the columns that their records give. One that is empty is left out."""
        special = {JUNK: "-1", DISTRACTOR: "0"}  # As Market-1501 writes them.
        identities = [special.get(record.identity, record.identity) for record in records]
        cameras = [record.camera for record in records]
        has_tracks = any(record.track for record in records)
        return cls(
            features,
            paths=np.array([str(record.source) for record in records], dtype=str),
            identities=_integers_if_possible(_text_column(identities)),
            cameras=_integers_if_possible(_text_column(cameras)),
            tracks=track_codes(records) if has_tracks else None,
            split=_text_column([record.split for record in records]),
            model=model,
            times=_if_any_known(times_of(records)),
            sides=_text_column([record.side for record in records]),
        )

    def take(self, rows: np.ndarray) -> "Features":
        """The rows that some indices or a mask select."""
        columns = {name: getattr(self, name) for name in COLUMNS}
        taken = {name: column[rows] for name, column in columns.items() if column is not None}
        return Features(self.features[rows], model=self.model, **taken)

    def coded(self, name: str) -> np.ndarray:
        """A column as numbers from 0, with −1 where it is unknown."""
        column = getattr(self, name)
        coded = np.full(len(self), -1)
        if column is None:
            return coded
        if column.dtype.kind == "U":
            known = ~np.isin(column, ["", "-1"])
        else:
            known = np.isfinite(column) & (column != -1)
        coded[known] = codes(column[known].tolist())
        return coded

    def names(self) -> np.ndarray:
        """The identities as text, with "" where there is none."""
        return np.where(self.coded("identities") >= 0, np.asarray(self.identities).astype(str), "")

    def save(self, path: Path) -> None:
        save_arrays(path, {name: value for name, value in vars(self).items() if value is not None})


def save_arrays(path: Path, arrays: dict[str, Any]) -> None:
    with atomic(path) as scratch, scratch.open("wb") as file:
        np.savez(file, format_version=FEATURES.version, **arrays)


def as_features(origin: object, features: object, **columns: object) -> Features:
    """Check arrays from outside, and normalise the rows in place. Broken rows become NaN.

    `origin` says in an error message where the arrays came from.
    """
    rows = _unit_rows(origin, features)
    checked: dict[str, Any] = {
        name: _checked_column(origin, name, values, len(rows))
        for name, values in columns.items()
        if values is not None
    }
    if "split" in checked:
        checked["split"] = _standard_splits(origin, checked["split"])
    if "times" in checked:
        checked["times"] = _checked_times(origin, checked["times"])
    if "sides" in checked:
        checked["sides"] = _sides_as_text(checked["sides"])
    return Features(rows, **checked)


def load_features(path: Path) -> Features:
    return features_from(path, load_arrays(path))


def load_arrays(path: Path) -> dict[str, Any]:
    """A feature file's arrays by name, migrated to the current version of the format.

    Another tool's array of Python objects is never unpickled, and has the value None.
    """
    require(path.is_file(), f"{path} is not a file. Name an .npz, such as reid.embed writes.")
    require(
        zipfile.is_zipfile(path), f"{path} is not a whole .npz file. Write it with numpy.savez."
    )
    try:
        with np.load(path, allow_pickle=False) as file:
            arrays = {name: _read_array(file, name) for name in file}
    except (ValueError, OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"Cannot read {path}: {error}. It is damaged, or holds Python objects, which reid "
            "never unpickles. Write it again, with text as numpy.array(values, dtype=str)."
        ) from error
    version = arrays.get("format_version", 1)  # Other tools write none.
    FEATURES.upgrade(path, version, arrays)
    return arrays


def features_from(path: Path, arrays: dict[str, Any]) -> Features:
    """Check the arrays that `load_arrays` read from `path`, and make `Features` of them."""
    require(
        "features" in arrays,
        f"{path} holds {', '.join(arrays) or 'nothing'}. Save the N×d array as `features`.",
    )
    loaded = as_features(path, arrays["features"], **{name: arrays.get(name) for name in COLUMNS})
    return replace(loaded, model=str(arrays["model"]) if "model" in arrays else None)


def _read_array(file: Mapping[str, np.ndarray], name: str) -> np.ndarray | None:
    try:
        return file[name]
    except ValueError:
        if name in KNOWN_ARRAYS:
            raise
        return None


def _unit_rows(origin: object, features: object) -> np.ndarray:
    rows = np.asarray(features)
    require(
        rows.ndim == 2 and rows.size and rows.dtype.kind in "fiu",
        f"{origin}: `features` has shape {rows.shape} and type {rows.dtype}. "
        "It must hold numbers, one row for each image.",
    )
    with np.errstate(all="ignore"):
        rows = np.ascontiguousarray(rows, dtype=np.float32)
        lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]
        if not np.allclose(lengths, 1, atol=1e-6):
            rows /= lengths
    return rows


def _checked_column(origin: object, name: str, values: object, length: int) -> np.ndarray:
    column = np.asarray(values)
    if name == "times" and column.dtype.kind == "M":  # NumPy's dates.
        column = (column - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    require(
        column.size == length and column.dtype.kind in "fiuUS",
        f"{origin}: `{name}` has shape {column.shape} and type {column.dtype}. "
        f"It must hold one number or text for each of the {length} rows of `features`.",
    )
    if column.dtype.kind == "S":  # Bytes.
        column = np.char.decode(column, "utf-8", "replace")
    return column.ravel()


def _checked_times(origin: object, times: np.ndarray) -> np.ndarray | None:
    require(
        times.dtype.kind in "fiu" and not np.isinf(times).any(),
        f"{origin}: `times` holds text or an infinity. Give seconds, or another unit that all "
        "cameras share, with NaN where the time is unknown.",
    )
    return _if_any_known(times.astype(np.float64))


def _sides_as_text(sides: np.ndarray) -> np.ndarray:
    """So that one file's 1.0 is another's 1 or "1"."""
    if sides.dtype.kind == "U":
        return sides
    return np.where(np.isfinite(sides) & (sides != -1), np.char.mod("%g", sides), "")


def _if_any_known(times: np.ndarray) -> np.ndarray | None:
    return None if np.isnan(times).all() else times


def _standard_splits(origin: object, split: np.ndarray) -> np.ndarray:
    """Turn other names for splits, such as "PROBE", into ours."""
    names, inverse = np.unique(split.astype(str), return_inverse=True)
    for name in names:
        require(
            not name or name.lower() in SPLITS,
            f"{origin}: the split {str(name)!r} is not known. Use train, query or gallery.",
        )
    return np.array([SPLITS.get(name.lower(), "") for name in names])[inverse]


def _text_column(values: list[str]) -> np.ndarray | None:
    return np.array(values, dtype=str) if any(values) else None


def _integers_if_possible(column: np.ndarray | None) -> np.ndarray | None:
    """Other tools expect integers, so text becomes those if nothing is lost. "007" stays text."""
    if column is None:
        return None
    try:
        numbers = column.astype(np.int64)
    except (ValueError, OverflowError):
        return column
    return numbers if (numbers.astype(str) == column).all() else column
