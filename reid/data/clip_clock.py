"""Putting the clips' starts on one clock, and finding those that cannot be right."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo
from typing import NamedTuple

import numpy as np

from reid.data.clip_facts import GIVE_A_LIST, ClipFacts, Fact, Origin, some
from reid.data.dates import seconds_of, time_of
from reid.data.records import CLOCK_TOLERANCE, Listing, Tracking
from reid.data.video import container_tags
from reid.support.errors import UserError, require

# Videos made within so many seconds may be one batch of exports. It was chosen by hand.
_ONE_BATCH = 600
_EARLIEST_TAG = "2002"  # A clock that was never set gives 1904, 1970, 2000 or 2001.
# These write the time of the export. FFmpeg, which many recorders use too, writes none unasked.
_EXPORTERS = re.compile(r"handbrake|adobe|resolve|clipchamp|mkvmerge|libebml|vlc|google", re.I)


class _Span(NamedTuple):
    start: float
    end: float
    clip: str


class _Overlap(NamedTuple):
    earlier: str
    later: str
    seconds: float


def settle_zones(facts: ClipFacts, zone: tzinfo | None, listing: Listing) -> tzinfo | None:
    """Leave starts that all have a zone, or that all have none. Return the zone to show them in.

    `zone` is that of `dataset.time_zone`.
    """
    moments = {clip: datetime.fromisoformat(start.text) for clip, start in facts.starts.items()}
    zoned = [clip for clip, moment in moments.items() if moment.tzinfo]
    local = [clip for clip, moment in moments.items() if not moment.tzinfo]
    if not zoned:
        return None
    if zone or not local:
        for clip in local:
            placed = moments[clip].replace(tzinfo=zone).isoformat()
            facts.starts[clip] = facts.starts[clip]._replace(text=placed)
        return zone or moments[zoned[0]].tzinfo

    with_zone, without = (
        max((facts.starts[clip] for clip in clips), key=lambda start: start.origin)
        for clips in (zoned, local)
    )
    problem = (
        f"The start {with_zone.text} in {with_zone.place or with_zone.origin.words} has a time "
        f"zone, and {without.text} in {without.place or without.origin.words} has none."
    )
    cure = "Say which zone that is in, as in dataset.time_zone=Europe/Paris."
    require(min(with_zone.origin, without.origin).is_a_guess, f"{problem} {cure}")
    listing.warn(f"{problem} So no start is taken from the names.", cure)
    facts.starts = {clip: one for clip, one in facts.starts.items() if not one.origin.is_a_guess}
    return settle_zones(facts, zone, listing)


def starts_in_tags(names: dict[str, str], listing: Listing) -> dict[str, Fact]:
    """The videos' creation times, if all have one and no export explains them.

    Files that were exported together look like cameras that ran together. Linking would then take
    one individual in two of them for two, so times that overlap are never believed.
    """
    if len(names) < 2:  # There is nothing to check a time against, and nothing to link by it.
        return {}
    starts, is_exported = {}, False
    for clip in names:
        tags = container_tags(clip)
        created = time_of(tags.get("creation_time", ""))
        if created < _EARLIEST_TAG:
            return {}
        moment = datetime.fromisoformat(created)
        starts[clip] = Fact(moment.replace(tzinfo=moment.tzinfo or UTC).isoformat(), Origin.TAGS)
        is_exported = is_exported or any(map(_EXPORTERS.search, tags.values()))

    spans = _spans(starts, listing.tracking)
    in_a_row = all(abs(b.start - a.end) <= CLOCK_TOLERANCE for a, b in itertools.pairwise(spans))
    if is_exported:
        doubt = "an editor or a converter wrote them"
    elif overlap := next(_overlaps(spans), None):
        doubt = f"by them {names[overlap.earlier]} and {names[overlap.later]} overlap"
    elif spans[-1].start - spans[0].start < _ONE_BATCH and not in_a_row:
        doubt = f"they all lie within {_ONE_BATCH // 60} minutes"
    else:
        return starts
    listing.notes.append(
        f"The videos' creation times may be those of an export, since {doubt}. They are not used."
    )
    return {}


def settle_overlaps(facts: ClipFacts, names: dict[str, str], listing: Listing) -> None:
    """One camera films one clip at a time. Drop the guesses that say otherwise, or else refuse."""
    clips_of = defaultdict(list)
    for clip, camera in facts.cameras.items():
        clips_of[camera.text].append(clip)
    for name, clips in clips_of.items():
        while overlap := _first_overlap(clips, facts, listing.tracking):
            pair = overlap.earlier, overlap.later
            stated = [known[clip] for known in (facts.cameras, facts.starts) for clip in pair]
            weakest = min(fact.origin for fact in stated)
            problem = (
                f"{names[overlap.earlier]} and {names[overlap.later]} would both be of the camera "
                f"{name!r}, but they overlap by {overlap.seconds:,.1f} s."
            )
            if not weakest.is_a_guess:
                places = dict.fromkeys(fact.place or fact.origin.words for fact in stated)
                raise UserError(
                    f"{' and '.join(places)}: {problem} Correct the starts, with their seconds, "
                    "or give each camera a name of its own."
                )
            dropped = []
            for what, known in (("cameras", facts.cameras), ("starts", facts.starts)):
                if any(known[clip].origin == weakest for clip in pair):
                    doubted = [c for c in clips if c in known and known[c].origin == weakest]
                    dropped.append(f"the {what} of {some([names[clip] for clip in doubted])}")
                    for clip in doubted:
                        del known[clip]
            listing.warn(
                f"{problem} So {' and '.join(dropped)} are not taken from {weakest.words}.",
                GIVE_A_LIST,
            )


def _first_overlap(clips: Iterable[str], facts: ClipFacts, tracking: Tracking) -> _Overlap | None:
    starts = {c: facts.starts[c] for c in clips if c in facts.starts and c in facts.cameras}
    return next(_overlaps(_spans(starts, tracking)), None)


def _spans(starts: dict[str, Fact], tracking: Tracking) -> list[_Span]:
    """In the order of their starts. A clip whose length is not known ends at once."""
    spans = []
    for clip, fact in starts.items():
        start, rate = seconds_of(fact.text), tracking.rates.get(clip)
        assert start is not None
        last_frame = float(np.max(tracking.times.get(clip, ()), initial=0))
        spans.append(_Span(start, start + last_frame + (1 / rate if rate else 0), clip))
    return sorted(spans)


def _overlaps(spans: list[_Span]) -> Iterator[_Overlap]:
    """Of clips that follow each other, by more than rounding explains or by most of the earlier."""
    for earlier, later in itertools.pairwise(spans):
        shared = earlier.end - later.start
        if shared > min(CLOCK_TOLERANCE, (earlier.end - earlier.start) / 2):
            yield _Overlap(earlier.clip, later.clip, min(earlier.end, later.end) - later.start)
