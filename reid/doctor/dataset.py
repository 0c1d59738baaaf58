"""Whether a dataset is sound: its counts, its unreadable and duplicate files, and its queries."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from reid.data.decode import Size
from reid.data.images import (
    TestImages,
    TrainingImages,
    labelled_images,
    list_unreadable,
    training_images,
    unreadable_in,
)
from reid.data.public import OFFICIAL_COUNTS
from reid.data.records import DatasetConfig, Finding
from reid.data.splits import read_splits
from reid.data.store import ImageStore
from reid.retrieval.features import Features
from reid.retrieval.metrics import AnswerKey
from reid.support.devices import CPU
from reid.support.errors import UserError
from reid.support.files import atomic
from reid.support.sheets import write_csv

SHEET_ROWS, SHEET_COLUMNS = 4, 16


def check_dataset(
    config: DatasetConfig, size: Size, out: Path
) -> tuple[dict[str, Any], list[Finding]]:
    """This builds the image stores, so training afterwards starts at once."""
    splits = read_splits(config)
    findings = list(splits.findings)
    facts: dict[str, Any] = dict(splits.counts())
    if config.name in OFFICIAL_COUNTS and config.every == 1 and not config.validation:
        facts["official"] = OFFICIAL_COUNTS[config.name]
        for split, expected in facts["official"].items():
            if facts[split]["images"] != expected:
                found = facts[split]["images"]
                problem = f"{split} has {found:,} images; the official set has {expected:,}."
                findings.append(
                    Finding(problem, "Unpack the archive again before you compare scores.")
                )

    train, test = training_images(splits, size, config), labelled_images(splits, size, config)
    stores = [train.store] + ([test.store] if test else [])
    unreadable, duplicates = unreadable_in(*stores), _duplicates(stores)
    facts |= {"unreadable": len(unreadable), "duplicates": len(duplicates)}
    for stale in ("unreadable.csv", "duplicates.csv"):
        (out / stale).unlink(missing_ok=True)
    if unreadable:
        source, why = next(iter(unreadable.items()))
        share = len(unreadable) / sum(len(store.sources) for store in stores)
        then = "Until then, runs skip them."
        if share > config.max_unreadable:
            then = f"Training needs that, or dataset.max_unreadable={min(1, share + 0.01):.2f}."
        problem = f"{len(unreadable):,} image(s) are unreadable, such as {source} ({why})."
        findings.append(
            Finding(problem, f"Restore those in {list_unreadable(unreadable, out)}. {then}")
        )
    if duplicates:
        write_csv(out / "duplicates.csv", ["path", "same_as"], duplicates)
        copy, original = duplicates[0]
        problem = (
            f"{len(duplicates):,} image(s) look the same as another, such as {copy} and {original}."
        )
        cure = f"Look at those in {out / 'duplicates.csv'}, and move copies away; they skew scores."
        findings.append(Finding(problem, cure))
    if test:
        facts["queries_without_answer"] = unanswered = _unanswered(test)
        if unanswered:
            cure = "Add gallery images of them from another camera; until then they are skipped."
            findings.append(Finding(f"{unanswered:,} queries have no right answer.", cure))
    if len(train):
        _contact_sheet(train, out / "contact_sheet.jpg")
        facts["contact_sheet"] = str(out / "contact_sheet.jpg")
    return facts, findings


def _duplicates(stores: list[ImageStore]) -> list[tuple[str, str]]:
    """The shortest name counts as the original's, since a copy's has something added."""
    names = defaultdict(list)
    for store in stores:
        assert store.contents is not None
        for row, content in enumerate(store.contents.tolist()):
            if row not in store.problems:
                names[content].append(str(store.sources[row]))
    alike = (sorted(some, key=lambda name: len(Path(name).name)) for some in names.values())
    return [(name, first) for first, *others in alike for name in others]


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
    sheet = Image.new(
        "RGB", (width * SHEET_COLUMNS, height * -(-len(pixels) // SHEET_COLUMNS)), "white"
    )
    for at, image in enumerate(pixels):
        sheet.paste(
            Image.fromarray(image), (at % SHEET_COLUMNS * width, at // SHEET_COLUMNS * height)
        )
    with atomic(path) as scratch:
        sheet.save(scratch, "JPEG", quality=90)
