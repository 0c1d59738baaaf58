"""What a layout knows about each image, before anything is decoded."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from reid.support.errors import one_of, within

Box = tuple[float, float, float, float]  # left, top, width, height in pixels

# Market-1501's two special identities. No text that we read can hold a NUL.
JUNK = "\0junk"
DISTRACTOR = "\0distractor"

SPLITS = {
    **dict.fromkeys(["train", "training", "bounding_box_train", "image_train"], "train"),
    **dict.fromkeys(["query", "queries", "probe", "image_query"], "query"),
    **dict.fromkeys(["gallery", "bounding_box_test", "image_test"], "gallery"),
    **dict.fromkeys(["test", "testing"], "test"),
    **dict.fromkeys(["val", "valid", "validation"], "validation"),
}


class Source(NamedTuple):
    """Where an image's pixels are: a file, or a box in a file or in a video's frame."""

    path: str
    box: Box | None = None
    frame: int | None = None  # Counted from 1; only for videos.

    def __str__(self) -> str:
        frame = f"#frame={self.frame}" if self.frame else ""
        box = "#xywh=" + ",".join(f"{side:g}" for side in self.box) if self.box else ""
        return self.path + frame + box

    @classmethod
    def parse(cls, text: str) -> "Source":
        """Undo `str`."""
        rest, _, box = text.partition("#xywh=")
        path, _, frame = rest.partition("#frame=")
        try:
            left, top, width, height = map(float, box.split(",")) if box else (0, 0, 0, 0)
            return cls(path, (left, top, width, height) if box else None, int(frame or 0) or None)
        except ValueError:
            return cls(text)


class Record(NamedTuple):
    """One image. An empty string means "not known"."""

    source: Source
    identity: str = ""
    camera: str = ""
    track: str = ""
    split: str = ""


@dataclass
class Listing:
    records: list[Record]
    notes: list[str] = field(default_factory=list)  # What was inferred, for the user to check.
    copies: dict[Source, list[Source]] = field(default_factory=dict)  # CamStyle copies.


@dataclass
class DatasetConfig:
    """The `dataset` settings; conf/dataset/_base.yaml explains each."""

    name: str
    root: str
    preset: str
    cache: str | None
    every: int
    offset: int
    validation: bool
    holdout: float
    max_unreadable: float
    cameras: bool
    tracks: bool
    camstyle: bool
    pattern: str | None
    columns: dict[str, str]
    mot: str | None
    stride: int
    min_score: float | None

    def __post_init__(self) -> None:
        one_of("dataset.name", self.name, "demo", "market", "msmt", "veri", "folder", "csv", "mot")
        within("dataset.every", self.every, 1)
        within("dataset.offset", self.offset, 0, self.every - 1)
        within("dataset.holdout", self.holdout, 0, 0.9)
        within("dataset.max_unreadable", self.max_unreadable, 0, 1)
        within("dataset.stride", self.stride, 1)

    def visible(self, record: Record) -> Record:
        """The record without the camera and the track, where training may not use those."""
        if not self.tracks:
            record = record._replace(track="")
        if not self.cameras:
            track = record.track and f"{record.camera}/{record.track}"
            record = record._replace(camera="", track=track)
        return record


def codes(values: list[str]) -> np.ndarray:
    """Number the distinct values from 0, in sorted order."""
    index = {value: code for code, value in enumerate(sorted(set(values)))}
    return np.array([index[value] for value in values], dtype=np.int64)


def track_codes(records: list[Record]) -> np.ndarray:
    """A number for each track, or −1. Trackers restart their numbers in each camera."""
    tracks = codes([f"{r.camera}\0{r.track}" if r.track else "" for r in records])
    return tracks - (not all(r.track for r in records))
