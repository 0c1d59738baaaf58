"""Joining pieces of tracks into individuals, by look, time and place."""

import heapq
from collections import defaultdict

import numpy as np
import torch

from reid.neighbours.search import Search
from reid.support.devices import CPU
from reid.tracks.footage import Footage, means_of

CANDIDATES = 10  # For each piece, by look and by time.
LOOK, MOTION, TRACKER = 4.5, 4.5, 4.5  # In standard deviations of the likeness of strangers.
REACH, PATIENCE = 0.6, 40  # A miss in box heights, and a gap in frames, that motion still bears.


def link(
    features: np.ndarray,
    footage: Footage,
    pieces: np.ndarray,
    search: Search,
    device: torch.device = CPU,
) -> np.ndarray:
    """Each image's individual, or −1. The surest link is made first, as long as any is sure."""
    members, together = footage.in_time(pieces), footage.divided_by(pieces)[1]
    means, sizes = means_of(features, members), np.array([len(rows) for rows in members], float)
    apart, foes = pieces[np.array(together)], defaultdict(set)
    for a, b in apart.tolist():
        foes[a].add(b)
        foes[b].add(a)
    a, b = apart[:: -(-len(apart) // 4000)].T
    strangers = np.einsum("ij,ij->i", _unit(means[a]), _unit(means[b]))
    middle = np.median(strangers)
    spread = max(1.48 * np.median(abs(strangers - middle)), 0.02)

    bonus = _by_motion(footage, members)
    lists = search.nearest(
        torch.from_numpy(_unit(means)).to(device), min(CANDIDATES + 1, len(means))
    ).indices
    for a, others in enumerate(lists[:, 1:].tolist()):
        for b in others:
            bonus[a].setdefault(b, 0)
            bonus[b].setdefault(a, 0)
    heap: list[tuple[float, int, int, float]] = []

    def offer(a: int, others: list[int]) -> None:
        others = [b for b in others if b not in foes[a]]
        leads = (_unit(means[others]) @ _unit(means[a]) - middle) / spread - LOOK
        for b, lead in zip(others, leads.tolist(), strict=True):
            if lead + bonus[a][b] > 0:
                heapq.heappush(heap, (-lead - bonus[a][b], a, b, sizes[a] + sizes[b]))

    for a in range(len(means)):
        offer(a, [b for b in bonus[a] if b > a])
    owners = np.arange(len(means))
    while heap:
        _, a, b, size = heapq.heappop(heap)
        if owners[a] != a or owners[b] != b or sizes[a] + sizes[b] != size or b in foes[a]:
            continue
        means[a] = (sizes[a] * means[a] + sizes[b] * means[b]) / size
        owners[b], sizes[a] = a, size
        for other in foes.pop(b, ()):
            foes[other].add(a)
            foes[a].add(other)
        for other, gain in bonus.pop(b).items():
            del bonus[other][b]
            if other != a:
                bonus[a][other] = bonus[other][a] = max(gain, bonus[a].get(other, 0))
        offer(a, list(bonus[a]))
    while (owners[owners] != owners).any():
        owners = owners[owners]
    return np.where(pieces >= 0, owners[pieces], -1)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True).clip(1e-12)


def _by_motion(footage: Footage, members: list[np.ndarray]) -> dict[int, dict[int, float]]:
    """What speaks for a piece that begins where another was heading, or under its number.

    Paces are measured in the picture, so they include the camera's own.
    """
    firsts, lasts = (np.array([rows[end] for rows in members]) for end in (0, -1))
    clock = footage.cameras[firsts] * 2**32
    order = np.argsort(begins := clock + footage.spans[firsts, 0], kind="stable")
    ends = clock + footage.spans[lasts, 1]
    after = np.searchsorted(begins[order], ends, "right")[:, None] + np.arange(4 * CANDIDATES)
    a, place = np.nonzero(after < len(order))
    b = order[after[a, place]]
    gaps, old, new = begins[b] - ends[a], footage.motion[lasts[a], 1], footage.motion[firsts[b], 0]
    expected = old[:, :2] + gaps[:, None] * (old[:, 3:] + new[:, 3:]) / 2
    height = (old[:, 2] + new[:, 2]) / 2
    miss = np.linalg.norm(expected - new[:, :2], axis=1) / height / (REACH * (1 + gaps / PATIENCE))
    misfit = miss**2 + (np.log(new[:, 2] / old[:, 2]) / 0.3) ** 2 + (gaps / PATIENCE / 2) ** 2
    gains = MOTION * np.exp(-misfit / 2)
    found: dict[int, dict[int, float]] = defaultdict(dict)
    for one, other, gain in zip(
        *(part[gains > 0.1].tolist() for part in (a, b, gains)), strict=True
    ):
        found[one][other] = found[other][one] = gain
    for one in np.flatnonzero(np.diff(footage.tracks[firsts]) == 0).tolist():
        found[one][one + 1] = found[one + 1][one] = TRACKER
    return found
