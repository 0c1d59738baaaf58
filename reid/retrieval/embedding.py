"""Features for retrieval, from stored images or streamed from files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from reid.data.augment import prepare
from reid.data.decode import decode
from reid.data.folder import read_folder
from reid.data.images import TestImages, account_for, labelled_images, unreadable_in
from reid.data.records import DatasetConfig, Record, Source
from reid.data.splits import read_splits
from reid.data.spreadsheet import read_spreadsheet
from reid.data.walk import IMAGE_SUFFIXES
from reid.model.encoder import Encoder, encode
from reid.model.files import weights_sha256
from reid.retrieval.features import Features
from reid.support.console import log, progress
from reid.support.devices import upload, whole_float32
from reid.support.errors import UserError, require, within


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
    with progress("Encoding", len(rows), "image") as advance:

        def load(part: np.ndarray) -> torch.Tensor:
            check()
            return prepare(images.store.read(part, device), encoder.size)

        def embed(batch: torch.Tensor) -> torch.Tensor:
            features = encoder.embed(batch)
            return F.normalize(features + encoder.embed(batch.flip(3))) if flip else features

        try:
            encoder.eval()
            table = encode(embed, load, rows, batch_size, advance=advance).cpu().numpy()
        finally:
            encoder.train(was_training)
    in_order = np.array_equal(rows, images.rows)
    return Features.of(images.records, table if in_order else table[places], None)


def list_images(
    path: Path, pattern: str | None = None, columns: dict[str, str] | None = None
) -> list[Record]:
    """The images of a folder or a spreadsheet, or a single one."""
    path = path.expanduser().absolute()
    require(path.exists(), f"{path} does not exist. Name a folder, a CSV file or an image.")
    if path.is_file() and path.suffix.lower() in IMAGE_SUFFIXES:
        return [Record(Source(str(path)))]
    listing = read_folder(path, pattern) if path.is_dir() else read_spreadsheet(path, columns)
    for note in listing.notes:
        log.info(note)
    return listing.records


@torch.no_grad()
@whole_float32()
def embed_files(
    encoder: Encoder,
    records: list[Record],
    batch_size: int = 64,
    max_unreadable: float = 0.0,
    out: Path | None = None,
) -> Features:
    """Stream files through the encoder, holding only the output and a few batches in memory."""
    within("batch_size", batch_size, 1)
    device = encoder.eval().device
    table = np.empty((len(records), encoder.dim), dtype=np.float32)
    problems: list[str] = []
    done = 0
    with progress("Encoding", len(records), "image") as advance:
        for chunk in decode(
            [record.source for record in records], encoder.size, max(64, batch_size)
        ):
            problems += chunk.problems
            readable = chunk.pixels[[not problem for problem in chunk.problems]]
            for start in range(0, len(readable), batch_size):
                batch = prepare(upload(readable[start : start + batch_size], device), encoder.size)
                table[done : done + len(batch)] = encoder.embed(batch).cpu().numpy()
                done += len(batch)
            advance(len(chunk.problems))
    outcomes = list(zip(records, problems, strict=True))
    account_for({r.source: why for r, why in outcomes if why}, len(records), max_unreadable, out)
    return Features.of([r for r, why in outcomes if not why], table[:done], weights_sha256(encoder))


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
