"""Pictures for the report: some clusters, and the best and the worst queries."""

from pathlib import Path
from typing import Any

import numpy as np

from reid.data.images import TestImages
from reid.data.store import ImageStore
from reid.pages.html import counted, thumbnail
from reid.support.devices import CPU
from reid.support.files import write_json
from reid.support.runs import EXAMPLES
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
