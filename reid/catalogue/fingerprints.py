"""The fingerprints of a catalogue's contents: making them, storing them, finding the nearest."""

import functools
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from reid.catalogue.enrolment import Image
from reid.catalogue.record import Catalogue
from reid.constraints.answers import content_text
from reid.data.fingerprints import Fingerprint, Header, read_pictures
from reid.data.records import Source

# These were chosen by hand. They only decide which pairs are looked at closely.
_DIMENSIONS = 24  # A sketch is folded into so many numbers for the search.
_NEAREST = 8
_REACH = 2  # In grey levels. Of 685 real photos saved again, the furthest lay at 0.73.


class Entry(NamedTuple):
    content: str
    cut: str  # Its box in the file, as text. The fingerprint is the whole file's.
    fingerprint: Fingerprint


class Arrival(NamedTuple):
    """An image whose file has just been read."""

    image: Image
    entry: Entry
    turned: dict[int, Fingerprint]  # By quarter turns, as it would be if it had lost such a tag.


def read(images: Iterable[Image], turns: Sequence[int] = ()) -> Iterator[Arrival]:
    """Those that are stills, and whose files still hold their contents."""
    pairs = [(image, Source.parse(image.path)) for image in images if image.content]
    pairs = [(image, s) for image, s in pairs if not s.frame and os.path.isfile(s.path)]
    for row, content, header, picture in read_pictures([source for _, source in pairs]):
        image, source = pairs[row]
        if content_text(content) == image.content and picture.means.size:
            cut = " ".join(str(float(edge) + 0.0) for edge in source.cut)  # That makes −0 a 0.
            may_lie_sideways = not (source.box or header.turns)
            turned = {n: picture.turned(n).fingerprint(header) for n in turns if may_lie_sideways}
            yield Arrival(image, Entry(image.content, cut, picture.fingerprint(header)), turned)


def keep(catalogue: Catalogue, arrivals: Iterable[Arrival]) -> None:
    """A content that has a fingerprint keeps that one."""
    rows = []
    for content, cut, (width, height, header, colours, sketch) in (one.entry for one in arrivals):
        rows.append((content, cut, width, height, *header, colours, sketch))
    _store(catalogue, rows)


def adopt(catalogue: Catalogue, other: Catalogue) -> None:
    _store(catalogue, other.database.run("SELECT * FROM fingerprints"))


def _store(catalogue: Catalogue, rows: Iterable[Sequence[object]]) -> None:
    sql = "INSERT OR IGNORE INTO fingerprints VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    with catalogue.transaction():
        catalogue.database.run_many(sql, rows)


class Index:
    """The stored fingerprints. Those of one size are loaded when they are first asked for."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._database = catalogue.database
        self._of_size = functools.cache(self._load)

    @property
    def turns(self) -> list[int]:
        """Those that any file's tag has asked for."""
        return self._database.column("SELECT DISTINCT turns FROM fingerprints WHERE turns")

    def near(self, fingerprint: Fingerprint, cut: str) -> list[Entry]:
        """The few of this size and box whose sketches are nearest, if any is near at all."""
        found = self._of_size(fingerprint.width, fingerprint.height).get(cut)
        if found is None:
            return []
        entries, tree = found
        reach = _REACH * math.sqrt(_DIMENSIONS)
        _, rows = tree.query(_folded(fingerprint), _NEAREST, distance_upper_bound=reach)
        return [entries[row] for row in rows if row < len(entries)]

    def _load(self, width: int, height: int) -> dict[str, tuple[list[Entry], KDTree]]:
        sql = "SELECT * FROM fingerprints WHERE width = ? AND height = ?"
        by_cut = defaultdict(list)
        for content, cut, _, _, *header, colours, sketch in self._database.run(sql, width, height):
            fingerprint = Fingerprint(width, height, Header(*header), colours, sketch)
            by_cut[cut].append(Entry(content, cut, fingerprint))
        return {
            cut: (entries, KDTree([_folded(entry.fingerprint) for entry in entries]))
            for cut, entries in by_cut.items()
        }


def _folded(fingerprint: Fingerprint) -> np.ndarray:
    """(_DIMENSIONS,) sums of cells, scaled so that noise is as large in each as in a cell."""
    cells = fingerprint.cells
    sums = np.bincount(np.arange(len(cells)) % _DIMENSIONS, cells, _DIMENSIONS)
    return sums / math.sqrt(math.ceil(len(cells) / _DIMENSIONS))
