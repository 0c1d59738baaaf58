"""What is said of each clip's camera, start and rate, and who says so."""

from collections.abc import Container
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from reid.support.sheets import composed

_MOST_NAMED = 5  # A message names so many clips, and counts the rest.
GIVE_A_LIST = "Give dataset.clips a list with the columns clip, camera and start."


class Origin(IntEnum):
    """Where a fact comes from. Of two that contradict each other, the higher is believed."""

    TAGS = 1
    FOLDER = 2
    NAME = 3
    PATTERN = 4
    LIST = 5

    @property
    def is_a_guess(self) -> bool:
        return self < Origin.PATTERN

    @property
    def words(self) -> str:
        return {
            Origin.TAGS: "the videos' tags",
            Origin.FOLDER: "the folders",
            Origin.NAME: "the names",
            Origin.PATTERN: "dataset.pattern",
            Origin.LIST: "dataset.clips",
        }[self]


class Fact(NamedTuple):
    text: str  # A camera's name, or a start as ISO 8601 writes it.
    origin: Origin
    place: str = ""  # Its row, if a list gives it.


@dataclass
class ClipFacts:
    """Each is by clip, and lacks the clips of which nothing is said."""

    cameras: dict[str, Fact] = field(default_factory=dict)
    starts: dict[str, Fact] = field(default_factory=dict)
    rates: dict[str, float] = field(default_factory=dict)  # Frames a second.

    def overrule(self, other: "ClipFacts") -> None:
        self.cameras |= other.cameras
        self.starts |= other.starts
        self.rates |= other.rates

    def only(self, clips: Container[str]) -> "ClipFacts":
        return ClipFacts(
            {clip: camera for clip, camera in self.cameras.items() if clip in clips},
            {clip: start for clip, start in self.starts.items() if clip in clips},
            {clip: rate for clip, rate in self.rates.items() if clip in clips},
        )


def names_below(root: Path, clips: list[str]) -> dict[str, str]:
    """Each clip's path below `root`, with slashes. One that is not below it has its own name."""
    names = {}
    for clip in clips:
        path = Path(clip)
        name = path.relative_to(root).as_posix() if root in path.parents else path.name
        names[clip] = composed(name)
    return names


def some(names: list[str]) -> str:
    """The first few, for a message."""
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
