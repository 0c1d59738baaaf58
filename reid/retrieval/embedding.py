"""Features for retrieval, from stored images or streamed from files."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from reid.data.augment import prepare
from reid.data.decode import decode_by_file
from reid.data.folder import PatternAdvice
from reid.data.images import TestImages, account_for, labelled_images, unreadable_in
from reid.data.listing import cache_folder, format_of, read_listing
from reid.data.records import FORMATS, DatasetConfig, Listing, Record, Source
from reid.data.splits import Splits, read_splits
from reid.data.store import stamp_of
from reid.data.times import find_times
from reid.data.walk import IMAGE_SUFFIXES
from reid.model.encoder import Encoder, encode
from reid.model.files import DIVERGED, weights_sha256
from reid.model.folding import fastest_form
from reid.retrieval.features import Features
from reid.support.console import progress
from reid.support.devices import upload, whole_float32
from reid.support.errors import one_of, require, within

# The settings of a dataset from which nothing is thinned, held out or hidden.
_WHOLE_DATASET: dict[str, Any] = {
    "preset": "",
    "every": 1,
    "offset": 0,
    "validation": False,
    "holdout": 0,
    "max_unreadable": 0,
    "cameras": True,
    "tracks": True,
    "camstyle": False,
    "mot": None,
    "stride": 1,
    "min_score": None,
}
_MIN_DECODED_AT_ONCE = 64  # Images. Chosen by hand.


@whole_float32()
def embed_stored(
    encoder: Encoder,
    images: TestImages,
    batch_size: int,
    check: Callable[[], None] = lambda: None,
    flip: bool = False,
) -> Features:
    """The features of images that are in the image store. `check` is called before each batch.

    The model runs in float32 and with BatchNorm's running statistics, so that no feature depends
    on its batch. With `flip`, a feature is the mean of those of an image and its mirror image.
    """
    device, was_training = encoder.device, encoder.training
    # An image may be listed twice, as a query and in the gallery. It is encoded once.
    store_rows, inverse = np.unique(images.rows, return_inverse=True)
    model = fastest_form(encoder)

    def load(rows: np.ndarray) -> torch.Tensor:
        check()
        return prepare(images.store.read(rows, device), encoder.size)

    def embed(batch: torch.Tensor) -> torch.Tensor:
        features = model.embed(batch)
        return F.normalize(features + model.embed(batch.flip(3))) if flip else features

    with progress("Encoding", len(store_rows), "image") as advance:
        try:
            encoder.eval()
            table = encode(embed, load, store_rows, batch_size, advance=advance).cpu().numpy()
        finally:
            encoder.train(was_training)
    if not np.array_equal(store_rows, images.rows):
        table = table[inverse]
    _require_unit_rows(table)
    data = Features.of(images.records, table, model=None)
    if images.store.contents is None:
        return data
    return dataclasses.replace(data, contents=images.store.contents[images.rows])


def list_images(
    path: Path,
    pattern: str | None = None,
    columns: dict[str, str] | None = None,
    advise: bool = True,
    **reading: Any,
) -> list[Record]:
    """The images that a path names, in any format. `reading` has more of `dataset`'s settings.

    `advise` says whether to suggest a pattern for paths that give nothing.
    """
    path = path.expanduser().absolute()
    require(path.exists(), f"{path} does not exist. Name a folder, a list, a video or an image.")
    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        return list_files([str(path)])
    name = reading.pop("format", None)
    if not name:
        name = "mot" if reading.get("mot") else format_of(path)
    one_of("format", name, *FORMATS)
    given = {"name": name, "root": str(path), "pattern": pattern, "columns": columns or {}}
    settings: dict[str, Any] = {"cache": str(cache_folder()), **_WHOLE_DATASET, **reading, **given}
    listing = read_listing(DatasetConfig(**settings))
    if not advise:
        listing.notes = [note for note in listing.notes if not isinstance(note, PatternAdvice)]
    listing.tell()
    return listing.records


def list_files(paths: list[str]) -> list[Record]:
    """Records for single images, with the times that their names or their EXIF tags give."""
    listing = Listing([Record(Source(path)) for path in paths])
    if paths:
        find_times(listing, Path(paths[0]).absolute(), cache_folder())
    return listing.records


@torch.no_grad()
@whole_float32()
def embed_files(
    encoder: Encoder,
    records: list[Record],
    batch_size: int = 64,
    max_unreadable: float = 0.0,
    out: Path | None = None,
    watch: Callable[[np.ndarray, torch.Tensor], None] = lambda rows, pixels: None,
) -> Features:
    """Stream files through the encoder, holding only the output and a few batches in memory.

    Unreadable images are left out, up to the share `max_unreadable`, and listed in the folder
    `out`. `watch` is called with each batch's indices into `records`, and its uint8 pixels.
    """
    within("batch_size", batch_size, 1)
    encoder.eval()
    sources = [record.source for record in records]
    table = np.empty((len(records), encoder.dim), dtype=np.float32)
    stamps = np.array([stamp_of(source.path) for source in sources], np.int64)
    contents = np.zeros_like(stamps)
    problems: dict[int, str] = {}  # row → why it is unreadable
    chunk_size = max(_MIN_DECODED_AT_ONCE, batch_size)
    with progress("Encoding", len(records), "image") as advance:
        for rows, chunk in decode_by_file(sources, encoder.size, chunk_size):
            contents[rows] = chunk.contents
            problems |= {row: why for row, why in zip(rows, chunk.problems, strict=True) if why}
            readable = np.flatnonzero([not problem for problem in chunk.problems])
            for start in range(0, len(readable), batch_size):
                batch = readable[start : start + batch_size]
                pixels = upload(chunk.pixels[batch], encoder.device)
                watch(rows[batch], pixels)
                features = encoder.embed(prepare(pixels, encoder.size)).cpu().numpy()
                _require_unit_rows(features)
                table[rows[batch]] = features
            advance(len(rows))

    unreadable = {sources[row]: why for row, why in sorted(problems.items())}
    account_for(unreadable, len(records), max_unreadable, out)
    kept = np.setdiff1d(np.arange(len(records)), list(problems))
    if problems:
        table = table[kept]
    data = Features.of([records[row] for row in kept], table, weights_sha256(encoder))
    return dataclasses.replace(data, contents=contents[kept], stamps=stamps[kept])


def _require_unit_rows(features: np.ndarray) -> None:
    """The encoder normalises its output, so any other length means overflow or NaN."""
    require(np.allclose(np.linalg.norm(features, axis=1), 1, atol=0.01), f"The model {DIVERGED}")


def read_test_split(config: DatasetConfig) -> Splits:
    """A dataset's splits, which must have something to score."""
    splits = read_splits(config)
    require(
        splits.query,
        f"{config.root} has no identities to score on. Name a dataset that has some with "
        "+dataset=…, or see what was learned with `python -m reid.cluster`.",
    )
    return splits


def embed_test_split(
    encoder: Encoder,
    splits: Splits,
    config: DatasetConfig,
    batch_size: int,
    out: Path,
    flip: bool = False,
) -> Features:
    """The features of the images that a dataset is scored on, from `read_test_split`'s splits."""
    images = labelled_images(splits, encoder.size, config)
    assert images is not None
    account_for(unreadable_in(images.store), len(images.store.sources), config.max_unreadable, out)
    return embed_stored(encoder, images, batch_size, flip=flip)
