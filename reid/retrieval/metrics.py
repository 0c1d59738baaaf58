"""Scoring by the standard re-identification protocol, a chunk of queries at a time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.neighbours.search import Search
from reid.retrieval.features import Features
from reid.retrieval.rerank import reranked_scores
from reid.support.devices import CPU, graph_device
from reid.support.errors import UserError, require

# Which images of its own identity are too easy to count for a query, by preference.
RULES = {
    "cameras": "answers from the query's own camera are ignored",
    "tracks": "no identity is seen by two cameras, so only the query's own track is ignored",
    "paths": "no identity is seen by two cameras, so only the query's own image is ignored",
}
_SCORES_AT_ONCE = 1 << 26


class AnswerKey:
    """Which rows are queries and gallery, and which answers count for each query."""

    def __init__(self, data: Features) -> None:
        require(data.identities is not None, "Scoring needs `identities`, and there are none.")
        self.identities = data.coded("identities")
        split = np.full(len(data), "test") if data.split is None else data.split
        # Without a query split, each test image is a query against all the others.
        asked = split == ("query" if (split == "query").any() else "test")
        self.query = np.flatnonzero(asked)
        self.gallery = np.flatnonzero(np.isin(split, ["gallery", "test"]) & (self.identities >= 0))
        require(
            len(self.query) and len(self.gallery),
            f"There are {len(self.query)} queries and {len(self.gallery)} gallery images with an "
            "identity. Mark rows as query and gallery in `split`, or leave `split` out.",
        )
        self._order = np.argsort(self.identities[self.gallery], kind="stable")
        self._sorted = self.identities[self.gallery][self._order]
        self.rule, self._groups = self._choose_rule(data)

    def _choose_rule(self, data: Features) -> tuple[str, np.ndarray]:
        """The first rule that leaves some query a right answer, and each image's group under it."""
        own = data.coded("paths") if data.paths is not None else np.arange(len(data))
        for rule in RULES:
            groups = data.coded(rule)
            if rule == "paths" or (groups >= 0).any():
                # Where the group is unknown, an image is still the same as itself.
                groups = np.where(groups >= 0, groups, len(data) + own)
                if any(len(self._answers(row, groups)[0]) for row in self.query):
                    return rule, groups
        raise UserError("No query has a right answer in the gallery. Check the identities.")

    def answers(self, row: int | np.integer) -> tuple[np.ndarray, np.ndarray]:
        """The places in the gallery of a query's right answers, and of those that are ignored."""
        return self._answers(row, self._groups)

    def _answers(self, row: int | np.integer, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        start, end = np.searchsorted(self._sorted, self.identities[row] + np.arange(2))
        same = self._order[start:end]
        ignored = groups[self.gallery[same]] == groups[row]
        return same[~ignored], same[ignored]


def score(
    data: Features,
    device: torch.device = CPU,
    rerank: Search | None = None,
    watch: Callable[[int, float, np.ndarray, np.ndarray], None] | None = None,
) -> dict[str, Any]:
    """mAP, rank-k and mINP as fractions. `watch` sees each query's row, AP, scores and gallery."""
    key = AnswerKey(data)
    used = np.union1d(key.query, key.gallery)
    broken = used[~np.isfinite(data.features.sum(1)[used])]
    require(
        not len(broken),
        f"{len(broken):,} features are zero or not finite, such as those of rows "
        f"{broken[:3].tolist()}. Remove those rows, or compute them again.",
    )
    device = graph_device(device)
    features = torch.from_numpy(data.features).to(device)
    step = max(1, min(1024, _SCORES_AT_ONCE // len(used)))
    query, gallery = (torch.from_numpy(rows).to(device) for rows in (key.query, key.gallery))
    if rerank:
        first = torch.from_numpy(_first_rows(data)).to(device)
        chunks = reranked_scores(features, first[query], first[gallery], rerank, step)
    else:
        chunks = _similarities(features, query, gallery, step)

    results = []
    rows = (row for chunk in chunks for row in chunk.cpu().numpy())
    for row, scores in zip(key.query, rows, strict=True):
        right, ignored = key.answers(row)
        if len(right):
            scores[ignored] = -np.inf
            ranks = _ranks(scores, right)
            precision = np.arange(1, len(ranks) + 1) / ranks
            results.append((precision.mean(), ranks[0], precision[-1]))
            if watch:
                watch(int(row), float(precision.mean()), scores, key.gallery)
    average_precision, first, last = np.array(results).T
    return {
        "mAP": float(average_precision.mean()),
        **{f"rank{k}": float((first <= k).mean()) for k in (1, 5, 10)},
        "mINP": float(last.mean()),
        "queries": len(results),
        "skipped_queries": len(key.query) - len(results),
        "rule": RULES[key.rule],
    }


def scoring_bytes(images: int, dim: int) -> int:
    """What `score` needs beside the features: a copy of the gallery, and two chunks of scores."""
    return 4 * (images * dim + 2 * min(images**2, _SCORES_AT_ONCE))


def describe(scores: dict[str, Any]) -> str:
    shown = {"mAP": "mAP", "rank1": "rank-1", "rank5": "rank-5", "mINP": "mINP"}
    return ", ".join(f"{name} {100 * scores[key]:.1f}" for key, name in shown.items())


def _first_rows(data: Features) -> np.ndarray:
    """An image that is both a query and in the gallery must take one place among neighbours."""
    own = np.arange(len(data))
    if data.paths is None:
        return own
    _, firsts, places = np.unique(data.paths, return_index=True, return_inverse=True)
    for row in np.flatnonzero(firsts[places] != own):
        if np.allclose(data.features[row], data.features[first := firsts[places[row]]], atol=1e-4):
            own[row] = first
    return own


def _similarities(features: Tensor, query: Tensor, gallery: Tensor, step: int) -> Iterator[Tensor]:
    first, last = int(gallery[0]), int(gallery[-1])
    keys = features[first : last + 1] if last - first + 1 == len(gallery) else features[gallery]
    return (features[rows] @ keys.T for rows in query.split(step))


def _ranks(scores: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The ranks of the right answers, from 1. Sorting values is far quicker than an argsort."""
    wanted = scores[right]
    ahead = np.sort(scores[scores >= wanted.min()])
    below, up_to = (np.searchsorted(ahead, wanted, side) for side in ("left", "right"))
    ranks = len(ahead) - up_to + 1
    for tied in np.flatnonzero(up_to - below > 1):  # Ties break by gallery order.
        ranks[tied] += np.count_nonzero(scores[: right[tied]] == wanted[tied])
    return np.sort(ranks)
