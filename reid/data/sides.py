"""One spelling for each side of an individual, whichever format gave it."""

import functools
import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from reid.data.placeholders import is_placeholder
from reid.data.records import Listing, Reading, name_codes
from reid.support.sheets import plain_name

_SPELLINGS = {
    "left": r"l|lf?t|lh|lhs|left|links?|linke|gauche|izquierd[ao]|esquerd[ao]|sinistr[ao]"
    r"|vänster|左",
    "right": r"r|rt|rgh?t|rh|rhs|right|rechts?|rechte|droite?|derech[ao]|direit[ao]|destr[ao]"
    r"|höger|右",
    "front": r"front|frontal",
    "back": r"back|rear",
    # A photo of both sides may be compared with either. A number with decimals is an angle.
    "": r"u|both|l ?r|r ?l|(l|left|r|right) ?(and|or|[&+/,]) ?(l|left|r|right)|left right"
    r"|unspecified|ignore|-?\d+[.,]\d+",
}
_FILLER = re.compile(
    r"\b(hand|flanks?|sides?|view|profile|flanc|flanco|lado|côté|seite|flanke)\b"
    r"|\(?\bpartial\b\)?"
)
_DIRECTIONS = ("up", "down", "front", "back", "left", "right")  # In Wildbook's order.
_COMPOUND = re.compile(f"({'|'.join(_DIRECTIONS)})+")
_OTHER_VIEWS = ("top", "bottom", "dorsal", "ventral")
_NUMBER = re.compile(r"-?\d+([.,]\d+)?", re.ASCII)
_MOST_SIDES = 26  # Wildbook has so many viewpoints, for the faces, edges and corners of a cube.


@functools.lru_cache(1024)
def side_of(text: str) -> str:
    """left, right, another view in lower case, or an empty string if it is not known."""
    if not text or is_placeholder(text):
        return ""
    words = " ".join(_FILLER.sub("", plain_name(text)).rstrip(".").split())
    known = (side for side, spellings in _SPELLINGS.items() if re.fullmatch(spellings, words))
    return next(known, _joined(words))


def _joined(words: str) -> str:
    """One spelling for a view such as "left front", which is Wildbook's frontleft."""
    letters = words.replace(" ", "").replace("rear", "back")
    if not _COMPOUND.fullmatch(letters):
        return words
    return "".join(direction for direction in _DIRECTIONS if direction in letters)


def is_usual_side(side: str) -> bool:
    """Whether this result of `side_of` is a view that we know, and so no slip of the pen."""
    return side in _OTHER_VIEWS or bool(_COMPOUND.fullmatch(side))


def _sides_of(texts: Iterable[str]) -> dict[str, str]:
    """The side for each of a column's texts. Numbers and the letter B depend on the others."""
    sides = {text: "" if text == "-1" else side_of(text) for text in set(texts)}
    numbers = [text for text in sides if _NUMBER.fullmatch(text)]
    # Small whole numbers may be codes for sides.
    are_angles = any(abs(float(text.replace(",", "."))) > _MOST_SIDES for text in numbers)
    if are_angles or any(text != "-1" and not sides[text] for text in numbers):
        sides |= dict.fromkeys(numbers, "")
    letters = {side for side in sides.values() if len(side) == 1 and side.isalpha()}
    if letters == {"b"}:  # Beside A it is a side, and else it stands for both.
        sides = {text: "" if side == "b" else side for text, side in sides.items()}
    return sides


def side_codes(words: Iterable[str]) -> np.ndarray | None:
    """(N,) each side's number from 0, or −1 where it is unknown.

    None with fewer than two sides, since any two images may then be compared.
    """
    words = list(words)
    side_for = _sides_of(words)
    sides = name_codes(side_for[word] for word in words)
    return sides if sides.max(initial=-1) > 0 else None


def settle_sides(listing: Listing, reading: Reading) -> None:
    """Spell the records' sides alike, and say how many images each has."""
    given = {record.side for record in listing.records}
    if not any(given):
        return
    if not reading.sides or "side" in map(plain_name, reading.ignore):
        listing.records = [record._replace(side="") for record in listing.records]
        return
    side_for = _sides_of(given)
    found = set(side_for.values()) - {""}
    unusual = sorted(side for side in found if not is_usual_side(side))
    cure = (
        "Spell each side alike, and empty those that are in doubt. If they are no sides, set "
        "dataset.sides=false."
    )
    if unusual and len(found) > _MOST_SIDES:
        side_for = {text: side if is_usual_side(side) else "" for text, side in side_for.items()}
        problem = f"{len(unusual):,} texts such as {unusual[:3]} are too many to be sides"
        listing.warn(f'{problem}, so they are read as "not known".', cure)
    elif unusual:
        problem = f"Each of {unusual} is read as a side of its own, and is compared with no other."
        listing.warn(problem, cure)

    listing.records = [record._replace(side=side_for[record.side]) for record in listing.records]
    sizes = Counter(record.side for record in listing.records if record.side)
    counts = [f"{side} {count:,}" for side, count in sizes.most_common()]
    if unknown := len(listing.records) - sizes.total():
        words = sorted(text for text in given if text and not side_for[text])
        counts.append(f"not known {unknown:,}" + (f" (with {words[:5]})" if words else ""))
    listing.notes.append(f"Images of each side: {', '.join(counts)}.")
