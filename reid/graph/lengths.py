"""How long the neighbour lists should be, read from the data.

An image's neighbours, nearest first, are the other images of its individual and then strangers.
Among strangers, similarity falls by about as much from rank k to rank 2k whatever k is. It falls
further where the individual's images run out between those two ranks. So the mean fall, as a curve
over k, peaks where most individuals end.
"""

import math
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri

from reid.graph.view import Graph
from reid.neighbours.exact import Problem, search_rows
from reid.neighbours.search import Neighbours

# These numbers were chosen by hand, on runs on Market-1501 and on cow faces; see docs/results.md.
PROBES = 512  # The images whose lists are looked at.
SHORTEST, LONGEST = 3, 64
IMAGES_PER_RANK = 16  # A set needs this many images for each rank of the curve.
# A peak must stand above the lows on its two sides by this factor, and by this much similarity. An
# untrained encoder that finds only Market-1501's easiest pairs makes a peak of 0.006.
CLEAR, LEAST_HEIGHT = 1.2, 0.01


class Length(NamedTuple):
    k: int
    fits: bool = False  # Whether the data show that the individuals end about there.


def list_length(graph: Graph, across: bool, usual: int) -> Length:
    """The length for lists in other cameras if `across`, and else for plain ones, self included.

    An untrained encoder's lists seldom show where an individual ends. They get the `usual` length.
    """
    falls = _falls(graph, across)
    if across and len(falls):
        # Near copies raise only the first fall. Individuals of a few images raise the second too.
        falls[0] = min(falls[:2])
    peaks = _peaks(falls, len(graph))
    if not peaks:
        return Length(usual)
    # Across cameras, the first peak is the individual's, and later ones are its look-alikes'.
    # Within a camera, the frames of one visit may make a lower peak before it.
    peak = peaks[0] if across else max(peaks, key=lambda at: falls[at])
    rank = peak + 1
    # The individual's images run out midway from that rank to twice it. Plain lists may stop at the
    # rank, since the Jaccard distance expands them, but they start with the image itself.
    k = max(SHORTEST, round(math.sqrt(2) * rank)) if across else 1 + max(SHORTEST, rank)
    if rank == len(falls) or k > LONGEST:  # The individuals may be far larger, so shorten nothing.
        return Length(min(max(k, usual), LONGEST))
    return Length(k, fits=True)


def _falls(graph: Graph, across: bool) -> np.ndarray:
    """The mean fall in similarity from rank k to rank 2k, for k from 1. Empty if none can tell."""
    features, count = graph.features, len(graph)
    # Towards the middle of the whole set, similarity falls ever faster for any data.
    longest = min(LONGEST, count // IMAGES_PER_RANK)
    if longest < SHORTEST:
        return np.zeros(0)

    def search() -> Neighbours:
        probes = torch.arange(0, count, math.ceil(count / PROBES), device=features.device)
        problem = Problem(features, features, graph.domains if across else None, 2 * longest)
        return Neighbours(*search_rows(problem, probes))

    lists = graph.lists("probes across" if across else "probes", 2 * longest, search)
    similarities = lists.similarities.cpu().numpy()
    whole = similarities[np.isfinite(similarities[:, -1])]
    if 2 * len(whole) < len(similarities):  # One camera has nearly all the images.
        return np.zeros(0)
    means = whole.mean(0)
    return means[:longest] - means[1::2]  # Ranks 1, 2, 3, … less ranks 2, 4, 6, …


def _peaks(falls: np.ndarray, images: int) -> list[int]:
    """The places that are highest from half their rank to twice it, and that stand out.

    In pure noise the curve rises slowly by itself, so a peak must stand out from that rise too.
    """
    ranks = np.arange(1, len(falls) + 1)
    over_noise = falls / (ndtri(2 * ranks / images) - ndtri(ranks / images))
    peaks = []
    for at in range(1, len(falls)):
        if falls[at] != falls[at // 2 : 2 * at + 2].max():
            continue
        foot = _foot(falls, at)
        stands_out = falls[at] > max(CLEAR * foot, foot + LEAST_HEIGHT)
        if stands_out and over_noise[at] > CLEAR * _foot(over_noise, at):
            peaks.append(at)
    return peaks


def _foot(curve: np.ndarray, at: int) -> float:
    """The geometric mean of the lows on both sides, from a third of the rank to three times it."""
    return float(np.sqrt(curve[at // 3 : at].min() * curve[at : 3 * at + 3].min()))
