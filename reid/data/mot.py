"""Crops that a tracker's MOT file cuts from frames or from a video."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reid.data.boxes import Sieve, as_box, size_of
from reid.data.clips import find_clips, footage_hash, frames_of
from reid.data.corners import Form, are_corners, cannot_be_corners, form_of, from_corners
from reid.data.frame_size import (
    FrameSize,
    StatedSize,
    Tracks,
    check_size,
    refuse_middles,
    size_in_seqinfo,
)
from reid.data.mot_file import Line, MotFile
from reid.data.records import Box, Listing, Reading, Record, Source, Tracking
from reid.data.video import frame_rate, frame_times
from reid.support.errors import UserError, require

# Whole numbers in the score's field are classes if they take this few values; scores from 0 to 100
# take more. It was chosen by hand.
_MOST_CLASSES = 20
# So many lines show of most files that their boxes are no corners. It was chosen by hand.
_FIRST_LINES = 1000
# Ground truth also has the hidden parts of a box. One that is half visible has its middle inside.
_HALF_VISIBLE = 0.5


class Detection(NamedTuple):
    frame: int  # Counted from 1.
    track: int  # Negative if it has none.
    box: Box


def read_mot(
    root: Path, mot: Path | None, stride: int, min_score: float | None, reading: Reading
) -> Listing:
    """`root` is a video, a folder of frames, or a tree of either.

    Each clip is its records' camera, until `settle_cameras` knows better.
    """
    require(
        reading.vid_stride in (None, 1),
        "dataset.vid_stride is for YOLO's labels. In a tracker's file, give each frame the number "
        "that it has in the clip, and leave that setting out.",
    )
    listing = Listing([])
    tracking = listing.tracking
    sieve = Sieve(reading, min_score)
    clips = find_clips(root, mot, listing)
    if reading.corners is None:
        forms = {str(file): _form_of_boxes(clip, file, reading) for clip, file in clips}
        tracking.corners = are_corners(forms, listing)
    else:
        tracking.corners = reading.corners
    originals: dict[tuple[bytes, int], Path] = {}  # By the hashes of their footage and their boxes.
    copies = []
    for path, file in clips:
        clip = str(path)
        frames = None if path.is_file() else frames_of(path)
        mot_file = MotFile(file)
        lines = _lines_in_clip(path, mot_file, reading, listing)
        detections, tracking.shifts[clip] = _detections(mot_file, lines, reading, sieve, listing)
        footage = footage_hash([clip] if frames is None else sorted(frames.values()))
        original = originals.setdefault((footage, hash(tuple(detections))), path)
        if original != path:
            copies.append(f"{path} of {original}")
            continue
        for other, its_file in tracking.files.items():
            require(
                its_file != file,
                f"{file} could hold the boxes of {other} or of {path}. Give each clip a name and "
                "a file of its own, or move one away.",
            )
        if frames is None:
            tracking.rates[clip] = frame_rate(clip)
            tracking.times[clip] = frame_times(clip)
            _warn_of_a_stride(file, detections, len(tracking.times[clip]), listing)
        else:
            _require_frames(path, frames, file, detections)
            tracking.frames |= {path: number for number, path in frames.items()}
        tracking.files[clip], tracking.footage[clip] = file, footage
        listing.records += _crops(clip, frames, detections, stride)
        _add_tracks(clip, detections, tracking)
    sieve.report(listing)
    if copies:
        listing.warn(
            f"Left out {len(copies):,} clip(s) that are copies: {'; '.join(copies[:5])}.",
            "As cameras of their own they would flatter the scores. Move them away.",
        )
    if not listing.records:
        reasons = " ".join(" ".join(finding) for finding in listing.findings)
        raise UserError(f"No box is left for {root}. {reasons}")
    listing.records.sort(key=lambda record: (record.source.path, record.source.frame or 0))
    listing.notes.append(f"Read {len(originals)} clip(s), and kept one box in {stride} of a track.")
    return listing


def mot_rows(path: Path) -> Iterator[tuple[str, list[str]]]:
    """The place and the fields of each line of data, in the standard order."""
    return MotFile(path).rows()


def boxes_in(path: Path, corners: bool | None = None) -> np.ndarray:
    """(lines, 7) in frame order, with none left out: frame, track, box and score.

    Unless `corners` says, the boxes are corners if a header calls them so.
    """
    file = MotFile(path)
    if corners is None:
        corners = file.names_corners
    rows = []
    for line in file.lines():
        box = from_corners(*line.box) if corners else line.box
        score = 1 if line.score is None else line.score
        rows.append((line.frame, line.track, *box, score))
    return np.array(sorted(rows), float)


def _form_of_boxes(clip: Path, path: Path, reading: Reading) -> Form:
    file = MotFile(path)
    if file.names_middles or cannot_be_corners([line.box for line in file.lines(_FIRST_LINES)]):
        return Form.SIZES
    if file.names_corners:
        return Form.CORNERS
    stated = _stated_size(clip, file, reading)
    size = stated.size if stated else _size_of_clip(clip)
    return form_of([line.box for line in file.lines()], lambda _: size)


def _size_of_clip(clip: Path) -> FrameSize | None:
    footage = [str(clip)] if clip.is_file() else frames_of(clip).values()
    return next(filter(None, map(size_of, footage)), None)


def _stated_size(clip: Path, file: MotFile, reading: Reading) -> StatedSize | None:
    """What the setting says, or else the file's columns, or else its sequence."""
    if reading.frame_size:
        width, height = reading.frame_size
        return StatedSize((width, height), "dataset.frame_size")
    if reading.frame_size is not None:  # An empty list takes each clip as it is.
        return None
    if size := file.frame_size():
        return StatedSize(size, str(file.path))
    return size_in_seqinfo(clip, file.path)


def _fitted(
    lines: list[Line], clip: Path, file: MotFile, reading: Reading, listing: Listing
) -> list[Line]:
    """The lines with their boxes in the clip's pixels. A size that the user gives is trusted."""
    size = _size_of_clip(clip)
    if size is None:  # Decoding reports it.
        return lines
    stated = _stated_size(clip, file, reading)
    if reading.frame_size is None:
        tracks = _visible_tracks(file.path, lines)
        if file.may_give_middles and not listing.tracking.corners:
            refuse_middles(tracks, stated.size if stated else size)
        check_size(tracks, size, stated, listing)
    if stated is None or stated.size == size:
        return lines
    (width, height), origin = stated
    listing.notes.append(
        f"Scaled the boxes of {file.path} from {width}×{height}, which {origin} gives, to the "
        f"clip's {size[0]}×{size[1]}."
    )
    across, down = size[0] / width, size[1] / height
    listing.tracking.scales[str(clip)] = across, down
    boxes = np.round(np.array([line.box for line in lines]) * (across, down, across, down), 2)
    return [line._replace(box=as_box(box)) for line, box in zip(lines, boxes, strict=True)]


def _visible_tracks(path: Path, lines: list[Line]) -> Tracks:
    if _is_ground_truth(lines):
        lines = [line for line in lines if line.score and (line.visibility or 0) >= _HALF_VISIBLE]
    rows = np.unique(np.array([(line.track, *line.box) for line in lines]).reshape(-1, 5), axis=0)
    return Tracks(path, rows[:, 0], rows[:, 1:])


def _warn_of_a_stride(
    file: Path, detections: list[Detection], frames: int, listing: Listing
) -> None:
    """A tracker that skips frames may count only those that it saw, and then ends early."""
    last = detections[-1].frame if detections else 0
    stride = frames // max(last, 1)
    if 1 < stride < last and frames // stride - last <= 1:
        listing.warn(
            f"The boxes of {file} end at frame {last:,} of {frames:,}, as if the tracker had a "
            f"stride of {stride} and counted only the frames that it saw.",
            "If so, they are cut from the wrong frames: give each its number in the video.",
        )


def _lines_in_clip(clip: Path, file: MotFile, reading: Reading, listing: Listing) -> list[Line]:
    """The file's lines, with boxes that end in a width and a height, in the clip's pixels."""
    lines = file.lines()
    if listing.tracking.corners:
        require(
            not file.names_middles,
            f"{file.path} gives middles and sizes, not corners. Write all files alike, and leave "
            "dataset.corners out.",
        )
        lines = [line._replace(box=from_corners(*line.box)) for line in lines]
    return _fitted(lines, clip, file, reading, listing)


def _detections(
    file: MotFile, lines: list[Line], reading: Reading, sieve: Sieve, listing: Listing
) -> tuple[list[Detection], int]:
    """The sorted boxes that are kept, and what was added to the file's frames to count from 1."""
    path = file.path
    shift = 1 - _first_frame(path, lines, reading, listing)
    class_for_score = not file.has_header and _has_class_for_score(lines)
    if class_for_score:
        listing.notes.append(f"The seventh field of {path} is read as a class, not as a score.")
    has_visibility = _is_ground_truth(lines)
    listing.notes += file.notes(uses_visibility=has_visibility)
    if not has_visibility and reading.min_visibility not in (0, Reading.min_visibility):
        listing.warn(
            f"dataset.min_visibility leaves nothing out of {path}, which is not ground truth with "
            "a visible share.",
            "Give each line a flag of 0 or 1, a class and that share, or leave the setting out.",
        )

    kept = []
    for place, frame, track, box, score, classes, visibility, may_be_world in lines:
        if class_for_score:
            classes = [f"{score:g}"] if score is not None and score >= 0 else []
            score = None
        if may_be_world and not reading.classes:
            classes = [name for name in classes if not name.isdecimal()]
        if score == 0 and sieve.min_score is None:  # That is how ground truth marks what to ignore.
            sieve.left_out.add("with a score of 0", "dataset.min_score=0 keeps them.", place)
        elif has_visibility and visibility is not None and visibility < reading.min_visibility:
            why = f"of which less than {reading.min_visibility:.0%} is visible"
            sieve.left_out.add(why, "Lower dataset.min_visibility to keep them.", place)
        elif sieve.keeps(place, box, score, classes):
            kept.append(Detection(frame + shift, track, box))
    return sorted(kept), shift


def _first_frame(path: Path, lines: list[Line], reading: Reading, listing: Listing) -> int:
    """Whether the file counts its frames from 0 or from 1."""
    earliest = min(lines, key=lambda line: line.frame)
    if reading.first_frame is not None:
        require(
            earliest.frame >= reading.first_frame,
            f"{earliest.place} has frame 0. Set dataset.first_frame=0.",
        )
        return reading.first_frame
    if earliest.frame == 0:
        listing.notes.append(f"{path} has a frame 0, so its frames are counted from 0.")
        return 0
    return 1


def _has_class_for_score(lines: list[Line]) -> bool:
    """Some trackers write the class where the score belongs."""
    values = {line.score for line in lines if line.score is not None}
    are_whole = all(value.is_integer() for value in values)
    return are_whole and 0 in values and max(values) > 1 and len(values) <= _MOST_CLASSES


def _is_ground_truth(lines: list[Line]) -> bool:
    """MOTChallenge's truth has nine fields, ending in a flag, a class and the visible share."""
    visible = [line.visibility for line in lines if line.visibility is not None]
    if len(visible) < len(lines) or any(line.score not in (0, 1, None) for line in lines):
        return False
    return min(visible) >= 0 and 0 < max(visible) <= 1


def _require_frames(
    clip: Path, frames: dict[int, str], file: Path, detections: list[Detection]
) -> None:
    absent = {detection.frame for detection in detections} - set(frames)
    if absent:
        raise UserError(
            f"{file} uses frame {min(absent)}, which is not among the {len(frames):,} in "
            f"{clip}. Frames count from 1; check that the two belong together."
        )


def _crops(
    clip: str, frames: dict[int, str] | None, detections: list[Detection], stride: int
) -> list[Record]:
    """Every `stride`-th box of each track, and the boxes without one in every such frame."""
    records = []
    seen: Counter[int] = Counter()
    for frame, track, box in detections:
        position = seen[track] if track >= 0 else frame - 1
        seen[track] += 1
        if position % stride == 0:
            source = Source(clip, box, frame) if frames is None else Source(frames[frame], box)
            name = str(track) if track >= 0 else ""
            records.append(Record(source, camera=clip, track=name, clip=clip))
    return records


def _add_tracks(clip: str, detections: list[Detection], tracking: Tracking) -> None:
    """Record each track's boxes and span, and which tracks share a frame."""
    rows_of = defaultdict(list)
    for frame, track, box in detections:
        rows_of[clip, str(track)].append((frame, *box))
    for name, rows in rows_of.items():
        tracking.boxes[name] = np.array(rows)
        tracking.spans[name] = rows[0][0], rows[-1][0]

    groups = set()  # Many frames show the same tracks, so each group's pairs are listed once.
    for _, in_frame in itertools.groupby(detections, lambda detection: detection.frame):
        groups.add(frozenset(one.track for one in in_frame if one.track >= 0))
    for group in groups:
        names = [(clip, str(track)) for track in sorted(group)]
        tracking.together.update(itertools.combinations(names, 2))
