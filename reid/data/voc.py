"""Pascal VOC: one XML file of boxes for each image, as LabelImg, CVAT and Roboflow write them."""

import re
from pathlib import Path
from xml.etree import ElementTree

from reid.data.annotations import find_images
from reid.data.boxes import Sieve, finished
from reid.data.records import Listing, Reading, Record, Source
from reid.data.spreadsheet import label
from reid.data.walk import all_files
from reid.support import sheets
from reid.support.errors import UserError, require


def read_voc(root: Path, min_score: float | None, reading: Reading) -> Listing:
    require(root.is_dir(), f"{root} is not a folder. Name the folder that holds the XML files.")
    files = [root / file for file in all_files(root) if file.lower().endswith(".xml")]
    require(files, f"{root} holds no XML files. Name the folder that holds the annotations.")
    listing, sieve, numbers, images = Listing([]), Sieve(reading, min_score), sheets.Numbers(), []
    for file in files:
        tree = _parsed(file)
        if tree.tag != "annotation":
            listing.notes.append(f"Passed over {file}, which is no VOC annotation.")
            continue
        name = (tree.findtext("filename") or "").strip() or f"{file.stem}.jpg"
        images += find_images(
            file, [name if Path(name).suffix else f"{name}.jpg"], reading, Listing([])
        )
        size = [
            numbers.read(tree.findtext(f"size/{s}") or "0", str(file)) for s in ("width", "height")
        ]
        for at, entry in enumerate(tree.iterfind("object"), 1):
            place = f"{file}, object {at}"
            sides = (entry.findtext(f"bndbox/{side}") for side in ("xmin", "ymin", "xmax", "ymax"))
            left, top, right, bottom = (numbers.read((side or "").strip(), place) for side in sides)
            box = left - 1, top - 1, right - left + 1, bottom - top + 1  # VOC counts pixels from 1.
            box = sieve.sizes.fitted(box, images[-1], *size)
            more = {
                a.findtext("name"): (a.findtext("value") or "").strip()
                for a in entry.iter("attribute")
            }
            if sieve.keeps(place, box, None, [(entry.findtext("name") or "").strip()]):
                source = Source(
                    images[-1], box, None, numbers.read(more.get("rotation") or "0", place)
                )
                identity, track = (label(more.get(key, "")) for key in ("identity", "track_id"))
                listing.records.append(Record(source, identity, "", track))
    numbers.check()
    return finished(root, listing, sieve, images)


def _parsed(file: Path) -> ElementTree.Element:
    text = re.sub(r"^\s*(<\?xml[^>]*\?>)?", "", sheets.read_text(file))
    require(
        "<!ENTITY" not in text, f"{file} defines entities, which no VOC file needs. Remove them."
    )
    try:
        return ElementTree.fromstring(text)
    except ElementTree.ParseError as error:
        raise UserError(f"{file} is not valid XML ({error}). Export it again.") from error
