"""What a run shows of itself: some clusters, the best and the worst queries, and its table."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from reid.data.images import TestImages
from reid.data.store import ImageStore
from reid.pages.html import thumbnail
from reid.retrieval.features import Features
from reid.support.console import counted
from reid.support.devices import CPU
from reid.support.files import write_json
from reid.support.runs import EXAMPLES, TABLE
from reid.training.dataset import RunData
from reid.training.trainer import Trainer

# How much the report shows. These were chosen by hand.
GROUPS = 6
QUERIES = 3  # So many of the best queries, and as many of the worst.
PICTURES_IN_A_ROW = 10

Row = dict[str, Any]  # A title, and its pictures.


class QueryExample(NamedTuple):
    average_precision: float
    query: int  # This and the matches are places among the test images.
    matches: np.ndarray  # The most similar first.


class QueryExamples:
    """Watches an evaluation, and keeps the top matches of its best and worst queries."""

    def __init__(self) -> None:
        self.kept: list[QueryExample] = []  # The worst first.

    def __call__(
        self, query: int, average_precision: float, scores: np.ndarray, gallery: np.ndarray
    ) -> None:
        is_full = len(self.kept) == 2 * QUERIES
        if is_full:
            best_of_worst, worst_of_best = self.kept[QUERIES - 1], self.kept[QUERIES]
            low, high = best_of_worst.average_precision, worst_of_best.average_precision
            if low <= average_precision <= high:
                return
        top = np.argsort(-scores, kind="stable")[: PICTURES_IN_A_ROW - 1]
        top = top[scores[top] > -np.inf]  # The scoring rule has left the others out.
        self.kept.append(QueryExample(average_precision, int(query), gallery[top]))
        self.kept.sort(key=lambda example: (example.average_precision, example.query))
        if is_full:
            del self.kept[QUERIES]  # The middle one.


def save_examples(
    out: Path, trainer: Trainer, test: TestImages | None, queries: QueryExamples
) -> None:
    """Write examples.json, so that a report needs neither the images nor the model."""
    query_rows = [_query_row(test, example) for example in reversed(queries.kept)] if test else []
    write_json(out / EXAMPLES, {"groups": _group_rows(trainer), "queries": query_rows})


def _group_rows(trainer: Trainer) -> list[Row]:
    """Some groups of the last generation, evenly spread from the largest to the smallest."""
    if not trainer.refresher.installed:
        return []
    grouping, images = trainer.generation.targets.grouping, trainer.images
    groups = grouping.members()
    by_size = np.argsort([-len(members) for members in groups], kind="stable")
    spread = np.linspace(0, len(groups) - 1, min(GROUPS, len(groups))).astype(int)
    rows = []
    for number in by_size[spread]:
        members = groups[number]
        title = f"{grouping.title} {number}: {counted(len(members), 'image')}"
        pictures = _pictures(images.store, images.rows[members[:PICTURES_IN_A_ROW]])
        rows.append({"title": title, "pictures": pictures})
    return rows


def _query_row(test: TestImages, example: QueryExample) -> Row:
    """A query, followed by its matches."""
    pictures = _pictures(test.store, test.rows[[example.query, *example.matches]])
    identity = test.records[example.query].identity
    for picture, match in zip(pictures[1:], example.matches, strict=True):
        picture["mark"] = "right" if test.records[match].identity == identity else "wrong"
    return {"title": f"Average precision {example.average_precision:.0%}", "pictures": pictures}


def _pictures(store: ImageStore, rows: np.ndarray) -> list[dict[str, str]]:
    return [
        {"name": Path(store.sources[row].path).name, "data": thumbnail(pixels)}
        for row, pixels in zip(rows, store.read(rows, CPU).numpy(), strict=True)
    ]


def table_saver(out: Path, data: RunData) -> Callable[[Tensor], None]:
    """A function that saves a table as a feature file, for the app. The file holds no identity."""
    visible = data.settings.dataset.visible
    records = [visible(record)._replace(identity="", split="") for record in data.records]
    described = Features.of(records, np.zeros(0), str(out.absolute()))

    def save(table: Tensor) -> None:
        features = table.float().cpu().numpy()
        replace(described, features=features, contents=data.contents).save(out / TABLE)

    return save
