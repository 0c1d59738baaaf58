"""Each individual's stays at the cameras, and its moves from one camera to the next."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum
from typing import NamedTuple

import numpy as np

from reid.data.records import Tracking

ASSUMED_RATE = 25  # Frames a second, for a clip that does not say. It is the usual rate of PAL.


class Clock(Enum):
    """What a visit's times are."""

    SHARED = "date"
    SECONDS = "seconds in clip"
    FRAMES = "frames in clip"


class Moment(NamedTuple):
    time: float  # In seconds. With `Clock.FRAMES` they rest on `ASSUMED_RATE`, and are not shown.
    clip: str
    frame: int  # Counted from 1.


class Visit(NamedTuple):
    individual: int
    camera: str
    clock: Clock
    first: Moment
    last: Moment


class Move(NamedTuple):
    left: Visit
    entered: Visit

    @property
    def seconds(self) -> float:
        """Negative if the second camera saw the individual before the first had lost it."""
        return self.entered.first.time - self.left.last.time


def clock_of(clip: str, tracking: Tracking) -> Clock:
    if tracking.moments(clip, [1]):
        return Clock.SHARED
    return Clock.SECONDS if tracking.seconds(clip, [1]) else Clock.FRAMES


def visits_of(
    frames: Mapping[tuple[int, str], Sequence[int]], tracking: Tracking, gap: float
) -> list[Visit]:
    """By individual and time, from the `frames` in which each individual is seen in each clip.

    A visit ends when its camera loses the individual for more than `gap` seconds, or for as long
    as another camera sees it come and go.
    """
    frame_seconds = {clip: _frame_seconds(clip, tracking) for clip in {clip for _, clip in frames}}
    # A clip without the shared clock has a timeline to itself.
    timelines: dict[tuple[int, str], list[Visit]] = defaultdict(list)
    for (individual, clip), seen in frames.items():
        own_clock = "" if clock_of(clip, tracking) is Clock.SHARED else clip
        timelines[individual, own_clock] += _stretches(
            individual, clip, sorted(set(seen)), tracking, gap + frame_seconds[clip]
        )
    return [
        visit for key in sorted(timelines) for visit in _joined(timelines[key], gap, frame_seconds)
    ]


def moves_of(visits: Sequence[Visit]) -> Iterator[Move]:
    """From visits as `visits_of` gives them.

    A visit that lies within another is no move, since the individual never left the first view.
    """
    dated = (visit for visit in visits if visit.clock is Clock.SHARED)
    for _, (latest, *others) in itertools.groupby(dated, lambda visit: visit.individual):
        for visit in others:
            if visit.last.time > latest.last.time:
                if visit.camera != latest.camera:
                    yield Move(latest, visit)
                latest = visit


def _frame_seconds(clip: str, tracking: Tracking) -> float:
    """How long a frame usually lasts. Nobody is lost between two frames of a time-lapse."""
    times = tracking.times.get(clip, np.zeros(0))
    return float(np.median(np.diff(times))) if len(times) > 1 else 1 / ASSUMED_RATE


def _stretches(
    individual: int, clip: str, frames: list[int], tracking: Tracking, longest_step: float
) -> list[Visit]:
    """The runs of frames in which the individual is not lost at all."""
    times = tracking.moments(clip, frames) or tracking.seconds(clip, frames)
    times = times or [frame / ASSUMED_RATE for frame in frames]
    firsts = 1 + np.flatnonzero((np.diff(frames) > 1) | (np.diff(times) > longest_step))
    camera, clock = tracking.camera_of(clip), clock_of(clip, tracking)

    def moment(at: int) -> Moment:
        return Moment(times[at], clip, frames[at])

    return [
        Visit(individual, camera, clock, moment(first), moment(end - 1))
        for first, end in itertools.pairwise([0, *firsts, len(frames)])
    ]


def _joined(stretches: list[Visit], gap: float, frame_seconds: Mapping[str, float]) -> list[Visit]:
    """One individual's visits on one clock, in the order of their starts."""
    visits: list[Visit] = []
    latest_at: dict[str, int] = {}  # camera → the place of its latest visit in `visits`
    for stretch in sorted(stretches, key=_order):
        at = latest_at.get(stretch.camera)
        if at is not None:
            visit = visits[at]
            lost, found = visit.last.time, stretch.first.time
            # Milliseconds, since a date's seconds are too large to be subtracted exactly.
            is_short = round(found - lost - frame_seconds[visit.last.clip], 3) <= gap
            others = (visits[other] for other in latest_at.values())
            was_elsewhere = any(lost < one.first.time and one.last.time < found for one in others)
            if is_short and not was_elsewhere:
                visits[at] = visit._replace(last=max(visit.last, stretch.last))
                continue
        latest_at[stretch.camera] = len(visits)
        visits.append(stretch)
    return sorted(visits, key=_order)


def _order(visit: Visit) -> tuple[float, float, str]:
    """Of two that start at once, the longer comes first."""
    return visit.first.time, -visit.last.time, visit.camera
