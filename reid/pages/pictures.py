"""Thumbnails of image files, for pages."""

from collections.abc import Iterable

from reid.data.decode import decode, natural_size
from reid.data.records import Source
from reid.pages.html import THUMBNAIL_HEIGHT, thumbnail


def pictures_of(names: Iterable[str], tall: int = THUMBNAIL_HEIGHT) -> dict[str, dict[str, str]]:
    """A picture for each of these paths, as a feature file spells them. A lost file is black."""
    source_of = {name: Source.parse(name) for name in names}
    in_order = sorted(
        source_of, key=lambda name: (source_of[name].path, source_of[name].frame or 0)
    )
    sources = [source_of[name] for name in in_order]
    height, width = natural_size(sources, (1 << 16, 1 << 16))
    size = tall, max(16, min(2 * tall, tall * width // height))
    images = (image for chunk in decode(sources, size) for image in chunk.pixels)
    return {
        name: {"name": name, "data": thumbnail(image, tall)}
        for name, image in zip(in_order, images, strict=True)
    }
