"""Camtrap DP, the camera-trap standard of TDWG: deployments, media and observations."""

from collections import defaultdict
from pathlib import Path

from reid.data.boxes import Sieve, finished, four, is_video
from reid.data.records import Listing, Reading, Record, Sighting, Source
from reid.data.sightings import place_of, time_of
from reid.data.spreadsheet import label, locate
from reid.support import sheets
from reid.support.errors import require

Row = dict[str, str]
_BOX = ("bboxx", "bboxy", "bboxwidth", "bboxheight")


def read_camtrap(root: Path, reading: Reading) -> Listing:
    """An animal's box if it has one, else its whole photo. An event stands for all its photos."""
    home, listing, sieve = (
        root.parent if root.is_file() else root,
        Listing([]),
        Sieve(reading, None),
    )
    places = {row["deploymentid"]: row for row in _table(home, "deployments", "deploymentID")}
    media = {row["mediaid"]: row for row in _table(home, "media", "mediaID")}
    folder, numbers = Path(reading.image_folder or home).expanduser().absolute(), sheets.Numbers()
    observations, of_place = _table(home, "observations", "observationID"), defaultdict(list)
    own = {row["mediaid"] for row in observations}
    for photo in media.values():
        require(
            photo["filepath"] and time_of(photo["timestamp"]) and photo["deploymentid"] in places,
            f"{photo['place']} needs a filePath, a timestamp such as 2025-03-01T08:30:00Z, and a "
            "deploymentID that deployments.csv has. Export the package again.",
        )
    for photo in (photo for key, photo in media.items() if key not in own):
        of_place[photo["deploymentid"]].append(photo)
    for row in observations:
        if (kind := sheets.plain_name(row["observationtype"]).rstrip(".")) != "animal":
            sieve.left_out.add(f"of the type {kind!r}", "Only animals are read.", row["place"])
            continue
        require(
            not row["mediaid"] or row["mediaid"] in media,
            f"{row['place']} names a mediaID that media.csv lacks. Export the package again.",
        )
        start, end = time_of(row["eventstart"]), time_of(row["eventend"])
        during = (
            p for p in of_place[row["deploymentid"]] if start <= time_of(p["timestamp"]) <= end
        )
        for photo in [media[row["mediaid"]]] if row["mediaid"] else during:
            remote = "://" in photo["filepath"]
            path = locate(folder, photo["filename"] if remote else photo["filepath"]).path
            if is_video(path) or (remote and not Path(path).is_file()):
                cure = "Give photos, by their fileName in dataset.image_folder."
                sieve.left_out.add("in a video or at a web address", cure, row["place"])
                continue
            shares = [numbers.read(row[key], row["place"]) for key in _BOX if row[key]]
            require(len(shares) in (0, 4), f"{row['place']} has only a part of a box. Complete it.")
            box = sieve.sizes.in_pixels(four(shares), path) if shares else None
            if not box and row["count"] not in ("", "1"):
                sieve.left_out.add(
                    "that are missing for several animals", "Add boxes.", row["place"]
                )
            elif sieve.keeps(row["place"], box or (0, 0, 2, 2), None, [row["scientificname"]]):
                place = places[photo["deploymentid"]]
                camera = place["locationid"] or place["locationname"] or photo["deploymentid"]
                listing.records.append(
                    Record(Source(path, box), label(row["individualid"]), camera)
                )
                where = place_of(place["latitude"], place["longitude"])
                listing.sightings[path] = Sighting(time_of(photo["timestamp"]), *where)
    numbers.check()
    listing.notes.append("Read the observations of animals, with each location as a camera.")
    return finished(root, listing, sieve, [])


def _table(home: Path, name: str, key: str) -> list[Row]:
    path, cure = home / f"{name}.csv", "Name a Camtrap DP folder, or its datapackage.json."
    require(path.is_file(), f"{home} has no {name}.csv. {cure}")
    text = sheets.read_text(path)
    delimiter, line, header = sheets.find_header(path, text, key, cure)
    names, rows = [sheets.plain_name(column) for column in header], list[Row]()
    for place, cells in sheets.body(path, text, delimiter, line, header):
        cells = ["" if cell in ("NA", "NaN", "nan") else cell for cell in cells]
        rows.append(defaultdict(str, zip(names, cells, strict=True), place=place))
    return rows
