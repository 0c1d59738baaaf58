"""The matches among a set of images, found once and kept beside the image stores."""

import contextlib
import hashlib
import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from reid.data.records import Source
from reid.marks.matching import match
from reid.marks.points import find_points, usual_side, working_side
from reid.neighbours.sparse import Sparse
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.formats import MARKS
from reid.support.trees import load_tree, save_tree

MOST_IMAGES = 50_000


def obstacle(images: int) -> str:
    """Why marks cannot be matched here, or nothing."""
    if sys.platform == "darwin":
        return "on macOS, FAISS's OpenMP runtime clashes with torch's"
    if missing := [name for name in ("cv2", "faiss") if not importlib.util.find_spec(name)]:
        return f"the package {missing[0]} is missing; install reid again"
    return f"there are more than the limit of {MOST_IMAGES:,} images" * (images > MOST_IMAGES)


def marks_if_wanted(
    sources: Sequence[Source], contents: np.ndarray, cache: Path, least: int | None, upright: bool
) -> Sparse | None:
    """With a `least` side, small images get no marks, and an obstacle is only a warning."""
    if least is not None and usual_side(sources) < max(least, 1):
        return None
    if least is not None and (why := obstacle(len(sources))):
        log.warning(f"Local marks are not used: {why}. graph.marks=false silences this.")
        return None
    return marks_of(sources, contents, cache, upright)


def marks_of(sources: Sequence[Source], contents: np.ndarray, cache: Path, upright: bool) -> Sparse:
    """The images are known by their `contents`, so neither their order nor their names matter."""
    require(not (why := obstacle(len(sources))), f"Marks cannot be matched: {why}. Turn them off.")
    order = np.argsort(contents, kind="stable")
    ordered = [sources[row] for row in order]
    name = hashlib.sha256(contents[order].tobytes() + bytes([upright, MARKS.version])).hexdigest()
    path, found = cache / "marks" / f"{name[:24]}.safetensors", None
    with contextlib.suppress(OSError, UserError):
        found = Sparse(**load_tree(path, MARKS)) if contents.all() else None
    if found is None:
        side = usual_side(ordered)
        require(side, f"Marks need the images, and none opens, such as {sources[0]}. Restore them.")
        found = match(find_points(ordered, working_side(side), upright))
        try:
            save_tree(path, found, MARKS)
        except UserError as error:
            log.warning(f"The marks are not kept for later commands. {error}")
    rows = torch.from_numpy(order)
    return Sparse.summed(rows[found.rows], rows[found.columns], found.values, len(rows))
