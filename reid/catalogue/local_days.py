"""The survey's local day of each time, however its zone is written."""

import statistics
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, timedelta, timezone, tzinfo

from reid.catalogue.effort import deployments_of
from reid.catalogue.record import Catalogue, Photo
from reid.data.dates import time_of
from reid.data.zones import zone_named

TIME_ZONE = "time_zone"
_SUMMER_TIME = timedelta(hours=1)
_LONGEST_PAUSE = timedelta(hours=1)  # Within one visit. It was chosen by hand.
_CURE = "dataset.time_zone sets another zone."


def keep_time_zone(catalogue: Catalogue, name: str | None) -> None:
    """Note `dataset.time_zone`. It holds for all photos, until another is given."""
    if zone_named(name) and name != catalogue.database.fact(TIME_ZONE):
        catalogue.database.set_fact(TIME_ZONE, name)
        catalogue.note_change()


def time_zone_of(catalogue: Catalogue) -> tzinfo | None:
    return zone_named(catalogue.database.fact(TIME_ZONE))


def survey_times(catalogue: Catalogue) -> tuple[dict[str, datetime], list[str]]:
    """`local_times` of all the catalogue's photos and deployments."""
    database, deployments = catalogue.database, deployments_of(catalogue)
    times = database.column("SELECT time FROM photos WHERE time != '' ORDER BY id")
    times += [time for one in deployments for time in (one.start, one.end)]
    longitudes = database.column("SELECT longitude FROM photos WHERE longitude")
    longitudes += [one.longitude for one in deployments if one.longitude]
    return local_times(times, time_zone_of(catalogue), longitudes)


def days_of(catalogue: Catalogue, photos: Sequence[Photo]) -> dict[int, date]:
    """The local day of each dated photo. The others are read only if the zone must be inferred."""
    zone = time_zone_of(catalogue)
    local, _ = local_times([photo.time for photo in photos if photo.time], zone, [])
    if zone is None and any(moment.tzinfo for moment in local.values()):
        local, _ = survey_times(catalogue)
    return {photo.id: local[photo.time].date() for photo in photos if photo.time in local}


def local_times(
    times: Iterable[str], zone: tzinfo | None, longitudes: Sequence[float]
) -> tuple[dict[str, datetime], list[str]]:
    """Each sound time on the survey's clocks, and a remark if their zone had to be inferred.

    A time without a zone is on those clocks already.
    """
    uses = Counter(times)
    local = {time: datetime.fromisoformat(time) for time in uses if time_of(time)}
    zoned = {time: moment for time, moment in local.items() if moment.tzinfo}
    if zone or not zoned:
        return local | {time: moment.astimezone(zone) for time, moment in zoned.items()}, []

    offsets = Counter(_offset(zoned[time]) for time in uses.elements() if time in zoned)
    home, reason = _home(offsets, longitudes)
    for visit in _visits(zoned):
        written = Counter(_offset(zoned[time]) for time in visit)
        # An offset within an hour of the usual one is taken for summer or winter time.
        seasonal = [offset for offset in written if abs(offset - home) <= _SUMMER_TIME]
        offset = home if home in written else max(seasonal, key=written.__getitem__, default=home)
        local |= {time: zoned[time].astimezone(timezone(offset)) for time in visit}
    has_moved = any(local[time].date() != moment.date() for time, moment in zoned.items())
    if has_moved or not home:
        return local, [f"Occasions follow the days of {timezone(home)}, {reason}. {_CURE}"]
    return local, []


def _offset(moment: datetime) -> timedelta:
    return moment.utcoffset() or timedelta()


def _home(offsets: Counter[timedelta], longitudes: Sequence[float]) -> tuple[timedelta, str]:
    """The survey's usual offset, and why. Programs write UTC anywhere, so that shows no place."""
    if others := [offset for offset, _ in offsets.most_common() if offset]:
        return others[0], "the commonest local zone among the times"
    by_the_sun = timedelta(hours=round(statistics.median_low(longitudes or [0]) / 15))
    if abs(by_the_sun) > _SUMMER_TIME:
        return by_the_sun, "the zone of the survey's longitude, since the times give only UTC"
    return timedelta(), "the only zone that the times give"


def _visits(moments: dict[str, datetime]) -> Iterator[list[str]]:
    """The times in order, parted at each long pause."""
    visit: list[str] = []
    for time in sorted(moments, key=moments.__getitem__):
        if visit and moments[time] - moments[visit[-1]] > _LONGEST_PAUSE:
            yield visit
            visit = []
        visit.append(time)
    yield visit
