"""Pascal VOC: one XML file of boxes for each image, as LabelImg, CVAT and Roboflow write them."""

import re
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from reid.data.annotations import find_images
from reid.data.boxes import Sieve
from reid.data.records import Box, Listing, Reading, Record, Source
from reid.data.spreadsheet import label
from reid.data.walk import all_files
from reid.support.errors import UserError, require
from reid.support.sheets import Numbers, read_text


def read_voc(root: Path, min_score: float | None, reading: Reading) -> Listing:
    require(root.is_dir(), f"{root} is not a folder. Name the folder that holds the XML files.")
    files = [root / file for file in all_files(root) if file.lower().endswith(".xml")]
    require(files, f"{root} holds no XML files. Name the folder that holds the annotations.")
    listing, sieve, numbers = Listing([]), Sieve(reading, min_score), Numbers()
    images = []
    for file in files:
        tree = _parse(file)
        if tree.tag != "annotation":
            listing.notes.append(f"Passed over {file}, which is no VOC annotation.")
            continue
        image = _image_of(file, tree, reading)
        images.append(image)
        width = numbers.read(_text(tree, "size/width") or "0", str(file))
        height = numbers.read(_text(tree, "size/height") or "0", str(file))
        for at, entry in enumerate(tree.iterfind("object"), 1):
            place = f"{file}, object {at}"
            box = sieve.sizes.fitted(_box(entry, numbers, place), image, width, height)
            if sieve.keeps(place, box, class_names=[_text(entry, "name")]):
                attributes = {_text(a, "name"): _text(a, "value") for a in entry.iter("attribute")}
                turn = numbers.read(attributes.get("rotation") or "0", place)
                identity = label(attributes.get("identity", ""))
                track = label(attributes.get("track_id", ""))
                listing.records.append(Record(Source(image, box, turn=turn), identity, track=track))
    numbers.check()
    return sieve.finish(root, listing, images)


def _image_of(file: Path, tree: Element, reading: Reading) -> str:
    name = _text(tree, "filename") or f"{file.stem}.jpg"
    if not Path(name).suffix:
        name += ".jpg"
    unreported = Listing([])  # A note on where the image was found would repeat for every file.
    return find_images(file, [name], reading, unreported)[0]


def _box(entry: Element, numbers: Numbers, place: str) -> Box:
    """VOC counts pixels from 1, and a box includes its last row and column."""
    left, top, right, bottom = (
        numbers.read(_text(entry, f"bndbox/{side}"), place)
        for side in ("xmin", "ymin", "xmax", "ymax")
    )
    return left - 1, top - 1, right - left + 1, bottom - top + 1


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _parse(file: Path) -> Element:
    # The text is decoded already, so its declaration of an encoding is dropped.
    text = re.sub(r"^\s*(<\?xml[^>]*\?>)?", "", read_text(file))
    require(
        "<!ENTITY" not in text, f"{file} defines entities, which no VOC file needs. Remove them."
    )
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise UserError(f"{file} is not valid XML ({error}). Export it again.") from error
