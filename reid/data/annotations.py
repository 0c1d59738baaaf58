"""Boxes in JSON, from annotation tools and detectors: COCO, MegaDetector and SpeciesNet."""

import dataclasses
import json
import math
import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from reid.data.attributes import Attributes, BoxAttributes
from reid.data.boxes import Sieve, Sizes, as_box, is_video
from reid.data.cloud import has_stub
from reid.data.corners import ImageSize, are_corners, form_of, from_corners
from reid.data.dates import day_of, time_of
from reid.data.list_cells import label, locate
from reid.data.placeholders import is_placeholder
from reid.data.records import Listing, Reading, Record, Source
from reid.data.usual_names import USUAL_NAMES
from reid.support.errors import UserError, require
from reid.support.sheets import plain_name, read_text

Json = dict[str, Any]

MEGADETECTOR_SCORE = 0.2  # Its authors' usual threshold.
_CATEGORIES = {"1": "animal", "2": "person", "3": "vehicle"}  # MegaDetector's, and so SpeciesNet's.
_NAMES = {ours: USUAL_NAMES[ours] for ours in ("identity", "side", "track")}
# These take their place without dataset.recognise.
_OWN_NAMES = {
    "identity": ("identity", "individual id", "individual", "name"),
    "track": ("track id",),
}
_IMAGES_TRIED = 20  # In each folder that might hold a file's images. Chosen by hand.
# What reading raises if the JSON is damaged, or has another structure than we expect.
MALFORMED = (ValueError, KeyError, TypeError, AttributeError, RecursionError, OverflowError)


def read_json_boxes(
    path: Path, columns: Mapping[str, str], min_score: float | None, reading: Reading
) -> Listing:
    """A COCO file or MegaDetector's output, whichever it is."""
    require(not path.is_dir(), f"{path} is a folder. Name the JSON file itself.")
    try:
        tree = json.loads(read_text(path))
        if isinstance(tree, dict) and "predictions" in tree:
            tree = _from_speciesnet(tree["predictions"])
        require(
            not (isinstance(tree, dict) and "imagePath" in tree),
            f"{path} is LabelMe's file for one image. Name the folder that holds all of them.",
        )
        require(
            isinstance(tree, dict) and "images" in tree,
            f"{path} has no list of `images`, so it is neither a COCO dataset nor MegaDetector's "
            "output. Export it as one of them.",
        )
        if "annotations" in tree:
            return _read_coco(path, tree, columns, min_score, reading)
        return _read_megadetector(path, tree, min_score, reading)
    except MALFORMED as error:
        raise UserError(
            f"{path} is not a whole COCO or MegaDetector file ({error!r:.200}). Export it again."
        ) from error


def _read_coco(
    path: Path, tree: Json, columns: Mapping[str, str], min_score: float | None, reading: Reading
) -> Listing:
    listing, sieve = Listing([]), Sieve(reading, min_score)
    images = {image["id"]: image for image in tree["images"]}
    for image in tree["images"]:  # Files that were joined may each count from 1.
        require(
            image["file_name"] == images[image["id"]]["file_name"],
            f"{path} gives the id {image['id']} to both {image['file_name']} and "
            f"{images[image['id']]['file_name']}. Give each image an id of its own.",
        )
    files = find_images(path, [image["file_name"] for image in images.values()], reading, listing)
    file_of = dict(zip(images, files, strict=True))
    categories = {category["id"]: str(category["name"]) for category in tree.get("categories", [])}
    _forget_export_dates(path, tree, listing)

    usable = []  # (place, annotation)
    for at, annotation in enumerate(tree["annotations"], 1):
        place = f"{path}, annotation {at}"
        annotation = {**(annotation.get("attributes") or {}), **annotation}
        image_id = annotation["image_id"]
        require(image_id in images, f"{place} names an image that is not listed. Add it.")
        if annotation.get("iscrowd") or not annotation.get("bbox"):
            why = "that mark a crowd" if annotation.get("iscrowd") else "that have no `bbox`"
            sieve.left_out.add(why, "Give each individual a box of its own.", place)
        elif is_video(file_of[image_id]) and "frame_number" not in images[image_id] | annotation:
            sieve.left_out.add("in a video, with no frame", "Give each a `frame_number`.", place)
        else:
            usable.append((place, annotation))
    boxes = [as_box(annotation["bbox"]) for _, annotation in usable]

    def image_size(at: int) -> ImageSize | None:
        image_id = usable[at][1]["image_id"]
        return _drawn_size(images[image_id], file_of[image_id], sieve.sizes)

    corners = reading.corners
    if corners is None:
        corners = are_corners({str(path): form_of(boxes, image_size)}, listing)

    attributes = Attributes(reading, columns, _NAMES if reading.recognise else _NAMES | _OWN_NAMES)
    # Ours may stand in the annotation itself, and not only among its `attributes`.
    fields = sorted(filter(attributes.is_ours, {key for _, one in usable for key in one}))
    for (place, annotation), box in zip(usable, boxes, strict=True):
        image, file = images[annotation["image_id"]], file_of[annotation["image_id"]]
        box = from_corners(*box) if corners else box
        box = sieve.sizes.fitted(box, file, image.get("width"), image.get("height"))
        category = annotation.get("category_id")
        names = [] if category is None else [categories.get(category, str(category)), str(category)]
        if sieve.keeps(place, box, annotation.get("score"), names):
            source = Source(file, box, _frame(file, image | annotation), _turn(annotation))
            own = {key: annotation[key] for key in fields if key in annotation}
            given = attributes.read((annotation.get("attributes") or {}) | own)
            listing.records.append(_coco_record(source, image, given))
            sieve.sightings.add(file, str(path), *_when_and_where(image))
    sieve.finish(path, listing, files)
    attributes.report(listing)
    return listing


def _drawn_size(image: Json, file: str, sizes: Sizes) -> ImageSize | None:
    """The size of the image on which the boxes were drawn: as stated, or else the file's."""
    width, height = float(image.get("width") or 0), float(image.get("height") or 0)
    if min(width, height) <= 1:
        return sizes.of(file)
    if sizes.of(file) == (height, width):  # The boxes may be for either way up.
        return max(width, height), max(width, height)
    return width, height


def _coco_record(source: Source, image: Json, given: BoxAttributes) -> Record:
    camera = _first_label(image, "camera", "location", "video_id")
    video = _first_label(image, "video_id")
    track = given.ours["track"]
    # Each of a camera's videos numbers its tracks anew.
    if track and not is_placeholder(track) and video not in ("", camera):
        track = f"{video}/{track}"
    side = given.ours["side"] or _usually_named(image, "side")
    return Record(source, given.ours["identity"], camera, track, side=side, details=given.details)


def _forget_export_dates(path: Path, tree: Json, listing: Listing) -> None:
    """Roboflow and others fill `date_captured` with the time at which they wrote the file."""
    info = tree.get("info")
    created = time_of(str(info.get("date_created"))) if isinstance(info, dict) else ""
    images = tree["images"]
    texts = [_first_label(image, "date_captured") for image in images]
    dates = list(map(time_of, texts))
    is_shared = len(texts) > 1 and len(set(texts)) == 1
    all_on_that_day = bool(created) and set(map(day_of, dates)) == {day_of(created)}
    exported = [
        image
        for image, text, date in zip(images, texts, dates, strict=True)
        if text not in ("", "0") and (is_shared or all_on_that_day or (date and date == created))
    ]
    if exported:
        listing.notes.append(
            f"The date_captured of {len(exported):,} images, {exported[0]['date_captured']}, looks "
            f"like the time at which {path} was exported, so it is not read. If it is when they "
            "were taken, name that field datetime."
        )
    for image in exported:
        del image["date_captured"]


def _read_megadetector(
    path: Path, tree: Json, min_score: float | None, reading: Reading
) -> Listing:
    reading = dataclasses.replace(reading, classes=reading.classes or ["animal"])
    listing = Listing([])
    sieve = Sieve(reading, MEGADETECTOR_SCORE if min_score is None else min_score)
    files = find_images(path, [image["file"] for image in tree["images"]], reading, listing)
    kept: Counter[str] = Counter()  # By species, where it is known.
    for file, image in zip(files, tree["images"], strict=True):
        for detection in image.get("detections") or []:
            names = _class_names(detection, tree)
            if is_video(file) and "frame_number" not in detection:
                sieve.left_out.add("in a video, with no frame", "Run a newer MegaDetector.", file)
                continue
            box = sieve.sizes.in_pixels(as_box(detection["bbox"]), file)
            if sieve.keeps(file, box, detection["conf"], names):
                width, height = (float(image.get(side) or 0) for side in ("width", "height"))
                sieve.sizes.check_shape(file, width, height)
                source = Source(file, box, _frame(file, detection))
                listing.records.append(Record(source, camera=os.path.dirname(file)))
                sieve.sightings.add(file, str(path), *_when_and_where(image))
                kept[names[0]] += 1
    listing.notes.append("Each folder of photos counts as one camera.")
    if len(kept) > 1 and reading.classes == ["animal"]:
        common = ", ".join(f"{name} ({count:,})" for name, count in kept.most_common(5))
        listing.warn(
            f"The animals are of {len(kept)} kinds: {common}.",
            f"All are kept. Choose one as in \"dataset.classes=['{kept.most_common()[0][0]}']\".",
        )
    if failed := [image["file"] for image in tree["images"] if image.get("failure")]:
        listing.warn(
            f"The detector failed on {len(failed):,} files, such as {failed[0]}.", "Check them."
        )
    return sieve.finish(path, listing, files)


def _class_names(detection: Json, tree: Json) -> list[str]:
    """All that dataset.classes may call a detection: its likeliest species, then its category."""
    category = str(detection["category"])
    names = [tree.get("detection_categories", {"1": "animal"}).get(category, "other"), category]
    guesses = detection.get("classifications")  # Pairs of a species and its score.
    if not guesses:
        return names
    best = str(max(guesses, key=lambda guess: guess[1])[0])
    species = (tree.get("classification_categories") or {}).get(best, best)
    return [*_names_of_a_species(species), *names]


def _from_speciesnet(predictions: list[Json]) -> Json:
    """The same in MegaDetector's form. A photo has one species, which all its animals are given."""
    images = []
    for photo in predictions:
        detections = []
        for detection in photo.get("detections") or []:
            is_animal = _CATEGORIES.get(str(detection["category"])) == "animal"
            guesses = [[photo["prediction"], 1]] if is_animal and photo.get("prediction") else []
            detections.append(detection | {"classifications": guesses})
        renamed = {"file": photo["filepath"], "failure": photo.get("failures")}
        images.append(photo | renamed | {"detections": detections})
    return {"images": images, "detection_categories": _CATEGORIES}


def _names_of_a_species(name: str) -> list[str]:
    """SpeciesNet writes id;class;order;family;genus;species;common name."""
    parts = name.split(";")
    if len(parts) != 7:
        return [name]
    _, *higher_ranks, genus, species, common = parts
    return [common, f"{genus} {species}", *higher_ranks, genus]


def find_images(path: Path, names: list[str], reading: Reading, listing: Listing) -> list[str]:
    """The paths of the images that the annotation file `path` names."""
    folders = image_folders(path, reading)
    # Some tools write their server's folders, so bare names are tried too, if they stay distinct.
    bare = [name.replace("\\", "/").rpartition("/")[2] for name in names]
    spellings = [names, bare] if len(set(bare)) == len(set(names)) else [names]
    for spelled in spellings:
        for folder in folders:
            tried = (locate(folder, name).path for name in spelled[:_IMAGES_TRIED])
            if any(os.path.isfile(file) or has_stub(file) for file in tried):
                if spelled != names:
                    listing.notes.append(
                        f"The images were found in {folder}, by their names alone."
                    )
                return [locate(folder, name).path for name in spelled]
    return [locate(folders[0], name).path for name in names]


def image_folders(path: Path, reading: Reading) -> list[Path]:
    """Where annotation tools put the images, seen from the file that they write."""
    if reading.image_folder:
        return [Path(reading.image_folder).expanduser().absolute()]
    near, above = path.parent, path.parent.parent
    split = path.stem.rpartition("_")[2]  # As in instances_train2017.json.
    return [
        *(near, near / "images", near / "data"),
        *(above / "images" / split, above / "images", above / split, above, above / "JPEGImages"),
    ]


def _frame(file: str, entry: Json) -> int | None:
    """These formats count a video's frames from 0, and we from 1."""
    return int(entry["frame_number"]) + 1 if is_video(file) else None


def _turn(annotation: Json) -> float:
    """CVAT's `rotation` is in degrees, and Wildbook's `theta` in radians."""
    degrees = float(annotation.get("rotation") or 0)
    degrees += math.degrees(float(annotation.get("theta") or 0))
    if not math.isfinite(degrees):
        raise ValueError(f"the rotation {degrees} is not finite")
    return round(degrees, 2) % 360


def _when_and_where(image: Json) -> tuple[str, str, str]:
    time = _first_label(image, "datetime", "date_captured", "timestamp")
    latitude, longitude = _usually_named(image, "latitude"), _usually_named(image, "longitude")
    return "" if time == "0" else time, latitude, longitude  # CVAT writes 0 for no time.


def _usually_named(entry: Json, ours: str) -> str:
    spelled = {plain_name(key): value for key, value in entry.items()}
    return _first_label(spelled, *USUAL_NAMES[ours])


def _first_label(entry: Json, *keys: str) -> str:
    """The value of the first of these keys that has one, or an empty string."""
    return next((label(str(entry[key])) for key in keys if entry.get(key) is not None), "")
