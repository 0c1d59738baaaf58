"""What every reader of boxes shares: the images' sizes, and the choice of which boxes to keep."""

import functools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from reid.data.decode import SIDEWAYS, exif_orientation, upright_size
from reid.data.records import Box, LeftOut, Listing, Reading
from reid.data.sideways import settle_sideways
from reid.data.sightings import Sightings
from reid.data.video import frame_size
from reid.data.walk import VIDEO_SUFFIXES
from reid.support.errors import UserError, require
from reid.support.sheets import plain_name

# Any size will do for a file that does not open, since decoding then reports it.
_STAND_IN_SIZE = (1000, 1000)
# A resized image keeps its shape, to a pixel and this share. It was chosen by hand.
_SHAPE_MARGIN = 0.01


def as_box(values: Sequence[Any]) -> Box:
    """Four finite numbers, or a ValueError."""
    left, top, width, height = map(float, values)
    if not math.isfinite(left + top + width + height):
        raise ValueError(f"the box {values} is not finite")
    return left, top, width, height


def numbered_sides(names: Collection[str]) -> dict[str, str]:
    """The name of each side's column in a header that numbers its corners, from 0 or from 1.

    More than two points are an outline or key points, and give no sides.
    """
    if "x3" in names or {"x0", "x1", "x2"} <= set(names):
        return {}
    first = 0 if "x0" in names and "x2" not in names else 1
    second = first + 1
    return {"left": f"x{first}", "top": f"y{first}", "right": f"x{second}", "bottom": f"y{second}"}


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


def size_of(path: str) -> tuple[int, int] | None:
    """The upright width and height of an image or a video, or None if it does not open."""
    return frame_size(path) if is_video(path) else upright_size(path)


class Sizes:
    """The true sizes of files, for boxes that are given in shares or for a stated size."""

    def __init__(self, scale_boxes: bool | None = None) -> None:
        self.of = functools.cache(size_of)
        self._scale_boxes = scale_boxes
        self.doubtful: dict[str, str] = {}  # Those that need not be the stated image, resized.
        # By path, a description of each image whose size is not the stated one.
        self._scaled: dict[str, str] = {}
        self.sideways: dict[str, str] = {}  # Those whose width and height are swapped.

    def or_stand_in(self, path: str) -> tuple[int, int]:
        return self.of(path) or _STAND_IN_SIZE

    def in_pixels(self, shares: Box, path: str) -> Box:
        width, height = self.or_stand_in(path)
        sides = width, height, width, height
        return as_box([round(share * side, 2) for share, side in zip(shares, sides, strict=True)])

    def fitted(self, box: Box, path: str, width: Any, height: Any) -> Box:
        """Scale a box that was drawn on an image of the stated size to the file as it is."""
        width, height = float(width or 0), float(height or 0)
        if min(width, height) <= 1:  # No size is stated.
            return box
        size = self.of(path)
        if size is None or size == (width, height):
            return box
        description = _described(path, size, width, height)
        if size == (height, width):
            self.sideways[path] = description
            return box
        if self._scale_boxes is False:
            return box
        self.check_shape(path, width, height)
        x, y = box[0] + box[2] / 2, box[1] + box[3] / 2
        if (x > width or y > height) and x < size[0] and y < size[1]:  # It fits only the file.
            self.doubtful[path] = description
        self._scaled[path] = description
        shares = box[0] / width, box[1] / height, box[2] / width, box[3] / height
        return self.in_pixels(shares, path)

    def check_shape(self, path: str, width: float, height: float) -> None:
        """Doubt a file of another shape than is stated: it was stretched, or else cut or turned."""
        size = self.of(path)
        if size is None or min(width, height) <= 1:
            return
        if abs(size[0] * height / width - size[1]) > 1 + _SHAPE_MARGIN * size[1]:
            self.doubtful[path] = _described(path, size, width, height)

    def report(self, listing: Listing) -> None:
        if some := list(self._scaled.values()):
            listing.notes.append(f"Scaled the boxes of {len(some):,} images, such as {some[0]}.")


def _described(path: str, size: tuple[int, int], width: float, height: float) -> str:
    return f"{path}, which is {size[0]}×{size[1]} and not {width:g}×{height:g}"


class Sieve:
    """Decides which boxes to keep, and accounts for all the others."""

    def __init__(self, reading: Reading, min_score: float | None) -> None:
        self.classes = None if reading.classes is None else set(map(plain_name, reading.classes))
        self.min_score = min_score
        self._turn_boxes = reading.turn_boxes
        self._scale_boxes = reading.scale_boxes
        self.left_out = LeftOut()
        self.sizes = Sizes(reading.scale_boxes)
        self.sightings = Sightings(reading)
        self._kept: Counter[str] = Counter()  # By class; "" is for boxes without one.
        self._kept_without_score = 0

    def keeps(
        self, place: str, box: Box, score: float | None = None, class_names: Sequence[str] = ()
    ) -> bool:
        """`class_names` are the spellings of the box's class, such as its name and its number."""
        if not self._is_wanted(class_names):
            why = f"of the class {class_names[0]}"
            cure = "Add it to dataset.classes to keep them."
        elif score is not None and self.min_score is not None and score < self.min_score:
            why = f"with a score under {self.min_score:g}"
            cure = "Lower dataset.min_score to keep them."
        elif min(box[2:]) <= 1:
            why = "of one pixel or less across"
            cure = "Check that the file gives pixels."
        else:
            self._kept[class_names[0] if class_names else ""] += 1
            if score is None:
                self._kept_without_score += 1
            return True
        self.left_out.add(why, cure, place)
        return False

    def _is_wanted(self, class_names: Sequence[str]) -> bool:
        if self.classes is None or not class_names:
            return True
        return any(plain_name(name) in self.classes for name in class_names)

    def report(self, listing: Listing) -> None:
        listing.findings += self.left_out.findings()
        self.sizes.report(listing)
        self.sightings.report(listing)
        if self.min_score and self._kept_without_score:
            listing.warn(
                f"{self._kept_without_score:,} boxes have no score, so dataset.min_score cannot "
                "leave them out.",
                "Add the scores to the file, or name their column score; or leave the setting out.",
            )
        if self.classes is not None and "" in self._kept:
            listing.warn(
                f"{self._kept['']:,} boxes have no class, so they are kept whatever they show.",
                "Add the classes to the file, or leave dataset.classes out.",
            )
        if self.classes is None and len(self._kept) > 1:
            common = self._kept.most_common(5)
            counts = ", ".join(f"{name} ({count:,})" for name, count in common)
            listing.warn(
                f"The boxes are of {len(self._kept)} classes: {counts}.",
                f"All are kept. Choose among them as in 'dataset.classes=[{common[0][0]}]'.",
            )

    def finish(self, origin: Path, listing: Listing, images: Sequence[str] = ()) -> Listing:
        """Report, count those of `images` that have no box, and refuse a listing without any."""
        self._require_clear_sizes(origin, listing)
        settle_sideways(listing, self.sizes.sideways, self._turn_boxes)
        self.report(listing)
        if bare := sorted(set(images) - {record.source.path for record in listing.records}):
            listing.notes.append(
                f"Passed over {len(bare):,} images without a box, such as {bare[0]}."
            )
        reasons = " ".join(" ".join(finding) for finding in listing.findings)
        require(listing.records, f"{origin} gives no box to use. {reasons or 'Check its labels.'}")
        return listing

    def _require_clear_sizes(self, origin: Path, listing: Listing) -> None:
        """Refuse boxes whose place in their file does not follow from the size that is stated."""
        used = {record.source.path for record in listing.records}
        doubtful = [text for path, text in self.sizes.doubtful.items() if path in used]
        if doubtful and self._scale_boxes is None:
            raise UserError(
                f"{origin} states a size that does not suit {len(doubtful):,} image(s) or their "
                f"boxes, such as {doubtful[0]}. If they were cut or turned, use the originals. If "
                "they were only stretched, set dataset.scale_boxes=true; if the stated size is "
                "wrong, dataset.scale_boxes=false."
            )
        for path, text in self.sizes.sideways.items():
            if path in used and self._turn_boxes is None:
                require(
                    exif_orientation(path) in SIDEWAYS,
                    f"{origin} has boxes for an image that lies on its side, with no EXIF tag to "
                    f"say which way: {text}. Use the originals; or if only the stated width and "
                    "height are swapped, set dataset.turn_boxes=false.",
                )
