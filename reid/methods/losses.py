"""Losses on a batch's similarities to the memory. All shapes are fixed, and nothing waits."""

import torch
from torch import Tensor

HIDDEN = -1e4  # A logit that counts for nothing. Unlike −inf, it gives no NaN gradients.


def squared_multilabel(
    similarities: Tensor, positives: Tensor, weights: tuple[float, float], hard_share: float
) -> Tensor:
    """Pull positives to 1 and the hardest negatives to −1 (Wang and Zhang's MMCL; SMLC).

    `similarities` is (batch, N); `positives` is (batch, most positives), padded with −1.
    """
    real, n = positives >= 0, similarities.shape[1]
    count = real.sum(1)
    places = torch.where(real, positives, positives.amax(1, keepdim=True))
    pull = ((similarities.gather(1, places) - 1).square() * real).sum(1) / count

    hard = ((n - count) * hard_share + 1e-4).long().clamp(min=1)
    hardest = similarities.scatter(1, places, -1.0).topk(min(n, int(n * hard_share) + 1)).values
    counted = torch.arange(hardest.shape[1], device=hard.device) < hard[:, None]
    push = ((hardest + 1).square() * counted).sum(1) / hard
    return (weights[0] * pull + weights[1] * push).mean()


def softmax_multilabel(logits: Tensor, positives: Tensor) -> Tensor:
    """The mean over the positives of −log softmax over all rows (as in Khosla et al.'s SupCon)."""
    real = positives >= 0
    chosen = logits.gather(1, positives.clamp(min=0))
    return (logits.logsumexp(1) - (chosen * real).sum(1) / real.sum(1)).mean()


def contrast(logits: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
    """The mean over the positives of −log softmax over positives and negatives; two masks."""
    weights = positive / (positive.sum(1, keepdim=True) * -len(logits))
    return (torch.where(positive | negative, logits, HIDDEN).log_softmax(1) * weights).sum()


def top_mask(scores: Tensor, allowed: Tensor, k: int) -> Tensor:
    """Marks the k highest allowed scores of each row."""
    places = torch.where(allowed, scores.detach(), HIDDEN).topk(min(k, scores.shape[1])).indices
    return torch.zeros_like(allowed).scatter_(1, places, True) & allowed
