"""Pascal VOC: one XML file of boxes for each image, as LabelImg, CVAT and Roboflow write them."""

from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element

from reid.data.attributes import Attributes
from reid.data.boxes import Sieve
from reid.data.pairing import Pairing
from reid.data.records import Box, Listing, Reading, Record, Source
from reid.data.usual_names import USUAL_NAMES
from reid.data.walk import all_files
from reid.data.xml_files import read_xml, text_at
from reid.support.errors import require
from reid.support.sheets import Numbers

_NAMES = {
    # In VOC, a `name` is a class.
    "identity": tuple(name for name in USUAL_NAMES["identity"] if name != "name"),
    "side": USUAL_NAMES["side"],
    "track": USUAL_NAMES["track"],
}
_OWN_NAMES = {"identity": ("identity",), "track": ("track id",)}  # Without dataset.recognise.


def read_voc(
    root: Path, columns: Mapping[str, str], min_score: float | None, reading: Reading
) -> Listing:
    require(root.is_dir(), f"{root} is not a folder. Name the folder that holds the XML files.")
    files = [root / file for file in all_files(root) if file.lower().endswith(".xml")]
    require(files, f"{root} holds no XML files. Name the folder that holds the annotations.")
    listing, sieve, numbers = Listing([]), Sieve(reading, min_score), Numbers()
    pairing = Pairing(reading)
    attributes = Attributes(reading, columns, _NAMES if reading.recognise else _NAMES | _OWN_NAMES)
    images = []
    for file in files:
        tree = read_xml(file)
        if tree.tag != "annotation":
            listing.notes.append(f"Passed over {file}, which is no VOC annotation.")
            continue
        image = pairing.image_of(file, _name_of_image(file, tree))
        images.append(image)
        width = numbers.read(text_at(tree, "size/width") or "0", str(file))
        height = numbers.read(text_at(tree, "size/height") or "0", str(file))
        for at, entry in enumerate(tree.iterfind("object"), 1):
            place = f"{file}, object {at}"
            box = sieve.sizes.fitted(_box(entry, numbers, place), image, width, height)
            if sieve.keeps(place, box, class_names=[text_at(entry, "name")]):
                given = {text_at(a, "name"): text_at(a, "value") for a in entry.iter("attribute")}
                turn = numbers.read(given.get("rotation") or "0", place)
                ours, details = attributes.read(given)
                record = Record(Source(image, box, turn=turn), ours["identity"], details=details)
                listing.records.append(record._replace(track=ours["track"], side=ours["side"]))
    numbers.check()
    pairing.report(listing)
    sieve.finish(root, listing, images)
    attributes.report(listing)
    return listing


def _name_of_image(file: Path, tree: Element) -> str:
    name = text_at(tree, "filename") or f"{file.stem}.jpg"
    return name if Path(name).suffix else f"{name}.jpg"


def _box(entry: Element, numbers: Numbers, place: str) -> Box:
    """VOC counts pixels from 1, and a box includes its last row and column."""
    left, top, right, bottom = (
        numbers.read(text_at(entry, f"bndbox/{side}"), place)
        for side in ("xmin", "ymin", "xmax", "ymax")
    )
    return left - 1, top - 1, right - left + 1, bottom - top + 1
