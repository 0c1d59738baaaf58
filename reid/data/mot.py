"""Crops that a tracker's MOT file cuts from frames or from a video."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.data.boxes import Sieve, from_corners, warn_of_corners
from reid.data.clips import find_clips, footage_mark, frames_of
from reid.data.records import Box, Listing, Reading, Record, Source
from reid.data.video import frame_rate, frame_times
from reid.support import sheets
from reid.support.errors import UserError, require

_FORM = "frame,id,left,top,width,height,score"
Sighting = tuple[int, int, Box]  # frame, track, box


class _Line(NamedTuple):
    place: str
    frame: int
    track: int
    box: Box
    rest: list[float]  # The score; in ground truth a flag, the class and the visible share.


def read_mot(
    root: Path,
    mot: Path | None,
    stride: int,
    min_score: float | None,
    reading: Reading | None = None,
) -> Listing:
    """`root` is a video, a folder of frames, or a tree of either."""
    reading, listing = reading or Reading(), Listing([])
    sieve, originals, copies = Sieve(reading, min_score), dict[object, Path](), []
    for clip, tracks in find_clips(root, mot, listing):
        frames = None if clip.is_file() else frames_of(clip)
        boxes, listing.tracking.shifts[str(clip)] = _sightings(tracks, reading, sieve, listing)
        footage = footage_mark([str(clip)] if frames is None else sorted(frames.values()))
        if (first := originals.setdefault((footage, hash(tuple(boxes))), clip)) != clip:
            copies.append(f"{clip} of {first}")
            continue
        if frames is not None and (absent := {frame for frame, _, _ in boxes} - set(frames)):
            raise UserError(
                f"{tracks} uses frame {min(absent)}, which is not among the {len(frames):,} in "
                f"{clip}. Frames count from 1; check that the two belong together."
            )
        _add_clip(clip, frames, boxes, stride, listing)
        listing.tracking.files[str(clip)] = tracks
        if frames is None:
            listing.tracking.rates[str(clip)] = frame_rate(str(clip))
            listing.tracking.times[str(clip)] = frame_times(str(clip))
    sieve.report(listing)
    listing.tracking.corners = reading.corners
    if copies:
        listing.warn(
            f"Left out {len(copies):,} clip(s) that are copies: {'; '.join(copies[:5])}.",
            "As cameras of their own they would flatter the scores. Move them away.",
        )
    if not listing.records:
        reasons = " ".join(" ".join(finding) for finding in listing.findings)
        raise UserError(f"No box is left for {root}. {reasons}")
    listing.records.sort(key=lambda record: (record.source.path, record.source.frame or 0))
    listing.notes.append(
        f"Read {len(originals)} clip(s), each as a camera, and kept one box in {stride} of a track."
    )
    return listing


def boxes_in(path: Path, corners: bool = False) -> np.ndarray:
    """(lines, 7) in frame order, with none left out: frame, track, box and score."""
    rows = [
        (n.frame, n.track, *(from_corners(*n.box) if corners else n.box), *[*n.rest, 1][:1])
        for n in _lines(path)
    ]
    return np.array(sorted(rows), float)


def _add_clip(
    clip: Path, frames: dict[int, str] | None, boxes: list[Sighting], stride: int, listing: Listing
) -> None:
    camera, seen, spans = str(clip), Counter[int](), listing.tracking.spans
    for frame, track, box in boxes:
        turn = seen[track] if track >= 0 else frame - 1  # Without a track, frames are thinned.
        seen[track] += 1
        spans[camera, str(track)] = spans.get((camera, str(track)), (frame,))[0], frame
        if not turn % stride:
            source = Source(camera, box, frame) if frames is None else Source(frames[frame], box)
            listing.records.append(Record(source, "", camera, str(track) if track >= 0 else ""))
    of_track = defaultdict(list)
    for frame, track, box in boxes:
        of_track[camera, str(track)].append((frame, *box))
    listing.tracking.boxes |= {track: np.array(rows) for track, rows in of_track.items()}
    listing.tracking.frames |= {file: number for number, file in (frames or {}).items()}
    by_frame = itertools.groupby(boxes, lambda sighting: sighting[0])
    for present in {frozenset(t for _, t, _ in some if t >= 0) for _, some in by_frame}:
        names = [(camera, str(track)) for track in sorted(present)]
        listing.tracking.together.update(itertools.combinations(names, 2))


def _sightings(
    path: Path, reading: Reading, sieve: Sieve, listing: Listing
) -> tuple[list[Sighting], int]:
    """With frames from 1, and what was added to the file's for that."""
    lines = _lines(path)
    first = min(lines, key=lambda line: line.frame)
    start = min(first.frame, 1) if reading.first_frame is None else reading.first_frame
    require(first.frame >= start, f"{first.place} has frame 0. Set dataset.first_frame=0.")
    if reading.first_frame is None and not start:
        listing.notes.append(f"{path} has a frame 0, so its frames are counted from 0.")
    if reading.corners:
        lines = [line._replace(box=from_corners(*line.box)) for line in lines]
    else:
        warn_of_corners([line.box for line in lines], path, listing)

    seventh = {line.rest[0] for line in lines if line.rest}
    # Some trackers write the class where the score belongs. Scores of 0 to 100 take more values.
    class_first = all(map(float.is_integer, seventh)) and 0 in seventh and max(seventh) > 1
    class_first &= len(seventh) <= 20
    if class_first:
        listing.notes.append(f"The seventh field of {path} is read as a class, not as a score.")
    ninth = {line.rest[2] if len(line.rest) == 3 else -1 for line in lines}
    truth = seventh <= {0, 1} and min(ninth) >= 0 and 0 < max(ninth) <= 1

    kept = []
    for place, frame, track, box, rest in lines:
        score = rest[0] if rest and not class_first else None
        kinds = rest[:1] if class_first else rest[1:2]
        names = [f"{kind:g}" for kind in kinds if kind >= 0 and kind.is_integer()]
        if score == 0 and sieve.min_score is None:  # Ground truth marks what to ignore so.
            sieve.left_out.add("with a score of 0", "dataset.min_score=0 keeps them.", place)
        elif truth and rest[2] < reading.min_visibility:
            why = f"of which less than {reading.min_visibility:.0%} is visible"
            sieve.left_out.add(why, "Lower dataset.min_visibility to keep them.", place)
        elif sieve.keeps(place, box, score, names if len(rest) < 4 or reading.classes else ()):
            kept.append((frame + 1 - start, track, box))
    return sorted(kept), 1 - start


def mot_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The place and the fields of each line that is no comment, title or header."""
    text, started = sheets.read_text(path), False
    delimiter = next((d for d in ";\t," if text.count(d) >= 5 * max(1, text.count("\n") // 4)), " ")
    for line, cells in sheets.rows(path, text, delimiter):
        if not cells[0].startswith("#") and (started := started or cells[0][:1].isdigit()):
            yield f"{path}, line {line}", cells if cells[-1] else cells[:-1]


def _lines(path: Path) -> list[_Line]:
    lines, numbers = list[_Line](), sheets.Numbers()
    for place, cells in mot_rows(path):
        require(len(cells) >= 6, f"{place} has {len(cells)} fields. A MOT line is {_FORM}.")
        frame, track, left, top, width, height = (numbers.read(c, place) for c in cells[:6])
        require(
            frame >= 0 and frame.is_integer() and track.is_integer(),
            f"{place} has frame {frame:g} and id {track:g}. "
            "Both are whole numbers, and frames count from 0 or 1.",
        )
        rest = [numbers.read(cells[6], place)] if any(cells[6:7]) else []
        rest += [_number_or_none(cell) for cell in cells[7:10] if cell] if rest else []
        lines.append(_Line(place, int(frame), int(track), (left, top, width, height), rest))
    numbers.check()
    require(lines, f"{path} holds no boxes. A MOT line is {_FORM}.")
    return lines


def _number_or_none(cell: str) -> float:
    """Trackers put what they like after the score, and −1 where they have nothing."""
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return -1.0
