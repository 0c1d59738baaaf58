"""A capture history: who was seen on which occasion, at which station, and what was left out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from reid.catalogue.effort import Effort, Station, deployments_of, last_day
from reid.catalogue.local_days import survey_times
from reid.catalogue.occasions import Occasions, occasions_of
from reid.catalogue.record import Catalogue, Photo
from reid.data.places import NOWHERE
from reid.support.console import counted

Who = tuple[int, str]  # A group's number and name.


class Detection(NamedTuple):
    individual: int
    column: int
    station: Station


@dataclass
class History:
    occasions: Occasions
    effort: Effort
    captures: dict[Who, set[int]]  # The columns of the occasions on which each was seen.
    detections: set[Detection]  # Those captures whose station and its place are known.
    remarks: list[str]
    far_off: list[Photo]  # Those that would count, but whose dates lie in no occasion.

    def row(self, who: Who) -> list[int]:
        return [int(column in self.captures[who]) for column in range(len(self.occasions))]


@dataclass
class _LeftOut:
    """Of the files for secr."""

    idle: list[Photo]
    nowhere: list[Photo]


def history_of(catalogue: Catalogue, unit: str, photos: list[Photo]) -> History:
    """Call it in the transaction in which all the catalogue's `photos` were read."""
    groups = {group.id: (group.number, group.name) for group in catalogue.groups()}
    deployments = deployments_of(catalogue)
    local, remarks = survey_times(catalogue)
    days = {photo.id: local[photo.time].date() for photo in photos if photo.time in local}
    spans: dict[str, list[tuple[date, date]]] = defaultdict(list)  # By camera.
    for one in deployments:
        spans[one.camera].append((local[one.start].date(), last_day(local[one.end])))

    # An unchecked guess would be a recapture, or a new animal.
    counting = [(groups[p.group_id], p) for p in photos if p.group_id and not p.waiting]
    occasions = _occasions(unit, [photo for _, photo in counting], days, spans)
    effort = Effort(occasions, deployments, local, photos)
    history = History(occasions, effort, {}, set(), remarks, [])
    left_out = _LeftOut([], [])
    for who, photo in sorted(counting, key=lambda pair: pair[0]):
        columns = history.captures.setdefault(who, set())
        if photo.id not in days:
            continue
        column, station = occasions.column(days[photo.id]), effort.station_of(photo, days[photo.id])
        if column is None:
            history.far_off.append(photo)
            continue
        columns.add(column)
        if station is None and photo.camera:
            left_out.idle.append(photo)
        elif station is None or station.place == NOWHERE:
            left_out.nowhere.append(photo)
        else:
            history.detections.add(Detection(who[0], column, station))
    history.remarks += [*_on_photos(history, left_out), *_on_cameras(history)]
    return history


def _occasions(
    unit: str,
    counting: list[Photo],
    days: dict[int, date],
    spans: dict[str, list[tuple[date, date]]],
) -> Occasions:
    """Only the photos that count can outvote a date, unless none of them has one."""
    seen = [(photo.camera, days[photo.id]) for photo in counting if photo.id in days]
    deployed = {
        day
        for camera, day in set(seen)
        if any(start <= day <= end for start, end in spans.get(camera, []))
    }
    ends = [day for own in spans.values() for span in own for day in span]
    counted_days = [day for _, day in seen] or list(days.values())
    return occasions_of(unit, counted_days, [*days.values(), *ends], deployed)


def _on_photos(history: History, left_out: _LeftOut) -> Iterator[str]:
    def some(photos: list[Photo]) -> str:
        return f"{counted(len(photos), 'photo')}, such as {photos[0].path} of {photos[0].time}"

    if history.far_off:
        names = history.occasions.names
        yield (
            f"The capture history runs from {names[0]} to {names[-1]}. It leaves out "
            f"{some(history.far_off)}, as years away from the others. Correct such dates in a "
            "list. If they are right, give their camera's deployment in dataset.deployments, or "
            "try months as occasions."
        )
    if history.occasions.doubtful:
        yield (
            f"The capture history has years of empty occasions, since some photos are dated "
            f"{history.occasions.doubtful}. If a camera's clock was wrong, give their dates in a "
            "list."
        )
    if left_out.idle:
        yield (
            f"No deployment covers {some(left_out.idle)}. The files for secr leave those out. "
            "Check the camera's clock and the deployment's dates."
        )
    if left_out.nowhere and history.effort.is_known and not history.detections:
        yield (
            "There are no files for secr, since no capture has a camera with a place. If the list "
            "has the cameras, name their column, as in dataset.columns.camera=Station."
        )
    elif left_out.nowhere and history.detections:
        yield (
            f"The files for secr leave out {some(left_out.nowhere)}, for want of a camera or its "
            "place. Give those in a list."
        )


def _on_cameras(history: History) -> Iterator[str]:
    effort = history.effort
    assumed = [one for one in effort.stations if one.days is None and one.place != NOWHERE]
    if assumed and history.detections:
        yield (
            f"The files for secr take {counted(len(assumed), 'camera')} without a deployment, such "
            f"as {assumed[0].camera}, to have stood in one place and run on every day. "
            "dataset.deployments says when each ran, and adds those that saw nothing."
        )
    if effort.is_known and (idle := effort.usage(effort.stations).count(0)):
        yield (
            f"No camera ran on {counted(idle, 'occasion')}, whose zeros in the capture history say "
            "nothing of the animals. camera_effort.csv shows which."
        )
