"""From a dataset's settings to its training images, queries and gallery."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from reid.data import public
from reid.data.demo import read_demo
from reid.data.folder import read_folder
from reid.data.mot import read_mot
from reid.data.records import DISTRACTOR, JUNK, DatasetConfig, Listing, Record, Source
from reid.data.spreadsheet import read_spreadsheet
from reid.support.console import log
from reid.support.errors import require
from reid.support.seeds import generator

MAX_DRAWN_QUERIES = 5_000


@dataclass
class Splits:
    train: list[Record]
    query: list[Record]
    gallery: list[Record]
    copies: dict[Source, list[Source]]

    def counts(self) -> dict[str, dict[str, int]]:
        return {
            name: {
                "images": len(records),
                "identities": len(_identities(records)),
                "cameras": len({record.camera for record in records} - {""}),
            }
            for name, records in {
                "train": self.train,
                "query": self.query,
                "gallery": self.gallery,
            }.items()
        }


def cache_folder(config: DatasetConfig) -> Path:
    return Path(config.cache).expanduser() if config.cache else platformdirs.user_cache_path("reid")


def read_listing(config: DatasetConfig) -> Listing:
    root = Path(config.root).expanduser().absolute()
    match config.name:
        case "demo":
            return read_demo(cache_folder(config))
        case "folder":
            return read_folder(root, config.pattern)
        case "csv":
            return read_spreadsheet(root, config.columns)
        case "mot":
            mot = Path(config.mot).expanduser() if config.mot else None
            return read_mot(root, mot, config.stride, config.min_score)
    layouts = {"market": public.market, "msmt": public.msmt, "veri": public.veri}
    return layouts[config.name](root, config.camstyle)


def read_splits(config: DatasetConfig) -> Splits:
    """List a dataset, divide it, and tell the user what was found."""
    listing = read_listing(config)
    splits = divide(listing, config)
    for note in listing.notes:
        log.info(note)
    for name, count in splits.counts().items():
        if count["images"]:
            log.info(f"{name}: " + ", ".join(f"{n:,} {what}" for what, n in count.items() if n))
    return splits


def divide(listing: Listing, config: DatasetConfig) -> Splits:
    parts: dict[str, list[Record]] = {
        name: [] for name in ("train", "query", "gallery", "test", "validation")
    }
    for record in listing.records:
        if record.identity != JUNK:
            parts[record.split or "train"].append(record)
    if junk := len(listing.records) - sum(map(len, parts.values())):
        listing.notes.append(f"Left out {junk:,} junk images (identity -1).")

    whole = parts["train"]
    parts = {name: _thin(part, config.every, config.offset) for name, part in parts.items()}
    train = parts["train"]
    query, gallery = parts["query"], parts["gallery"] + parts["test"]
    if config.validation or not _identities(gallery):
        query, gallery = [], parts["validation"]
        if config.validation and not gallery and config.every > 1:
            gallery = _thin(whole, config.every, (config.offset + 1) % config.every)
        if not _identities(gallery):
            train, gallery = _hold_out(train, config.holdout)
        if gallery:
            listing.notes.append(
                f"Scores come from {len(_identities(gallery)):,} held-out identities."
            )
    if _identities(gallery) and not _identities(query):
        known = [record for record in gallery if record.identity not in ("", DISTRACTOR)]
        query = known[:: math.ceil(len(known) / MAX_DRAWN_QUERIES)]
    require(
        query or not config.validation,
        "dataset.validation=true needs four training identities with two images each, and "
        "dataset.holdout above 0. Give identities, or leave the setting out.",
    )
    if not query:
        listing.notes.append("There are no identities to score on; the graph's health is reported.")
    return Splits(train, query, gallery, listing.copies)


def _identities(records: list[Record]) -> list[str]:
    """Sorted so that numbers are in numerical order."""
    return sorted({r.identity for r in records} - {"", DISTRACTOR}, key=lambda i: (len(i), i))


def _thin(records: list[Record], every: int, offset: int) -> list[Record]:
    if every == 1 or not (kept := set(_identities(records)[offset::every])):
        return records[offset::every]
    return [record for record in records if record.identity in kept]


def _hold_out(records: list[Record], share: float) -> tuple[list[Record], list[Record]]:
    sizes = Counter(record.identity for record in records)
    usable = [identity for identity in _identities(records) if sizes[identity] > 1]
    if len(usable) < 4 or not share:
        return records, []
    count = min(max(2, round(share * len(usable))), len(usable) - 1)
    held = {usable[at] for at in generator(0, "holdout").permutation(len(usable))[:count]}
    kept = [record for record in records if record.identity not in held]
    return kept, [record for record in records if record.identity in held]
