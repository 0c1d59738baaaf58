"""The similarities that bound "same" and "new", measured for chosen rates of mistakes."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import torch

from reid.neighbours.sides import comparable
from reid.neighbours.sparse import members_of, row_blocks
from reid.retrieval.features import Features
from reid.retrieval.gallery import SAME_IMAGE_SIMILARITY
from reid.retrieval.rates import Trial, rate_within
from reid.retrieval.sides import sides_of
from reid.support.console import counted, log
from reid.support.errors import one_of, require, within

# All these were chosen by hand.
DEFAULT_RATE = 0.01  # The false match rate and the miss rate, unless the user gives them.
MAX_PROBES = 20_000  # This and the next bound the time that calibration takes.
MAX_PAIRS = 20_000_000
SIMILARITIES_AT_ONCE = 1 << 24  # 64 MiB of float32.
SCALE_PROBES = 300  # Enough for a median, and quick enough for every search.

NEVER_NEW = -1.0  # No similarity is below this bound.

# From named probes and a named gallery, the sets in which those probes play the stranger.
StandIns = Callable[[Features, Features], Iterable[tuple[Features, Features]]]


class Scale(NamedTuple):
    """The usual similarity of a named image to its best match, as a median."""

    own: float | None  # Among its own individual's images. None if nobody has two.
    stranger: float  # Among all the others, when it plays the stranger.
    right: int  # So many images are more like their own individual than like any other,
    tried: int  # of those whose individual has a second image.

    @property
    def doubt(self) -> str:
        """A warning if most images are misnamed, or strangers score as high as the known do."""
        if self.own is None or (self.own > self.stranger and 2 * self.right > self.tried):
            return ""
        return (
            "The model cannot tell these individuals apart reliably, so trust no name without "
            f"comparing the pictures. Of {counted(self.tried, 'named picture')} that were tried, "
            f"{self.right:,} had their own individual as the best match. A picture typically "
            f"scores {self.own:.2f} with its own individual, and {self.stranger:.2f} as a "
            "stranger. Check the gallery's names, add more pictures of each individual, or train "
            "the model on more pictures like these."
        )


class _OwnScores(NamedTuple):
    """For the rows whose individual has other images, the similarity to those."""

    rows: np.ndarray
    best: np.ndarray
    middle: np.ndarray  # The lower median, which leaves out the best. NEVER_NEW if that is all.


def as_they_are(probes: Features, gallery: Features) -> list[tuple[Features, Features]]:
    """The stand-ins for features that do not depend on the other images."""
    return [(probes, gallery)]


def stranger_scores(
    probes: Features, gallery: Features, per: str, stand_ins: StandIns = as_they_are
) -> np.ndarray:
    """Similarities between different identities: each probe's highest, or those of all pairs.

    Images without an identity take no part, nor do pairs of two sides. Past the limits above, the
    probes are thinned evenly.
    """
    one_of("per", per, "query", "pair")
    probes, gallery = probes.take(_is_labelled(probes)), gallery.take(_is_labelled(gallery))
    if not len(probes) or not len(gallery):
        return np.empty(0)
    limit = MAX_PROBES if per == "query" else max(1, MAX_PAIRS // len(gallery))
    probes = probes.take(_thinned(np.arange(len(probes)), limit))
    scores = np.concatenate([_stranger_scores(*sets, per) for sets in stand_ins(probes, gallery)])
    return scores[scores > -np.inf]


def best_strangers(probes: Features, gallery: Features) -> np.ndarray:
    """Each named probe's highest similarity to another named individual, or −inf without any."""
    return _stranger_scores(probes, gallery.take(_is_labelled(gallery)), "query")


def _stranger_scores(probes: Features, gallery: Features, per: str) -> np.ndarray:
    """For sets that are all labelled, with −inf where there is no stranger to compare with."""
    # One set may have numbers where the other has text, so number the identities of both afresh.
    _, codes = np.unique(np.concatenate([_names(probes), _names(gallery)]), return_inverse=True)
    probe_codes, gallery_codes = torch.from_numpy(codes).split([len(probes), len(gallery)])
    queries, keys = torch.from_numpy(probes.features), torch.from_numpy(gallery.features)
    sides = sides_of(gallery, probes)
    found = []
    for block in row_blocks(len(probes), len(gallery), SIMILARITIES_AT_ONCE):
        same_identity = probe_codes[block, None] == gallery_codes
        scores = (queries[block] @ keys.T).masked_fill_(same_identity, -torch.inf)
        if sides is not None:
            of_gallery, of_probes = sides.split([len(gallery), len(probes)])
            scores.masked_fill_(~comparable(of_probes[block, None], of_gallery), -torch.inf)
        if per == "query":
            scores = scores.amax(1)
        found.append(scores.flatten().numpy())
    return np.concatenate(found)


def calibrate(
    labelled: Features,
    gallery: Features,
    rate: float,
    per: str = "query",
    stand_ins: StandIns = as_they_are,
) -> float:
    """The threshold of `same_bound`, with a warning if its rate could not be measured."""
    threshold, trial = same_bound(labelled, gallery, rate, per, stand_ins)
    if not trial.measures_rate:
        log.warning(f"{trial.in_words('false matches')} Or raise false_match_rate.")
    return threshold


def calibrate_new(labelled: Features, gallery: Features, rate: float, threshold: float) -> float:
    """The bound of `new_bound`, with a warning if its rate could not be measured."""
    bound, trial = new_bound(labelled, gallery, rate, threshold)
    if trial and not trial.measures_rate:
        log.warning(f"{trial.in_words('misses')} Or raise miss_rate.")
    return bound


def same_bound(
    labelled: Features, gallery: Features, rate: float, per: str, stand_ins: StandIns = as_they_are
) -> tuple[float, Trial]:
    """The threshold at which the share `rate` of strangers is falsely matched, and its evidence.

    `per="query"` counts queries of new individuals whose best match in the gallery passes it, which
    is what a search gets wrong. `per="pair"` counts pairs of images, as verification does.
    """
    within("false_match_rate", rate, 1e-6, 0.5)
    reference = _reference(labelled, gallery)
    scores = stranger_scores(labelled, reference, per, stand_ins)
    require(
        len(scores),
        "A threshold needs images of at least two identities, from one side. Give calibration=PATH "
        "with labelled images, or set threshold=… yourself.",
    )
    coverage = 1.0
    if per == "query":
        # A stranger has more chances in the whole gallery than among the images that we could
        # compare it with, so ask for a lower rate among those.
        coverage = min(1, int(_is_labelled(reference).sum()) / len(gallery))
    highest_refused = np.quantile(scores, 1 - rate_within(rate, coverage), method="higher")
    # A score that equals the threshold passes, so take the next float32 above this one.
    threshold = float(np.nextafter(highest_refused, np.float32(2)))
    mistakes = int((scores >= threshold).sum())
    individuals = min(len(scores), int(labelled.coded("identities").max()) + 1)
    return threshold, Trial(rate, mistakes, len(scores), individuals, per == "pair", coverage)


def new_bound(
    labelled: Features, gallery: Features, rate: float, threshold: float, is_guess: bool = False
) -> tuple[float, Trial | None]:
    """The similarity, at most `threshold`, below which the share `rate` of known individuals fall.

    What counts is their best match, whomever it shows, since a search sees no more than that. If no
    individual has a second image, nothing shows how low that can be, so no query is new.
    `is_guess` says that the identities are pseudo-labels.
    """
    within("miss_rate", rate, 0, 1)
    if rate == 1:
        return threshold, None
    own = _own_scores(labelled, gallery)
    if not len(own.rows):
        return NEVER_NEW, None
    probes = labelled.take(own.rows)
    reference = _reference(labelled, gallery)
    strangers = best_strangers(probes, reference)
    best = np.maximum(own.best, strangers)
    trial = Trial(rate, 0, len(best), individuals=len(set(_names(probes))))
    # A small sample lacks the rare hard image, and so do pseudo-labels. A harder one is made of
    # each image there, by hiding the half of its individual's images that are most like it.
    # Where it has one other image, that is hidden, and its best match is a stranger.
    has_hard_images = trial.measures_rate and not is_guess
    scores = best if has_hard_images else np.maximum(own.middle, strangers)
    bound = min(threshold, float(np.quantile(scores, rate, method="lower")))
    return bound, trial._replace(mistakes=int((best < bound).sum()))


def miss_share(labelled: Features, gallery: Features, threshold: float) -> float | None:
    """The share of known individuals' images whose right matches all fall short of the threshold.

    It is None if no individual has a second image.
    """
    scores = _own_scores(labelled, gallery).best
    return float((scores < threshold).mean()) if len(scores) else None


def scale_of(gallery: Features, stand_ins: StandIns = as_they_are) -> Scale | None:
    """What the similarities of this gallery mean, if it names two individuals or more."""
    probes = gallery.take(_thinned(np.flatnonzero(_is_labelled(gallery)), SCALE_PROBES))
    strangers = stranger_scores(probes, gallery, "query", stand_ins)
    if not len(strangers):
        return None
    own = _own_scores(gallery, gallery, SCALE_PROBES)
    if not len(own.rows):
        return Scale(None, float(np.median(strangers)), right=0, tried=0)
    rivals = best_strangers(gallery.take(own.rows), gallery)
    right = int((own.best > rivals).sum())
    return Scale(float(np.median(own.best)), float(np.median(strangers)), right, len(own.rows))


def _own_scores(labelled: Features, gallery: Features, limit: int = MAX_PROBES) -> _OwnScores:
    reference = _reference(labelled, gallery)
    names, codes = np.unique(_names(reference), return_inverse=True)
    rows_of = dict(zip(names.tolist(), members_of(torch.from_numpy(codes)), strict=True))
    cameras, tracks = reference.coded("cameras"), reference.coded("tracks")
    probe_names, sides = _names(labelled), sides_of(reference, labelled)
    probes, best, middle = [], [], []
    for probe in _thinned(np.flatnonzero(_is_labelled(labelled)), limit):
        if probe_names[probe] not in rows_of:
            continue
        rows = rows_of[probe_names[probe]].numpy()
        if sides is not None:
            rows = rows[comparable(sides[len(reference) + probe], sides[rows]).numpy()]
        if labelled is reference:
            rows = _without_easy_matches(rows, probe, cameras, tracks)
        similarities = reference.features[rows] @ labelled.features[probe]
        of_other_images = np.sort(similarities[similarities < SAME_IMAGE_SIMILARITY])
        if len(of_other_images):
            probes.append(probe)
            best.append(of_other_images[-1])
            harder = of_other_images[:-1]
            middle.append(harder[len(harder) // 2] if len(harder) else NEVER_NEW)
    return _OwnScores(np.array(probes, np.int64), np.array(best), np.array(middle))


def _without_easy_matches(
    rows: np.ndarray, probe: int, cameras: np.ndarray, tracks: np.ndarray
) -> np.ndarray:
    """Drop the probe and its track from `rows`, and its camera too if any other is left."""
    same_track = (tracks[rows] == tracks[probe]) & (tracks[rows] >= 0)
    rows = rows[(rows != probe) & ~same_track]
    in_other_cameras = rows[cameras[rows] != cameras[probe]]
    return in_other_cameras if len(in_other_cameras) else rows


def _reference(labelled: Features, gallery: Features) -> Features:
    """What labelled images are compared with: the gallery if it has identities, else each other."""
    return gallery if _is_labelled(gallery).any() else labelled


def _is_labelled(data: Features) -> np.ndarray:
    return data.coded("identities") >= 0


def _names(data: Features) -> np.ndarray:
    return np.full(len(data), "") if data.identities is None else data.identities.astype(str)


def _thinned(rows: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` of the rows, evenly spaced."""
    stride = max(1, math.ceil(len(rows) / limit))
    return rows[::stride]
