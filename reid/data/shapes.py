"""From the shapes that a tool drew on each image to records, alike for all tools."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from reid.data.attributes import Attributes
from reid.data.boxes import Sieve, as_box
from reid.data.folder import read_paths
from reid.data.records import Box, DatasetConfig, Listing, Record, Sighting
from reid.data.walk import IMAGE_SUFFIXES

DrawnSize = tuple[Any, Any]  # The width and height for which shapes were drawn, if they are known.


class Shape(NamedTuple):
    place: str  # Where it stands in its file.
    label: str
    box: Box
    attributes: dict[str, Any]
    turn: float = 0
    group: str = ""  # The shapes of an image that share this and their label are one subject.
    score: float | None = None


def box_around(points: Iterable[Sequence[float]]) -> Box:
    xs, ys = zip(*points, strict=True)
    return as_box([round(n, 2) for n in (min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys))])


class Shapes:
    """Gathers the records of one dataset, image by image."""

    def __init__(self, config: DatasetConfig) -> None:
        self.listing = Listing([])
        self.sieve = Sieve(config, config.min_score)
        self._config = config
        self._attributes = Attributes(config, config.columns)
        self._images: list[str] = []
        self._joined = 0

    def add(self, image: Record, size: DrawnSize, shapes: list[Shape]) -> None:
        """`image` is a whole photo or frame, with the camera and the track if those are known."""
        path = image.source.path
        self._images.append(path)
        subjects = _with_parts_joined(shapes)
        self._joined += len(shapes) - len(subjects)
        for shape in subjects:
            box = self.sieve.sizes.fitted(shape.box, path, *size)
            if not self.sieve.keeps(shape.place, box, shape.score, [shape.label]):
                continue
            of_the_tool = {"label": shape.label, "group_id": shape.group}
            ours, details = self._attributes.read(of_the_tool | shape.attributes)
            record = Record(
                image.source._replace(box=box, turn=round(shape.turn, 2) % 360),
                identity=ours["identity"],
                camera=ours["camera"] or image.camera,
                track=image.track or ours["track"],
                side=ours["side"],
                details=details,
            )
            self.listing.records.append(record)
            when_and_where = (ours[key] for key in ("time", "latitude", "longitude", "date"))
            self.sieve.sightings.add(path, shape.place, *when_and_where)

    def pass_over(self, kind: str, place: str) -> None:
        cure = "Draw a rectangle or a polygon around each individual."
        self.sieve.left_out.add(f"drawn as {kind}", cure, place)

    def count_unlabelled(self, root: Path, files: list[str]) -> None:
        """Tell of the images among these `files` of `root` that were not added."""
        images = (file for file in files if file.lower().endswith(IMAGE_SUFFIXES))
        paths = {os.path.normpath(root / image) for image in images}
        if unlabelled := paths - set(map(os.path.normpath, self._images)):
            self.listing.notes.append(
                f"Passed over {len(unlabelled):,} images without a label file that names them, "
                f"such as {min(unlabelled)}."
            )

    def finish(self, origin: Path) -> Listing:
        if self._joined:
            self.listing.notes.append(
                f"Joined {self._joined:,} shapes to others of the same label and group_id."
            )
        self.sieve.finish(origin, self.listing, self._images)
        self._attributes.report(self.listing)
        return self.listing


def _with_parts_joined(shapes: list[Shape]) -> list[Shape]:
    """An animal behind a tree is drawn in parts. Parts that are described differently are none."""
    groups = defaultdict(list)
    for at, shape in enumerate(shapes):
        groups[shape.label, shape.group or at].append(shape)
    subjects = []
    for parts in groups.values():
        filled = [(name, value) for p in parts for name, value in p.attributes.items() if value]
        attributes = dict(filled)
        disagree = any(attributes[name] != value for name, value in filled)
        if len(parts) == 1 or disagree or any(part.turn for part in parts):
            subjects += parts
            continue
        corners = []
        for left, top, width, height in (part.box for part in parts):
            corners += [(left, top), (left + width, top + height)]
        subjects.append(parts[0]._replace(box=box_around(corners), attributes=attributes))
    return subjects


def add_what_paths_say(root: Path, config: DatasetConfig, listing: Listing) -> None:
    """Fill in each record from its photo's path, as for a plain folder."""
    paths = sorted({record.source.path for record in listing.records})
    if not all(Path(path).is_relative_to(root) for path in paths):
        root = Path(os.path.commonpath([os.path.dirname(path) for path in paths]))
    files = [Path(path).relative_to(root).as_posix() for path in paths]
    found = Listing([])
    read_paths(root, files, config.pattern, config, found)
    has_names = any(record.identity for record in listing.records)
    listing.notes += found.notes
    listing.findings += found.findings
    listing.names_are_guesses = found.names_are_guesses and not has_names

    takes_names = not (found.names_are_guesses and has_names)
    has_times = any(record.time is not None for record in listing.records)
    photo_at = {os.path.normpath(photo.source.path): photo for photo in found.records}
    records = []
    for record in listing.records:
        if photo := photo_at.get(record.source.path):  # Else it is outside the splits.
            filled = record._replace(
                identity=record.identity or (photo.identity if takes_names else ""),
                camera=record.camera or photo.camera,
                track=record.track or photo.track,
                side=record.side or photo.side,
                split=photo.split,
                time=record.time if has_times else photo.time,
            )
            records.append(filled)
    listing.records = records
    if not has_times:
        for path, dated in found.sightings.items():
            path = os.path.normpath(path)
            known = listing.sightings.get(path, Sighting())
            listing.sightings[path] = known._replace(time=dated.time or known.time)
