"""Which of a catalogue's photos are boxes that lie apart in one picture.

The model never proposes two of them as one individual. A person may say so, and gets a caution.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from reid.catalogue.decisions import Kind
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.wording import file_name
from reid.constraints.boxes import Boxes
from reid.constraints.subjects import seen_twice
from reid.data.records import Source

BOXES_APART = "boxes_apart"  # The fact that keeps `dataset.boxes_apart` between commands.
_BOX_MARK = "#xywh="
IS_BOX = f"instr(CAST(path AS TEXT), '{_BOX_MARK}')"  # An SQL condition on photos.


def is_box(photo: Photo) -> bool:
    return _BOX_MARK in photo.path


def boxes_among(catalogue: Catalogue, photos: Sequence[Photo]) -> Boxes:
    """With a row for each photo."""
    are_kept_apart = catalogue.database.fact(BOXES_APART, True)
    sources = [_source_of(photo) if are_kept_apart else Source("") for photo in photos]
    return Boxes.of(sources, [photo.track for photo in photos])


def _source_of(photo: Photo) -> Source:
    """A missing photo's file may hold another picture by now, with boxes of its own."""
    source = Source.parse(photo.path)
    return source._replace(path=f"{source.path}\0missing") if photo.missing else source


def proposes_twins(catalogue: Catalogue, group: str) -> bool:
    """Whether a group has two boxes that lie apart, and that are not both confirmed."""
    photos = catalogue.photos(f"group_id = ? AND {IS_BOX}", group)
    units = np.array([-1 if photo.decided else photo.id for photo in photos], np.int64)
    return any(boxes_among(catalogue, photos).clashes(np.zeros_like(units), units))


def caution_about(catalogue: Catalogue, photos: Collection[Photo]) -> str:
    """That people have joined some of these photos with other boxes of their pictures; or ""."""
    decisions = catalogue.decisions
    ids = {photo.id for photo in photos if is_box(photo)}
    tied = {photo for photo, _ in decisions.pairs_from(Kind.TIE, ids)}
    individual_of: dict[int, int] = {}  # Each goes by one of its photos.
    for photo in photos:
        is_vouched_for = photo.status == "confirmed" or photo.id in tied
        if photo.id in ids and is_vouched_for and photo.id not in individual_of:
            individual_of |= dict.fromkeys(decisions.known_with(photo.id), photo.id)
    known = list(catalogue.photos_by_id(individual_of).values())
    individuals = np.array([individual_of[photo.id] for photo in known], np.int64)
    pairs = [
        (known[a].id, known[b].id) for a, b in boxes_among(catalogue, known).clashes(individuals)
    ]
    pairs = [pair for pair in pairs if not ids.isdisjoint(pair)]
    if not pairs:
        return ""
    a, b = (file_name(catalogue, photo) for photo in pairs[0])
    return seen_twice(a, b, len(pairs))


class Pictures:
    """The boxes that share their pictures with others, at one moment."""

    def __init__(self, catalogue: Catalogue) -> None:
        photos = catalogue.photos(IS_BOX)
        self._boxes = boxes_among(catalogue, photos)
        self._ids = np.array([photo.id for photo in photos], np.int64)
        self._row_of = {photos[row].id: row for row in self._boxes.rows.tolist()}
        rows_in = defaultdict(list)
        for row in self._row_of.values():
            rows_in[self._boxes.photos[row]].append(row)
        self._rows_in = {picture: np.array(rows) for picture, rows in rows_in.items()}

    def beside(self, photos: Iterable[int]) -> set[int]:
        """The boxes that lie apart from any of these in one picture."""
        found: set[int] = set()
        for row in (self._row_of[photo] for photo in photos if photo in self._row_of):
            others = self._rows_in[self._boxes.photos[row]]
            found.update(self._ids[others[self._boxes.apart(row, others)]].tolist())
        return found
