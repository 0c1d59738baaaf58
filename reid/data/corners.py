"""Telling boxes given as left, top, width, height from those given as left, top, right, bottom."""

import enum
from collections.abc import Callable, Sequence

import numpy as np

from reid.data.records import Box, Listing
from reid.support.errors import UserError

# All of these were chosen by hand.
_SAMPLE = 200  # Boxes whose images are opened for their size.
_MANY = 8  # Different boxes from which a pattern is trusted.
_FAULTY_SHARE = 0.05  # The share of boxes that may contradict the right reading.
_MARGIN = 0.05  # The share of an image's side by which a box may overhang it and still fit.
_OVERHANGING_SHARE = 0.25  # The share of overhanging boxes that casts doubt on a reading.
_LOST_AREA = 1 / 3  # A box with this much of its area outside its image is far out ...
_FAR_OUT_SHARE = 0.1  # ... and this share of such boxes speaks against a reading.
_STEADIER = 4  # The ratio of variances at which one reading's sizes are clearly steadier.

ImageSize = tuple[float, float]  # width, height


class Form(enum.Enum):
    """What the data shows of its boxes' last two numbers."""

    SIZES = enum.auto()  # They cannot be corners.
    UNSUSPICIOUS = enum.auto()  # Nothing speaks against sizes, which the formats prescribe.
    UNCLEAR = enum.auto()
    CORNERS = enum.auto()


def from_corners(left: float, top: float, right: float, bottom: float) -> Box:
    return left, top, right - left, bottom - top


def cannot_be_corners(boxes: Sequence[Box]) -> bool:
    """A right edge is never left of the left one. That settles most files with no image opened."""
    inverted = sum(third < left or fourth < top for left, top, third, fourth in boxes)
    return inverted > _FAULTY_SHARE * len(boxes)


def form_of(boxes: Sequence[Box], image_size: Callable[[int], ImageSize | None]) -> Form:
    """Weigh both readings. `image_size(n)` is that of the n-th box's image, if it is known.

    Corners that are read as sizes reach out of their images, and grow towards the lower right.
    """
    if not boxes:
        return Form.UNSUSPICIOUS
    if cannot_be_corners(boxes):
        return Form.SIZES
    distinct = np.unique(np.array(boxes), axis=0)
    are_many = len(distinct) >= _MANY
    variance_as_sizes = distinct[:, 2:].var(0).sum()
    variance_as_corners = (distinct[:, 2:] - distinct[:, :2]).var(0).sum()
    if are_many and _STEADIER * variance_as_sizes < variance_as_corners:
        return Form.UNSUSPICIOUS
    steadier_as_corners = are_many and _STEADIER * variance_as_corners < variance_as_sizes

    shares = _in_shares(boxes, image_size)
    start, last = shares[:, :2], shares[:, 2:]  # (boxes, 2) each: x and y
    fit_as_corners = _share((last > 1 + _MARGIN).any(1)) <= _FAULTY_SHARE
    overhang = _share((start + last > 1 + _MARGIN).any(1)) >= _OVERHANGING_SHARE
    area_inside = ((1 - start) / last.clip(1e-9)).clip(0, 1).prod(1)
    far_out = _share(area_inside <= 1 - _LOST_AREA) >= _FAR_OUT_SHARE

    if steadier_as_corners:
        return Form.CORNERS if overhang or far_out else Form.UNCLEAR
    if fit_as_corners and far_out and are_many:
        return Form.CORNERS
    if fit_as_corners and (far_out or (overhang and are_many)):
        return Form.UNCLEAR
    return Form.UNSUSPICIOUS


def are_corners(forms: dict[str, Form], listing: Listing) -> bool:
    """Decide for a dataset from the form of each of its files, and say so if they are corners."""
    example = {form: file for file, form in reversed(forms.items())}  # The first of each form.
    if Form.CORNERS in example and Form.SIZES in example:
        raise UserError(
            f"The boxes of {example[Form.CORNERS]} end in right and bottom edges, but those of "
            f"{example[Form.SIZES]} in a width and a height. Write all files alike, or set "
            "dataset.corners=false if all give a width and a height."
        )
    if Form.CORNERS in example:
        listing.notes.append(
            f"The boxes of {example[Form.CORNERS]} are read as corners: left, top, right, bottom. "
            "If they end in a width and a height, set dataset.corners=false."
        )
        return True
    if Form.UNCLEAR in example and Form.SIZES not in example:
        raise UserError(
            f"The boxes of {example[Form.UNCLEAR]} may end in a width and a height, or in right "
            "and bottom edges. Set dataset.corners=false for the first, or dataset.corners=true "
            "for the second."
        )
    return False


def _in_shares(boxes: Sequence[Box], image_size: Callable[[int], ImageSize | None]) -> np.ndarray:
    """(boxes, 4): a sample of the boxes whose images open, in shares of their images' sides."""
    shares = []
    for at in np.linspace(0, len(boxes) - 1, min(len(boxes), _SAMPLE), dtype=int).tolist():
        if size := image_size(at):
            shares.append(np.divide(boxes[at], [*size, *size]))
    return np.array(shares).reshape(-1, 4)


def _share(flags: np.ndarray | np.bool) -> float:
    return float(flags.mean()) if flags.size else 0.0
