"""What a layout knows about each image, before anything is decoded."""

import functools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from reid.support.console import log
from reid.support.errors import one_of, require, within

Box = tuple[float, float, float, float]  # left, top, width, height in pixels
Details = tuple[tuple[str, str], ...]  # The user's own columns, each as its name and its text.

# Market-1501's two special identities. No text that we read can hold a NUL.
JUNK = "\0junk"
DISTRACTOR = "\0distractor"

CLOCK_TOLERANCE = 1.0  # Seconds. Most clips' starts are only known to the second.

FORMATS = (
    *("folder", "csv", "mot", "coco", "megadetector", "yolo", "voc", "camtrap"),
    *("addaxai", "cvat", "labelme"),
)
# The public datasets, each with its variants, of which the first is the default.
PUBLIC: dict[str, tuple[str, ...]] = {
    "market": (),
    "msmt": (),
    "cuhk03": ("detected", "labeled"),
    "personx": (),
    "veri": (),
    "vehicleid": ("800", "1600", "2400"),
    "veri_wild": ("3000", "5000", "10000"),
}

# The usual names of splits, for folders and in lists, and ours for each.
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
    turn: float = 0  # Degrees clockwise by which the box is turned about its centre.

    def __str__(self) -> str:
        """Stored files know an image by this name, and `parse` gives the same pixels from it.

        Its numbers have six digits, unless that would cut the box otherwise.
        """
        if self.box is None or self._to_six_digits().cut == self.cut:
            return self.short_name
        return self._spelled(lambda number: repr(float(number)).removesuffix(".0"))

    @property
    def short_name(self) -> str:
        """With six digits to each number, as earlier releases named every image."""
        return self._spelled("{:g}".format)

    def _spelled(self, spell: Callable[[float], str]) -> str:
        frame = f"#frame={self.frame}" if self.frame else ""
        box = "#xywh=" + ",".join(map(spell, self.box)) if self.box else ""
        return self.path + frame + box + (f"#turn={spell(self.turn)}" if self.turn else "")

    def _to_six_digits(self) -> "Source":
        assert self.box is not None
        left, top, width, height, turn = (float(f"{n:g}") for n in (*self.box, self.turn))
        return Source(self.path, (left, top, width, height), self.frame, turn)

    @property
    def cut(self) -> tuple[float, ...]:
        """The numbers that decide which pixels of its file or frame it has."""
        if self.box is None:
            return ()
        if self.turn:  # It is interpolated, so every digit counts.
            return *self.box, self.turn
        left, top, width, height = self.box
        return tuple(round(edge, 0) for edge in (left, top, left + width, top + height))

    @classmethod
    def parse(cls, text: str) -> "Source":
        """Undo `str`."""
        rest, _, turn = text.partition("#turn=")
        rest, _, box = rest.partition("#xywh=")
        path, _, frame = rest.partition("#frame=")
        try:
            source = cls(path, frame=int(frame or 0) or None, turn=float(turn or 0))
            if not box:
                return source
            left, top, width, height = map(float, box.split(","))
            return source._replace(box=(left, top, width, height))
        except ValueError:  # The marks are part of the file's name.
            return cls(text)


# The clip, or else the camera, and the track's name there. Trackers restart their numbers in each.
Track = tuple[str, str]


class Record(NamedTuple):
    """One image. An empty string means "not known"."""

    source: Source
    identity: str = ""
    camera: str = ""
    track: str = ""
    split: str = ""
    time: float | None = None  # When it was taken, in a unit that all the dataset's cameras share.
    side: str = ""  # Which side of the individual it shows. Two sides are never compared by looks.
    details: Details = ()
    clip: str = ""  # The video or the folder of frames, if its tracks are numbered apart.

    @property
    def track_key(self) -> Track:
        return self.clip or self.camera, self.track


class Finding(NamedTuple):
    """A warning about a dataset, and what the user can do about it."""

    problem: str
    cure: str


@dataclass
class Tracking:
    """What trackers' files say beyond the boxes that are kept."""

    together: set[tuple[Track, Track]] = field(default_factory=set)  # Tracks that share a frame.
    spans: dict[Track, tuple[int, int]] = field(default_factory=dict)  # First and last frames.
    files: dict[str, Path] = field(default_factory=dict)  # clip → its tracker's file
    rates: dict[str, float] = field(default_factory=dict)  # clip → frames a second, if known
    times: dict[str, np.ndarray] = field(default_factory=dict)  # clip → each frame's seconds
    boxes: dict[Track, np.ndarray] = field(default_factory=dict)  # (all its frames, 5): frame, box
    frames: dict[str, int] = field(default_factory=dict)  # The number of a frame that is a file.
    shifts: dict[str, int] = field(default_factory=dict)  # clip → 1 if its file counts from 0
    footage: dict[str, bytes] = field(default_factory=dict)  # clip → a hash that copies share
    # clip → what its file's x and y are multiplied by, if it was made for another size
    scales: dict[str, tuple[float, float]] = field(default_factory=dict)
    corners: bool = False  # Whether the files give right and bottom edges.
    cameras: dict[str, str] = field(default_factory=dict)  # clip → its camera's name, if known
    # clip → the time of its first frame, if known, in seconds on one clock; see `dates.seconds_of`
    starts: dict[str, float] = field(default_factory=dict)
    zone: tzinfo | None = None  # The one to show that clock in. None if the starts name no zone.

    def camera_of(self, clip: str) -> str:
        """The name that people see. A clip whose camera is not known counts as one of its own."""
        if clip in self.cameras:
            return self.cameras[clip]
        name = self.short_names.get(clip, clip)
        return clip if name in self.cameras.values() else name

    def date_of(self, moment: float) -> str:
        """A time on the shared clock in ISO 8601, to the millisecond, as the starts were given."""
        date = datetime.fromtimestamp(round(moment, 3), self.zone or UTC)
        digits = "milliseconds" if date.microsecond else "seconds"
        return date.replace(tzinfo=self.zone).isoformat(timespec=digits)

    def start_of(self, clip: str) -> str:
        """The date of its first frame. Empty if that is not known."""
        return self.date_of(self.starts[clip]) if clip in self.starts else ""

    def frame_of(self, source: Source) -> int:
        return source.frame or self.frames[source.path]

    def seconds(self, clip: str, frames: Sequence[int]) -> list[float] | None:
        """From the clip's start to these frames, or None if the clip does not say."""
        times = self.times.get(clip, np.zeros(0))
        return times[np.clip(frames, 1, len(times)) - 1].tolist() if len(times) else None

    def moments(self, clip: str, frames: Sequence[int]) -> list[float] | None:
        """These frames' times on the clock that all clips share, or None if the clip has none."""
        seconds = self.seconds(clip, frames)
        if seconds is None or clip not in self.starts:
            return None
        return [self.starts[clip] + second for second in seconds]

    @functools.cached_property
    def short_names(self) -> dict[str, str]:
        """Each clip's path below the folder that all share, without a video's ending.

        Videos that differ only in their ending keep it.
        """
        home = os.path.commonpath([os.path.dirname(clip) for clip in self.files] or [""])
        stems = {
            clip: os.path.splitext(clip)[0] if os.path.isfile(clip) else clip for clip in self.files
        }
        uses = Counter(stems.values())
        return {
            clip: os.path.relpath(stem if uses[stem] == 1 else clip, home)
            for clip, stem in stems.items()
        }


class Sighting(NamedTuple):
    """When and where a photo was taken."""

    time: str = ""  # As ISO 8601 writes it.
    latitude: float | None = None
    longitude: float | None = None


class Deployment(NamedTuple):
    """A span of time in which a camera ran, and where it stood."""

    camera: str
    start: str  # As ISO 8601 writes it.
    end: str
    latitude: float | None = None
    longitude: float | None = None


@dataclass
class Listing:
    """A dataset's images, with all that its reader has to say about them."""

    records: list[Record]
    notes: list[str] = field(default_factory=list)  # What was inferred, for the user to check.
    copies: dict[Source, list[Source]] = field(default_factory=dict)  # CamStyle copies.
    findings: list[Finding] = field(default_factory=list)  # What looks wrong, or was left out.
    tracking: Tracking = field(default_factory=Tracking)
    sightings: dict[str, Sighting] = field(default_factory=dict)  # By path, where a list says.
    deployments: list[Deployment] = field(default_factory=list)
    draws: int = 0  # How many galleries its protocol draws from the test split, if it does.
    names_are_guesses: bool = False  # Whether the identities are only what files' names suggest.

    def warn(self, problem: str, cure: str) -> None:
        self.findings.append(Finding(problem, cure))

    def set_times(self, times: Sequence[float | None], origin: str) -> None:
        """Give each record its time, and say how many have one. `origin` is a plural noun."""
        if count := sum(time is not None for time in times):
            pairs = zip(self.records, times, strict=True)
            self.records = [record._replace(time=time) for record, time in pairs]
            self.notes.append(f"{origin} give the time of {count:,} of {len(times):,} images.")

    def tell(self) -> None:
        for note in self.notes:
            log.info(note)
        for finding in self.findings:
            log.warning(" ".join(finding))


class LeftOut:
    """Counts the boxes that are not used, by reason, with the first place of each."""

    def __init__(self) -> None:
        self._counts: Counter[Finding] = Counter()
        self._first: dict[Finding, str] = {}

    def add(self, why: str, cure: str, place: str) -> None:
        self._counts[Finding(why, cure)] += 1
        self._first.setdefault(Finding(why, cure), place)

    def findings(self) -> list[Finding]:
        findings = []
        for reason, count in self._counts.items():
            first = self._first[reason]
            problem = f"Left out {count:,} box(es) {reason.problem}, the first at {first}."
            findings.append(Finding(problem, reason.cure))
        return findings


@dataclass(kw_only=True)
class Reading:
    """How paths, lists and boxes are understood; conf/_reading.yaml explains each."""

    scoped: bool = True
    train_alone: bool = False
    image_folder: str | None = None
    suffix: str | None = None
    splits: dict[Any, Any] | None = None
    ignore: list[str] = field(default_factory=list)
    unknown: list[str] | None = None
    corners: bool | None = None
    turn_boxes: bool | None = None
    scale_boxes: bool | None = None
    named_image: bool | None = None
    recognise: bool = True
    classes: list[str] | None = None
    min_visibility: float = 0.25
    first_frame: int | None = None
    shape: str | None = None
    sides: bool = True
    worksheet: str | None = None
    keyword: str | None = None
    day_first: bool | Literal["skip"] | None = None
    time_zone: str | None = None
    deployments: str | None = None
    clips: bool | str | None = None
    frame_size: list[int] | None = None
    vid_stride: int | None = None

    def __post_init__(self) -> None:
        within("dataset.min_visibility", self.min_visibility, 0, 1)
        one_of("dataset.shape", self.shape or "box", "box", "outline", "pose")
        within("dataset.first_frame", self.first_frame, 0, 1)
        within("dataset.vid_stride", self.vid_stride, 1)
        require(
            self.clips is not True,
            "dataset.clips is a list of the clips' cameras and starts. Name its file, or leave "
            "the setting out to take them from the files and folders.",
        )
        require(
            not self.frame_size or (len(self.frame_size) == 2 and min(self.frame_size) > 1),
            "dataset.frame_size is a width and a height, as in 'dataset.frame_size=[1920,1080]'.",
        )
        require(
            isinstance(self.splits, dict | None),
            "dataset.splits maps a list's words to ours, as in 'dataset.splits={fit:train}'.",
        )
        for ours in (self.splits or {}).values():
            one_of("dataset.splits", ours, *sorted(set(SPLITS.values())))


@dataclass
class DatasetConfig(Reading):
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
    tracks_apart: bool = True
    boxes_apart: bool = True
    track_holdout: float = 0.0
    labelled: float = 1.0
    mend: bool = False
    variant: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("dataset.name", self.name, "demo", *PUBLIC, *FORMATS)
        if variants := PUBLIC.get(self.name):
            self.variant = self.variant or variants[0]
            require(
                self.variant in variants,
                f"{self.name} has no variant {self.variant}. Use one of: {', '.join(variants)}.",
            )
        else:
            require(
                not self.variant,
                f"{self.name} has no variants. Leave out the variant {self.variant}.",
            )
        within("dataset.every", self.every, 1)
        within("dataset.offset", self.offset, 0, self.every - 1)
        within("dataset.holdout", self.holdout, 0, 0.9)
        within("dataset.max_unreadable", self.max_unreadable, 0, 1)
        within("dataset.track_holdout", self.track_holdout, 0, 0.9)
        within("dataset.labelled", self.labelled, 0, 1)
        within("dataset.stride", self.stride, 1)

    def visible(self, record: Record) -> Record:
        """The record without the camera and the track, where training may not use those."""
        if not self.tracks:
            record = record._replace(track="")
        if not self.cameras:
            # Trackers restart their numbers in each clip, so the tracks must stay apart.
            track = "/".join(record.track_key) if record.track else ""
            record = record._replace(camera="", clip="", track=track)
        return record


def codes(values: list[str]) -> np.ndarray:
    """Number the distinct values from 0, in sorted order."""
    index = {value: code for code, value in enumerate(sorted(set(values)))}
    return np.array([index[value] for value in values], dtype=np.int64)


def name_codes(names: Iterable[str]) -> np.ndarray:
    """As `codes`, but an empty name gets −1."""
    return codes(["", *names])[1:] - 1


def times_of(records: list[Record]) -> np.ndarray:
    """(records,) float64, with NaN where the time is unknown."""
    return np.array([record.time for record in records], dtype=np.float64)


def track_codes(records: list[Record]) -> np.ndarray:
    """A number for each track, or −1."""
    tracks = codes(["\0".join(record.track_key) if record.track else "" for record in records])
    if all(record.track for record in records):
        return tracks
    return tracks - 1  # The empty name of an unknown track sorts first, and so has the code 0.
