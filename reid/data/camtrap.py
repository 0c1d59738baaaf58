"""Camtrap DP, the camera-trap standard of TDWG: deployments, media and observations."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path

from reid.data.boxes import Sieve, as_box, is_video
from reid.data.records import Box, Listing, Reading, Record, Source
from reid.data.sightings import time_of
from reid.data.spreadsheet import label, locate
from reid.support.delimited import open_sheet
from reid.support.errors import require
from reid.support.sheets import Numbers, plain_name

# A row's cells by their columns' names in lower case, and under "place" its file and line.
# A column that the file lacks reads as empty.
Row = dict[str, str]
_BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")
_MISSING = ("NA", "NaN", "nan")  # Cells that count as empty.
_WHOLE_PHOTO = (0, 0, 2, 2)  # Stands for no box in the sieve, which asks only that it is not tiny.


def read_camtrap(root: Path, reading: Reading) -> Listing:
    """An animal's box if it has one, else its whole photo. An event stands for all its photos."""
    home = root.parent if root.is_file() else root
    folder = Path(reading.image_folder or home).expanduser().absolute()
    listing, sieve, numbers = Listing([]), Sieve(reading, None), Numbers()
    deployments = {row["deploymentid"]: row for row in _rows(home, "deployments", "deploymentID")}
    media = {row["mediaid"]: row for row in _rows(home, "media", "mediaID")}
    for photo in media.values():
        require(
            photo["filepath"] and photo["deploymentid"] in deployments,
            f"{photo['place']} needs a filePath, and a deploymentID that deployments.csv has. "
            "Export the package again.",
        )
    seen = list(_animals_in(media, _rows(home, "observations", "observationID"), sieve))
    animals_on = defaultdict(set)
    for observation, photo in seen:
        animal = observation["scientificname"], observation["individualid"]
        animals_on[photo["mediaid"]].add(animal)

    for observation, photo in seen:
        place = observation["place"]
        path = _local_photo(photo, folder)
        if path is None:
            cure = "Give photos, by their fileName in dataset.image_folder."
            sieve.left_out.add("in a video or at a web address", cure, place)
            continue
        box = _box(observation, path, sieve, numbers)
        if box is None:
            one_kind = len(animals_on[photo["mediaid"]]) == 1
            if not (one_kind and numbers.read(observation["count"] or "1", place) == 1):
                sieve.left_out.add("that are missing for several animals", "Add boxes.", place)
                continue
        if sieve.keeps(place, box or _WHOLE_PHOTO, class_names=[observation["scientificname"]]):
            site = deployments[photo["deploymentid"]]
            camera = site["locationid"] or site["locationname"] or photo["deploymentid"]
            identity = label(observation["individualid"])
            listing.records.append(Record(Source(path, box), identity, camera))
            where = site["latitude"], site["longitude"]
            sieve.sightings.add(path, site["place"], photo["timestamp"], *where)
    numbers.check()
    listing.notes.append("Read the observations of animals, with each location as a camera.")
    return sieve.finish(root, listing)


def _local_photo(photo: Row, folder: Path) -> str | None:
    """Its path; None for a video, or for a web address whose file is not in `folder`."""
    is_remote = "://" in photo["filepath"]
    path = locate(folder, photo["filename"] if is_remote else photo["filepath"]).path
    if is_video(path) or (is_remote and not Path(path).is_file()):
        return None
    return path


def _box(observation: Row, path: str, sieve: Sieve, numbers: Numbers) -> Box | None:
    place = observation["place"]
    shares = [numbers.read(observation[side], place) for side in _BOX if observation[side]]
    require(len(shares) in (0, 4), f"{place} has only a part of a box. Complete it.")
    return sieve.sizes.in_pixels(as_box(shares), path) if shares else None


def _animals_in(
    media: dict[str, Row], observations: list[Row], sieve: Sieve
) -> Iterator[tuple[Row, Row]]:
    """Each observation of an animal with each of its photos.

    A photo that has an observation of its own is not given those of its event.
    """
    observed = {observation["mediaid"] for observation in observations}
    timelines = defaultdict(list)  # For each deployment, its photos' times and ids in order.
    for time, key in sorted((_instant(photo, "timestamp"), key) for key, photo in media.items()):
        timelines[media[key]["deploymentid"]].append((time, key))
    for observation in observations:
        place = observation["place"]
        kind = plain_name(observation["observationtype"]).rstrip(".")
        if kind != "animal":
            sieve.left_out.add(f"of the type {kind!r}", "Only animals are read.", place)
        elif observation["mediaid"]:
            require(
                observation["mediaid"] in media,
                f"{place} names a mediaID that media.csv lacks. Export the package again.",
            )
            yield observation, media[observation["mediaid"]]
        else:
            keys = _photos_of_event(observation, timelines[observation["deploymentid"]])
            if not keys:
                cure = "Check its times and its deploymentID against media.csv."
                sieve.left_out.add("of an event that has no photo", cure, place)
            yield from ((observation, media[key]) for key in keys if key not in observed)


def _photos_of_event(event: Row, timeline: list[tuple[datetime, str]]) -> list[str]:
    start = bisect.bisect_left(timeline, _instant(event, "eventStart"), key=itemgetter(0))
    end = bisect.bisect_right(timeline, _instant(event, "eventEnd"), key=itemgetter(0))
    return [key for _, key in timeline[start:end]]


def _instant(row: Row, column: str) -> datetime:
    """A package may spell one moment in several time zones. One without a zone counts as UTC."""
    text = time_of(row[column.lower()])
    require(
        text,
        f"{row['place']}: {column} must be like 2025-03-01T08:30:00Z, not "
        f"{row[column.lower()]!r}. Export the package again.",
    )
    time = datetime.fromisoformat(text)
    return time.replace(tzinfo=time.tzinfo or UTC)


def _rows(home: Path, name: str, key_column: str) -> list[Row]:
    path, cure = home / f"{name}.csv", "Name a Camtrap DP folder, or its datapackage.json."
    require(path.is_file(), f"{home} has no {name}.csv. {cure}")
    sheet = open_sheet(path, key_column, cure)
    names = [plain_name(column) for column in sheet.header]
    rows: list[Row] = []
    for place, cells in sheet.body():
        cells = ["" if cell in _MISSING else cell for cell in cells]
        rows.append(defaultdict(str, zip(names, cells, strict=True), place=place))
    return rows
