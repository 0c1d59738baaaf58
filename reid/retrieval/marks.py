"""Ranking by features and local marks together."""

import dataclasses
from pathlib import Path

import numpy as np
import torch

from reid.data.records import Source
from reid.graph.marks import follow_cameras, joined, spread, weights_of
from reid.marks.cache import marks_of
from reid.retrieval.features import Features
from reid.support.console import log
from reid.support.errors import require

NO_PATHS = "Marks need the images, and these features have no `paths`. Add them, or turn marks off."
SHARE = 0.75  # Of the similarity. The marks' own is near 0 where they have nothing to say.


def images_in(data: Features) -> tuple[list[Source], np.ndarray]:
    """Each row's image and its content, which is 0 where that is not known."""
    require(data.paths is not None, NO_PATHS)
    sources = [Source.parse(path) for path in np.asarray(data.paths).astype(str).tolist()]
    return sources, np.zeros(len(data), np.int64) if data.contents is None else data.contents


def with_marks(parts: list[Features], cache: Path, upright: bool) -> list[Features]:
    """Longer features, whose similarity also counts the marks that match among all the images."""
    sources, contents = zip(*map(images_in, parts), strict=True)
    everything = [source for some in sources for source in some]
    _, firsts, places = np.unique([*map(str, everything)], return_index=True, return_inverse=True)
    scores = marks_of(
        [everything[at] for at in firsts], np.concatenate(contents)[firsts], cache, upright
    )
    cameras = [np.full(len(p), "") if p.cameras is None else p.cameras.astype(str) for p in parts]
    coded = torch.from_numpy(np.unique(np.concatenate(cameras)[firsts], return_inverse=True)[1])
    if not len(scores.rows) or follow_cameras(scores, coded):
        log.warning("Hardly any marks match, or only within a camera, so the features alone rank.")
        return parts
    rows = spread(weights_of(scores, 0.5))[places].split([len(part) for part in parts])
    return [
        dataclasses.replace(
            part, features=joined(torch.from_numpy(part.features), own, SHARE).numpy()
        )
        for part, own in zip(parts, rows, strict=True)
    ]
