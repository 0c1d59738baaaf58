"""Time as evidence: how much likelier a gap is within one individual than between any two images.

Somebody who leaves one camera reaches the next within a usual time (st-ReID; Wang et al., 2019).
Here those times are learnt without labels, from *anchors*: pairs that their looks are sure of.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from reid.neighbours.sparse import members_of

# Gaps are binned by their logarithm, so that neither the clock's unit nor the site's size matters.
BINS_AN_OCTAVE = 2
REACH = 48  # The bins on each side of 0. Longer gaps share the outermost ones.
# These two were chosen by hand.
PRIOR_ANCHORS = 2  # What all cameras show counts for so many anchors, in each bin of two cameras.
ANY_TIME = 0.1  # The share of an individual's pairs that may come at any time at all.

_SURE_DEVIATIONS = 3  # A clock is only set right if its gaps lean to one side by this much.


@dataclass(frozen=True)
class Timing:
    """What the gap between two images of one set says."""

    cameras: Tensor  # (N,) from 0
    times: Tensor  # (N,) float64, on one clock and in usual gaps; NaN where unknown
    routes: Tensor  # (cameras, cameras) the row of `table` for a step from one to the other
    table: Tensor  # (routes, bins) log likelihood ratios. Row 0 is for routes without an anchor.
    information: float  # The nats that it tells of an anchor that it was not learnt from.

    def nats(self, a: Tensor, b: Tensor) -> Tensor:
        """The log likelihood ratio of images `a` and `b`, which broadcast. 0 without a time."""
        gaps = (self.times[b] - self.times[a]).float()
        found = self.table[self.routes[self.cameras[a], self.cameras[b]], gap_bins(gaps)]
        return found.masked_fill_(gaps.isnan(), 0)


def learn_timing(times: Tensor, cameras: Tensor, a: Tensor, b: Tensor) -> Timing | None:
    """From the anchors (a[i], b[i]), each given both ways. None if their gaps tell nothing."""
    timed = (times[b] - times[a]).isfinite()
    a, b = a[timed], b[timed]
    unit = _usual_gap(times, cameras)
    if not len(a) or unit is None:
        return None
    times = (times - _clock_offsets(times, cameras, a, b)[cameras]) / unit

    count = int(cameras.max()) + 1
    taken, route_of = (cameras[a] * count + cameras[b]).unique(return_inverse=True)
    routes = cameras.new_zeros(count * count, dtype=torch.int32)
    routes[taken] = torch.arange(1, len(taken) + 1, device=routes.device, dtype=torch.int32)

    # The earlier anchors must foretell the later ones, and the reverse. Halves drawn at random
    # would agree by mistake, since a burst repeats one gap many times.
    middles = times[a] + times[b]
    half = (middles > middles.sort().values[(len(a) - 1) // 2]).long()
    rows = half * (len(taken) + 1) + route_of + 1
    counts = _counts(times, cameras, a, b, rows, 2 * (len(taken) + 1))
    seen, by_chance = (part.unflatten(0, (2, -1)) for part in counts)  # (halves, routes, bins)
    foretold = torch.stack([likelihood_ratios(seen[other], by_chance[other]) for other in (1, 0)])
    # The gain in the log likelihood of the counts, as Poisson numbers, over knowing nothing.
    information = float((seen * foretold.log() - by_chance * (foretold - 1)).sum()) / len(a)
    if information <= 0:
        return None
    table = likelihood_ratios(seen.sum(0), by_chance.sum(0)).log()
    return Timing(cameras, times, routes.view(count, count), table, information)


def gap_bins(gaps: Tensor) -> Tensor:
    steps = (gaps.nan_to_num().abs().add_(1).log2_() * BINS_AN_OCTAVE).round_().clamp_(max=REACH)
    return steps.copysign_(gaps).long().add_(REACH)


def _bin_edges(device: torch.device) -> Tensor:
    """The gaps at which `gap_bins` moves from one bin to the next, rising."""
    steps = torch.arange(REACH, dtype=torch.float64, device=device) + 0.5
    upper = (steps / BINS_AN_OCTAVE).exp2() - 1
    return torch.cat([-upper.flip(0), upper])


def _usual_gap(times: Tensor, cameras: Tensor) -> Tensor | None:
    """The median time from one image of a camera to its next. None if no camera has two times."""
    gaps = torch.cat([times[members].sort().values.diff() for members in members_of(cameras)])
    gaps = gaps[gaps > 0]
    return gaps.median() if len(gaps) else None


def _clock_offsets(times: Tensor, cameras: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """(cameras,) how far each clock is ahead of the busiest camera's.

    The cameras are set one by one. Next is always the one with most anchors to those that are set.
    """
    count = int(cameras.max()) + 1
    gaps, first, second = (times[b] - times[a]).cpu(), cameras[a].cpu(), cameras[b].cpu()
    offsets, is_set = gaps.new_zeros(count), torch.zeros(count, dtype=torch.bool)
    is_set[second.bincount().argmax()] = True
    while (leaving := is_set[first] & ~is_set[second]).any():
        camera = second[leaving].bincount().argmax()
        leads = (gaps + offsets[first])[leaving & (second == camera)]
        if len(leads) <= _SURE_DEVIATIONS**2:  # Too few to pass the test, as all the rest are.
            break
        if leads.sign().sum().abs() > _SURE_DEVIATIONS * len(leads) ** 0.5:
            offsets[camera] = leads.median()
        is_set[camera] = True
    return offsets.to(times.device)


def _counts(
    times: Tensor, cameras: Tensor, a: Tensor, b: Tensor, rows: Tensor, row_count: int
) -> tuple[Tensor, Tensor]:
    """Two (rows, bins) histograms of the anchors' gaps, where anchor i counts in `rows[i]`.

    The first is as seen. The second is as it would be if b were any image of its camera.
    """
    seen, by_chance = torch.zeros((2, row_count, 2 * REACH + 1), device=times.device)
    bins = gap_bins((times[b] - times[a]).float())
    seen.index_put_((rows, bins), seen.new_ones(()), accumulate=True)
    edges = _bin_edges(times.device)
    for members, anchors in zip(members_of(cameras), members_of(cameras[b]), strict=False):
        known = times[members][times[members].isfinite()].sort().values
        earlier = torch.searchsorted(known, times[a[anchors], None] + edges) / len(known)
        shares = F.pad(F.pad(earlier, (1, 0), value=0), (0, 1), value=1).diff()
        by_chance.index_add_(0, rows[anchors], shares)
    return seen, by_chance


def likelihood_ratios(seen: Tensor, by_chance: Tensor) -> Tensor:
    """(routes, bins) likelihood ratios. A route with few anchors leans on all the routes."""
    seen, by_chance = _smoothed(seen), _smoothed(by_chance)
    overall = (seen.sum(0) + PRIOR_ANCHORS) / (by_chance.sum(0) + PRIOR_ANCHORS)
    ratios = (seen + PRIOR_ANCHORS) / (by_chance + PRIOR_ANCHORS / overall)
    return ANY_TIME + (1 - ANY_TIME) * ratios


def _smoothed(counts: Tensor) -> Tensor:
    padded = F.pad(counts, (1, 1))
    return counts / 2 + (padded[:, :-2] + padded[:, 2:]) / 4
