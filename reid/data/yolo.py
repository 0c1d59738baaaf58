"""YOLO labels: boxes, outlines, turned boxes or key points, for images and for videos.

Ultralytics may add a score and a track to any of them, so one line can be read in several ways. The
reading that fits every line of the dataset is taken.
"""

import cmath
import math
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from reid.data.boxes import Sieve, is_video
from reid.data.corners import from_corners
from reid.data.folder import read_folder
from reid.data.records import Box, Listing, Reading, Record, Source
from reid.data.walk import IMAGE_SUFFIXES, all_files
from reid.support import sheets
from reid.support.delimited import split_rows
from reid.support.errors import UserError, require


class Line(NamedTuple):
    record: Record
    file: Path
    place: str
    kind: int
    values: list[float]
    whole: bool  # Whether the last is written as a whole number, as a track's is.


class Layout(NamedTuple):
    shape: str  # box, outline or pose
    scored: bool
    width: int = 0  # pose: the numbers of a key point ...
    length: int = 0  # ... and of the box with all of them.

    def split(self, line: Line) -> tuple[list[float], float | None, str] | None:
        """The shape's numbers, the score and the track; None if the line does not fit."""
        left = len(line.values) - self.scored
        count = {"box": 4, "pose": self.length}.get(self.shape, left - left % 2)
        if count < 4 or left - count not in ((0, 1) if line.whole else (0,)):
            return None
        numbers, score = line.values[:count], line.values[count] if self.scored else None
        shares = numbers[:4] if self.width else numbers
        if not (min(shares) >= -0.5 and max(shares) <= 1.5 and 0 <= (score or 0) <= 1):
            return None
        return numbers, score, f"{line.values[-1]:.0f}" * (left - count)


def read_yolo(
    root: Path, pattern: str | None, min_score: float | None, reading: Reading
) -> Listing:
    """Labels are beside an image, or under labels/; a video has one file for each frame."""
    home = root.parent if root.is_file() else root
    require(home.is_dir(), f"{root} is not a folder. Name the folder that holds your images.")
    files, sieve, listing = (
        [f"{home}/{f}" for f in all_files(home)],
        Sieve(reading, min_score),
        Listing([]),
    )
    texts = {file for file in files if file.endswith(".txt")}
    labelled = _frames(
        [f for f in files if is_video(f) and (root == home or f == str(root))], texts
    )
    images = []
    if not labelled or (root == home and any(f.lower().endswith(IMAGE_SUFFIXES) for f in files)):
        whole = read_folder(home, pattern, reading)
        listing.notes += [note for note in whole.notes if not note.startswith("Passed over what")]
        listing.findings += [f for f in whole.findings if not (labelled and "a video" in f.cure)]
        images = [record.source.path for record in whole.records]
        labelled |= {file: record for record in whole.records if (file := _labels_of(record))}
    if lone := sorted(f for f in texts - labelled.keys() if "/labels/" in f and root == home):
        listing.warn(f"{len(lone):,} label files have no image, such as {lone[0]}.", "Add them.")
    about, lines = _about(home), _lines(labelled)
    layout, names = _layout(lines, reading.shape, about.get("kpt_shape")), about["names"]
    outlines = 0
    for line in lines:
        numbers, score, track = layout.split(line) or ([], None, "")
        record, path = line.record, line.record.source.path
        if layout.shape == "outline" and len(numbers) > 4:
            box, turn = _around(numbers, sieve.sizes.of(path) or (1000, 1000))
            outlines += 1
        else:
            x, y, width, height = numbers[:4]
            box, turn = (
                sieve.sizes.in_pixels((x - width / 2, y - height / 2, width, height), path),
                0,
            )
        if sieve.keeps(
            line.place, box, score, [names.get(line.kind, str(line.kind)), str(line.kind)]
        ):
            clip = f"{line.file.parent}/{line.file.stem.rpartition('_')[0]}/" * (not is_video(path))
            source = record.source._replace(box=box, turn=turn)
            listing.records.append(
                record._replace(source=source, track=clip + track if track else record.track)
            )
    if outlines:
        listing.notes.append(f"{outlines:,} outlines are read as the boxes around them.")
    return sieve.finish(root, listing, images)


def _labels_of(record: Record) -> str:
    before, images, after = os.path.splitext(record.source.path)[0].rpartition("/images/")
    folder, name = os.path.split(f"{before}{images}{after}")
    places = (f"{before}/labels/{after}.txt", f"{folder}/{name}.txt", f"{folder}/labels/{name}.txt")
    return next(filter(os.path.isfile, places), "")


def _frames(videos: list[str], texts: set[str]) -> dict[str, Record]:
    """NAME_7.txt is frame 7, counted from 1, of the video NAME in or above its folder's parent."""
    by_name, found = {(Path(video).parent, Path(video).stem): video for video in videos}, []
    for text in texts if videos else ():
        if named := re.fullmatch(r"(.+)_(\d{1,9})", Path(text).stem):
            homes = ((folder, named[1]) for folder in Path(text).parents)
            if video := next(filter(None, map(by_name.get, homes)), None):
                require(
                    int(named[2]),
                    f"{text} is for frame 0, but Ultralytics counts from 1. Renumber the files.",
                )
                found.append((video, int(named[2]), text))
    return {text: Record(Source(video, None, n), camera=video) for video, n, text in sorted(found)}


def _lines(labelled: dict[str, Record]) -> list[Line]:
    numbers, lines = sheets.Numbers(), []
    for name, record in labelled.items():
        file = Path(name)
        for line, row in split_rows(file, sheets.read_text(file).replace("\t", " "), " "):
            place, cells = f"{file}, line {line}", [cell for cell in row if cell]
            require(len(cells) >= 5, f"{place}: a YOLO line is class, x, y, width and height.")
            kind, *values = (numbers.read(cell, place) for cell in cells)
            lines.append(Line(record, file, place, int(kind), values, cells[-1].isdecimal()))
    numbers.check()
    return lines


def _layout(lines: list[Line], shape: str | None, points: Any) -> Layout:
    shortest = min((len(line.values) for line in lines), default=4)
    counts = [n for n in range(shortest - 2, shortest + 1) if n > 4]
    poses = [(w, n) for w in (3, 2) for n in counts if (n - 4) % w == 0]
    if points:
        poses, shape = [(points[1], 4 + points[0] * points[1])], shape or "pose"
    tried = [Layout(kind, scored) for kind in ("box", "outline") for scored in (False, True)]
    tried += [Layout("pose", scored, *pose) for pose in poses for scored in (False, True)]
    tried = [layout for layout in tried if layout.shape == (shape or layout.shape)] or tried[:1]
    misfits = {
        one: next((n for n, line in enumerate(lines) if not one.split(line)), -1) for one in tried
    }
    if not (fitting := [layout for layout in tried if misfits[layout] < 0]):
        raise UserError(
            f"{lines[max(misfits.values())].place} is not in shares of the image's size, or is "
            "not laid out as the lines before it. Give numbers from 0 to 1, in one layout."
        )
    if 2 * sum(line.whole for line in lines) > len(lines):  # Shares are seldom whole numbers.
        tracks = {
            one: sum(bool((one.split(line) or "   ")[2]) for line in lines) for one in fitting
        }
        fitting = [
            one for one in fitting if one.shape == "pose" or tracks[one] == max(tracks.values())
        ]
    if not lines or fitting[0].shape == "box":
        return fitting[0]
    sample = lines[:: -(-len(lines) // 2000)]
    likely = [one for one in fitting if np.mean([_is_likely(one, line) for line in sample]) >= 0.9]
    likely = likely or fitting
    require(
        len({one.shape for one in likely}) == 1,
        f"{lines[0].place} may be an outline, or a box with key points. Say which with "
        "dataset.shape=outline or dataset.shape=pose.",
    )
    return likely[0]


def _is_likely(layout: Layout, line: Line) -> bool:
    """Key points lie in their box. An outline's second point lies near the others."""
    numbers = np.array((layout.split(line) or [[]])[0])
    first, second, rest = numbers[:2], numbers[2:4], numbers[4:].reshape(-1, layout.width or 2)
    if layout.shape == "outline":
        others = np.vstack([first, rest])
        reach = 1.5 * np.ptp(others, axis=0) + 0.005
        return len(numbers) == 4 or bool((abs(second - others.mean(0)) <= reach).all())
    seen = rest[(rest[:, :2] > 0).any(1) & (rest[:, 2:] >= 0.5).all(1), :2]
    inside = (abs(seen - first) <= 0.6 * second).all(1)
    framed = (abs(first - 0.5) + second / 2 <= 0.51).all() and rest.max() <= 2
    return bool(framed and inside.sum() >= 0.8 * len(seen))


def _around(numbers: list[float], size: tuple[int, int]) -> tuple[Box, float]:
    """The box around an outline, and its turn: four corners of a rectangle are a turned box."""
    points = np.array(numbers[::2]) * size[0] + 1j * np.array(numbers[1::2]) * size[1]
    middle, turn = points.mean(), 0.0
    if len(points) == 4 and np.ptp(abs(points - middle)) < 0.02 * abs(points - middle).mean():
        turn = round((math.degrees(cmath.phase(points[1] - points[0])) + 45) % 90 - 45, 1)
        points = middle + (points - middle) * cmath.rect(1, -math.radians(turn))
    box = from_corners(points.real.min(), points.imag.min(), points.real.max(), points.imag.max())
    left, top, width, height = (round(float(side), 2) for side in box)
    return (left, top, width, height), turn


def _about(root: Path) -> dict[str, Any]:
    """The classes' `names` by number, and any `kpt_shape`."""
    for file in (root / name for name in ("data.yaml", "dataset.yaml", "classes.txt", "obj.names")):
        if file.is_file():
            text = sheets.read_text(file)
            try:  # BaseLoader keeps a name such as no or 007 as it is typed.
                is_yaml = file.suffix == ".yaml"
                tree = yaml.load(text, yaml.BaseLoader) if is_yaml else {"names": text.split("\n")}
                names = tree["names"]
                listed = dict(enumerate(names)) if isinstance(names, list) else names
                names = {int(at): name.strip() for at, name in listed.items() if name.strip()}
                points = [int(number) for number in tree.get("kpt_shape", [])]
                require(
                    points[1:] in ([2], [3]) or not points,
                    f"{file}: write kpt_shape as in [17, 3].",
                )
                return {"names": names, "kpt_shape": points}
            except yaml.YAMLError as error:
                raise UserError(f"{file} is not valid YAML. Correct this: {error}") from error
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise UserError(
                    f"{file} does not list the classes. Write a line such as `names: [deer, fox]`."
                ) from error
    return {"names": {}}
