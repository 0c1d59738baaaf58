"""Boxes from annotation tools and detectors: COCO JSON, MegaDetector's JSON, and YOLO labels."""

import dataclasses
import json
import math
import os
from pathlib import Path
from typing import Any

import yaml

from reid.data.boxes import Sieve, from_corners
from reid.data.decode import upright_size
from reid.data.folder import read_folder
from reid.data.records import Box, Listing, Reading, Record, Source
from reid.data.spreadsheet import label, locate
from reid.data.walk import all_files
from reid.support import sheets
from reid.support.errors import UserError, require

MEGADETECTOR_SCORE = 0.2  # Its authors' usual threshold.
_IDENTITY = ("identity", "individual_id", "individual", "name")


def read_json_boxes(path: Path, min_score: float | None, reading: Reading) -> Listing:
    """A COCO file or MegaDetector's output, whichever it is."""
    require(not path.is_dir(), f"{path} is a folder. Set dataset.root to the JSON file itself.")
    try:
        tree = json.loads(sheets.read_text(path))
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
    return _finished(path, listing, sieve, images)


def read_yolo(
    root: Path, pattern: str | None, min_score: float | None, reading: Reading
) -> Listing:
    """Each image's labels are beside it, or in the same place under labels/ as under images/."""
    whole, sieve = read_folder(root, pattern, reading), Sieve(reading, min_score)
    notes = [note for note in whole.notes if not note.startswith("Passed over what")]
    listing, names = Listing([], notes, findings=whole.findings), _class_names(root)
    numbers, used, outlines = sheets.Numbers(), set(), 0
    for record in whole.records:
        before, images, after = os.path.splitext(record.source.path)[0].rpartition("/images/")
        places = (f"{before}/labels/{after}.txt", f"{before}{images}{after}.txt")
        if not (file := next((Path(p) for p in places if os.path.isfile(p)), None)):
            continue
        used.add(str(file))
        text = sheets.read_text(file).replace("\t", " ")
        for line, row in sheets.rows(file, text, " "):
            place, cells = f"{file}, line {line}", [cell for cell in row if cell]
            require(len(cells) >= 5, f"{place}: a YOLO line is class, x, y, width and height.")
            kind, *values = (numbers.read(cell, place) for cell in cells)
            # Ultralytics adds the score, the track's number, or both.
            track = cells[-1] if len(cells) in (6, 7) and cells[-1].isdecimal() else ""
            values = values[:-1] if track else values
            share = _yolo_box(values)
            outlines += share[2:] != tuple(values[2:4])
            require(
                max(share) <= 1.5,
                f"{place} is not in shares of the image's size. Give numbers from 0 to 1.",
            )
            box = _in_pixels(share, record.source.path)
            kinds = [names.get(int(kind), f"{kind:g}"), f"{kind:g}"]
            if sieve.keeps(place, box, values[4] if len(values) == 5 else None, kinds):
                scoped = track and f"{file.parent}/{file.stem.rpartition('_')[0]}/{track}"
                source = Source(record.source.path, box)
                listing.records.append(record._replace(source=source, track=scoped or record.track))
    numbers.check()
    if outlines:
        listing.notes.append(f"{outlines:,} outlines are read as the boxes around them.")
    texts = (f"{root}/{file}" for file in all_files(root) if file.endswith(".txt"))
    if lone := [file for file in texts if "/labels/" in file and file not in used]:
        listing.warn(f"{len(lone):,} label files have no image, such as {lone[0]}.", "Add them.")
    return _finished(root, listing, sieve, [record.source.path for record in whole.records])


Read = tuple[Listing, Sieve, list[str]]  # With the paths of all the images.


def _coco(path: Path, tree: dict[str, Any], min_score: float | None, reading: Reading) -> Read:
    listing, sieve = Listing([]), Sieve(reading, min_score)
    images = {image["id"]: image for image in tree["images"]}
    folder = _image_folder(path, [image["file_name"] for image in images.values()], reading)
    paths = {key: locate(folder, image["file_name"]).path for key, image in images.items()}
    names = {kind["id"]: str(kind["name"]) for kind in tree.get("categories", [])}
    for at, entry in enumerate(tree["annotations"], 1):
        place, entry = f"{path}, annotation {at}", {**(entry.get("attributes") or {}), **entry}
        require(entry["image_id"] in images, f"{place} names an image that is not listed. Add it.")
        image, kind = images[entry["image_id"]], entry.get("category_id")
        if entry.get("iscrowd") or not entry.get("bbox"):
            why = "that mark a crowd" if entry.get("iscrowd") else "that have no `bbox`"
            sieve.left_out.add(why, "Give each individual a box of its own.", place)
            continue
        box = _four(entry["bbox"])
        box = from_corners(*box) if reading.corners else box
        kinds = [] if kind is None else [names.get(kind, str(kind)), str(kind)]
        if sieve.keeps(place, box, entry.get("score"), kinds):
            identity, track = _first(entry, *_IDENTITY), _first(entry, "track_id")
            camera = _first(image, "camera", "location", "video_id")
            video = _first(image, "video_id")
            track = f"{video}/{track}" if track and video not in ("", camera) else track
            source = Source(paths[entry["image_id"]], box)
            listing.records.append(Record(source, identity, camera, track))
    return listing, sieve, list(paths.values())


def _megadetector(
    path: Path, tree: dict[str, Any], min_score: float | None, reading: Reading
) -> Read:
    reading = dataclasses.replace(reading, classes=reading.classes or ["animal"])
    sieve = Sieve(reading, MEGADETECTOR_SCORE if min_score is None else min_score)
    listing, names = Listing([]), tree.get("detection_categories", {"1": "animal"})
    folder = _image_folder(path, [image["file"] for image in tree["images"]], reading)
    paths = [locate(folder, image["file"]).path for image in tree["images"]]
    for file, image in zip(paths, tree["images"], strict=True):
        for found in image.get("detections") or []:
            kinds = [names.get(str(found["category"]), "other"), str(found["category"])]
            box = _in_pixels(_four(found["bbox"]), file)
            if sieve.keeps(file, box, found["conf"], kinds):
                listing.records.append(Record(Source(file, box), camera=os.path.dirname(file)))
    listing.notes.append("Each folder of photos counts as one camera.")
    if failed := [image["file"] for image in tree["images"] if image.get("failure")]:
        listing.warn(
            f"MegaDetector failed on {len(failed):,} files, such as {failed[0]}.", "Check them."
        )
    return listing, sieve, paths


def _finished(origin: Path, listing: Listing, sieve: Sieve, images: list[str]) -> Listing:
    sieve.report(listing)
    if bare := sorted(set(images) - {record.source.path for record in listing.records}):
        listing.notes.append(f"Passed over {len(bare):,} images without a box, such as {bare[0]}.")
    reasons = " ".join(" ".join(finding) for finding in listing.findings)
    require(listing.records, f"{origin} gives no box to use. {reasons or 'Check its labels.'}")
    return listing


def _image_folder(path: Path, names: list[str], reading: Reading) -> Path:
    """Where the tools put the images, seen from the JSON file."""
    if reading.image_folder:
        return Path(reading.image_folder).expanduser().absolute()
    near, above, part = path.parent, path.parent.parent, path.stem.rpartition("_")[2]
    usual = [near, near / "images", near / "data", above / "images" / part, above / "images"]
    usual += [above / part, above]
    found = (f for f in usual if any(os.path.isfile(locate(f, n).path) for n in names[:20]))
    return next(found, near)


def _first(entry: dict[str, Any], *keys: str) -> str:
    return next((label(str(entry[key])) for key in keys if entry.get(key) is not None), "")


def _four(values: list[Any]) -> Box:
    left, top, width, height = map(float, values)
    if not math.isfinite(left + top + width + height):
        raise ValueError(f"the box {values} is not finite")
    return left, top, width, height


def _yolo_box(values: list[float]) -> Box:
    """From a centre and a size, perhaps with key points after them, or from an outline."""
    if len(values) < 6 or len(values) % 2 or 2 in values:
        x, y, width, height = values[:4]
        return x - width / 2, y - height / 2, width, height
    return from_corners(min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))


def _in_pixels(share: Box, path: str) -> Box:
    width, height = upright_size(path) or (1000, 1000)  # Decoding reports an unreadable file.
    return _four([round(s * side, 2) for s, side in zip(share, (width, height) * 2, strict=True)])


def _class_names(root: Path) -> dict[int, str]:
    for file in (root / name for name in ("data.yaml", "dataset.yaml", "classes.txt", "obj.names")):
        if file.is_file():
            text = sheets.read_text(file)
            try:  # BaseLoader keeps a name such as no or 007 as it is typed.
                is_yaml = file.suffix == ".yaml"
                names = yaml.load(text, yaml.BaseLoader)["names"] if is_yaml else text.split("\n")
                listed = dict(enumerate(names)) if isinstance(names, list) else names
                return {int(at): name.strip() for at, name in listed.items() if name.strip()}
            except yaml.YAMLError as error:
                raise UserError(f"{file} is not valid YAML. Correct this: {error}") from error
            except (AttributeError, KeyError, TypeError, ValueError) as error:
                raise UserError(
                    f"{file} does not list the classes. Write a line such as `names: [deer, fox]`."
                ) from error
    return {}
