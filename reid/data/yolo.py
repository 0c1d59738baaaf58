"""YOLO labels: boxes, outlines, turned boxes or key points, for images and for videos."""

import cmath
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from reid.data.boxes import Sieve, Sizes, is_video
from reid.data.corners import from_corners
from reid.data.records import Box, Listing, Reading, Record
from reid.data.yolo_files import find_labels
from reid.data.yolo_lines import KeyPoints, Line, find_layout
from reid.support.delimited import split_rows
from reid.support.errors import UserError, require
from reid.support.sheets import Numbers, read_text

# Four points are a rectangle if their distances from their middle differ by less than this share.
# It was chosen by hand.
_RECTANGLE_TOLERANCE = 0.02


class _Description(NamedTuple):
    """What data.yaml, or a file of class names, says of a dataset."""

    names: dict[int, str]  # Of the classes, by number.
    key_points: KeyPoints | None = None


def read_yolo(
    root: Path, pattern: str | None, min_score: float | None, reading: Reading
) -> Listing:
    """Labels are beside an image, or under labels/; a video has one file for each frame."""
    listing, sieve = Listing([]), Sieve(reading, min_score)
    home = root.parent if root.is_file() else root
    require(home.is_dir(), f"{root} is not a folder. Name the folder that holds your images.")
    labelled, images = find_labels(root, home, pattern, reading, listing)
    description = _read_description(home)
    lines = _read_lines(labelled)
    layout = find_layout(lines, reading.shape, description.key_points)

    outlines = 0
    for line, (numbers, score, track) in zip(lines, layout.split_all(lines), strict=True):
        source = line.record.source
        if layout.shape == "outline" and len(numbers) > 4:
            box, turn = _box_around(numbers, sieve.sizes.or_stand_in(source.path))
            outlines += 1
        else:
            box, turn = _box_from_centre(numbers, source.path, sieve.sizes), 0
        number = str(line.class_number)
        name = description.names.get(line.class_number, number)
        if sieve.keeps(line.place, box, score, [name, number]):
            source = source._replace(box=box, turn=turn)
            listing.records.append(line.record._replace(source=source, track=_track(line, track)))
    if outlines:
        listing.notes.append(f"{outlines:,} outlines are read as the boxes around them.")
    return sieve.finish(root, listing, images)


def _read_lines(labelled: dict[str, Record]) -> list[Line]:
    numbers, lines = Numbers(), []
    for name, record in labelled.items():
        file = Path(name)
        for row in split_rows(file, read_text(file).replace("\t", " "), " "):
            place, cells = f"{file}, line {row.line}", row.filled
            require(len(cells) >= 5, f"{place}: a YOLO line is class, x, y, width and height.")
            number, *values = (numbers.read(cell, place) for cell in cells)
            lines.append(Line(record, file, place, int(number), values, cells[-1].isdecimal()))
    numbers.check()
    return lines


def _track(line: Line, number: str) -> str:
    """A track's number holds within its clip. Images named CLIP_7 are frames of the clip CLIP."""
    if not number:
        return line.record.track
    if is_video(line.record.source.path):  # The video is the camera already.
        return number
    return f"{line.file.parent}/{line.file.stem.rpartition('_')[0]}/{number}"


def _box_from_centre(numbers: list[float], path: str, sizes: Sizes) -> Box:
    x, y, width, height = numbers[:4]
    return sizes.in_pixels((x - width / 2, y - height / 2, width, height), path)


def _box_around(numbers: list[float], size: tuple[int, int]) -> tuple[Box, float]:
    """The box around an outline, and its turn: four corners of a rectangle are a turned box."""
    # Each point is a complex number x + iy, so that a product turns it.
    points = np.array(numbers[::2]) * size[0] + 1j * np.array(numbers[1::2]) * size[1]
    middle, turn = points.mean(), 0.0
    distances = abs(points - middle)
    if len(points) == 4 and np.ptp(distances) < _RECTANGLE_TOLERANCE * distances.mean():
        first_side = math.degrees(cmath.phase(points[1] - points[0]))
        turn = round((first_side + 45) % 90 - 45, 1)  # The least turn: from −45° to 45°.
        points = middle + (points - middle) * cmath.rect(1, -math.radians(turn))
    box = from_corners(points.real.min(), points.imag.min(), points.real.max(), points.imag.max())
    left, top, width, height = (round(float(side), 2) for side in box)
    return (left, top, width, height), turn


def _read_description(home: Path) -> _Description:
    usual = (home / name for name in ("data.yaml", "dataset.yaml", "classes.txt", "obj.names"))
    file = next(filter(Path.is_file, usual), None)
    if file is None:
        return _Description({})
    text = read_text(file)
    try:
        if file.suffix == ".yaml":
            tree = yaml.load(text, yaml.BaseLoader)  # It keeps a name such as no or 007 as typed.
        else:
            tree = {"names": text.split("\n")}
        listed = tree["names"]
        by_number = dict(enumerate(listed)) if isinstance(listed, list) else listed
        names = {int(at): name.strip() for at, name in by_number.items() if name.strip()}
        shape = [int(number) for number in tree.get("kpt_shape", [])]
    except yaml.YAMLError as error:
        raise UserError(f"{file} is not valid YAML. Correct this: {error}") from error
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{file} does not list the classes. Write a line such as `names: [deer, fox]`."
        ) from error
    if not shape:
        return _Description(names)
    require(len(shape) == 2 and shape[1] in (2, 3), f"{file}: write kpt_shape as in [17, 3].")
    return _Description(names, KeyPoints(*shape))
