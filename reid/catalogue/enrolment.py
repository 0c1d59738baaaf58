"""Finding a catalogue's photos again among some images, and adding those that it lacks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from reid.catalogue.database import storable
from reid.catalogue.record import Catalogue
from reid.support.files import true_names


class Image(NamedTuple):
    path: str
    content: str  # A hash of its pixels; empty where that is not known.


def find(catalogue: Catalogue, images: Sequence[Image]) -> list[int | None]:
    """Each image's photo. Contents decide; paths tell copies apart, or stand in for contents."""
    photos = catalogue.photos()
    ours = dict(zip((photo.id for photo in photos), _spelled_alike(photos), strict=True))
    theirs = _spelled_alike(images)
    found: list[int | None] = [None] * len(images)
    keys: list[Callable[[Image], object]] = [
        lambda image: image,
        lambda image: image.content,
        lambda image: image.path,
    ]
    for key in keys:
        unmatched = defaultdict(list)  # The lowest id last, since it is taken first.
        for id, image in reversed(ours.items()):
            unmatched[key(image)].append(id)
        for row, image in enumerate(theirs):
            candidates = unmatched[key(image)] if found[row] is None and key(image) else []
            if candidates and not _contents_conflict(ours[candidates[-1]], image):
                found[row] = id = candidates.pop()
                del ours[id]
    return found


def look_up(catalogue: Catalogue, images: Sequence[Image]) -> dict[Image, int]:
    """As `find`, for images that may be named many times and in several ways."""
    photos = catalogue.photos()
    spelled = list(zip(photos, _spelled_alike(photos), strict=True))
    # A photo that was replaced keeps its old path, so one that is there comes first.
    spelled.sort(key=lambda pair: (not pair[0].missing, -pair[0].id))
    by_path = {image.path: photo for photo, image in spelled if image.path}
    by_content = {image.content: photo for photo, image in spelled if image.content}
    found = {}
    for given, image in zip(images, _spelled_alike(images), strict=True):
        photo = by_path.get(image.path)
        if photo is None or _contents_conflict(Image(photo.path, photo.content), image):
            photo = by_content.get(image.content)
        if photo is not None:
            found[given] = photo.id
    return found


def add(catalogue: Catalogue, images: Sequence[Image]) -> list[int]:
    """Each image's photo. Those that the catalogue lacks are added as one more batch."""
    database, ids = catalogue.database, []
    batch = database.value("SELECT coalesce(max(batch) + 1, 0) FROM photos")
    next_id = database.value("SELECT coalesce(max(id) + 1, 0) FROM photos")
    rows: list[tuple[object, ...]] = []
    for image, id in zip(images, find(catalogue, images), strict=True):
        if id is None:
            id = next_id + len(rows)
            rows.append((id, storable(image.path), image.content, batch))
        ids.append(id)
    database.run_many("INSERT INTO photos (id, path, content, batch) VALUES (?, ?, ?, ?)", rows)
    catalogue.note_change()
    return ids


def add_unknown(catalogue: Catalogue, images: Sequence[Image]) -> None:
    """Add those of these images that `look_up` does not find, each once."""
    known = look_up(catalogue, images)
    unknown = [image for image in images if image not in known]
    add(catalogue, list(dict(zip(_spelled_alike(unknown), unknown, strict=True)).values()))


def _spelled_alike(images: Sequence) -> list[Image]:
    paths = true_names([image.path for image in images])
    return [Image(path, image.content) for path, image in zip(paths, images, strict=True)]


def _contents_conflict(one: Image, other: Image) -> bool:
    return bool(one.content and other.content and one.content != other.content)
