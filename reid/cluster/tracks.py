"""The record's numbers for tracks: pieces.csv, tracks.csv, and the trackers' files again."""

import bisect
import itertools
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from reid.data.mot import mot_rows
from reid.data.records import Track
from reid.knowledge.record import Catalogue
from reid.retrieval.collection import Images
from reid.support.errors import require
from reid.support.files import write_text
from reid.support.sheets import write_csv
from reid.tracks.spans import ALWAYS

Piece = tuple[int, int, int]  # first frame, last frame, individual


def pieces_of(
    images: Images, numbers: np.ndarray, catalogue: Catalogue
) -> dict[Track, list[Piece]]:
    """What has no individual, such as a track without a kept box, is one of its own."""
    spans, tracking, seen = images.subjects.spans, images.tracking, defaultdict(list)
    for row, record in enumerate(images.records):
        if record.track:
            span = ALWAYS if spans is None else spans[row].tolist()
            seen[record.camera, record.track].append((*span, int(numbers[row])))
    found = {}
    for track in sorted(seen.keys() | {track for track in tracking.boxes if int(track[1]) >= 0}):
        parts = sorted(seen.get(track) or [(*tracking.spans[track], -1)])
        runs = [list(run) for _, run in itertools.groupby(parts, lambda part: part[2])]
        found[track] = [
            (first, run[-1][1], n if n >= 0 else catalogue.number_for(f"track {track} {first}"))
            for run in runs
            for first, _, n in run[:1]
        ]
    return found


def refuse_clashes(images: Images, numbers: np.ndarray) -> None:
    paths = images.subjects.paths
    for a, b in images.subjects.divided_by(numbers).together:
        require(
            numbers[a] != numbers[b] or numbers[a] < 0,
            f"{paths[a]} and {paths[b]} are both given to individual {numbers[a]}, but their "
            "tracks share a frame. Correct that edit, or set dataset.tracks_apart=false.",
        )


def write_pieces(out: Path, images: Images, numbers: np.ndarray, catalogue: Catalogue) -> None:
    pieces, tracking = pieces_of(images, numbers, catalogue), images.tracking
    for camera, file in tracking.files.items():
        lines = []
        for _, (frame, cell, *rest) in mot_rows(file):
            when, own = (int(float(c.replace(",", ".").replace("−", "-"))) for c in (frame, cell))
            track, number = (camera, str(own)), -1
            if own >= 0:
                if track not in pieces:
                    pieces[track] = [(*ALWAYS, catalogue.number_for(f"track {track}"))]
                later = bisect.bisect(pieces[track], (when + tracking.shifts[camera] + 1,))
                number = pieces[track][max(0, later - 1)][2]
            lines.append([frame, number, *rest])
        if images.subjects.together:
            _one_box_a_frame(lines, catalogue, camera)
        text = "".join(",".join(str(c).replace(",", ".") for c in line) + "\n" for line in lines)
        write_text(out / "mot" / f"{tracking.short_names[camera]}.txt", text)
    votes: dict[Track, Counter[int]] = defaultdict(Counter)
    for record, number in zip(images.records, numbers.tolist(), strict=True):
        votes[record.camera, record.track][number] += 1
    rows, mains = [], []
    for track, parts in sorted(pieces.items()):
        shift = tracking.shifts.get(track[0], 0)
        rows += [
            (*track, *(("", "") if (a, b) == ALWAYS else (a - shift, b - shift)), n)
            for a, b, n in parts
        ]
        mains.append((*track, max((piece[2] for piece in parts), key=votes[track].__getitem__)))
    write_csv(
        out / "pieces.csv", ["camera", "track", "first_frame", "last_frame", "individual"], rows
    )
    write_csv(out / "tracks.csv", ["camera", "track", "individual"], mains)


def _one_box_a_frame(lines: list[list], catalogue: Catalogue, camera: str) -> None:
    """Boxes that were left out, as for a low score, may reach into another piece's frames."""
    taken = set()
    for line in lines:
        while line[1] >= 0 and (line[0], line[1]) in taken:
            line[1] = catalogue.number_for(f"beside {camera} {line[1]}")
        taken.add((line[0], line[1]))
