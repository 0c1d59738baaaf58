"""Losses on a batch's similarities to the memory.

No shape depends on the values, so nothing is read to the host.
"""

import torch
from torch import Tensor

HIDDEN = -1e4  # A logit that counts for nothing. Unlike −inf, it gives no NaN gradients.


def squared_multilabel(
    similarities: Tensor, positives: Tensor, weights: tuple[float, float], hard_share: float
) -> Tensor:
    """Pull positives to 1 and the hardest negatives to −1 (Wang and Zhang's MMCL; SMLC).

    `similarities` is (batch, N); `positives` is (batch, most positives), padded with −1.
    `weights` are those of the pull and the push, and `hard_share` of the negatives count as hard.
    """
    positive_weight, negative_weight = weights
    n = similarities.shape[1]
    real = positives >= 0
    positive_count = real.sum(1)
    places = torch.where(real, positives, positives.amax(1, keepdim=True))  # Padding repeats one.
    pull = ((similarities.gather(1, places) - 1).square() * real).sum(1) / positive_count

    # The small addend keeps a whole number from being rounded down in float32.
    hard_count = ((n - positive_count) * hard_share + 1e-4).long().clamp(min=1)
    negatives = similarities.scatter(1, places, -1.0)
    hardest = negatives.topk(min(n, int(n * hard_share) + 1)).values  # Enough for any row.
    counted = torch.arange(hardest.shape[1], device=hard_count.device) < hard_count[:, None]
    push = ((hardest + 1).square() * counted).sum(1) / hard_count
    return (positive_weight * pull + negative_weight * push).mean()


def softmax_multilabel(logits: Tensor, positives: Tensor) -> Tensor:
    """The mean over the positives of −log softmax over all rows (as in Khosla et al.'s SupCon)."""
    real = positives >= 0
    chosen = logits.gather(1, positives.clamp(min=0))
    return (logits.logsumexp(1) - (chosen * real).sum(1) / real.sum(1)).mean()


def contrast(logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The mean over the positives of −log softmax over the positives and the negatives.

    `positive` and `negative` are masks, and all three tensors are (batch, rows).
    """
    # These weights negate, and average over each row's positives and over the batch.
    weights = positive / (positive.sum(1, keepdim=True) * -len(logits))
    log_probabilities = torch.where(positive | negative, logits, HIDDEN).log_softmax(1)
    return (log_probabilities * weights).sum()


def contrast_each(logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """(batch,) `contrast` for each image, which is 0 for one without positives."""
    log_probabilities = torch.where(positive | negative, logits, HIDDEN).log_softmax(1)
    return -(log_probabilities * positive).sum(1) / positive.sum(1).clamp(min=1)


def smoothed_cross_entropy(logits: Tensor, labels: Tensor, trust: Tensor | float) -> Tensor:
    """(batch,) losses whose targets give `trust` to the label, and spread the rest evenly."""
    log_probabilities = logits.log_softmax(1)
    of_label = log_probabilities.gather(1, labels[:, None])[:, 0]
    return -(trust * of_label + (1 - trust) * log_probabilities.mean(1))


def top_mask(scores: Tensor, allowed: Tensor, k: int) -> Tensor:
    """A mask of the k highest allowed scores of each row."""
    places = torch.where(allowed, scores.detach(), HIDDEN).topk(min(k, scores.shape[1])).indices
    return torch.zeros_like(allowed).scatter_(1, places, True) & allowed
