"""Camtrap DP, the camera-trap standard of TDWG: deployments, media and observations."""

import bisect
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from reid.data.boxes import Sieve, as_box, is_video
from reid.data.records import Listing, Reading, Record, Source
from reid.data.sightings import time_of
from reid.data.spreadsheet import label, locate
from reid.support import sheets
from reid.support.delimited import open_sheet
from reid.support.errors import require

Row = dict[str, str]
_BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")


def read_camtrap(root: Path, reading: Reading) -> Listing:
    """An animal's box if it has one, else its whole photo. An event stands for all its photos."""
    home = root.parent if root.is_file() else root
    listing, sieve, numbers = Listing([]), Sieve(reading, None), sheets.Numbers()
    places = {row["deploymentid"]: row for row in _table(home, "deployments", "deploymentID")}
    media = {row["mediaid"]: row for row in _table(home, "media", "mediaID")}
    folder = Path(reading.image_folder or home).expanduser().absolute()
    for photo in media.values():
        require(
            photo["filepath"] and photo["deploymentid"] in places,
            f"{photo['place']} needs a filePath, and a deploymentID that deployments.csv has. "
            "Export the package again.",
        )
    seen = list(_animals_in(media, _table(home, "observations", "observationID"), sieve))
    shown = defaultdict(set)
    for row, photo in seen:
        shown[photo["mediaid"]].add((row["scientificname"], row["individualid"]))
    for row, photo in seen:
        remote = "://" in photo["filepath"]
        path = locate(folder, photo["filename"] if remote else photo["filepath"]).path
        if is_video(path) or (remote and not Path(path).is_file()):
            cure = "Give photos, by their fileName in dataset.image_folder."
            sieve.left_out.add("in a video or at a web address", cure, row["place"])
            continue
        shares = [numbers.read(row[key], row["place"]) for key in _BOX if row[key]]
        require(len(shares) in (0, 4), f"{row['place']} has only a part of a box. Complete it.")
        box = sieve.sizes.in_pixels(as_box(shares), path) if shares else None
        alone = len(shown[photo["mediaid"]]) == 1
        if not (box or (alone and numbers.read(row["count"] or "1", row["place"]) == 1)):
            sieve.left_out.add("that are missing for several animals", "Add boxes.", row["place"])
        elif sieve.keeps(row["place"], box or (0, 0, 2, 2), None, [row["scientificname"]]):
            place = places[photo["deploymentid"]]
            camera = place["locationid"] or place["locationname"] or photo["deploymentid"]
            listing.records.append(Record(Source(path, box), label(row["individualid"]), camera))
            where = place["latitude"], place["longitude"]
            sieve.sightings.add(path, place["place"], photo["timestamp"], *where)
    numbers.check()
    listing.notes.append("Read the observations of animals, with each location as a camera.")
    return sieve.finish(root, listing)


def _animals_in(
    media: dict[str, Row], observations: list[Row], sieve: Sieve
) -> Iterator[tuple[Row, Row]]:
    """Each observation of an animal with each of its photos. A photo's own outranks an event's."""
    own, taken = {row["mediaid"] for row in observations}, defaultdict(list)
    for time, key in sorted((_instant(photo, "timestamp"), key) for key, photo in media.items()):
        taken[media[key]["deploymentid"]].append((time, key))
    for row in observations:
        if (kind := sheets.plain_name(row["observationtype"]).rstrip(".")) != "animal":
            sieve.left_out.add(f"of the type {kind!r}", "Only animals are read.", row["place"])
        elif row["mediaid"]:
            require(
                row["mediaid"] in media,
                f"{row['place']} names a mediaID that media.csv lacks. Export the package again.",
            )
            yield row, media[row["mediaid"]]
        else:
            photos = taken[row["deploymentid"]]
            first = bisect.bisect_left(photos, _instant(row, "eventStart"), key=lambda p: p[0])
            last = bisect.bisect_right(photos, _instant(row, "eventEnd"), key=lambda p: p[0])
            if first >= last:
                cure = "Check its times and its deploymentID against media.csv."
                sieve.left_out.add("of an event that has no photo", cure, row["place"])
            yield from ((row, media[key]) for _, key in photos[first:last] if key not in own)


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


def _table(home: Path, name: str, key: str) -> list[Row]:
    path, cure = home / f"{name}.csv", "Name a Camtrap DP folder, or its datapackage.json."
    require(path.is_file(), f"{home} has no {name}.csv. {cure}")
    sheet = open_sheet(path, key, cure)
    names, rows = [sheets.plain_name(column) for column in sheet.header], list[Row]()
    for place, cells in sheet.body():
        cells = ["" if cell in ("NA", "NaN", "nan") else cell for cell in cells]
        rows.append(defaultdict(str, zip(names, cells, strict=True), place=place))
    return rows
