"""Scores for "who is this, or is it new?": the balanced accuracies of animal re-identification."""

import math
from typing import Any

import numpy as np
import torch

from reid.neighbours.sparse import row_blocks
from reid.retrieval.features import Features
from reid.retrieval.metrics import AnswerKey
from reid.retrieval.thresholds import calibrate


def has_strangers(data: Features) -> bool:
    key = AnswerKey(data)
    asked = key.identities[key.query]
    return not np.isin(asked[asked >= 0], key.identities[key.gallery]).all()


def open_set_scores(data: Features, threshold: float | None, rate: float) -> dict[str, Any]:
    """BAKS and BAUS as AnimalCLEF has them, each a mean over individuals, and their geometric mean.

    Without a threshold, the gallery alone sets one for this false match rate. If every query's
    individual is in the gallery, each also stands in for a stranger, with its own images hidden.
    """
    key = AnswerKey(data)
    gallery, theirs = data.take(key.gallery), key.identities[key.gallery]
    threshold = calibrate(gallery, gallery, rate) if threshold is None else threshold
    keys, real = torch.from_numpy(gallery.features), has_strangers(data)
    queries, known, unknown = key.query[key.identities[key.query] >= 0], [], []
    for block in row_blocks(len(queries), len(keys), 1 << 24):
        similarities = torch.from_numpy(data.features[queries[block]]) @ keys.T
        for row, scores in zip(queries[block], similarities.numpy(), strict=True):
            identity, (right, ignored) = key.identities[row], key.answers(row)
            scores[ignored] = -np.inf
            if len(right):
                best = scores.argmax()
                known.append((identity, theirs[best] == identity and scores[best] >= threshold))
            if not (real and len(right) + len(ignored)):
                scores[right] = -np.inf
                unknown.append((identity, scores.max() < threshold))
    baks, baus = _balanced(known), _balanced(unknown)
    return {
        "BAKS": baks,
        "BAUS": baus,
        "geometric_mean": math.sqrt(baks * baus),
        "threshold": threshold,
        "strangers": "real" if real else "simulated",
    }


def _balanced(outcomes: list[tuple[int, bool]]) -> float:
    identities, right = np.array(outcomes, np.int64).T
    counts = np.bincount(identities)
    return float((np.bincount(identities, right)[counts > 0] / counts[counts > 0]).mean())
