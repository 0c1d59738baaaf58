"""What every reader of boxes shares: corners, and the choice of which boxes to keep."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reid.data.decode import upright_size
from reid.data.records import Box, LeftOut, Listing, Reading
from reid.data.sightings import Sightings
from reid.data.video import frame_size
from reid.data.walk import VIDEO_SUFFIXES
from reid.support.errors import require
from reid.support.sheets import plain_name


def from_corners(left: float, top: float, right: float, bottom: float) -> Box:
    return left, top, right - left, bottom - top


def warn_of_corners(boxes: Sequence[Box], origin: object, listing: Listing) -> None:
    """A right edge always exceeds its left one. A width seldom does so for every box."""
    beyond = all(width > left and height > top for left, top, width, height in boxes)
    far = sum(2 * left > width or 2 * top > height for left, top, width, height in boxes)
    if len(boxes) >= 8 and beyond and 4 * far >= len(boxes):
        listing.warn(
            f"The boxes of {origin} look like corners: every width exceeds its left edge, and "
            "every height its top.",
            "If those numbers are the right and bottom edges, set dataset.corners=true.",
        )


def four(values: Sequence[Any]) -> Box:
    left, top, width, height = map(float, values)
    if not math.isfinite(left + top + width + height):
        raise ValueError(f"the box {values} is not finite")
    return left, top, width, height


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEO_SUFFIXES)


class Sizes:
    """The true sizes of files, for boxes that are given in shares or for a stated size."""

    def __init__(self) -> None:
        self.of = functools.cache(
            lambda path: (frame_size if is_video(path) else upright_size)(path)
        )
        self._scaled, self._other_shape = dict[str, str](), dict[str, str]()

    def in_pixels(self, share: Box, path: str) -> Box:
        size = self.of(path) or (1000, 1000)  # Decoding reports an unreadable file.
        return four([round(s * side, 2) for s, side in zip(share, size * 2, strict=True)])

    def fitted(self, box: Box, path: str, width: Any, height: Any) -> Box:
        """A box that was drawn on an image of this size, on the file as it is."""
        stated = float(width or 0), float(height or 0)
        if min(stated) <= 1 or (size := self.of(path) or stated) == stated:
            return box
        words = f"{path}, which is {size[0]}×{size[1]} and not {stated[0]:g}×{stated[1]:g}"
        if stated == size[::-1]:
            self._other_shape[path] = words
            return box
        self._scaled[path] = words
        return self.in_pixels(four([a / b for a, b in zip(box, stated * 2, strict=True)]), path)

    def report(self, listing: Listing) -> None:
        if some := [*self._scaled.values()]:
            listing.notes.append(f"Scaled the boxes of {len(some):,} images, such as {some[0]}.")
        if some := [*self._other_shape.values()]:
            listing.warn(
                f"{len(some):,} images lie on their side for their boxes, such as {some[0]}.",
                "If the doctor's contact sheet shows the wrong places, export the upright images.",
            )


def finished(origin: Path, listing: Listing, sieve: "Sieve", images: list[str]) -> Listing:
    sieve.report(listing)
    if bare := sorted(set(images) - {record.source.path for record in listing.records}):
        listing.notes.append(f"Passed over {len(bare):,} images without a box, such as {bare[0]}.")
    reasons = " ".join(" ".join(finding) for finding in listing.findings)
    require(listing.records, f"{origin} gives no box to use. {reasons or 'Check its labels.'}")
    return listing


class Sieve:
    """Decides which boxes to keep, and accounts for all the others."""

    def __init__(self, reading: Reading, min_score: float | None) -> None:
        self.classes = reading.classes and [plain_name(name) for name in reading.classes]
        self.min_score = min_score
        self.left_out, self.sizes, self._kept = LeftOut(), Sizes(), Counter[str]()
        self.sightings = Sightings()

    def keeps(
        self, place: str, box: Box, score: float | None = None, kinds: Sequence[str] = ()
    ) -> bool:
        """`kinds` are the spellings of the box's class, such as its name and its number."""
        if (
            self.classes is not None
            and kinds
            and set(self.classes).isdisjoint(map(plain_name, kinds))
        ):
            why = f"of the class {kinds[0]}", "Add it to dataset.classes to keep them."
        elif score is not None and self.min_score is not None and score < self.min_score:
            why = f"with a score under {self.min_score:g}", "Lower dataset.min_score to keep them."
        elif min(box[2:]) <= 1:
            why = "of one pixel or less across", "Check that the file gives pixels."
        else:
            self._kept[kinds[0] if kinds else ""] += 1
            return True
        self.left_out.add(*why, place)
        return False

    def report(self, listing: Listing) -> None:
        listing.findings += self.left_out.findings()
        self.sizes.report(listing)
        self.sightings.report(listing)
        if self.classes is not None and "" in self._kept:
            listing.warn(
                f"{self._kept['']:,} boxes have no class, so they are kept whatever they show.",
                "Add the classes to the file, or leave dataset.classes out.",
            )
        if self.classes is None and len(self._kept) > 1:
            common = self._kept.most_common(5)
            listing.warn(
                f"The boxes are of {len(self._kept)} classes: "
                + ", ".join(f"{kind} ({count:,})" for kind, count in common)
                + ".",
                f"All are kept. Choose among them as in 'dataset.classes=[{common[0][0]}]'.",
            )
