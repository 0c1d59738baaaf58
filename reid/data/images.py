"""The images that training sees, and the labelled ones that only evaluation sees."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reid.data.decode import Size, natural_size
from reid.data.listing import cache_folder
from reid.data.records import DatasetConfig, Record, Source, codes, times_of, track_codes
from reid.data.sides import side_codes
from reid.data.splits import Splits
from reid.data.store import ImageStore, open_store
from reid.support.console import log
from reid.support.errors import require
from reid.support.sheets import write_csv


@dataclass(frozen=True)
class TrainingImages:
    """Pixels, cameras, tracks, times and sides. There are no identities for training to reach."""

    store: ImageStore
    versions: np.ndarray  # (N, most versions) store rows: the image, its CamStyle copies, then −1
    cameras: np.ndarray  # (N,)
    tracks: np.ndarray  # (N,), −1 where unknown
    times: np.ndarray  # (N,) float64, in a unit that all cameras share; NaN where unknown
    sides: np.ndarray | None = None  # (N,), −1 where unknown; None without two sides

    def __len__(self) -> int:
        return len(self.versions)

    @property
    def rows(self) -> np.ndarray:
        return self.versions[:, 0]

    @property
    def sources(self) -> list[Source]:
        return [self.store.sources[row] for row in self.rows]

    def only(self, images: np.ndarray) -> "TrainingImages":
        """Those with these numbers, in that order."""
        return TrainingImages(
            self.store,
            self.versions[images],
            self.cameras[images],
            self.tracks[images],
            self.times[images],
            None if self.sides is None else self.sides[images],
        )

    def pick_rows(self, images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A store row for each image: the original or one of its copies, equally likely."""
        versions = self.versions[images]
        return versions[np.arange(len(images)), rng.integers((versions >= 0).sum(1))]

    def fingerprint(self) -> dict[str, object]:
        """What must not change during a run. Names and dates of files are not part of it."""
        pixels = np.where(self.versions >= 0, self.store.digests[self.versions], 0)
        parts = {"pixels": pixels, "cameras": self.cameras, "tracks": self.tracks}
        hashes = {
            key: hashlib.sha256(part.tobytes()).hexdigest()[:12] for key, part in parts.items()
        }
        return {"images": len(self), **hashes}


@dataclass(frozen=True)
class TestImages:
    __test__ = False  # Despite the name, pytest has nothing to collect here.

    store: ImageStore
    records: list[Record]  # The queries, then the gallery; `split` says which.
    rows: np.ndarray  # The store row of each record. An image in both is stored once.
    draws: int = 0  # How many galleries the protocol draws from them; 0 keeps to `split`.


def training_images(splits: Splits, size: Size, config: DatasetConfig) -> TrainingImages:
    require(
        splits.train,
        f"{config.root} has no training images. Check the splits, "
        "dataset.every and dataset.holdout.",
    )
    originals = [record.source for record in splits.train]
    copies = [splits.copies.get(source, []) for source in originals]
    sources = originals + [copy for group in copies for copy in group]
    store = open_store(sources, natural_size(originals, size), cache_folder(config))

    # Names often sort by identity, so the images are ordered by a hash of their pixels instead.
    order = np.argsort(store.digests[: len(originals)], kind="stable")
    order = order[~np.isin(order, list(store.problems))]
    records = [config.visible(splits.train[image]) for image in order]
    cameras = codes([record.camera for record in records])
    versions = _versions(copies, store)[order]
    sides = side_codes(record.side for record in records)
    return TrainingImages(store, versions, cameras, track_codes(records), times_of(records), sides)


def sides_fingerprint(*sets: TrainingImages) -> str:
    """A hash of these sets' sides, which must not change during a run either."""
    if all(images.sides is None for images in sets):
        return "none"
    parts = [np.full(len(images), -1) if images.sides is None else images.sides for images in sets]
    return hashlib.sha256(np.concatenate(parts).tobytes()).hexdigest()[:12]


def _versions(copies: list[list[Source]], store: ImageStore) -> np.ndarray:
    """(images, most versions): the store rows of each image and its readable copies, then −1.

    The store holds all the originals, and then each image's copies in turn.
    """
    versions = np.full((len(copies), 1 + max(map(len, copies))), -1)
    versions[:, 0] = np.arange(len(copies))
    start = len(copies)
    for image, group in enumerate(copies):
        if group:
            rows = [row for row in range(start, start + len(group)) if row not in store.problems]
            versions[image, 1 : 1 + len(rows)] = rows
            start += len(group)
    return versions


def labelled_images(splits: Splits, size: Size, config: DatasetConfig) -> TestImages | None:
    if not splits.query:
        return None
    records = [record._replace(split="query") for record in splits.query]
    records += [record._replace(split="gallery") for record in splits.gallery]
    row_of = {source: row for row, source in enumerate(dict.fromkeys(r.source for r in records))}
    # At the full input size, so that these pixels are exactly the ones that `embed` would see.
    store = open_store(list(row_of), size, cache_folder(config))
    records = [record for record in records if row_of[record.source] not in store.problems]
    rows = np.array([row_of[record.source] for record in records], np.int64)
    return TestImages(store, records, rows, splits.draws)


def unreadable_in(*stores: ImageStore) -> dict[Source, str]:
    return {store.sources[row]: why for store in stores for row, why in store.problems.items()}


def list_unreadable(unreadable: Mapping[Source, str], out: Path) -> Path:
    rows = ((str(source), why) for source, why in unreadable.items())
    write_csv(out / "unreadable.csv", ["path", "problem"], rows)
    return out / "unreadable.csv"


def account_for(
    unreadable: Mapping[Source, str], total: int, limit: float, out: Path | None
) -> None:
    """List the skipped files, and stop if they are more than the share `limit` of all."""
    if not unreadable:
        return
    source, why = next(iter(unreadable.items()))
    message = f"{len(unreadable):,} of {total:,} images are unreadable, such as {source} ({why})."
    if out:
        message += f" {list_unreadable(unreadable, out)} lists them."
    require(
        len(unreadable) <= limit * total,
        f"{message} That is more than dataset.max_unreadable={limit:g} allows. "
        "Restore the files, or raise that share.",
    )
    log.warning(f"{message} They are skipped.")
