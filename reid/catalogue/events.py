"""The things that a person can do to a catalogue. Each is one event in its log.

Events name photos by their ids and groups by theirs, and neither kind of id ever changes. An event
also carries what the person saw, so that it can be refused if that is no longer so.
"""

import dataclasses
import datetime
import getpass
import hashlib
import json
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar, cast, get_args

from reid.support.errors import UserError, one_of, require
from reid.support.typed import typed

Word = Literal["same", "different", "unsure"]


class Refused(UserError):
    """An event cannot be taken, and the catalogue is as it was."""


@dataclass(frozen=True)
class SeenPhoto:
    """A photo as it was shown."""

    photo: int
    group: str | None  # None if it was in no group.
    decided: bool  # Whether a person had put it there.


@dataclass(frozen=True)
class SeenGroup:
    """A group as it was shown."""

    group: str
    name: str = ""
    size: int | None = None  # Given where the event is about the whole group.
    confirmed: int | None = None  # Given where it matters how many of its photos were confirmed.


@dataclass(frozen=True, kw_only=True)
class BaseEvent:
    id: str
    by: str = ""  # The person's account on their computer.
    time: str = ""
    source: str = ""  # The file that it was typed into; empty for an event from a page.
    settles: str = ""  # The id of the conflict that it puts an end to.


@dataclass(frozen=True, kw_only=True)
class Edit(BaseEvent):
    """Confirm some photos as one individual, or take them out of all groups.

    With `absorbs` it merges groups too, and with `name` it names the individual. A `group` that
    the catalogue does not know yet is a new individual. The photos in `along` move there too, but
    only as proposals.
    """

    group: str | None  # None takes the photos out.
    photos: list[SeenPhoto] = field(default_factory=list)
    absorbs: list[str] = field(default_factory=list)
    name: str | None = None  # An empty one clears the name.
    apart: list[list[int]] = field(default_factory=list)  # Pairs of photos that it tells apart.
    groups: list[SeenGroup] = field(default_factory=list)
    along: list[SeenPhoto] = field(default_factory=list)

    def __post_init__(self) -> None:
        require(
            self.group or not (self.absorbs or self.name is not None),
            "An edit that merges or names needs a group.",
        )
        require(self.group or not self.along, "An edit that takes proposals along needs a group.")
        require("" not in (self.group, *self.absorbs), "A group's id cannot be empty.")
        require(
            all(len(set(pair)) == len(pair) == 2 for pair in self.apart),
            "Each pair that an edit tells apart needs two photos.",
        )


@dataclass(frozen=True, kw_only=True)
class Verdict(BaseEvent):
    """An answer to "are these two photos of one individual?". It replaces earlier ones on them."""

    a: int
    b: int
    answer: Word
    before: str | None = None  # The answer that stood on this pair when the person looked.

    def __post_init__(self) -> None:
        require(self.a != self.b, "An answer needs two different photos.")


@dataclass(frozen=True, kw_only=True)
class Naming(BaseEvent):
    """A list says who one photo shows. It replaces what a list said of that photo before."""

    photo: int
    name: str
    group: str  # The group that takes the name, if nobody has the name or has decided on the group.


@dataclass(frozen=True, kw_only=True)
class Undo(BaseEvent):
    """Take an earlier event back, or with `redo` let it count again."""

    event: str
    redo: bool = False


Event = Edit | Verdict | Naming | Undo
SomeEvent = TypeVar("SomeEvent", bound=Event)
KINDS: dict[str, Any] = {"edit": Edit, "answer": Verdict, "naming": Naming, "undo": Undo}


def to_plain(event: Event) -> dict[str, Any]:
    """The event as JSON holds it."""
    kind = next(name for name, kind in KINDS.items() if isinstance(event, kind))
    return {"kind": kind, **dataclasses.asdict(event)}


def from_plain(plain: Any) -> Event:
    """The event that some JSON describes. It may come from a page or a file, so all is checked."""
    require(isinstance(plain, dict), "An event must be an object.")
    fields = dict(plain)
    kind = fields.pop("kind", None)
    one_of("event.kind", kind, *KINDS)
    return typed(KINDS[kind], fields, "event")


def as_word(text: str) -> Word:
    one_of("answer", text, *get_args(Word))
    return cast(Word, text)


def subject_of(event: Verdict | Naming) -> tuple[int, int]:
    """The two photos that an answer is about, the lower first. A naming has its photo twice."""
    if isinstance(event, Naming):
        return event.photo, event.photo
    return min(event.a, event.b), max(event.a, event.b)


def photos_of(event: Event) -> set[int]:
    if isinstance(event, Edit):
        return {seen.photo for seen in event.photos + event.along}.union(*event.apart)
    return set() if isinstance(event, Undo) else set(subject_of(event))


def with_photos(event: Event, ours: Callable[[int], int]) -> Event:
    """An event of another catalogue, with our ids for its photos."""
    match event:
        case Edit():
            photos = [replace(seen, photo=ours(seen.photo)) for seen in event.photos]
            apart = [[ours(a), ours(b)] for a, b in event.apart]
            along = [replace(seen, photo=ours(seen.photo)) for seen in event.along]
            return replace(event, photos=photos, apart=apart, along=along)
        case Verdict():
            return replace(event, a=ours(event.a), b=ours(event.b))
        case Naming():
            return replace(event, photo=ours(event.photo))
    return event


def new_id() -> str:
    return uuid.uuid4().hex[:20]


def id_from(*facts: object) -> str:
    """The id of something that has none of its own, such as a typed row. Read twice, it is one."""
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:20]


def signed(event: SomeEvent) -> SomeEvent:
    """The event with who made it and when, unless it says so already."""
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    return replace(event, by=event.by or _account(), time=event.time or now)


def _account() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run under an id that has no name.
        return ""
