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
from reid.data.images import TestImages, account_for, labelled_images, unreadable_in
from reid.data.listing import format_of, read_listing
from reid.data.records import FORMATS, DatasetConfig, Record, Source
from reid.data.splits import read_splits
from reid.data.walk import IMAGE_SUFFIXES
from reid.model.encoder import Encoder, encode
from reid.model.files import DIVERGED, weights_sha256
from reid.model.folding import fastest_form
from reid.retrieval.features import Features
from reid.retrieval.gallery import stamp_of
from reid.support.console import progress
from reid.support.devices import upload, whole_float32
from reid.support.errors import UserError, one_of, require, within

# The settings of a dataset from which nothing is thinned, held out or hidden.
_WHOLE: dict[str, Any] = {
    "preset": "",
    "cache": None,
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


@whole_float32()
def embed_stored(
    encoder: Encoder,
    images: TestImages,
    batch_size: int,
    check: Callable[[], None] = lambda: None,
    flip: bool = False,
) -> Features:
    """In float32 and with BatchNorm's running statistics, so that a feature stands on its own.

    With `flip`, it is the mean of an image's and its mirror image's.
    """
    device, was_training = encoder.device, encoder.training
    rows, places = np.unique(images.rows, return_inverse=True)
    model = fastest_form(encoder)
    with progress("Encoding", len(rows), "image") as advance:

        def load(part: np.ndarray) -> torch.Tensor:
            check()
            return prepare(images.store.read(part, device), encoder.size)

        def embed(batch: torch.Tensor) -> torch.Tensor:
            features = model.embed(batch)
            return F.normalize(features + model.embed(batch.flip(3))) if flip else features

        try:
            encoder.eval()
            table = encode(embed, load, rows, batch_size, advance=advance).cpu().numpy()
        finally:
            encoder.train(was_training)
    in_order = np.array_equal(rows, images.rows)
    found = Features.of(images.records, _sound(table if in_order else table[places]), None)
    contents = images.store.contents
    return dataclasses.replace(found, contents=None if contents is None else contents[images.rows])


def list_images(
    path: Path, pattern: str | None = None, columns: dict[str, str] | None = None, **reading: Any
) -> list[Record]:
    """The images that a path names, in any format. `reading` has more of `dataset`'s settings."""
    path = path.expanduser().absolute()
    require(path.exists(), f"{path} does not exist. Name a folder, a list, a video or an image.")
    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        return [Record(Source(str(path)))]
    name = reading.pop("format", None) or ("mot" if reading.get("mot") else format_of(path))
    one_of("format", name, *FORMATS)
    given: dict[str, Any] = {
        "name": name,
        "root": str(path),
        "pattern": pattern,
        "columns": columns or {},
    }
    listing = read_listing(DatasetConfig(**(_WHOLE | reading | given)))
    listing.tell()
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

    `watch` sees each batch's places in `records`, and its pixels.
    """
    within("batch_size", batch_size, 1)
    device, sources = encoder.eval().device, [record.source for record in records]
    table = np.empty((len(records), encoder.dim), dtype=np.float32)
    stamps = np.array([stamp_of(source.path) for source in sources], np.int64)
    contents, problems = np.zeros_like(stamps), dict[int, str]()
    with progress("Encoding", len(records), "image") as advance:
        for rows, chunk in decode_by_file(sources, encoder.size, max(64, batch_size)):
            contents[rows] = chunk.contents
            problems |= {row: why for row, why in zip(rows, chunk.problems, strict=True) if why}
            readable = np.flatnonzero([not problem for problem in chunk.problems])
            for start in range(0, len(readable), batch_size):
                part = readable[start : start + batch_size]
                watch(rows[part], pixels := upload(chunk.pixels[part], device))
                batch = prepare(pixels, encoder.size)
                table[rows[part]] = _sound(encoder.embed(batch).cpu().numpy())
            advance(len(rows))
    unreadable = {sources[row]: why for row, why in sorted(problems.items())}
    account_for(unreadable, len(records), max_unreadable, out)
    kept = np.setdiff1d(np.arange(len(records)), list(problems))
    table = table[kept] if problems else table
    found = Features.of([records[row] for row in kept], table, weights_sha256(encoder))
    return dataclasses.replace(found, contents=contents[kept], stamps=stamps[kept])


def _sound(features: np.ndarray) -> np.ndarray:
    require(np.allclose(np.linalg.norm(features, axis=1), 1, atol=0.01), f"The model {DIVERGED}")
    return features


def embed_test_split(
    encoder: Encoder, config: DatasetConfig, batch_size: int, out: Path, flip: bool = False
) -> Features:
    images = labelled_images(read_splits(config), encoder.size, config)
    if images is None:
        raise UserError(
            f"{config.root} has no identities to score on. Name a dataset that has some with "
            "+dataset=…, or see what was learned with `python -m reid.cluster`."
        )
    account_for(unreadable_in(images.store), len(images.store.sources), config.max_unreadable, out)
    return embed_stored(encoder, images, batch_size, flip=flip)
