"""The matches among a set of images, found once and kept beside the image stores."""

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
from reid.support import formats
from reid.support.cache import MARKS, Entry, make_room
from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.files import CannotWrite
from reid.support.trees import load_tree, save_tree, tensors_in

MOST_IMAGES = 50_000


def obstacle(images: int) -> str:
    """Why the marks of this many images cannot be matched here; empty if they can."""
    if sys.platform == "darwin":
        return "on macOS, FAISS's OpenMP runtime clashes with torch's"
    for package in ("cv2", "faiss"):
        if not importlib.util.find_spec(package):
            return f"the package {package} is missing; install reid again"
    if images > MOST_IMAGES:
        return f"there are more than the limit of {MOST_IMAGES:,} images"
    return ""


def marks_if_wanted(
    sources: Sequence[Source], contents: np.ndarray, cache: Path, least: int | None, upright: bool
) -> Sparse | None:
    """The matches, or None where they are optional and do not suit.

    They are optional if `least` is given: the usual side, in pixels, that the images must have.
    """
    if least is not None:
        if usual_side(sources) < max(least, 1):
            return None
        if why := obstacle(len(sources)):
            log.warning(f"Local marks are not used: {why}. graph.marks=false silences this.")
            return None
    return marks_of(sources, contents, cache, upright)


def marks_of(sources: Sequence[Source], contents: np.ndarray, cache: Path, upright: bool) -> Sparse:
    """The matches among these images, from the cache if it has them.

    The cache knows images by their `contents`, so neither their order nor their names matter.
    """
    why = obstacle(len(sources))
    require(not why, f"Marks cannot be matched: {why}. Turn them off.")
    order = np.argsort(contents, kind="stable")
    description = contents[order].tobytes() + bytes([upright, formats.MARKS.version])
    entry = Entry.named_by(cache / MARKS, hashlib.sha256(description).hexdigest())

    can_be_cached = contents.all()  # A content of 0 is not known.
    found = _load(entry) if can_be_cached else None
    if found is None:
        ordered = [sources[row] for row in order]
        side = usual_side(ordered)
        require(side, f"Marks need the images, and none opens, such as {sources[0]}. Restore them.")
        found = match(find_points(ordered, working_side(side), upright))
        if can_be_cached:
            _keep(entry, found)
    rows = torch.from_numpy(order)
    return Sparse.summed(rows[found.rows], rows[found.columns], found.values, len(rows))


def _load(entry: Entry) -> Sparse | None:
    """The file is replaced whole and read whole, so this needs no lock or lease."""
    try:
        found = Sparse(**load_tree(entry.file("safetensors"), formats.MARKS))
    except (OSError, UserError):
        return None
    entry.mark_used()
    return found


def _keep(entry: Entry, found: Sparse) -> None:
    make_room(entry.folder.parent, sum(tensor.nbytes for tensor in tensors_in(found)))
    try:
        entry.folder.mkdir(parents=True, exist_ok=True)
        with entry.lock():  # Or another process could evict the half-written file.
            save_tree(entry.file("safetensors"), found, formats.MARKS)
    except (OSError, CannotWrite) as error:
        log.warning(f"The marks are not kept for later commands. {error}")
