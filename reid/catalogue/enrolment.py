"""Finding a catalogue's photos again among some images, and adding those that it lacks."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from reid.catalogue.database import readable, storable
from reid.catalogue.record import Catalogue
from reid.data.records import Source
from reid.support.files import true_names


class Image(NamedTuple):
    path: str
    content: str  # A hash of its pixels; empty where that is not known.


class FirstContents(dict[str, str]):
    """For each content, the one that its picture had before it was ever saved again."""

    def __missing__(self, content: str) -> str:
        return content


def first_contents(catalogue: Catalogue) -> FirstContents:
    return FirstContents(catalogue.database.run("SELECT content, first FROM resaved"))


def note_same_picture(catalogue: Catalogue, pairs: Iterable[tuple[str, str]]) -> None:
    """Each pair is a content, and an earlier content of the same picture."""
    database = catalogue.database
    for pair in pairs:
        sql = "SELECT first FROM resaved WHERE content = ?"
        later, earlier = (database.value(sql, content) or content for content in pair)
        if later != earlier:
            database.run("UPDATE resaved SET first = ? WHERE first = ?", earlier, later)
            database.run("INSERT INTO resaved VALUES (?, ?)", later, earlier)


def find(catalogue: Catalogue, images: Sequence[Image]) -> list[int | None]:
    """Each image's photo. Contents decide; paths tell copies apart, or stand in for contents."""
    ours, first = _images_in(catalogue, order="id"), first_contents(catalogue)
    theirs = _spelled_alike(images)
    found: list[int | None] = [None] * len(images)
    keys: list[Callable[[Image], object]] = [
        lambda image: image,
        lambda image: (image.path, first[image.content]),
        lambda image: image.content,
        lambda image: first[image.content],
        lambda image: image.path,
    ]
    for key in keys:
        if not ours or None not in found:
            break
        unmatched = defaultdict(list)  # The lowest id last, since it is taken first.
        for id, image in reversed(ours.items()):
            unmatched[key(image)].append(id)
        for row, image in enumerate(theirs):
            candidates = unmatched[key(image)] if found[row] is None and key(image) else []
            if candidates and not _are_two_pictures(ours[candidates[-1]], image, first):
                found[row] = id = candidates.pop()
                del ours[id]
    return found


def spare_copies(catalogue: Catalogue, images: Sequence[Image]) -> dict[int, int]:
    """The rows that only show another row's photo saved again, each with that row."""
    first = first_contents(catalogue)
    if not first:
        return {}
    found = find(catalogue, images)
    row_of = {first[images[row].content]: row for row, id in enumerate(found) if id is not None}
    resaved = set(first.values())
    return {
        row: row_of[picture]
        for row, image in enumerate(images)
        if found[row] is None and (picture := first[image.content]) in resaved and picture in row_of
    }


def look_up(catalogue: Catalogue, images: Sequence[Image]) -> dict[Image, int]:
    """As `find`, for images that may be named many times and in several ways."""
    # A photo that was replaced keeps its old path. Later ones win here, so those that are there do.
    ours, first = _images_in(catalogue, order="missing DESC, id DESC"), first_contents(catalogue)
    by_path = {image.path: id for id, image in ours.items() if image.path}
    by_content = {first[image.content]: id for id, image in ours.items() if image.content}
    found = {}
    for given, image in zip(images, _spelled_alike(images), strict=True):
        id = by_path.get(image.path)
        if id is None or _are_two_pictures(ours[id], image, first):
            id = by_content.get(first[image.content])
        if id is not None:
            found[given] = id
    return found


def add(catalogue: Catalogue, images: Sequence[Image]) -> list[int]:
    """Each image's photo. Those that the catalogue lacks are added as one more batch."""
    with catalogue.transaction():
        database, ids = catalogue.database, []
        batch = database.value("SELECT coalesce(max(batch) + 1, 0) FROM photos")
        rows: list[tuple[object, ...]] = []
        first = next_id(catalogue)
        for image, id in zip(images, find(catalogue, images), strict=True):
            if id is None:
                id = first + len(rows)
                rows.append((id, storable(image.path), image.content, batch))
            ids.append(id)
        if rows:
            sql = "INSERT INTO photos (id, path, content, batch) VALUES (?, ?, ?, ?)"
            database.run_many(sql, rows)
            catalogue.note_change()
        return ids


def next_id(catalogue: Catalogue) -> int:
    return catalogue.database.value("SELECT coalesce(max(id) + 1, 0) FROM photos")


def add_unknown(catalogue: Catalogue, images: Sequence[Image]) -> None:
    """Add those of these images that `look_up` does not find, each once."""
    known = look_up(catalogue, images)
    unknown = [image for image in images if image not in known]
    add(catalogue, list(dict(zip(_spelled_alike(unknown), unknown, strict=True)).values()))


def _images_in(catalogue: Catalogue, order: str) -> dict[int, Image]:
    rows = catalogue.database.run(f"SELECT id, path, content FROM photos ORDER BY {order}")
    images = _spelled_alike([Image(readable(path), content) for _, path, content in rows])
    return {row[0]: image for row, image in zip(rows, images, strict=True)}


def _spelled_alike(images: Sequence[Image]) -> list[Image]:
    """Links are followed, and a box gets the six digits that stored files may know it by."""
    names = [image.path for image in images]
    paths = true_names([Source.parse(name).short_name if "#" in name else name for name in names])
    return [Image(path, image.content) for path, image in zip(paths, images, strict=True)]


def _are_two_pictures(one: Image, other: Image, first: FirstContents) -> bool:
    return bool(one.content and other.content and first[one.content] != first[other.content])
