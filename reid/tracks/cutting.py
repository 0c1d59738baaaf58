"""Cutting a track where its subject changes."""

import numpy as np

from reid.tracks.footage import Footage, means_of

WINDOW, SHORTEST = 6, 2  # In images, on each side of a cut.
CUT = 0.55  # Of the way from how alike strangers are to how alike a track's near images are.


def cut(features: np.ndarray, footage: Footage) -> np.ndarray:
    """Each image's piece, or −1. Without tracks that share a frame, nothing shows where to cut."""
    tracks, labels = footage.in_time(footage.tracks), np.zeros(len(features), np.int64)
    across = [_across(features[rows]) for rows in tracks]
    usual = np.concatenate([[], *across])
    if not footage.together or not np.isfinite(usual).any():
        return footage.tracks
    means = means_of(features, tracks)
    a, b = footage.tracks[np.array(footage.together[:: -(-len(footage.together) // 2000)])].T
    strangers = np.median(np.einsum("ij,ij->i", means[a], means[b]))
    level = strangers + CUT * (np.median(usual[np.isfinite(usual)]) - strangers)
    for rows, likeness in zip(tracks, across, strict=True):
        while len(likeness) and likeness.min() < level:
            at = int(likeness.argmin())
            labels[rows[at + 1 :]] += 1
            likeness[max(0, at - WINDOW // 2) : at + WINDOW // 2 + 1] = np.inf
    return footage.divided_by(labels)[0]


def _across(features: np.ndarray) -> np.ndarray:
    """After each image but the last: how alike the images just before and just after it are."""
    count, sums = len(features), np.cumsum(np.vstack([0 * features[:1], features]), 0)
    at = np.arange(1, count)
    first, last = (at - WINDOW).clip(0), (at + WINDOW).clip(max=count)
    products = np.einsum("ij,ij->i", sums[at] - sums[first], sums[last] - sums[at])
    sizes = at - first, last - at
    return np.where(np.minimum(*sizes) >= SHORTEST, products / (sizes[0] * sizes[1]), np.inf)
