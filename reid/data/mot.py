"""Crops that a tracker's MOT file cuts from frames or from a video."""

import re
from collections import Counter
from pathlib import Path

from reid.data.records import Box, Listing, Record, Source
from reid.data.walk import image_files
from reid.support import sheets
from reid.support.errors import UserError, require

VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg")
_FORM = "frame,id,left,top,width,height,score"


def read_mot(root: Path, mot: Path | None, stride: int, min_score: float | None) -> Listing:
    """`root` is a video, a folder of frames or of videos, or a folder of MOTChallenge sequences."""
    require(root.exists(), f"{root} does not exist. Set dataset.root to a video or its frames.")
    clips = [(root, mot)] if mot and _is_one_clip(root) else _clips(root)
    if mot and not _is_one_clip(root):
        require(len(clips) == 1, f"{root} holds several clips. Name the one that {mot} belongs to.")
        clips = [(clips[0][0], mot)]
    records = []
    for clip, tracks in clips:
        if tracks is None:
            raise UserError(
                f"Found no MOT file for {clip}: no {clip.stem}.txt beside it, and no gt/gt.txt. "
                "Name it with dataset.mot=FILE."
            )
        frames = None if clip.is_file() else _frames(clip)
        seen: Counter[int] = Counter()
        for frame, track, box in parse_mot(tracks, min_score):
            # A detection without a track (−1) is thinned by its frame.
            turn = seen[track] if track >= 0 else frame - 1
            seen[track] += 1
            if turn % stride:
                continue
            if frames is not None and frame not in frames:
                raise UserError(
                    f"{tracks} uses frame {frame}, which is not among the {len(frames):,} in "
                    f"{clip}. Frames count from 1; check that the two belong together."
                )
            source = Source(str(clip), box, frame) if frames is None else Source(frames[frame], box)
            records.append(Record(source, "", str(clip), str(track) if track >= 0 else ""))
    require(records, f"No box is left for {root}. Check the MOT file and dataset.min_score.")
    records.sort(key=lambda record: (record.source.path, record.source.frame or 0))
    note = (
        f"Read {len(clips)} clip(s), each as one camera, and kept one box in {stride} of a track."
    )
    return Listing(records, [note])


def parse_mot(path: Path, min_score: float | None = None) -> list[tuple[int, int, Box]]:
    """(frame, track, box) for each usable line, in frame order."""
    text = sheets.read_text(path)
    delimiter = next((d for d in ";\t," if text.count(d) >= 5 * max(1, text.count("\n") // 4)), " ")
    boxes: list[tuple[int, int, Box]] = []
    started, numbers = False, sheets.Numbers()
    for line, cells in sheets.rows(path, text, delimiter):
        if cells[0].startswith("#") or not (started or cells[0][:1].isdigit()):
            continue  # A comment, a title or a header.
        started, place = True, f"{path}, line {line}"
        require(len(cells) >= 6, f"{place} has {len(cells)} fields. A MOT line is {_FORM}.")
        frame, track, left, top, width, height = (numbers.read(c, place) for c in cells[:6])
        require(
            frame >= 1 and frame.is_integer() and track.is_integer(),
            f"{place} has frame {frame:g} and id {track:g}. "
            "Both are whole numbers, and frames count from 1.",
        )
        score = numbers.read(cells[6], place) if any(cells[6:7]) else 1.0
        # Ground truth marks the boxes to ignore with a score of 0; trackers write −1 for "none".
        kept = score != 0 if min_score is None else score >= min_score
        if kept and width > 1 and height > 1:
            boxes.append((int(frame), int(track), (left, top, width, height)))
    numbers.check()
    require(started, f"{path} holds no boxes. A MOT line is {_FORM}.")
    return sorted(boxes)


def _is_one_clip(root: Path) -> bool:
    return root.is_file() or not any(f.suffix.lower() in VIDEO_SUFFIXES for f in root.iterdir())


def _clips(root: Path) -> list[tuple[Path, Path | None]]:
    inside = [] if root.is_file() else sorted(f for f in root.iterdir() if f.name[0] != ".")
    clips = [f for f in inside if f.suffix.lower() in VIDEO_SUFFIXES or (f / "img1").is_dir()]
    found = []
    for clip in clips or [root]:
        usual = (clip.parent / f"{clip.stem}.txt", clip / "gt" / "gt.txt", clip / "gt.txt")
        found.append((clip, next((file for file in usual if file.is_file()), None)))
    return found


def _frames(folder: Path) -> dict[int, str]:
    """Frame number → file, by the last number in each name. Names may count from 0."""
    numbered = {}
    for file in image_files(folder):
        digits = re.findall(r"[0-9]{1,12}", Path(file).stem)
        require(
            digits and int(digits[-1]) not in numbered,
            f"{folder / file} has no frame number of its own. Keep one clip's frames in a folder.",
        )
        numbered[int(digits[-1])] = f"{folder}/{file}"
    shift = 0 in numbered
    return {number + shift: file for number, file in numbered.items()}
