"""One spelling for each side of an individual, whichever format gave it."""

import functools
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from reid.data.placeholders import is_placeholder
from reid.data.records import Listing, Reading, name_codes
from reid.support.errors import require
from reid.support.sheets import plain_name

_SPELLINGS = {
    "left": r"l|lt|lh|lhs|left|links?|linke|gauche|izquierd[ao]|esquerd[ao]|sinistr[ao]|vänster|左",
    "right": r"r|rt|rh|rhs|right|rechts?|rechte|droite?|derech[ao]|direit[ao]|destr[ao]|höger|右",
    "front": r"front|frontal",
    "back": r"back|rear",
    # A photo of both sides may be compared with either. A number with decimals is an angle.
    "": r"u|b|both|l ?r|r ?l|(l|left|r|right) ?(and|or|[&+/,]) ?(l|left|r|right)|left right"
    r"|unspecified|ignore|-?\d+[.,]\d+",
}
_FILLER = re.compile(r"\b(hand|flanks?|sides?|view|profile|flanc|flanco|lado|côté|seite|flanke)\b")
_MOST_SIDES = 26  # Wildbook has so many viewpoints, for the faces, edges and corners of a cube.


@functools.lru_cache(1024)
def side_of(text: str) -> str:
    """left, right, another view in lower case, or an empty string if it is not known."""
    if not text or is_placeholder(text):
        return ""
    words = " ".join(_FILLER.sub("", plain_name(text)).rstrip(".").split())
    known = (side for side, spellings in _SPELLINGS.items() if re.fullmatch(spellings, words))
    return next(known, words)


def side_codes(words: Iterable[str]) -> np.ndarray | None:
    """(N,) each side's number from 0, or −1 where it is unknown.

    None with fewer than two sides, since any two images may then be compared.
    """
    sides = name_codes("" if word == "-1" else side_of(word) for word in words)
    return sides if sides.max(initial=-1) > 0 else None


def settle_sides(listing: Listing, reading: Reading) -> None:
    """Spell the records' sides alike, and say how many images each has."""
    given = Counter(record.side for record in listing.records)
    if not any(given):
        return
    if not reading.sides or "side" in map(plain_name, reading.ignore):
        listing.records = [record._replace(side="") for record in listing.records]
        return
    listing.records = [record._replace(side=side_of(record.side)) for record in listing.records]
    sizes = Counter(record.side for record in listing.records if record.side)
    cure = "If they are no sides, set dataset.sides=false."
    require(
        len(sizes) <= _MOST_SIDES,
        f"The images have {len(sizes):,} different sides, such as {list(sizes)[:3]}, and two "
        f"sides are never compared. Spell each side alike. {cure}",
    )
    counts = [f"{side} {count:,}" for side, count in sizes.most_common()]
    if unknown := len(listing.records) - sizes.total():
        words = sorted(text for text in given if text and not side_of(text))
        counts.append(f"not known {unknown:,}" + (f" (with {words[:5]})" if words else ""))
    listing.notes.append(f"Images of each side: {', '.join(counts)}.")
    if doubted := sorted(side for side in sizes if "?" in side):
        listing.warn(
            f"Each of {doubted} is read as a side of its own, and is compared with no other.",
            "Empty the sides that are in doubt.",
        )
