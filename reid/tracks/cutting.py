"""Cutting a track into pieces where its subject changes."""

import math

import numpy as np

from reid.tracks.footage import Footage, means_of
from reid.tracks.motion import GAP_FRAMES

# All these were chosen by hand.
WINDOW = 6  # This many images before a possible cut are compared with as many after it.
MIN_WINDOW = 2  # No cut is made closer than this many images to a track's end.
# A track is cut where its similarity falls below this point, on a scale where strangers are at 0
# and the usual similarity within a track is at 1.
CUT_LEVEL = 0.55
MAX_STRANGER_PAIRS = 2000  # The similarity of strangers is measured on a sample of this size.


def cut(features: np.ndarray, footage: Footage) -> np.ndarray:
    """Each image's piece, or −1 if it has no track. `features` is (N, d).

    Tracks that share a frame show how alike strangers are. Without any, nothing is cut.
    """
    tracks = footage.rows_by_group(footage.tracks)
    similarities = [_similarity_across_cuts(features[rows]) for rows in tracks]
    within_tracks = np.concatenate([np.empty(0), *similarities])
    within_tracks = within_tracks[np.isfinite(within_tracks)]
    if not footage.together or not len(within_tracks):
        return footage.tracks
    strangers = _similarity_of_strangers(means_of(features, tracks), footage)
    threshold = strangers + CUT_LEVEL * (np.median(within_tracks) - strangers)

    cuts_before = np.zeros(len(features), np.int64)  # For each image, within its own track.
    for rows, similarity in zip(tracks, similarities, strict=True):
        while len(similarity) and similarity.min() < threshold:
            lowest = int(similarity.argmin())
            cuts_before[rows[lowest + 1 :]] += 1
            # One change of subject also lowers the similarities near it, so rule those out.
            similarity[max(0, lowest - WINDOW // 2) : lowest + WINDOW // 2 + 1] = np.inf
        # While a track is long lost, its subject may be in another camera. Linking mends this cut.
        lost_for = footage.spans[rows[1:], 0] - footage.spans[rows[:-1], 1]
        cuts_before[rows[1:]] += np.cumsum(lost_for > GAP_FRAMES)
    pieces, _ = footage.split_by(cuts_before)
    return pieces


def _similarity_of_strangers(track_means: np.ndarray, footage: Footage) -> float:
    """The median similarity of two tracks that share a frame."""
    stride = math.ceil(len(footage.together) / MAX_STRANGER_PAIRS)
    a, b = footage.tracks[np.array(footage.together[::stride])].T
    return np.median(np.einsum("ij,ij->i", track_means[a], track_means[b]))


def _similarity_across_cuts(features: np.ndarray) -> np.ndarray:
    """For a cut after each image but the last, the mean similarity of the windows on its two sides.

    `features` is one track's (n, d), in time. The result is (n − 1,), and infinite near the ends.
    """
    count = len(features)
    sums = np.cumsum(np.vstack([np.zeros_like(features[:1]), features]), 0)  # Of the first i rows.
    cuts = np.arange(1, count)
    starts = (cuts - WINDOW).clip(0)
    ends = (cuts + WINDOW).clip(max=count)
    products = np.einsum("ij,ij->i", sums[cuts] - sums[starts], sums[ends] - sums[cuts])
    before, after = cuts - starts, ends - cuts
    return np.where(np.minimum(before, after) >= MIN_WINDOW, products / (before * after), np.inf)
