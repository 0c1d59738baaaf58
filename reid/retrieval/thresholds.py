"""“Same or new”: the similarity that strangers reach only at a chosen rate."""

import numpy as np
import torch

from reid.neighbours.sparse import members_of, row_blocks
from reid.retrieval.features import Features
from reid.support.console import log
from reid.support.errors import one_of, require, within

USUAL_RATE = 0.01
MAX_PROBES = 20_000
MAX_PAIRS = 20_000_000


def stranger_scores(probes: Features, gallery: Features, per: str) -> np.ndarray:
    """Similarities between different identities: each probe's highest, or those of all pairs.

    Images without an identity take no part. Past the limits above, the probes are thinned evenly.
    """
    one_of("per", per, "query", "pair")
    probes, gallery = (part.take(part.coded("identities") >= 0) for part in (probes, gallery))
    if not len(probes) or not len(gallery):
        return np.empty(0)
    most = MAX_PROBES if per == "query" else max(1, MAX_PAIRS // len(gallery))
    probes = probes.take(np.arange(0, len(probes), -(-len(probes) // most)))
    names = np.concatenate([np.asarray(part.identities).astype(str) for part in (probes, gallery)])
    mine, theirs = torch.from_numpy(np.unique(names, return_inverse=True)[1]).split(
        [len(probes), len(gallery)]
    )
    queries, keys, found = torch.from_numpy(probes.features), torch.from_numpy(gallery.features), []
    for block in row_blocks(len(probes), len(gallery), 1 << 24):
        scores = (queries[block] @ keys.T).masked_fill_(mine[block, None] == theirs, -torch.inf)
        scores = scores.amax(1) if per == "query" else scores
        found.append(scores[scores > -torch.inf].numpy())
    return np.concatenate(found)


def calibrate(labelled: Features, gallery: Features, rate: float, per: str = "query") -> float:
    """The threshold at which the share `rate` of strangers is falsely matched.

    `per="query"` counts queries of new individuals whose best match in the gallery passes it, which
    is what a search gets wrong. `per="pair"` counts pairs of images, as verification does.
    """
    within("false_match_rate", rate, 1e-6, 0.5)
    reference = gallery if (gallery.coded("identities") >= 0).any() else labelled
    scores = stranger_scores(labelled, reference, per)
    require(
        len(scores),
        "A threshold needs images of at least two identities. Give calibration=PATH with "
        "labelled images, or set threshold=… yourself.",
    )
    if per == "query":  # In a larger gallery than we could try, a stranger has more chances.
        tried = int((reference.coded("identities") >= 0).sum())
        rate = 1 - (1 - rate) ** min(1, tried / len(gallery))
    if rate * len(scores) < 3:
        log.warning(
            f"{len(scores):,} comparisons are too few to measure so low a rate; expect more false "
            "matches. Label more images, or raise false_match_rate."
        )
    return float(np.nextafter(np.quantile(scores, 1 - rate, method="higher"), np.float32(2)))


def miss_share(labelled: Features, gallery: Features, threshold: float) -> float | None:
    """The share of known individuals' images that it calls new; None if none has a second image.

    An image's own track, or else its own camera if the individual is in another, would be too easy.
    """
    reference = gallery if (gallery.coded("identities") >= 0).any() else labelled
    names, codes = np.unique(np.asarray(reference.identities).astype(str), return_inverse=True)
    rows_of = dict(zip(names.tolist(), members_of(torch.from_numpy(codes)), strict=True))
    own = labelled is reference
    cameras, tracks = (reference.coded(name) for name in ("cameras", "tracks"))
    probes, best = np.flatnonzero(labelled.coded("identities") >= 0), []
    for probe in probes[:: -(-len(probes) // MAX_PROBES) or 1]:
        rows = np.asarray(rows_of.get(str(np.asarray(labelled.identities)[probe]), codes[:0]))
        if own:
            rows = rows[(rows != probe) & ((tracks[rows] != tracks[probe]) | (tracks[rows] < 0))]
            elsewhere = rows[cameras[rows] != cameras[probe]]
            rows = elsewhere if len(elsewhere) else rows
        similarities = reference.features[rows] @ labelled.features[probe]
        if len(others := similarities[similarities < 1 - 1e-5]):  # Not the image itself.
            best.append(others.max())
    return float((np.array(best) < threshold).mean()) if best else None
