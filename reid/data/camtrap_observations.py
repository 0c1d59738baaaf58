"""Camtrap DP's observations, and which of them concern each photo: its own, and its event's."""

import bisect
import functools
from collections import defaultdict
from dataclasses import dataclass, field
from enum import IntEnum
from operator import itemgetter
from typing import NamedTuple

from reid.data.boxes import as_box
from reid.data.camtrap_package import Row
from reid.data.dates import seconds_of, time_of
from reid.data.records import Box, LeftOut
from reid.support.errors import require
from reid.support.sheets import Numbers, plain_name

_BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")
_OVERHANG = 0.05  # A detector's box may begin this far outside its photo. Chosen by hand.


class Method(IntEnum):
    """Who classified, from the least trusted to the most."""

    MACHINE = 0
    UNSTATED = 1
    HUMAN = 2


_METHODS = {"machine": Method.MACHINE, "human": Method.HUMAN}


class Rank(NamedTuple):
    """Of two opinions on one animal, the one of the higher rank counts."""

    method: Method
    is_of_one_photo: bool
    time: float
    machine_score: float


@dataclass(eq=False)
class Observation:
    row: Row
    kind: str  # Its observationType, or else its cameraSetupType.
    method: Method
    is_event: bool
    count: float
    score: float | None
    box: Box | None  # In shares of the photo's sides. An event and a point have none.

    @classmethod
    def of(cls, row: Row, numbers: Numbers) -> "Observation":
        place, score = row["place"], row["classificationprobability"]
        box = _box(row, numbers) if row["mediaid"] else None
        says_event = plain_name(row["observationlevel"]) == "event"
        return cls(
            row,
            kind=plain_name(row["camerasetuptype"] or row["observationtype"]).rstrip("."),
            method=_METHODS.get(plain_name(row["classificationmethod"]), Method.UNSTATED),
            is_event=not row["mediaid"] or (says_event and box is None),
            count=numbers.read(row["count"] or "1", place),
            score=numbers.read(score, place) if score else None,
            box=box,
        )

    @property
    def place(self) -> str:
        return self.row["place"]

    @property
    def is_animal(self) -> bool:
        return self.kind == "animal"

    @property
    def classifier(self) -> tuple[Method, str]:
        return self.method, self.row["classifiedby"]

    @functools.cached_property
    def rank(self) -> Rank:
        is_dated = self.row["classificationtimestamp"]
        time = _instant(self.row, "classificationTimestamp") if is_dated else 0.0
        score = self.score if self.method == Method.MACHINE else None
        return Rank(self.method, not self.is_event, time, score or 0.0)


@dataclass
class Opinions:
    """All that the package says of one photo."""

    own: list[Observation] = field(default_factory=list)
    of_event: list[Observation] = field(default_factory=list)


def opinions_by_photo(
    media: dict[str, Row], observations: list[Observation], left_out: LeftOut
) -> dict[str, Opinions]:
    """By mediaID. An event has the photos that share its eventID, and else those of its time."""
    opinions = {key: Opinions() for key in media}
    sharing = defaultdict(set)  # By deploymentID and eventID, the photos whose own rows have those.
    for observation in observations:
        if observation.is_event:
            continue
        key = observation.row["mediaid"]
        require(
            key in media,
            f"{observation.place} names a mediaID that the media table lacks. "
            "Export the package again.",
        )
        opinions[key].own.append(observation)
        if event_id := observation.row["eventid"]:
            sharing[media[key]["deploymentid"], event_id].add(key)
    has_event_id = set().union(*sharing.values())

    events = [observation for observation in observations if observation.is_event]
    timelines = _timelines(media, {event.row["deploymentid"] for event in events})
    for event in events:
        deployment, event_id = event.row["deploymentid"], event.row["eventid"]
        keys = _during(event.row, timelines[deployment])
        if event_id:
            keys = (keys - has_event_id) | sharing[deployment, event_id]
        if event.is_animal and not keys:
            cure = "Check its times and its deploymentID against the media table."
            left_out.add("of an event that has no photo", cure, event.place)
        for key in keys:
            opinions[key].of_event.append(event)
    return opinions


def _timelines(media: dict[str, Row], deployments: set[str]) -> dict[str, list[tuple[float, str]]]:
    """For each of these deployments, its photos' times and ids in order."""
    timelines: dict[str, list[tuple[float, str]]] = {name: [] for name in deployments}
    for key, photo in media.items():
        if photo["deploymentid"] in deployments and photo["timestamp"]:
            timelines[photo["deploymentid"]].append((_instant(photo, "timestamp"), key))
    return {name: sorted(timeline) for name, timeline in timelines.items()}


def _during(event: Row, timeline: list[tuple[float, str]]) -> set[str]:
    require(
        event["eventstart"] or not event["sequenceid"],
        f"{event['place']} has a sequenceID, as Camtrap DP had before version 1.0. "
        "Export the package again, in version 1.0 or later.",
    )
    start = bisect.bisect_left(timeline, _instant(event, "eventStart"), key=itemgetter(0))
    end = bisect.bisect_right(timeline, _instant(event, "eventEnd"), key=itemgetter(0))
    return {key for _, key in timeline[start:end]}


def _instant(row: Row, column: str) -> float:
    """A package may spell one moment in several time zones. One without a zone counts as UTC."""
    text = time_of(row[column.lower()])
    require(
        text,
        f"{row['place']}: {column} must be like 2025-03-01T08:30:00Z, not "
        f"{row[column.lower()]!r}. Export the package again.",
    )
    return seconds_of(text) or 0.0


def _box(row: Row, numbers: Numbers) -> Box | None:
    place, filled = row["place"], tuple(side for side in _BOX if row[side])
    if filled in ((), _BOX[:2]):  # bboxX and bboxY alone mark a point.
        return None
    require(filled == _BOX, f"{place} has only a part of a box. Complete it.")
    shares = [numbers.read(row[side], place) for side in _BOX]
    require(
        all(-_OVERHANG <= share <= 1 + _OVERHANG for share in shares),
        f"{place} has a box with numbers outside 0 to 1. Camtrap DP gives shares of the photo's "
        "width and height, so divide pixels by those.",
    )
    return as_box(shares)
