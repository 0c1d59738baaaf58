"""Correcting the boxes in a stored catalogue's paths.

Earlier releases spelled each number of a box to six digits. Such a path may name a cut that is a
pixel off the photo's own, so that the photo would pass for replaced. Its content tells which.
"""

import itertools
import math

from reid.catalogue.database import storable
from reid.catalogue.record import Catalogue
from reid.data.records import Source
from reid.web.replaced import contents_of

RESPELLED = "respelled"  # The fact that says that every box in doubt has been looked at.
_NEARLY_HALF = 0.499  # Of a unit of the sixth digit: the most that rounding has taken or added.


def respell_boxes(catalogue: Catalogue) -> None:
    """It reads only the files of boxes that are in doubt, and waits for those that are gone."""
    if catalogue.database.fact(RESPELLED):
        return
    photos = catalogue.photos("content != '' AND path LIKE '%#xywh=%'")
    in_doubt = [(photo, cuts) for photo in photos if len(cuts := _cuts_of(photo.path)) > 1]
    content_at = dict(contents_of([cut for _, cuts in in_doubt for cut in cuts]))
    rows, has_read_all = [], True
    for photo, cuts in in_doubt:
        has_read_all &= photo.path in content_at
        right = [str(cut) for cut in cuts if content_at.get(str(cut)) == photo.content]
        if right and photo.path not in right:
            rows.append((storable(right[0]), photo.id))
    with catalogue.transaction():
        if rows:
            catalogue.database.run_many(
                "UPDATE photos SET path = ?, missing = 0 WHERE id = ?", rows
            )
            catalogue.note_change()
        catalogue.database.set_fact(RESPELLED, has_read_all)


def _cuts_of(path: str) -> list[Source]:
    """A source for each set of pixels that the path may have meant. Its own is the first."""
    source = Source.parse(path)
    if source.box is None or source.turn:
        return [source]
    cuts = {source.cut: source}
    for left, top, width, height in itertools.product(*map(_bounds, source.box)):
        other = source._replace(box=(left, top, width, height))
        cuts.setdefault(other.cut, other)
    return list(cuts.values())


def _bounds(number: float) -> tuple[float, float]:
    """The least and the greatest number that six digits spell like this one."""
    error = _NEARLY_HALF * 10 ** (math.floor(math.log10(abs(number))) - 5) if number else 0
    return number - error, number + error
