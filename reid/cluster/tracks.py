"""Which individual each track shows: pieces.csv, tracks.csv, and renumbered MOT files."""

import bisect
import itertools
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.catalogue.record import Catalogue
from reid.catalogue.settings import visit_gap_of
from reid.cluster.visits import write_visits
from reid.data.mot import mot_rows
from reid.data.records import Track, Tracking
from reid.retrieval.collection import Images
from reid.support.errors import require
from reid.support.files import write_text
from reid.support.sheets import write_csv
from reid.tracks.spans import ALWAYS


class Piece(NamedTuple):
    """The frames in which a track shows one individual."""

    first_frame: int
    last_frame: int
    individual: int


Pieces = dict[Track, list[Piece]]  # Each track's are in the order of time.


def refuse_clashes(images: Images, numbers: np.ndarray) -> None:
    """Refuse numbers that put one individual twice in a frame. `numbers` has each image's."""
    paths = images.subjects.paths
    for a, b in images.subjects.split_by(numbers).together:
        require(
            numbers[a] != numbers[b] or numbers[a] < 0,
            f"{paths[a]} and {paths[b]} are both given to individual {numbers[a]}, but their "
            "tracks share a frame. Correct that edit, or set dataset.tracks_apart=false.",
        )


def renumbered_file(out: Path, clip: str, tracking: Tracking) -> Path:
    return out / "mot" / f"{tracking.short_names[clip]}.txt"


def write_pieces(out: Path, images: Images, numbers: np.ndarray, catalogue: Catalogue) -> None:
    """Write all files on tracks for the first images, which have these `numbers`."""
    tracking = images.tracking
    pieces = _pieces_of(images, numbers, catalogue)
    for clip in tracking.files:
        boxes = _renumbered_boxes(clip, tracking, pieces, catalogue)
        if images.subjects.together:
            boxes = _without_repeats_in_a_frame(boxes, clip, catalogue)
        text = "".join(box.as_text() for box in boxes)
        write_text(renumbered_file(out, clip, tracking), text)
    _write_pieces_csv(out / "pieces.csv", pieces, tracking)
    _write_tracks_csv(out / "tracks.csv", pieces, images, numbers)
    if frames := _frames_seen(pieces, tracking):
        write_visits(out, frames, tracking, catalogue, visit_gap_of(catalogue))


def _pieces_of(images: Images, numbers: np.ndarray, catalogue: Catalogue) -> Pieces:
    """Each track's pieces. One that has no individual becomes an individual of its own."""
    spans, tracking = images.subjects.spans, images.tracking
    by_image: Pieces = defaultdict(list)  # At first, each image is a piece.
    for row, record in enumerate(images.records[: len(numbers)]):
        if record.track:
            first, last = ALWAYS if spans is None else spans[row].tolist()
            by_image[record.track_key].append(Piece(first, last, int(numbers[row])))
    for track in tracking.boxes:
        _, track_id = track
        if track not in by_image and int(track_id) >= 0:  # None of its boxes became an image.
            by_image[track].append(Piece(*tracking.spans[track], individual=-1))

    pieces: Pieces = {}
    for track in sorted(by_image):
        pieces[track] = []
        in_time = sorted(by_image[track])
        for individual, group in itertools.groupby(in_time, lambda piece: piece.individual):
            run = list(group)
            first, last = run[0].first_frame, run[-1].last_frame
            if individual < 0:
                individual = catalogue.number_for(f"track {track} {first}")
            pieces[track].append(Piece(first, last, individual))
    return pieces


def _frames_seen(pieces: Pieces, tracking: Tracking) -> dict[tuple[int, str], list[int]]:
    """For each individual and clip. Boxes that were left out, as for a low score, do not count."""
    seen = defaultdict(list)
    for track, boxes in tracking.boxes.items():
        if track in pieces:
            clip, _ = track
            for frame in boxes[:, 0].astype(int).tolist():
                seen[_piece_at(frame, pieces[track]).individual, clip].append(frame)
    return seen


class _Box(NamedTuple):
    """A line of a MOT file, with an individual in place of its track. The rest is as it was."""

    frame: str
    individual: int
    other_cells: list[str]

    def as_text(self) -> str:
        """Commas part the cells, so a decimal comma becomes a point."""
        cells = [self.frame, str(self.individual), *self.other_cells]
        return ",".join(cell.replace(",", ".") for cell in cells) + "\n"


def _renumbered_boxes(
    clip: str, tracking: Tracking, pieces: Pieces, catalogue: Catalogue
) -> list[_Box]:
    """Every line of a clip's MOT file. A track that `pieces` lacks is added to it."""
    boxes = []
    for _, (frame_cell, track_cell, *other_cells) in mot_rows(tracking.files[clip]):
        track_id = _whole_number(track_cell)
        individual = -1
        if track_id >= 0:
            track = clip, str(track_id)
            if track not in pieces:  # All of its boxes were left out.
                pieces[track] = [Piece(*ALWAYS, catalogue.number_for(f"track {track}"))]
            frame = _whole_number(frame_cell) + tracking.shifts[clip]
            individual = _piece_at(frame, pieces[track]).individual
        boxes.append(_Box(frame_cell, individual, other_cells))
    return boxes


def _whole_number(cell: str) -> int:
    """Spreadsheets may write a decimal comma, or a typographic minus sign."""
    return int(float(cell.replace(",", ".").replace("−", "-")))


def _piece_at(frame: int, pieces: list[Piece]) -> Piece:
    """The last piece that has begun by this frame, or else the first."""
    begun = bisect.bisect_right(pieces, frame, key=lambda piece: piece.first_frame)
    return pieces[max(0, begun - 1)]


def _without_repeats_in_a_frame(boxes: list[_Box], clip: str, catalogue: Catalogue) -> list[_Box]:
    """Give a box another number if its individual is in that frame already.

    That can happen to boxes that were left out, as for a low score, since linking never saw them.
    """
    taken = set()
    distinct = []
    for box in boxes:
        individual = box.individual
        while individual >= 0 and (box.frame, individual) in taken:
            individual = catalogue.number_for(f"beside {clip} {individual}")
        taken.add((box.frame, individual))
        distinct.append(box._replace(individual=individual))
    return distinct


def _names_of(clip: str, tracking: Tracking) -> tuple[str, str]:
    """The cells `clip` and `camera_name`.

    The column `camera` has what tells one tracker's numbers from another's. That is the clip's
    path, or else the camera, where a list of crops gave the tracks.
    """
    return tracking.short_names.get(clip, ""), tracking.camera_of(clip)


def _write_pieces_csv(path: Path, pieces: Pieces, tracking: Tracking) -> None:
    """Frames are counted as in the tracker's own file, and left empty where they are unknown."""
    rows: list[tuple[object, ...]] = []
    for (clip, track_id), of_track in sorted(pieces.items()):
        shift = tracking.shifts.get(clip, 0)
        for first, last, individual in of_track:
            frames = ("", "") if (first, last) == ALWAYS else (first - shift, last - shift)
            rows.append((clip, track_id, *frames, individual, *_names_of(clip, tracking)))
    header = ["camera", "track", "first_frame", "last_frame", "individual", "clip", "camera_name"]
    write_csv(path, header, rows)


def _write_tracks_csv(path: Path, pieces: Pieces, images: Images, numbers: np.ndarray) -> None:
    """Each track's main individual, which is the one that has most of its images."""
    image_counts: dict[Track, Counter[int]] = defaultdict(Counter)
    for record, individual in zip(images.records, numbers.tolist(), strict=False):
        image_counts[record.track_key][individual] += 1
    rows = []
    for track, of_track in sorted(pieces.items()):
        counts = image_counts[track]
        main_piece = max(of_track, key=lambda piece: counts[piece.individual])
        clip, _ = track
        rows.append((*track, main_piece.individual, *_names_of(clip, images.tracking)))
    write_csv(path, ["camera", "track", "individual", "clip", "camera_name"], rows)
