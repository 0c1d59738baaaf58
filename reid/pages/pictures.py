"""Pictures of image files for pages, each in its own shape, and the marks that two share."""

from collections.abc import Iterable, Sequence

from PIL import Image

from reid.data.decode import map_images
from reid.data.records import Source
from reid.marks.pairs import shared_by
from reid.pages.html import THUMBNAIL_HEIGHT, thumbnail
from reid.support.console import progress

# A ring is drawn around a mark that two pictures share. These limits were chosen by hand.
MOST_PAIRS = 1000  # Later pairs get no rings.
MOST_RINGS = 16  # For each pair.

Rings = list[list[list[float]]]  # For each of two pictures, each mark's x and y in percent.


def pictures_of(names: Iterable[str], tall: int = THUMBNAIL_HEIGHT) -> dict[str, dict[str, str]]:
    """For each path, as a feature file spells it, a picture at most `tall` pixels high.

    A picture has a `name`, and a JPEG in base64 as its `data`, which is empty if it is unreadable.
    """
    pictures = {name: {"name": name, "data": ""} for name in names}
    distinct = list(pictures)
    sources = [Source.parse(name) for name in distinct]

    def shrink(image: Image.Image) -> dict[str, str]:
        return {"data": thumbnail(image, tall)}

    with progress("Making pictures", len(distinct), "image") as advance:
        for rows, results in map_images(sources, shrink, least=tall):
            for row, result in zip(rows, results, strict=True):
                if isinstance(result, dict):  # Otherwise it says why the image is unreadable.
                    pictures[distinct[row]] |= result
            advance(len(rows))
    return pictures


def rings_of(pairs: Sequence[tuple[str, str]], upright: bool | None) -> list[Rings]:
    """For each pair of paths, where the marks are that the two images share.

    `upright` is the setting that marks are found with, or None if they are not in use.
    """
    rings: list[Rings] = [[[], []] for _ in pairs]
    if upright is not None:
        for index, shared in enumerate(shared_by(pairs[:MOST_PAIRS], upright)):
            rings[index] = shared[:, :MOST_RINGS].round(1).tolist()
    return rings
