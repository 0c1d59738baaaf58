"""From a dataset's settings to its training images, queries and gallery."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from reid.data.draws import drawn_gallery
from reid.data.listing import read_listing
from reid.data.records import (
    DISTRACTOR,
    JUNK,
    DatasetConfig,
    Deployment,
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

# These were chosen by hand.
MAX_DRAWN_QUERIES = 5_000  # Where there is no query split. It bounds the time of an evaluation.
LEAST_IDENTITIES = 4  # With two images each, for any to be held out.
LEAST_TRACKS = 20  # With three images each, for any to be held out ...
LEAST_HELD_TRACKS = 5  # ... and then at least so many are.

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
    deployments: list[Deployment] = field(default_factory=list)
    draws: int = 0  # How many galleries are drawn, if any. `query` and `gallery` are the first.

    def counts(self) -> dict[str, dict[str, int]]:
        parts = {"train": self.train, "query": self.query, "gallery": self.gallery}
        return {
            name: {
                "images": len(records),
                "identities": len(_identities(records)),
                "cameras": len({record.camera for record in records} - {""}),
            }
            for name, records in parts.items()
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


def read_clips(config: DatasetConfig, earlier: Sequence[DatasetConfig]) -> Splits:
    """As `read_splits`, for grouping a tracker's clips. That scores no split, so none is told."""
    listing = read_listing(config, earlier)
    listing.tell()
    return divide(listing, config)


def divide(listing: Listing, config: DatasetConfig) -> Splits:
    """Choose what trains and what is scored: the test split, else identities, else tracks."""
    whole = _by_split(listing)
    parts = {name: _thin(part, config.every, config.offset) for name, part in whole.items()}
    splits = Splits(
        train=parts["train"],
        query=parts["query"],
        gallery=parts["gallery"] + parts["test"],
        copies=listing.copies,
        findings=listing.findings,
        tracking=listing.tracking,
        sightings=listing.sightings,
        deployments=listing.deployments,
    )
    if config.validation or not _identities(splits.gallery):
        validation = parts["validation"]
        if config.validation and not validation and config.every > 1:
            # The next offset's identities serve, so that the training images stay the same.
            validation = _thin(whole["train"], config.every, (config.offset + 1) % config.every)
        _score_on_validation(splits, validation, config.holdout, listing)
    if listing.draws and splits.basis == "test":
        _take_first_draw(splits, listing)
    if _identities(splits.gallery) and not _identities(splits.query):
        known = [record for record in splits.gallery if record.identity not in ("", DISTRACTOR)]
        splits.query = _drawn_queries(known)
    require(
        splits.query or not config.validation,
        "dataset.validation=true needs four training identities with two images each, and "
        "dataset.holdout above 0. Give identities, or leave the setting out.",
    )
    if not splits.query and config.tracks and not _identities(splits.train):
        _score_on_tracks(splits, config.track_holdout)
        if splits.query:
            listing.notes.append(TRACK_SCORES)
    if config.labelled < 1:
        splits.train = _partly_labelled(splits.train, config.labelled)
    if not splits.query:
        listing.notes.append("There are no identities to score on.")
    elif splits.basis != "tracks" and len({record.identity for record in splits.gallery}) == 1:
        listing.warn(
            "The gallery has only one identity, so every model scores 100.",
            "Score on more individuals, or lower dataset.every.",
        )
    _note_unused(parts, splits, listing)
    return splits


def _by_split(listing: Listing) -> dict[str, list[Record]]:
    """The records of each split, without junk. One that names no split trains."""
    parts: dict[str, list[Record]] = {
        name: [] for name in ("train", "query", "gallery", "test", "validation")
    }
    junk = 0
    for record in listing.records:
        if record.identity == JUNK:
            junk += 1
        else:
            parts[record.split or "train"].append(record)
    if junk:
        listing.notes.append(f"Left out {junk:,} junk images (identity -1).")
    return parts


def _score_on_validation(
    splits: Splits, validation: list[Record], holdout: float, listing: Listing
) -> None:
    """Make `validation` the gallery or, if it gives no score, identities taken from training."""
    splits.basis, splits.query, splits.gallery = "validation", [], validation
    if not _with_two_images(validation):
        if _identities(validation):
            listing.notes.append("No validation identity has two images, so they give no score.")
        splits.train, splits.held_out = _hold_out(splits.train, holdout)
        splits.gallery = splits.held_out
    if splits.gallery:
        _say_what_is_held_out(splits.train, splits.gallery, listing)


def _take_first_draw(splits: Splits, listing: Listing) -> None:
    """Divide the test images as the first draw does. Scoring joins them, and makes every draw."""
    test, splits.draws = splits.gallery, listing.draws
    identities = np.array([record.identity for record in test])
    drawn = drawn_gallery(identities, [record.source.path for record in test], draw=0)
    splits.gallery = [test[at] for at in np.flatnonzero(drawn)]
    splits.query = [test[at] for at in np.flatnonzero(~drawn)]
    listing.notes.append(
        f"Scores are the mean of {splits.draws} draws of one gallery image for each identity."
    )


def _drawn_queries(records: list[Record]) -> list[Record]:
    """Evenly spaced records, up to the limit."""
    return records[:: max(1, math.ceil(len(records) / MAX_DRAWN_QUERIES))]


def _partly_labelled(records: list[Record], share: float) -> list[Record]:
    """The records, of which only this share of the identities keep theirs."""
    names = _identities(records)
    count = round(share * len(names))
    kept = {names[at] for at in generator(0, "labelled").permutation(len(names))[:count]}
    return [r if r.identity in kept else r._replace(identity="") for r in records]


def _note_unused(parts: dict[str, list[Record]], splits: Splits, listing: Listing) -> None:
    """A split is used whole, and so stands at the start or at the end of one of the three lists."""
    ends = []
    for used in (splits.train, splits.query, splits.gallery):
        ends += used[:1] + used[-1:]
    for name, part in parts.items():
        if name != "train" and part and not any(end is part[0] or end is part[-1] for end in ends):
            listing.notes.append(f"The {len(part):,} images of the {name} split are not used.")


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
    """The images of every n-th identity or, if that gives none, every n-th image."""
    kept = set(_identities(records)[offset::every]) if every > 1 else set()
    if not kept:
        return records[offset::every]
    return [record for record in records if record.identity in kept]


def _hold_out(records: list[Record], share: float) -> tuple[list[Record], list[Record]]:
    """The records that still train, and those of the identities that are held out."""
    usable = _with_two_images(records)
    if len(usable) < LEAST_IDENTITIES or not share:
        return records, []
    count = min(max(2, round(share * len(usable))), len(usable) - 1)
    held = {usable[at] for at in generator(0, "holdout").permutation(len(usable))[:count]}
    kept = [record for record in records if record.identity not in held]
    return kept, [record for record in records if record.identity in held]


def _score_on_tracks(splits: Splits, share: float) -> None:
    """Hold out this share of the tracks: the first third of each must find its last third."""
    splits.basis, splits.query, splits.gallery, splits.held_out = "tracks", [], [], []
    tracks = defaultdict(list)
    for record in splits.train:
        if record.track:
            tracks[record.track_key].append(record)
    usable = sorted(track for track, images in tracks.items() if len(images) >= 3)
    if len(usable) < LEAST_TRACKS or not share:
        return
    count = max(LEAST_HELD_TRACKS, round(share * len(usable)))
    held = {usable[at] for at in generator(0, "holdout").permutation(len(usable))[:count]}
    for number, track in enumerate(sorted(held), 1):
        images = [record._replace(identity=str(number)) for record in tracks[track]]
        third = len(images) // 3
        splits.query += images[:third]
        splits.gallery += images[-third:]
        splits.held_out += tracks[track]
    splits.query = _drawn_queries(splits.query)
    splits.train = [record for record in splits.train if record.track_key not in held]
