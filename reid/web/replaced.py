"""Noticing that a photo's file holds another picture, so that nobody is shown that in its place."""

from collections.abc import Sequence

from reid.catalogue import resaved
from reid.catalogue.database import storable
from reid.catalogue.enrolment import Image
from reid.catalogue.record import Catalogue, Photo
from reid.constraints.answers import content_text
from reid.data.decode import decode_by_file
from reid.data.records import Source

_ANY_SIZE = (8, 8)  # An image's content is the same at every size, and only that is used.


def contents_of(files: Sequence[Source]) -> list[Image]:
    """Those of these images that can be read, each with its content."""
    images = []
    for rows, chunk in decode_by_file(files, _ANY_SIZE):
        for row, content, problem in zip(rows, chunk.contents, chunk.problems, strict=True):
            if not problem:
                images.append(Image(str(files[row]), content_text(content)))
    return images


def note_replaced(catalogue: Catalogue, photos: Sequence[Photo]) -> None:
    """Mark as missing those whose files hold another picture, and unmark those that are back.

    It reads their files. One that cannot be read tells nothing.
    """
    sources = [(photo, Source.parse(photo.path)) for photo in photos if photo.content]
    content_at = dict(contents_of([source for _, source in sources]))
    files = [(p, content_at[str(source)]) for p, source in sources if str(source) in content_at]
    replaced, rows = resaved.replaced_among(catalogue, files), []
    for photo, source in sources:
        if str(source) in content_at:
            is_replaced = photo.id in replaced
            if is_replaced and source.turn and photo.path == source.short_name:
                continue  # An earlier release rounded its turn, so its own pixels cannot be cut.
            if is_replaced != bool(photo.missing):
                rows.append((is_replaced, photo.id, storable(photo.path)))
    if rows:
        with catalogue.transaction():
            # The photo may have been found under another path meanwhile.
            sql = "UPDATE photos SET missing = ? WHERE id = ? AND path = ?"
            catalogue.database.run_many(sql, rows)
            catalogue.note_change()
