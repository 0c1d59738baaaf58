"""Scores for "who is this, or is it new?": the balanced accuracies of animal re-identification."""

import dataclasses
import math
from typing import Any

import numpy as np
import torch

from reid.neighbours.sparse import row_blocks
from reid.retrieval.features import Features
from reid.retrieval.metrics import AnswerKey
from reid.retrieval.thresholds import (
    SIMILARITIES_AT_ONCE,
    StandIns,
    as_they_are,
    best_strangers,
    calibrate,
)


def has_strangers(data: Features) -> bool:
    """Whether any query shows an individual that is not in the gallery."""
    key = AnswerKey(data)
    queried = key.identities[key.query]
    return not np.isin(queried[queried >= 0], key.identities[key.gallery]).all()


def open_set_scores(
    data: Features, threshold: float | None, rate: float, stand_ins: StandIns = as_they_are
) -> dict[str, Any]:
    """AnimalCLEF's balanced accuracies on known (BAKS) and unknown (BAUS) individuals.

    Without a threshold, the gallery alone sets one for this false match rate. If every query's
    individual is in the gallery, each also stands in for a stranger, with its own images hidden.
    """
    key = AnswerKey(data)
    gallery = data.take(key.gallery)
    gallery_identities = key.identities[key.gallery]
    if threshold is None:
        threshold = calibrate(gallery, gallery, rate, stand_ins=stand_ins)
    real_strangers = has_strangers(data)
    queries = key.query[key.identities[key.query] >= 0]
    keys = torch.from_numpy(gallery.features)

    known, unknown = [], []  # Each query's identity, and whether it was answered rightly.
    for block in row_blocks(len(queries), len(keys), SIMILARITIES_AT_ONCE):
        similarities = torch.from_numpy(data.features[queries[block]]) @ keys.T
        for row, scores in zip(queries[block], similarities.numpy(), strict=True):
            identity = key.identities[row]
            right, ignored = key.answers(row)
            key.hide(row, ignored, scores)
            if len(right):
                best = scores.argmax()
                recognised = gallery_identities[best] == identity and scores[best] >= threshold
                known.append((identity, recognised))
            elif not len(ignored):
                unknown.append((identity, scores.max() < threshold))
    if not real_strangers:
        numbered = dataclasses.replace(data, identities=key.identities)
        for strangers, others in stand_ins(numbered.take(queries), numbered.take(key.gallery)):
            is_new = best_strangers(strangers, others) < threshold
            unknown += zip(np.asarray(strangers.identities), is_new, strict=True)
    baks, baus = _balanced_accuracy(known), _balanced_accuracy(unknown)
    return {
        "BAKS": baks,
        "BAUS": baus,
        "geometric_mean": math.sqrt(baks * baus),
        "threshold": threshold,
        "strangers": "real" if real_strangers else "simulated",
    }


def _balanced_accuracy(outcomes: list[tuple[int, bool]]) -> float:
    """The mean over individuals of the share of their queries that were answered rightly."""
    identities, correct = np.array(outcomes, np.int64).T
    totals = np.bincount(identities)
    hits = np.bincount(identities, weights=correct)
    present = totals > 0
    return float((hits[present] / totals[present]).mean())
