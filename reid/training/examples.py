"""What a run shows of itself: some clusters, the best and the worst queries, and its table."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from reid.data.images import TestImages, TrainingImages
from reid.data.records import DatasetConfig
from reid.data.splits import Splits
from reid.data.store import ImageStore
from reid.pages.html import counted, thumbnail
from reid.retrieval.features import Features
from reid.support.devices import CPU
from reid.support.files import write_json
from reid.support.runs import EXAMPLES, TABLE
from reid.training.trainer import Trainer

GROUPS, QUERIES, WIDTH = 6, 3, 10


class QueryExamples:
    """Watches an evaluation, and keeps the top answers of its best and worst queries."""

    def __init__(self) -> None:
        self.kept: list[tuple[float, int, np.ndarray]] = []  # (AP, query, answers), worst first

    def __call__(
        self, query: int, precision: float, scores: np.ndarray, gallery: np.ndarray
    ) -> None:
        full = len(self.kept) == 2 * QUERIES
        if full and self.kept[QUERIES - 1][0] <= precision <= self.kept[QUERIES][0]:
            return
        best = np.argsort(-scores, kind="stable")[: WIDTH - 1]
        self.kept.append((precision, int(query), gallery[best[scores[best] > -np.inf]]))
        self.kept.sort(key=lambda example: example[:2])
        if full:
            del self.kept[QUERIES]


def save_examples(
    out: Path, trainer: Trainer, test: TestImages | None, queries: QueryExamples
) -> None:
    """Write examples.json, so that a report needs neither the images nor the model."""
    found: dict[str, list[dict[str, Any]]] = {"groups": [], "queries": []}
    for title, members in _groups(trainer):
        pictures = _pictures(trainer.images.store, trainer.images.rows[members[:WIDTH]])
        found["groups"].append(
            {"title": f"{title}: {counted(len(members), 'image')}", "pictures": pictures}
        )
    for precision, query, answers in reversed(queries.kept):
        assert test is not None
        pictures = _pictures(test.store, test.rows[[query, *answers]])
        for picture, answer in zip(pictures[1:], answers, strict=True):
            right = test.records[answer].identity == test.records[query].identity
            picture["mark"] = "right" if right else "wrong"
        found["queries"].append(
            {"title": f"Average precision {precision:.0%}", "pictures": pictures}
        )
    write_json(out / EXAMPLES, found)


def _groups(trainer: Trainer) -> list[tuple[str, np.ndarray]]:
    if not trainer.refresher.installed:
        return []
    grouping = trainer.generation.targets.grouping
    members = grouping.members()
    by_size = np.argsort([-len(rows) for rows in members], kind="stable")
    return [(f"{grouping.title} {at}", members[at]) for at in _spread(by_size)]


def _spread(items: np.ndarray) -> np.ndarray:
    return items[np.linspace(0, len(items) - 1, min(GROUPS, len(items))).astype(int)]


def _pictures(store: ImageStore, rows: np.ndarray) -> list[dict[str, str]]:
    return [
        {"name": Path(store.sources[row].path).name, "data": thumbnail(pixels)}
        for row, pixels in zip(rows, store.read(rows, CPU).numpy(), strict=True)
    ]


def table_keeper(
    out: Path, images: TrainingImages, splits: Splits, config: DatasetConfig
) -> Callable[[Tensor], None]:
    """What saves a table for others to look at. It holds no identity."""
    by_source, contents = {record.source: record for record in splits.train}, images.store.contents
    records = [config.visible(by_source[s])._replace(identity="", split="") for s in images.sources]
    known = Features.of(records, np.zeros(0), str(out.absolute()))
    known = replace(known, contents=None if contents is None else contents[images.rows])
    return lambda table: replace(known, features=table.float().cpu().numpy()).save(out / TABLE)
