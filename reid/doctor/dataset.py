"""Whether a dataset is sound: its counts, its unreadable and duplicate files, and its queries."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reid.data.cloud import CURE
from reid.data.decode import Size
from reid.data.images import (
    TestImages,
    TrainingImages,
    labelled_images,
    list_unreadable,
    training_images,
    unreadable_in,
)
from reid.data.records import FORMATS, DatasetConfig, Finding, Source, Tracking
from reid.data.splits import read_splits
from reid.data.store import ImageStore
from reid.data.walk import files_in_cloud, tree_at
from reid.retrieval.features import Features
from reid.retrieval.metrics import AnswerKey
from reid.support.devices import CPU
from reid.support.errors import UserError
from reid.support.files import atomic
from reid.support.sheets import write_csv

SHEET_ROWS, SHEET_COLUMNS = 4, 16
# By dataset and variant, the images that train, the queries and the gallery.
OFFICIAL_COUNTS: dict[tuple[str, str | None], tuple[int, int, int]] = {
    ("market", None): (12_936, 3_368, 15_913),  # Without the gallery's 3,819 junk images.
    ("msmt", None): (32_621, 11_659, 82_161),
    ("cuhk03", "detected"): (7_365, 1_400, 5_332),
    ("cuhk03", "labeled"): (7_368, 1_400, 5_328),
    ("personx", None): (9_840, 5_136, 30_816),
    ("veri", None): (37_778, 1_678, 11_579),
    ("vehicleid", "800"): (113_346, 5_693, 800),
    ("vehicleid", "1600"): (113_346, 11_777, 1_600),
    ("vehicleid", "2400"): (113_346, 17_377, 2_400),
    ("veri_wild", "3000"): (277_797, 3_000, 38_861),
    ("veri_wild", "5000"): (277_797, 5_000, 64_389),
    ("veri_wild", "10000"): (277_797, 10_000, 128_517),
}


def check_dataset(
    config: DatasetConfig, size: Size, out: Path
) -> tuple[dict[str, Any], list[Finding]]:
    """This builds the image stores, so training afterwards starts at once."""
    splits = read_splits(config)
    findings = list(splits.findings)
    facts: dict[str, Any] = dict(splits.counts())
    is_whole = config.every == 1 and not config.validation
    if is_whole and (official := OFFICIAL_COUNTS.get((config.name, config.variant))):
        facts["official"] = dict(zip(("train", "query", "gallery"), official, strict=True))
        findings += _wrong_counts(splits.counts(), facts["official"])

    train, test = training_images(splits, size, config), labelled_images(splits, size, config)
    stores = [train.store, test.store] if test else [train.store]
    unreadable, duplicates = unreadable_in(*stores), _duplicates(stores)
    facts |= {"unreadable": len(unreadable), "duplicates": len(duplicates)}
    facts["with_time"] = int(np.isfinite(train.times).sum())  # Of the training images.
    if splits.tracking.files:
        facts["clips"] = _clips(splits.tracking)
    for stale in ("unreadable.csv", "duplicates.csv", "in_cloud.csv"):
        (out / stale).unlink(missing_ok=True)
    if config.name in FORMATS:
        root = Path(config.root).expanduser().absolute()
        away = files_in_cloud(root, tree_at(root), (source.path for source in unreadable))
        facts["in_cloud"] = len(away)
        if away:
            findings.append(_list_in_cloud(away, out / "in_cloud.csv"))
    if unreadable:
        share = len(unreadable) / sum(len(store.sources) for store in stores)
        findings.append(_list_unreadable(unreadable, share, config.max_unreadable, out))
    if duplicates:
        findings.append(_list_duplicates(duplicates, out / "duplicates.csv"))
    if test:
        facts["queries_without_answer"] = unanswered = _unanswered(test)
        if unanswered:
            cure = "Add gallery images of them from another camera; until then they are skipped."
            findings.append(Finding(f"{unanswered:,} queries have no right answer.", cure))
    if len(train):
        _contact_sheet(train, out / "contact_sheet.jpg")
        facts["contact_sheet"] = str(out / "contact_sheet.jpg")
    return facts, findings


def _clips(tracking: Tracking) -> list[dict[str, Any]]:
    """What was taken for each clip, under the names of the columns of `dataset.clips`."""
    return [
        {
            "clip": clip,
            "camera": tracking.cameras.get(clip),
            "start": tracking.start_of(clip) or None,
            "fps": tracking.rates.get(clip),
        }
        for clip in tracking.files
    ]


def _wrong_counts(counts: dict[str, Any], official: dict[str, int]) -> Iterator[Finding]:
    for split, expected in official.items():
        found = counts[split]["images"]
        if found != expected:
            problem = f"{split} has {found:,} images; the official set has {expected:,}."
            yield Finding(problem, "Unpack the archive again before you compare scores.")


def _list_unreadable(
    unreadable: dict[Source, str], share: float, limit: float, out: Path
) -> Finding:
    source, why = next(iter(unreadable.items()))
    problem = f"{len(unreadable):,} image(s) are unreadable, such as {source} ({why})."
    meanwhile = "Until then, runs skip them."
    if share > limit:
        meanwhile = f"Training needs that, or dataset.max_unreadable={min(1, share + 0.01):.2f}."
    return Finding(problem, f"Restore those in {list_unreadable(unreadable, out)}. {meanwhile}")


def _list_in_cloud(files: list[str], path: Path) -> Finding:
    write_csv(path, ["path"], ([file] for file in files))
    return Finding(f"{path} names the {len(files):,} file(s) that are still in the cloud.", CURE)


def _list_duplicates(duplicates: list[tuple[str, str]], path: Path) -> Finding:
    write_csv(path, ["path", "same_as"], duplicates)
    copy, original = duplicates[0]
    return Finding(
        f"{len(duplicates):,} image(s) look the same as another, such as {copy} and {original}.",
        f"Look at those in {path}, and move copies away; they skew scores.",
    )


def _duplicates(stores: list[ImageStore]) -> list[tuple[str, str]]:
    """Pairs of a copy and its original. Copying lengthens a name, so the shortest came first."""
    names = defaultdict(list)
    for store in stores:
        assert store.contents is not None
        for row, content in enumerate(store.contents.tolist()):
            if row not in store.problems:
                names[content].append(str(store.sources[row]))
    pairs = []
    for alike in names.values():
        original, *copies = sorted(alike, key=lambda name: len(Path(name).name))
        pairs += [(copy, original) for copy in copies]
    return pairs


def _unanswered(test: TestImages) -> int:
    try:
        key = AnswerKey(Features.of(test.records, np.zeros((len(test.records), 1)), None))
    except UserError:
        return sum(record.split == "query" for record in test.records)
    return sum(not len(key.answers(row)[0]) for row in key.query)


def _contact_sheet(images: TrainingImages, path: Path) -> None:
    """Training images as stored. They are in no order, so the first are a fair sample."""
    pixels = images.store.read(images.rows[: SHEET_ROWS * SHEET_COLUMNS], CPU).numpy()
    height, width = images.store.size
    rows = math.ceil(len(pixels) / SHEET_COLUMNS)
    sheet = Image.new("RGB", (width * SHEET_COLUMNS, height * rows), "white")
    for at, image in enumerate(pixels):
        row, column = divmod(at, SHEET_COLUMNS)
        sheet.paste(Image.fromarray(image), (column * width, row * height))
    with atomic(path) as scratch:
        sheet.save(scratch, "JPEG", quality=90)
