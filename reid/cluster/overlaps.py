"""Which cameras overlap. The catalogue keeps that for the commands that link nothing anew."""

import json
from typing import Any

import numpy as np

from reid.catalogue.record import Catalogue
from reid.catalogue.tracks import tracks_of
from reid.retrieval.collection import Images
from reid.tracks.footage import Footage

KEY = "overlapping_cameras"  # Of the catalogue's fact, and in summary.json.


def keep(
    catalogue: Catalogue, images: Images, footage: Footage, pairs: list[tuple[int, int]]
) -> None:
    """Note what linking found. It can find nothing unless two cameras share a clock."""
    timed_rows = np.flatnonzero(np.isfinite(footage.times[:, 0]))
    cameras, first = np.unique(footage.cameras[timed_rows], return_index=True)
    if len(cameras) < 2:
        return
    clips = [images.records[row].clip for row in timed_rows[first]]
    names = dict(zip(cameras.tolist(), map(images.tracking.camera_of, clips), strict=True))
    found = {(names[one], names[other]) for one, other in pairs}
    earlier = {tuple(pair) for pair in figures(catalogue).get(KEY, [])}
    not_seen_now = {pair for pair in earlier if not set(pair) <= set(names.values())}
    with catalogue.transaction():
        catalogue.database.set_fact(KEY, json.dumps(sorted(found | not_seen_now)))


def figures(catalogue: Catalogue) -> dict[str, Any]:
    """Its part of summary.json, which is empty unless the present cameras were compared."""
    pairs = json.loads(catalogue.database.fact(KEY, "null"))
    if pairs is None:
        return {}
    cameras = _timed_cameras(catalogue)
    present = [pair for pair in pairs if cameras.issuperset(pair)]
    is_outdated = len(cameras) < 2 or (pairs and not present)
    return {} if is_outdated else {KEY: present}


def _timed_cameras(catalogue: Catalogue) -> set[str]:
    """Those that have a track on the shared clock. A clip without a camera is its own."""
    ids = catalogue.database.column("SELECT DISTINCT track FROM photos WHERE first_second NOTNULL")
    return {one.camera or one.clip for one in tracks_of(catalogue, ids).values() if one.start}
