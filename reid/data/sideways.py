"""Boxes on photos that are stored on their side, with an EXIF tag that turns them upright.

An annotation file may state such a photo's stored size. Some tools then drew the boxes on the
stored pixels, and others on the upright photo.
"""

from reid.data.decode import SIDEWAYS, exif_orientation, upright_size
from reid.data.records import Box, Listing, Source
from reid.support.errors import require

_MARGIN = 1.02  # A box may overhang its image by 2% and still fit. It was chosen by hand.


def settle_sideways(listing: Listing, sideways: dict[str, str], turn_boxes: bool | None) -> None:
    """Turn the boxes with their photos, if `turn_boxes` or the boxes themselves say so.

    `sideways` describes, by its path, each photo whose stated width and height are swapped.
    """
    orientations = {path: exif_orientation(path) or 0 for path in sideways}
    if untagged := [path for path in sideways if orientations[path] not in SIDEWAYS]:
        listing.warn(
            f"{len(untagged):,} images lie on their side for their boxes, such as "
            f"{sideways[untagged[0]]}.",
            "If the doctor's contact sheet shows the wrong places, export the upright images.",
        )
    sizes = {path: upright_size(path) for path in sideways if orientations[path] in SIDEWAYS}
    # By its place in the listing, each box on a tagged photo with the photo's upright size.
    boxes = {}
    for at, record in enumerate(listing.records):
        size = sizes.get(record.source.path)
        if record.source.box and size:
            boxes[at] = record.source.box, size
    if not boxes:
        return
    example = sideways[listing.records[min(boxes)].source.path]
    if turn_boxes is None:
        turn_boxes = _drawn_on_stored_pixels(list(boxes.values()), example)
    if not turn_boxes:
        return
    for at, (box, size) in boxes.items():
        record = listing.records[at]
        source = _turned(record.source, box, size, orientations[record.source.path])
        listing.records[at] = record._replace(source=source)
    listing.notes.append(f"Turned {len(boxes):,} boxes upright with their photos, as on {example}.")


def _drawn_on_stored_pixels(boxes: list[tuple[Box, tuple[int, int]]], example: str) -> bool:
    misfits_upright = sum(not _fits(box, width, height) for box, (width, height) in boxes)
    misfits_stored = sum(not _fits(box, height, width) for box, (width, height) in boxes)
    require(
        bool(misfits_upright) != bool(misfits_stored),
        f"Some photos are turned by their EXIF tag, such as {example}, and their boxes do not show "
        "which way up they were drawn. Set dataset.turn_boxes=true if your tool showed these "
        "photos on their side, and dataset.turn_boxes=false if it showed them upright.",
    )
    return bool(misfits_upright)


def _fits(box: Box, width: int, height: int) -> bool:
    return box[0] + box[2] <= _MARGIN * width and box[1] + box[3] <= _MARGIN * height


def _turned(source: Source, box: Box, upright: tuple[int, int], orientation: int) -> Source:
    """Each of the four orientations swaps x and y, and then mirrors neither, one or both."""
    top, left, height, width = box
    if orientation in (6, 7):
        left = upright[0] - left - width
    if orientation in (7, 8):
        top = upright[1] - top - height
    is_mirrored = orientation in (5, 7)
    turn = -source.turn % 360 if is_mirrored else source.turn
    return source._replace(box=(left, top, width, height), turn=turn)
