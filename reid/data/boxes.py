"""What every reader of boxes shares: corners, and the choice of which boxes to keep."""

from collections import Counter
from collections.abc import Sequence

from reid.data.records import Box, LeftOut, Listing, Reading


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


class Sieve:
    """Decides which boxes to keep, and accounts for all the others."""

    def __init__(self, reading: Reading, min_score: float | None) -> None:
        self.classes, self.min_score = reading.classes, min_score
        self.left_out, self._kept = LeftOut(), Counter[str]()

    def keeps(
        self, place: str, box: Box, score: float | None = None, kinds: Sequence[str] = ()
    ) -> bool:
        """`kinds` are the spellings of the box's class, such as its name and its number."""
        if self.classes is not None and kinds and not set(kinds) & set(self.classes):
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
