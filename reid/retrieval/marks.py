"""Ranking by features and local marks together."""

import dataclasses
import os
from pathlib import Path

import numpy as np
import torch

from reid.data.records import Source
from reid.evidence.marks import follow_cameras, joined, share_of, spread, weights_of
from reid.marks.cache import marks_of, obstacle
from reid.retrieval.features import Features
from reid.retrieval.sides import sides_of
from reid.support.console import log
from reid.support.errors import require

NO_PATHS = "Marks need the images, and these features have no `paths`. Add them, or turn marks off."


def images_in(data: Features) -> tuple[list[Source], np.ndarray]:
    """Each row's image, and the hash of its content, which is 0 where it is not known."""
    require(data.paths is not None, NO_PATHS)
    sources = [Source.parse(path) for path in np.asarray(data.paths).astype(str).tolist()]
    contents = np.zeros(len(data), np.int64) if data.contents is None else data.contents
    return sources, contents


def why_no_marks(parts: list[Features]) -> str:
    """Why the marks of these sets cannot be matched; empty if they can."""
    for part in parts:
        if part.paths is None:
            return "a feature file has no `paths`"
        for source in images_in(part)[0]:
            if not os.path.exists(source.path):
                return f"an image is gone: {source.path}"
    return obstacle(sum(map(len, parts)))


def with_marks(parts: list[Features], cache: Path, upright: bool) -> list[Features] | None:
    """Append dimensions to the features, so that their similarity also counts matching marks.

    `parts` are sets such as the queries and the gallery. Marks are matched across all of them.
    None if they tell nothing.
    """
    sources, contents, cameras = [], [], []
    for part in parts:
        part_sources, part_contents = images_in(part)
        sources += part_sources
        contents.append(part_contents)
        cameras.append(np.full(len(part), "") if part.cameras is None else part.cameras.astype(str))

    # An image that is in two parts is matched once.
    names = [str(source) for source in sources]
    _, distinct, inverse = np.unique(names, return_index=True, return_inverse=True)
    distinct_sources = [sources[row] for row in distinct]
    scores = marks_of(distinct_sources, np.concatenate(contents)[distinct], cache, upright)
    _, camera_codes = np.unique(np.concatenate(cameras)[distinct], return_inverse=True)
    sides = sides_of(*parts)
    sides = None if sides is None else sides[distinct]
    edges = weights_of(scores, sides)
    if not len(edges.rows) or follow_cameras(edges, torch.from_numpy(camera_codes), sides):
        log.warning("Hardly any marks match, or only within a camera, so the features alone rank.")
        return None

    looks = np.concatenate([part.features for part in parts])[distinct]
    share = share_of(scores, torch.from_numpy(looks))
    mark_features = spread(edges)[inverse]
    extended = []
    for part, extra in zip(parts, mark_features.split([len(part) for part in parts]), strict=True):
        features = joined(torch.from_numpy(part.features), extra, share)
        extended.append(dataclasses.replace(part, features=features.numpy()))
    return extended
