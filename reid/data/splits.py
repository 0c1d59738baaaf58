"""From a dataset's settings to its training images, queries and gallery."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from reid.data.listing import read_listing
from reid.data.records import (
    DISTRACTOR,
    JUNK,
    DatasetConfig,
    Finding,
    Listing,
    Record,
    Sighting,
    Source,
    Tracking,
)
from reid.support.console import log
from reid.support.errors import require
from reid.support.seeds import generator

MAX_DRAWN_QUERIES = 5_000
LEAST_TRACKS = 20
TRACK_SCORES = (
    "Scores come from held-out tracks: the start of each must find its own end. That cannot show "
    "whether an individual is recognised in another camera or on another day."
)


@dataclass
class Splits:
    train: list[Record]
    query: list[Record]
    gallery: list[Record]
    copies: dict[Source, list[Source]]
    findings: list[Finding] = field(default_factory=list)
    tracking: Tracking = field(default_factory=Tracking)
    held_out: list[Record] = field(default_factory=list)  # Taken from training for a score.
    basis: str = "test"  # What is scored: the test split, validation identities, or tracks.
    sightings: dict[str, Sighting] = field(default_factory=dict)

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


def read_splits(config: DatasetConfig) -> Splits:
    """List a dataset, divide it, and tell the user what was found."""
    listing = read_listing(config)
    splits = divide(listing, config)
    listing.tell()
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
    train, held_out, basis = parts["train"], list[Record](), "test"
    query, gallery = parts["query"], parts["gallery"] + parts["test"]
    if config.validation or not _identities(gallery):
        query, gallery, basis = [], parts["validation"], "validation"
        if config.validation and not gallery and config.every > 1:
            gallery = _thin(whole, config.every, (config.offset + 1) % config.every)
        if _identities(gallery) and not _with_two_images(gallery):
            listing.notes.append("No validation identity has two images, so they give no score.")
        if not _with_two_images(gallery):
            train, gallery = _hold_out(train, config.holdout)
            held_out = gallery
        if gallery:
            _say_what_is_held_out(train, gallery, listing)
    if _identities(gallery) and not _identities(query):
        known = [record for record in gallery if record.identity not in ("", DISTRACTOR)]
        query = known[:: math.ceil(len(known) / MAX_DRAWN_QUERIES)]
    require(
        query or not config.validation,
        "dataset.validation=true needs four training identities with two images each, and "
        "dataset.holdout above 0. Give identities, or leave the setting out.",
    )
    if not query and config.tracks and not _identities(train):
        train, held_out, query, gallery = _hold_out_tracks(train, config.track_holdout)
        basis = "tracks"
        listing.notes += [TRACK_SCORES] * bool(query)
    if config.labelled < 1:
        names = _identities(train)
        count = round(config.labelled * len(names))
        kept = {names[at] for at in generator(0, "labelled").permutation(len(names))[:count]}
        train = [r if r.identity in kept else r._replace(identity="") for r in train]
    if not query:
        listing.notes.append("There are no identities to score on; the graph's health is reported.")
    firsts = {id(record) for part in (train, query, gallery) for record in part[:1] + part[-1:]}
    for name, part in parts.items():
        if name != "train" and part and not {id(part[0]), id(part[-1])} & firsts:
            listing.notes.append(f"The {len(part):,} images of the {name} split are not used.")
    return Splits(
        train,
        query,
        gallery,
        listing.copies,
        listing.findings,
        listing.tracking,
        held_out,
        basis,
        listing.sightings,
    )


def _say_what_is_held_out(train: list[Record], scored: list[Record], listing: Listing) -> None:
    names = set(_identities(scored))
    if shared := names & {record.identity for record in train}:
        listing.warn(
            f"{len(shared):,} of the {len(names):,} validation identities have the name of a "
            "training identity.",
            "If they are the same individuals, the scores will flatter; split by individual.",
        )
    else:
        listing.notes.append(f"Scores come from {len(names):,} held-out identities.")


def _with_two_images(records: list[Record]) -> list[str]:
    sizes = Counter(record.identity for record in records)
    return [identity for identity in _identities(records) if sizes[identity] > 1]


def _identities(records: list[Record]) -> list[str]:
    """Sorted so that numbers are in numerical order."""
    return sorted({r.identity for r in records} - {"", DISTRACTOR}, key=lambda i: (len(i), i))


def _thin(records: list[Record], every: int, offset: int) -> list[Record]:
    if every == 1 or not (kept := set(_identities(records)[offset::every])):
        return records[offset::every]
    return [record for record in records if record.identity in kept]


def _hold_out(records: list[Record], share: float) -> tuple[list[Record], list[Record]]:
    usable = _with_two_images(records)
    if len(usable) < 4 or not share:
        return records, []
    count = min(max(2, round(share * len(usable))), len(usable) - 1)
    held = {usable[at] for at in generator(0, "holdout").permutation(len(usable))[:count]}
    kept = [record for record in records if record.identity not in held]
    return kept, [record for record in records if record.identity in held]


def _hold_out_tracks(records: list[Record], share: float) -> tuple[list[Record], ...]:
    """What trains and what does not; then the first and the last third of each held-out track."""
    tracks = defaultdict(list)
    for record in records if share else ():
        if record.track:
            tracks[record.camera, record.track].append(record)
    usable = sorted(track for track, images in tracks.items() if len(images) >= 3)
    count = max(5, round(share * len(usable))) * (len(usable) >= LEAST_TRACKS)
    held = {usable[at] for at in generator(0, "holdout").permutation(len(usable))[:count]}
    query, gallery = list[Record](), list[Record]()
    for number, track in enumerate(sorted(held), 1):
        images = [record._replace(identity=str(number)) for record in tracks[track]]
        query += images[: len(images) // 3]
        gallery += images[-(len(images) // 3) :]
    kept = [record for record in records if (record.camera, record.track) not in held]
    left = [record for track in sorted(held) for record in tracks[track]]
    return kept, left, query[:: math.ceil(len(query) / MAX_DRAWN_QUERIES) or 1], gallery
