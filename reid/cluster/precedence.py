"""Which time and place a photo keeps: a list's, or else those that its file's tags have now."""

from reid.data.capture_tags import Tags
from reid.data.dates import day_of
from reid.data.records import Sighting
from reid.data.sightings import UNREAD


def after_tags(stored: Sighting, before: Sighting | None, now: Tags) -> Sighting:
    """`before` is what the tags said at their last reading, if the catalogue has noted that.

    What came from the tags follows them, but a copy that has lost its tags takes nothing away.
    """
    if before is None:  # An earlier release may have stored an export's time, or a void fix.
        stored = _without(stored, now.misleading)
        before = now.taken._replace(time=now.taken.time[: len("2025-03-01T08:30:00")])
    from_lists = _without(stored, before)
    return filled(from_lists, filled(now.taken, stored))


def after_list(stored: Sighting, listed: Sighting, tagged: Sighting) -> Sighting:
    """An empty cell takes nothing away. A day alone keeps the tags' time, if that is on the day."""
    if listed.time == UNREAD:
        time_from_a_list = _without(stored, tagged).time
        return filled(listed, stored)._replace(time=time_from_a_list)
    if listed.time and listed.time == day_of(tagged.time):
        listed = listed._replace(time=tagged.time)
    return filled(listed, filled(stored, tagged))


def filled(first: Sighting, second: Sighting) -> Sighting:
    """`first`, with the time or the place of `second` where it has none."""
    placed = second if first.latitude is None else first
    return placed._replace(time=first.time or second.time)


def _without(sighting: Sighting, other: Sighting) -> Sighting:
    """`sighting`, less the time or the place that it shares with `other`."""
    if sighting.time == other.time:
        sighting = sighting._replace(time="")
    if (sighting.latitude, sighting.longitude) == (other.latitude, other.longitude):
        sighting = Sighting(sighting.time)
    return sighting
