"""Boxes in JSON, from annotation tools and detectors: COCO, MegaDetector and SpeciesNet."""

import dataclasses
import json
import math
import os
from collections import Counter
from pathlib import Path
from typing import Any

from reid.data.boxes import Sieve, finished, four, from_corners, is_video
from reid.data.records import Listing, Reading, Record, Source
from reid.data.spreadsheet import label, locate
from reid.support import sheets
from reid.support.errors import UserError, require

MEGADETECTOR_SCORE = 0.2  # Its authors' usual threshold.
_IDENTITY = ("identity", "individual_id", "individual", "name")


def read_json_boxes(path: Path, min_score: float | None, reading: Reading) -> Listing:
    """A COCO file or MegaDetector's output, whichever it is."""
    require(not path.is_dir(), f"{path} is a folder. Set dataset.root to the JSON file itself.")
    try:
        tree = json.loads(sheets.read_text(path))
        if isinstance(tree, dict) and "predictions" in tree:
            tree = _as_megadetector(tree["predictions"])
        require(
            isinstance(tree, dict) and "images" in tree,
            f"{path} has no list of `images`, so it is neither a COCO dataset nor MegaDetector's "
            "output. Export it as one of them.",
        )
        read = _coco if "annotations" in tree else _megadetector
        listing, sieve, images = read(path, tree, min_score, reading)
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        RecursionError,
        OverflowError,
    ) as error:
        raise UserError(
            f"{path} is not a whole COCO or MegaDetector file ({error!r:.200}). Export it again."
        ) from error
    return finished(path, listing, sieve, images)


Read = tuple[Listing, Sieve, list[str]]  # With the paths of all the images.


def _coco(path: Path, tree: dict[str, Any], min_score: float | None, reading: Reading) -> Read:
    listing, sieve = Listing([]), Sieve(reading, min_score)
    images = {image["id"]: image for image in tree["images"]}
    files = find_images(path, [image["file_name"] for image in images.values()], reading, listing)
    paths = dict(zip(images, files, strict=True))
    names = {kind["id"]: str(kind["name"]) for kind in tree.get("categories", [])}
    for at, entry in enumerate(tree["annotations"], 1):
        place, entry = f"{path}, annotation {at}", {**(entry.get("attributes") or {}), **entry}
        require(entry["image_id"] in images, f"{place} names an image that is not listed. Add it.")
        image, file, kind = (
            images[entry["image_id"]],
            paths[entry["image_id"]],
            entry.get("category_id"),
        )
        if entry.get("iscrowd") or not entry.get("bbox"):
            why = "that mark a crowd" if entry.get("iscrowd") else "that have no `bbox`"
            sieve.left_out.add(why, "Give each individual a box of its own.", place)
            continue
        if is_video(file) and "frame_number" not in image | entry:
            sieve.left_out.add("in a video, with no frame", "Give each a `frame_number`.", place)
            continue
        box, turn = four(entry["bbox"]), _turn(entry)
        box = from_corners(*box) if reading.corners else box
        box = sieve.sizes.fitted(box, file, image.get("width"), image.get("height"))
        kinds = [] if kind is None else [names.get(kind, str(kind)), str(kind)]
        if sieve.keeps(place, box, entry.get("score"), kinds):
            identity, track = _first(entry, *_IDENTITY), _first(entry, "track_id")
            camera = _first(image, "camera", "location", "video_id")
            video = _first(image, "video_id")
            track = f"{video}/{track}" if track and video not in ("", camera) else track
            frame = int((image | entry)["frame_number"]) + 1 if is_video(file) else None
            listing.records.append(Record(Source(file, box, frame, turn), identity, camera, track))
            sieve.sightings.add(file, str(path), *_when_and_where(image))
    return listing, sieve, files


def _megadetector(
    path: Path, tree: dict[str, Any], min_score: float | None, reading: Reading
) -> Read:
    reading = dataclasses.replace(reading, classes=reading.classes or ["animal"])
    sieve = Sieve(reading, MEGADETECTOR_SCORE if min_score is None else min_score)
    listing, names = Listing([]), tree.get("detection_categories", {"1": "animal"})
    files = find_images(path, [image["file"] for image in tree["images"]], reading, listing)
    species, seen = tree.get("classification_categories") or {}, Counter[str]()
    for file, image in zip(files, tree["images"], strict=True):
        for found in image.get("detections") or []:
            kinds = [names.get(str(found["category"]), "other"), str(found["category"])]
            if guesses := found.get("classifications"):
                best = str(max(guesses, key=lambda guess: guess[1])[0])
                kinds = [*_names_of_a_species(species.get(best, best)), *kinds]
            if is_video(file) and "frame_number" not in found:
                sieve.left_out.add("in a video, with no frame", "Run a newer MegaDetector.", file)
                continue
            box = sieve.sizes.in_pixels(four(found["bbox"]), file)
            if sieve.keeps(file, box, found["conf"], kinds):
                source = Source(
                    file, box, int(found["frame_number"]) + 1 if is_video(file) else None
                )
                listing.records.append(Record(source, camera=os.path.dirname(file)))
                sieve.sightings.add(file, str(path), *_when_and_where(image))
                seen[kinds[0]] += 1
    listing.notes.append("Each folder of photos counts as one camera.")
    if len(seen) > 1 and reading.classes == ["animal"]:
        common = ", ".join(f"{name} ({count:,})" for name, count in seen.most_common(5))
        listing.warn(
            f"The animals are of {len(seen)} kinds: {common}.",
            f"All are kept. Choose one as in \"dataset.classes=['{seen.most_common()[0][0]}']\".",
        )
    if failed := [image["file"] for image in tree["images"] if image.get("failure")]:
        listing.warn(
            f"The detector failed on {len(failed):,} files, such as {failed[0]}.", "Check them."
        )
    return listing, sieve, files


def _as_megadetector(predictions: list[dict[str, Any]]) -> dict[str, Any]:
    """SpeciesNet names one species for a photo, which its animals are given."""
    images = []
    for photo in predictions:
        guess = [[photo["prediction"], 1]] if photo.get("prediction") else []
        detections = [
            found | {"classifications": guess * (str(found["category"]) == "1")}
            for found in photo.get("detections") or []
        ]
        images.append(
            photo
            | {
                "file": photo["filepath"],
                "detections": detections,
                "failure": photo.get("failures"),
            }
        )
    return {
        "images": images,
        "detection_categories": {"1": "animal", "2": "person", "3": "vehicle"},
    }


def _names_of_a_species(name: str) -> list[str]:
    """SpeciesNet's are id;class;order;family;genus;species;common name."""
    parts = name.split(";")
    return [parts[-1], " ".join(parts[4:6]), *parts[1:5]] if len(parts) == 7 else [name]


def find_images(path: Path, names: list[str], reading: Reading, listing: Listing) -> list[str]:
    """Where the tools put the images, seen from their file. Some name their server's folders."""
    near, above, part = path.parent, path.parent.parent, path.stem.rpartition("_")[2]
    usual = [near, near / "images", near / "data", above / "images" / part, above / "images"]
    usual += [above / part, above, above / "JPEGImages"]
    usual = [Path(reading.image_folder).expanduser().absolute()] if reading.image_folder else usual
    bare = [name.replace("\\", "/").rpartition("/")[2] for name in names]
    for spelled in [names, bare][: 1 + (len(set(bare)) == len(set(names)))]:
        for folder in usual:
            if any(os.path.isfile(locate(folder, name).path) for name in spelled[:20]):
                if spelled != names:
                    listing.notes.append(
                        f"The images were found in {folder}, by their names alone."
                    )
                return [locate(folder, name).path for name in spelled]
    return [locate(usual[0], name).path for name in names]


def _turn(entry: dict[str, Any]) -> float:
    """CVAT's `rotation` is in degrees, and Wildbook's `theta` in radians."""
    degrees = float(entry.get("rotation") or 0) + math.degrees(float(entry.get("theta") or 0))
    return round(four([degrees] * 4)[0], 2) % 360


def _when_and_where(image: dict[str, Any]) -> tuple[str, str, str]:
    when = _first(image, "datetime", "date_captured", "timestamp")
    north, east = (
        _first(image, side, f"gps_{side[:3]}_captured") for side in ("latitude", "longitude")
    )
    return "" if when == "0" else when, north, east  # CVAT writes 0 for no time.


def _first(entry: dict[str, Any], *keys: str) -> str:
    return next((label(str(entry[key])) for key in keys if entry.get(key) is not None), "")
