"""Scoring by the standard re-identification protocol, a chunk of queries at a time."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

from reid.data.draws import drawn_gallery
from reid.evidence.sum import TimeBonus
from reid.neighbours.search import Search
from reid.neighbours.sides import comparable, split_by_side
from reid.retrieval.features import Features
from reid.retrieval.rerank import reranked_scores
from reid.retrieval.sides import sides_of
from reid.support.console import counted
from reid.support.devices import CPU, graph_device
from reid.support.errors import UserError, require, within

# Some images of a query's identity are too easy to count: those that share a column's value with
# it. Each rule names that column, and the first rule that leaves a right answer is used.
RULES = {
    "cameras": "answers from the query's own camera are ignored",
    "tracks": "no identity is seen by two cameras, so only the query's own track is ignored",
    "paths": "no identity is seen by two cameras, so only the query's own image is ignored",
}
# Limits on a chunk of the (queries, gallery) matrix, chosen by hand. The first is 256 MiB.
_SCORES_AT_ONCE = 1 << 26
_QUERIES_AT_ONCE = 1024
NO_IDENTITIES = "Scoring needs `identities`, and there are none."

Watch = Callable[[int, float, np.ndarray, np.ndarray], None]


class AnswerKey:
    """Which rows are queries and gallery, and which answers count for each query.

    The gallery's images of another side than a query's count neither for nor against it.
    """

    def __init__(self, data: Features) -> None:
        require(data.identities is not None, NO_IDENTITIES)
        self.identities = data.coded("identities")
        split = np.full(len(data), "test") if data.split is None else data.split
        # Without a query split, each test image is a query against all the others.
        query_split = "query" if (split == "query").any() else "test"
        self.query = np.flatnonzero(split == query_split)
        self.gallery = np.flatnonzero(np.isin(split, ["gallery", "test"]) & (self.identities >= 0))
        require(
            len(self.query) and len(self.gallery),
            f"There are {len(self.query)} queries and {len(self.gallery)} gallery images with an "
            "identity. Mark rows as query and gallery in `split`, or leave `split` out.",
        )
        # The gallery sorted by identity, so that a binary search finds a query's answers.
        self._by_identity = np.argsort(self.identities[self.gallery], kind="stable")
        self._sorted_identities = self.identities[self.gallery][self._by_identity]
        self.sides = sides_of(data)
        self.rule, self._groups = self._choose_rule(data)

    def _choose_rule(self, data: Features) -> tuple[str, np.ndarray]:
        """The first rule that leaves some query a right answer, and each image's group under it."""
        images = data.coded("paths") if data.paths is not None else np.arange(len(data))
        for rule in RULES:
            groups = data.coded(rule)
            if rule != "paths" and (groups < 0).all():
                continue
            # An image whose group is unknown is a group of its own.
            groups = np.where(groups >= 0, groups, len(data) + images)
            for row in self.query:
                right, _ = self._answers(row, groups)
                if len(right):
                    return rule, groups
        if self.sides is not None:
            raise UserError(
                "No query has a right answer of its own side in the gallery. Check the identities "
                "and the sides, or leave the sides out to compare them with each other."
            )
        raise UserError("No query has a right answer in the gallery. Check the identities.")

    def has_rivals(self) -> bool:
        """Whether the gallery has two identities that can be compared."""
        identities = self.identities[self.gallery]
        if self.sides is None:
            return len(set(identities)) > 1
        sides = self.sides[self.gallery]
        return any(len(set(identities[comparable(s, sides).numpy()])) > 1 for s in sides.unique())

    def hide(self, row: int | np.integer, ignored: np.ndarray, scores: np.ndarray) -> None:
        """In a query's (gallery,) scores, set those of `ignored` and of other sides to −inf."""
        scores[ignored] = -np.inf
        if self.sides is not None:
            scores[~comparable(self.sides[int(row)], self.sides[self.gallery]).numpy()] = -np.inf

    def answers(self, row: int | np.integer) -> tuple[np.ndarray, np.ndarray]:
        """A query's right answers, and those that are ignored, as indices into `gallery`."""
        return self._answers(row, self._groups)

    def _answers(self, row: int | np.integer, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        identity = self.identities[row]
        start, end = np.searchsorted(self._sorted_identities, [identity, identity + 1])
        same = self._by_identity[start:end]
        ignored = groups[self.gallery[same]] == groups[row]
        if self.sides is not None:
            ignored |= ~comparable(self.sides[int(row)], self.sides[self.gallery[same]]).numpy()
        return same[~ignored], same[ignored]


def score(
    data: Features,
    device: torch.device = CPU,
    rerank: Search | None = None,
    watch: Watch | None = None,
    time: TimeBonus | None = None,
    draws: int = 0,
) -> dict[str, Any]:
    """mAP, rank-k and mINP as fractions. A query without a right answer is skipped.

    `watch` is called with each query's row, its AP, its scores, and the gallery's rows. With
    `draws`, the scores are the mean over so many drawn galleries, and `watch` sees the first.
    """
    within("draws", draws, 0)
    if not draws:
        return _score_split(data, device, rerank, watch, time)
    each = [
        _score_split(drawn, device, rerank, watch if draw == 0 else None, time)
        for draw, drawn in enumerate(_drawn_splits(data, draws))
    ]
    fractions = ("mAP", "rank1", "rank5", "rank10", "mINP")
    values = {name: [scores[name] for scores in each] for name in fractions}
    return {
        **each[0],  # Every draw has as many queries.
        **{name: float(np.mean(values[name])) for name in fractions},
        **{f"{name}_std": float(np.std(values[name])) for name in ("mAP", "rank1")},
        "draws": draws,
        "rule": f"the mean of {counted(draws, 'draw')} of one gallery image for each identity",
    }


def _drawn_splits(data: Features, draws: int) -> Iterator[Features]:
    """The same rows, divided anew by each draw. Cameras and tracks rule out no answer."""
    require(data.identities is not None, NO_IDENTITIES)
    identities = data.coded("identities")
    # The gallery has an image of each side, or the queries of the other sides could not be scored.
    identities = split_by_side(torch.from_numpy(identities), sides_of(data)).numpy()
    is_scored = identities >= 0
    if data.split is not None:
        is_scored &= np.isin(data.split, ["query", "gallery", "test"])
    rows = np.flatnonzero(is_scored)
    paths = [""] * len(rows)
    if data.paths is not None:  # An image that is both a query and in the gallery is drawn once.
        rows = rows[_first_rows(data.take(rows)) == np.arange(len(rows))]
        paths = data.paths[rows].astype(str).tolist()
    require(
        len(rows) > len(set(identities[rows])),
        "No test identity has two images, so a draw leaves no query. Check the identities.",
    )
    for draw in range(draws):
        split = np.full(len(data), "", "U7")
        split[rows] = np.where(drawn_gallery(identities[rows], paths, draw), "gallery", "query")
        yield dataclasses.replace(data, split=split, cameras=None, tracks=None)


def _score_split(
    data: Features,
    device: torch.device,
    rerank: Search | None,
    watch: Watch | None,
    time: TimeBonus | None,
) -> dict[str, Any]:
    key = AnswerKey(data)
    used = np.union1d(key.query, key.gallery)
    broken = used[~np.isfinite(data.features.sum(1)[used])]
    require(
        not len(broken),
        f"{len(broken):,} features are zero or not finite, such as those of rows "
        f"{broken[:3].tolist()}. Remove those rows, or compute them again.",
    )
    chunk_size = max(1, min(_QUERIES_AT_ONCE, _SCORES_AT_ONCE // len(used)))
    if time:  # Its temporary tensors are several times the size of the scores.
        chunk_size = max(1, chunk_size // 8)
    all_scores = _scores_by_query(data, key, graph_device(device), rerank, time, chunk_size)

    average_precisions, first_ranks, last_precisions = [], [], []
    for row, scores in zip(key.query, all_scores, strict=True):
        right, ignored = key.answers(row)
        if not len(right):
            continue
        key.hide(row, ignored, scores)
        ranks = _ranks(scores, right)
        precisions = np.arange(1, len(ranks) + 1) / ranks  # At each right answer.
        average_precisions.append(float(precisions.mean()))
        first_ranks.append(ranks[0])
        last_precisions.append(precisions[-1])
        if watch:
            watch(int(row), average_precisions[-1], scores, key.gallery)
    return {
        "mAP": float(np.mean(average_precisions)),
        **{f"rank{k}": float(np.mean(np.array(first_ranks) <= k)) for k in (1, 5, 10)},
        "mINP": float(np.mean(last_precisions)),
        "queries": len(first_ranks),
        "skipped_queries": len(key.query) - len(first_ranks),
        "rule": RULES[key.rule] + ("" if key.sides is None else "; other sides do not count"),
    }


def scoring_bytes(images: int, dim: int) -> int:
    """What `score` needs beside the features: a copy of the gallery, and two chunks of scores."""
    return 4 * (images * dim + 2 * min(images**2, _SCORES_AT_ONCE))


def describe(scores: dict[str, Any]) -> str:
    shown = {"mAP": "mAP", "rank1": "rank-1", "rank5": "rank-5", "mINP": "mINP"}
    return ", ".join(f"{name} {100 * scores[key]:.1f}" for key, name in shown.items())


def _scores_by_query(
    data: Features,
    key: AnswerKey,
    device: torch.device,
    rerank: Search | None,
    time: TimeBonus | None,
    chunk_size: int,
) -> Iterator[np.ndarray]:
    """Yield each query's scores, of shape (gallery,). A higher score is a better match."""
    features = torch.from_numpy(data.features).to(device)
    query = torch.from_numpy(key.query).to(device)
    gallery = torch.from_numpy(key.gallery).to(device)
    if rerank:
        first = torch.from_numpy(_first_rows(data)).to(device)
        sides = None if key.sides is None else key.sides.to(device)
        chunks = reranked_scores(
            features, first[query], first[gallery], rerank, chunk_size, time, sides
        )
    else:
        chunks = _similarities(features, query, gallery, time, chunk_size)
    for chunk in chunks:
        yield from chunk.cpu().numpy()


def _first_rows(data: Features) -> np.ndarray:
    """For each row, the first row with the same path and feature.

    An image that is both a query and in the gallery must count once among others' neighbours.
    """
    rows = np.arange(len(data))
    if data.paths is None:
        return rows
    _, firsts, inverse = np.unique(data.paths, return_index=True, return_inverse=True)
    first_with_path = firsts[inverse]
    for row in np.flatnonzero(first_with_path != rows):
        first = first_with_path[row]
        if np.allclose(data.features[row], data.features[first], atol=1e-4):
            rows[row] = first
    return rows


def _similarities(
    features: Tensor, query: Tensor, gallery: Tensor, time: TimeBonus | None, chunk_size: int
) -> Iterator[Tensor]:
    first, last = int(gallery[0]), int(gallery[-1])
    is_one_block = last - first + 1 == len(gallery)  # Then a slice spares us a copy.
    keys = features[first : last + 1] if is_one_block else features[gallery]
    for rows in query.split(chunk_size):
        scores = features[rows] @ keys.T
        yield scores.add_(time(rows[:, None], gallery)) if time else scores


def _ranks(scores: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The ranks of the right answers, from 1 and in rising order. Ties break by gallery order.

    Only scores that reach the worst right answer's are sorted: far quicker than an argsort of all.
    """
    right_scores = scores[right]
    rivals = np.sort(scores[scores >= right_scores.min()])
    lower = np.searchsorted(rivals, right_scores, "left")
    lower_or_equal = np.searchsorted(rivals, right_scores, "right")
    ranks = len(rivals) - lower_or_equal + 1
    for tied in np.flatnonzero(lower_or_equal - lower > 1):
        ranks[tied] += np.count_nonzero(scores[: right[tied]] == right_scores[tied])
    return np.sort(ranks)
