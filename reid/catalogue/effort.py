"""When and where the cameras ran: a catalogue's deployments, and the stations that they make."""

import statistics
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

from reid.catalogue.database import readable, storable
from reid.catalogue.occasions import Occasions
from reid.catalogue.record import Catalogue, Photo
from reid.data.dates import seconds_of, time_of
from reid.data.places import NOWHERE, Place, as_place
from reid.data.records import Deployment
from reid.support.console import counted, log


def deployments_of(catalogue: Catalogue) -> list[Deployment]:
    return list(_sources(catalogue))


def keep_deployments(
    catalogue: Catalogue,
    given: Sequence[Deployment],
    source: str = "",
    cameras: Collection[str] = (),
) -> None:
    """Store them, in place of those that they overlap and those that the file `source` gave before.

    `cameras` are those of the photos that were read with them. A file's cameras are spelled as
    those photos spell them, so its rows for the cameras of the catalogue's other photos stay.
    """
    # Two cameras of one station may start together. The one that ran longer is kept.
    rows = [one._replace(start=time_of(one.start), end=time_of(one.end)) for one in given]
    rows = sorted((one for one in rows if one.start and one.end), key=_span)
    stored = _sources(catalogue)
    corrected = _overlapping(stored, rows)
    photographed = map(readable, catalogue.database.column("SELECT DISTINCT camera FROM photos"))
    of_other_photos = set(photographed) - {*cameras, *(one.camera for one in rows)}
    withdrawn = [
        old
        for old, its_source in stored.items()
        if source and its_source == source and old.camera not in of_other_photos
        if old not in corrected and old not in rows
    ]
    catalogue.database.run_many(
        "DELETE FROM deployments WHERE camera = ? AND start = ?",
        [(storable(old.camera), old.start) for old in (*corrected, *withdrawn)],
    )
    _store(catalogue, dict.fromkeys(rows, source))
    if withdrawn:
        log.warning(
            f"Dropped {counted(len(withdrawn), 'deployment')} that {source} no longer has, such as "
            f"that of {withdrawn[0].camera} from {withdrawn[0].start}. If that is a mistake, put "
            "the rows back, or give them in another file."
        )


def adopt_deployments(catalogue: Catalogue, other: Catalogue) -> None:
    """Take those of another copy that overlap none of ours. Ours may be corrections of the rest."""
    theirs = _sources(other)
    disputed = _overlapping(theirs, deployments_of(catalogue))
    _store(catalogue, {one: source for one, source in theirs.items() if one not in disputed})


def _sources(catalogue: Catalogue) -> dict[Deployment, str]:
    """Each stored deployment, with the file that it was read from."""
    rows = catalogue.database.run("SELECT * FROM deployments ORDER BY camera, start")
    return {Deployment(readable(camera), *rest): readable(file) for camera, *rest, file in rows}


def _store(catalogue: Catalogue, sources: Mapping[Deployment, str]) -> None:
    catalogue.database.run_many(
        "REPLACE INTO deployments VALUES (?, ?, ?, ?, ?, ?)",
        [(storable(camera), *rest, storable(file)) for (camera, *rest), file in sources.items()],
    )


def _overlapping(some: Iterable[Deployment], others: Iterable[Deployment]) -> set[Deployment]:
    """Those of `some` that overlap one of the `others` of their camera."""
    spans = defaultdict(list)
    for other in others:
        spans[other.camera].append(_span(other))
    return {one for one in some if any(_overlap(_span(one), span) for span in spans[one.camera])}


def _span(one: Deployment) -> tuple[float, float]:
    return seconds_of(one.start) or 0, seconds_of(one.end) or 0


def _overlap(a: tuple[float, float], b: tuple[float, float]) -> bool:
    """Two that start together overlap even if one is of a single day, and so has no length."""
    return a[0] == b[0] or (a[0] < b[1] and b[0] < a[1])


@dataclass(eq=False)
class Station:
    """A camera at one place."""

    camera: str
    place: Place
    days: set[int] | None  # The ordinals of the days on which it ran at all, if that is known.


class Effort:
    """`local` has the deployments' starts and ends on the survey's clocks."""

    def __init__(
        self,
        occasions: Occasions,
        deployments: Sequence[Deployment],
        local: Mapping[str, datetime],
        photos: Iterable[Photo],
    ) -> None:
        self._occasions = occasions
        self.is_known = bool(deployments and occasions)
        self._stations: dict[str, list[Station]] = {}  # By camera.
        if not occasions:
            return
        usual = _usual_places(photos)
        days_at: dict[tuple[str, Place], set[int]] = defaultdict(set)
        for one in deployments:
            place = as_place(one.latitude, one.longitude)
            if place == NOWHERE:
                place = usual.get(one.camera, NOWHERE)
            days = occasions.days(local[one.start].date(), last_day(local[one.end]))
            days_at[one.camera, place].update(days)
        for (camera, place), ran in days_at.items():
            self._stations.setdefault(camera, []).append(Station(camera, place, ran))
        for camera, place in usual.items():
            self._stations.setdefault(camera, [Station(camera, place, None)])

    @property
    def stations(self) -> list[Station]:
        return [station for camera in sorted(self._stations) for station in self._stations[camera]]

    def station_of(self, photo: Photo, day: date) -> Station | None:
        """Where its camera ran on that day. On the day of a move, the photo's place decides."""
        running = [
            station
            for station in self._stations.get(photo.camera, [])
            if station.days is None or day.toordinal() in station.days
        ]
        there = [one for one in running if one.place == (photo.latitude, photo.longitude)]
        return next(iter(there or running), None)

    def usage(self, stations: Iterable[Station]) -> list[int]:
        """For each occasion, on how many days any of these ran. If that is not known, all did."""
        every_day = self._occasions.days(date.min, date.max)
        days = set().union(*(every_day if one.days is None else one.days for one in stations))
        usage = [0] * len(self._occasions)
        for day in days:
            column = self._occasions.column(date.fromordinal(day))
            assert column is not None
            usage[column] += 1
        return usage

    def rows(self) -> Iterator[list[object]]:
        """Each camera with its usage, which is empty if it is not known."""
        for camera, stations in sorted(self._stations.items()):
            if stations[0].days is None:
                yield [camera, *[""] * len(self._occasions)]
            else:
                yield [camera, *self.usage(stations)]


def last_day(end: datetime) -> date:
    """A day alone counts whole, but a camera that stops at an exact midnight misses that day."""
    is_exact_midnight = end.tzinfo is not None and end.time() == time()
    return end.date() - timedelta(days=1) if is_exact_midnight else end.date()


def _usual_places(photos: Iterable[Photo]) -> dict[str, Place]:
    """Each camera's median place, since a receiver's fixes scatter."""
    fixes: dict[str, list[tuple[float, float]]] = {}
    for photo in photos:
        north, east = as_place(photo.latitude, photo.longitude)
        if photo.camera:
            own = fixes.setdefault(photo.camera, [])
            if north is not None and east is not None:
                own.append((north, east))
    return {camera: middle_of(own) if own else NOWHERE for camera, own in fixes.items()}


def middle_of(places: Sequence[tuple[float, float]]) -> tuple[float, float]:
    norths, easts = zip(*places, strict=True)
    return statistics.median_low(norths), statistics.median_low(easts)
