"""Camtrap DP, the camera-trap standard of TDWG: deployments, media and observations."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from reid.data.boxes import Sieve, is_video
from reid.data.camtrap_animals import Animal, animals_on
from reid.data.camtrap_observations import Method, Observation, Opinions, opinions_by_photo
from reid.data.camtrap_package import Package, Row, is_remote
from reid.data.dates import time_of
from reid.data.list_cells import label, locate
from reid.data.places import place_of
from reid.data.records import DatasetConfig, Deployment, Details, LeftOut, Listing, Record, Source
from reid.data.sightings import UNREAD
from reid.data.usual_names import USUAL_NAMES
from reid.support.errors import require
from reid.support.sheets import Numbers, plain_name

_WHOLE_PHOTO = (0, 0, 2, 2)  # Stands for no box in the sieve, which asks only that it is not tiny.
_DETAILS = ("scientificName", "sex", "lifeStage", "behavior", "classifiedBy", "observationComments")
_TRUE, _FALSE = ("true", "1"), ("false", "0")  # As Table Schema spells them, in lower case.


class Survey(NamedTuple):
    """A package as it was read."""

    package: Package
    observations: list[Observation]
    listing: Listing
    animals: list[Animal]  # One for each of the listing's records.


def read_camtrap(root: Path, config: DatasetConfig) -> Listing:
    """An animal's box if it has one, else its whole photo. An event stands for all its photos."""
    return read_survey(root, config).listing


def read_survey(root: Path, config: DatasetConfig) -> Survey:
    package, numbers = Package.open(root), Numbers()
    sites, media = package.by_key("deployments"), package.by_key("media")
    for photo in media.values():
        require(
            photo["filepath"] and photo["deploymentid"] in sites,
            f"{photo['place']} needs a filePath, and a deploymentID that the deployments table "
            "has. Export the package again.",
        )
    observations = [Observation.of(row, numbers) for row in package.rows("observations")]
    numbers.check()

    listing, sieve = Listing([]), Sieve(config, config.min_score)
    for one in observations:
        if not one.is_animal:
            sieve.left_out.add(f"of the type {one.kind!r}", "Only animals are read.", one.place)
    opinions = opinions_by_photo(media, observations, sieve.left_out)
    files = _Files(Path(config.image_folder or package.home).expanduser().absolute(), media)
    found = [
        (animal, photo)
        for key, photo in media.items()
        for animal in animals_on(opinions[key], config.min_score, sieve.left_out)
    ]
    order = {one: at for at, one in enumerate(observations)}
    found.sort(key=lambda pair: (order[pair[0].seen], pair[1]["timestamp"], pair[1]["mediaid"]))
    animals, private = [], []
    for animal, photo in found:
        site, path = sites[photo["deploymentid"]], files.path_of(photo, sieve.left_out)
        if path and (record := _record(animal, path, site, sieve)):
            listing.records.append(record)
            animals.append(animal)
            time = UNREAD if _has_wrong_clock(site) else photo["timestamp"]
            origin = f"{photo['place']} with {site['place']}"
            sieve.sightings.add(path, origin, time, site["latitude"], site["longitude"])
            if _is_private(photo):
                private.append(path)

    listing.notes.append("Read the observations of animals, with each location as a camera.")
    _add_deployments(listing, list(sites.values()))
    _report_media(listing, media, opinions, private)
    _report_names(listing, observations, animals)
    return Survey(package, observations, sieve.finish(root, listing), animals)


class _Files:
    """Finds the photos on this computer. Nothing is downloaded."""

    def __init__(self, folder: Path, media: dict[str, Row]) -> None:
        self._folder = folder
        self._uses = Counter(_file_name(photo) for photo in media.values())

    def path_of(self, photo: Row, left_out: LeftOut) -> str | None:
        given = photo["filepath"]
        kind = plain_name(photo["filemediatype"]).partition("/")[0]
        path = self._downloaded(photo) if is_remote(given) else locate(self._folder, given).path
        if kind == "audio":
            why, cure = "in an audio file", "Only photos are read."
        elif kind == "video" or is_video(given) or is_video(_file_name(photo)):
            why, cure = "in a video", "Only photos are read."
        elif path is None:
            why = "at a web address"
            cure = (
                "Nothing is downloaded. Put each photo in dataset.image_folder under its fileName, "
                "in a folder named by its deploymentID if names repeat."
            )
        elif _is_private(photo) and not os.path.exists(path):
            why, cure = "in a file that is not public, and not here", "Ask its owner for it."
        else:
            return path
        left_out.add(why, cure, f"{photo['place']} ({given})")
        return None

    def _downloaded(self, photo: Row) -> str | None:
        name = _file_name(photo)
        names = [f"{photo['deploymentid']}/{name}"]
        if self._uses[name] == 1:  # Cameras number their files alike.
            names += [name, f"media/{name}"]
        return next(filter(os.path.isfile, (locate(self._folder, n).path for n in names)), None)


def _file_name(photo: Row) -> str:
    return photo["filename"] or photo["filepath"].partition("?")[0].rpartition("/")[2]


def _is_private(photo: Row) -> bool:
    return photo["filepublic"].lower() in _FALSE


def _has_wrong_clock(site: Row) -> bool:
    return site["timestampissues"].lower() in _TRUE


def _camera(site: Row) -> str:
    return site["locationid"] or site["locationname"] or site["deploymentid"]


def _record(animal: Animal, path: str, site: Row, sieve: Sieve) -> Record | None:
    seen, species = animal.seen, animal.says("scientificname")
    box = sieve.sizes.in_pixels(seen.box, path) if seen.box else None
    # The standard lets a person leave the probability out.
    score = 1.0 if seen.score is None and seen.method == Method.HUMAN else seen.score
    if not sieve.keeps(seen.place, box or _WHOLE_PHOTO, score, [species]):
        return None
    side, details = _side_and_details(animal, site)
    identity = label(animal.says("individualid"))
    return Record(Source(path, box), identity, _camera(site), side=side, details=details)


def _side_and_details(animal: Animal, site: Row) -> tuple[str, Details]:
    details = {column: animal.says(column.lower()) for column in _DETAILS}
    details["locationName"] = site["locationname"]
    tags: dict[str, list[str]] = {}
    for opinion in reversed(animal.opinions):  # So the highest one has the last word on a key.
        tags |= _tags(opinion.row["observationtags"])
    side = animal.says("side")
    for key, values in tags.items():
        text = " | ".join(values)
        if plain_name(key) in USUAL_NAMES["side"]:
            side = side or text
        else:
            details[key] = details.get(key) or text
    return plain_name(side), tuple((name, text) for name, text in details.items() if text)


def _tags(cell: str) -> dict[str, list[str]]:
    """The values of `key:value | key:value` by key. Others, and links, go by the column."""
    tags: dict[str, list[str]] = {}
    for tag in filter(None, map(str.strip, cell.split("|"))):
        key, _, value = map(str.strip, tag.partition(":"))
        if not (key and value) or value.startswith("//"):
            key, value = "observationTags", tag
        tags.setdefault(key, []).append(value)
    return tags


def _add_deployments(listing: Listing, sites: list[Row]) -> None:
    """One with a wrong clock can show no dated capture, so it counts as no effort either."""
    unread = []
    for site in sites:
        start, end = time_of(site["deploymentstart"]), time_of(site["deploymentend"])
        if not (start and end):
            unread.append(site)
        elif not _has_wrong_clock(site):
            place = place_of(site["latitude"], site["longitude"])
            listing.deployments.append(Deployment(_camera(site), start, end, *place))
    if unread:
        listing.warn(
            f"{len(unread):,} deployment(s) have no deploymentStart and deploymentEnd that can be "
            f"read, the first at {unread[0]['place']}.",
            "To have a camera's idle days marked, write both like 2025-03-01T08:30:00Z.",
        )
    if wrong := list(filter(_has_wrong_clock, sites)):
        listing.warn(
            f"{len(wrong):,} deployment(s) have timestampIssues, the first at {wrong[0]['place']}, "
            "so their timestamps and their days in the field are not used.",
            "Once the timestamps are right, set that cell to false.",
        )


def _report_media(
    listing: Listing, media: dict[str, Row], opinions: dict[str, Opinions], private: list[str]
) -> None:
    if unseen := [media[key] for key, said in opinions.items() if not (said.own or said.of_event)]:
        listing.warn(
            f"Left out {len(unseen):,} media without an observation, the first at "
            f"{unseen[0]['place']}.",
            "Classify them, if they show animals.",
        )
    if private:
        listing.warn(
            f"{len(set(private)):,} photo(s) with filePublic false are read, such as {private[0]}.",
            "The catalogue's page will hold pictures of them, so mind whom you give it to.",
        )


def _report_names(listing: Listing, observations: list[Observation], animals: list[Animal]) -> None:
    """Say which names reach no image, and which are only a machine's."""
    with_name = [animal for animal in animals if animal.says("individualid")]
    naming = [animal.sources_of("individualid")[0] for animal in with_name]
    weighed = {one for animal in with_name for one in animal.opinions}
    named = [one for one in observations if one.is_animal and one.row["individualid"]]
    if unused := [one for one in named if one not in weighed]:
        listing.warn(
            f"The individualID of {len(unused):,} observation(s) names no image, the first at "
            f"{unused[0].place}. Its photos are left out, or show several animals, or opinions "
            "differ.",
            "To use such a name, put it in the row of the animal's box.",
        )
    if guesses := [one for one in naming if one.method == Method.MACHINE]:
        listing.warn(
            f"{len(guesses):,} image(s) have their individualID from a row that a machine "
            f"classified, the first at {guesses[0].place}.",
            "Check those names before labels=true confirms them.",
        )
