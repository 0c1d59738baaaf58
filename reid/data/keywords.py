"""Individuals' names in photos' keywords, such as Individual|F12, as camtrapR expects them."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from reid.data.list_cells import label
from reid.data.photo_tags import PhotoTags
from reid.data.placeholders import is_placeholder
from reid.data.records import Details, Listing, Reading
from reid.data.sides import is_usual_side, side_of
from reid.data.usual_names import USUAL_NAMES
from reid.data.xmp import Keyword
from reid.support.sheets import plain_name

# Stations and species have these too, as in Station|ID|S3, so they count only at the top.
_VAGUE = ("id", "name")
_PLAIN = {*USUAL_NAMES["identity"], "individuals", "identities"} - set(_VAGUE)

Keywords = dict[str, Sequence[Keyword]]  # By path, for the photos that have any.
NameIn = Callable[[Keyword], Keyword]  # The levels of a keyword that are a name, if any are.


class _Tagged(NamedTuple):
    """What one photo's keywords say."""

    names: set[Keyword]  # Each without the levels down to the keyword for names.
    sides: set[str]
    details: Details


def wants_keywords(listing: Listing, reading: Reading) -> bool:
    """They are read if the user asks, or if the data has no identities."""
    has_names = any(record.identity for record in listing.records)
    return bool(reading.keyword) or (reading.recognise and not has_names)


def read_keywords(listing: Listing, tags: dict[str, PhotoTags], reading: Reading) -> None:
    """Give the records their keywords' sides; and if those have names, all else that they say."""
    if damaged := [photo.problem for photo in tags.values() if photo.problem]:
        listing.warn(f"The XMP tags of {len(damaged):,} photo(s) cannot be read.", damaged[0])
    keywords: Keywords = {path: photo.keywords for path, photo in tags.items() if photo.keywords}
    name_in = _where_names_are(keywords, reading)
    tagged = {path: _meaning_of(some, name_in, reading) for path, some in keywords.items()}
    boxes = Counter(record.source.path for record in listing.records)
    for at, record in enumerate(listing.records):
        photo = tagged.get(record.source.path)
        if photo and len(photo.sides) == boxes[record.source.path] == 1 and len(photo.names) < 2:
            listing.records[at] = record._replace(side=record.side or min(photo.sides))
    if "identity" in map(plain_name, reading.ignore):
        return
    if any(photo.names for photo in tagged.values()):
        _give_names(listing, tagged, boxes)
    else:
        _tell_of_other_keywords(keywords, reading, listing)


def _where_names_are(keywords: Keywords, reading: Reading) -> NameIn:
    if reading.keyword:
        given = tuple(map(plain_name, re.split("[|/]", reading.keyword)))
        return lambda keyword: _below(keyword, [given])
    plain: list[Keyword] = [(heading,) for heading in _PLAIN]
    if any(_below(keyword, plain) for keyword in set().union(*keywords.values())):
        return lambda keyword: _below(keyword, plain)
    return lambda keyword: keyword[1:] if plain_name(keyword[0]) in _VAGUE else ()


def _give_names(listing: Listing, tagged: dict[str, _Tagged], boxes: Counter[str]) -> None:
    unclear = [path for path, t in tagged.items() if t.names and max(len(t.names), boxes[path]) > 1]
    spelled = _spellings({name for photo in tagged.values() for name in photo.names})
    for at, record in enumerate(listing.records):
        record = record._replace(identity="")
        photo = tagged.get(record.source.path)
        if photo and boxes[record.source.path] == 1 and len(photo.names) < 2:
            record = record._replace(
                identity=spelled[min(photo.names)] if photo.names else "",
                details=tuple((dict(photo.details) | dict(record.details)).items()),
            )
        listing.records[at] = record
    listing.names_are_guesses = False
    named = sum(bool(record.identity) for record in listing.records)
    listing.notes.append(
        f"XMP keywords name the individual in {named:,} of {len(listing.records):,} images."
    )
    if unclear:
        listing.warn(
            f"{len(unclear):,} photo(s) have several names in their keywords and sidecars, or "
            f"several boxes, such as {unclear[0]}. Those names are not read.",
            "Leave one name, or name each animal's box in a list.",
        )


def _meaning_of(keywords: Sequence[Keyword], name_in: NameIn, reading: Reading) -> _Tagged:
    names, sides = set(), set()
    details: dict[str, dict[str, None]] = defaultdict(dict)
    ignored = set(map(plain_name, reading.ignore))
    for keyword in keywords:
        if name := name_in(keyword):
            # As in Individual|F12|left. A single letter could be a name.
            if len(name) > 1 and len(name[-1]) > 1 and side_of(name[-1]) in ("left", "right"):
                sides.add(side_of(name[-1]))
                name = name[:-1]
            names.add(name)
        elif _gives_a_side(keyword):
            sides.add(side_of(keyword[-1]))
        elif len(keyword) > 1 and plain_name(keyword[0]) not in ignored:
            details[keyword[0]][keyword[-1]] = None
    return _Tagged(names, sides, tuple((top, "; ".join(some)) for top, some in details.items()))


def _gives_a_side(keyword: Keyword) -> bool:
    """Road|Side|north and Viewpoint|Eagle Rock do not."""
    if not _below(keyword, [(heading,) for heading in USUAL_NAMES["side"]]):
        return False
    side = side_of(keyword[-1])
    return len(side) <= 1 or is_usual_side(side)  # It may be unknown, or a letter such as A.


def _below(keyword: Keyword, headings: list[Keyword]) -> Keyword:
    """The levels under one of these headings, wherever in the tree that stands."""
    levels = tuple(map(plain_name, keyword))
    for start in range(len(levels)):
        for heading in headings:
            if levels[start : start + len(heading)] == heading:
                return keyword[start + len(heading) :]
    return ()


def _spellings(names: set[Keyword]) -> dict[Keyword, str]:
    """A name is its last level, unless two branches share that, as Lynx|1 and Fox|1 do."""
    uses = Counter(name[-1] for name in names if not is_placeholder(name[-1]))
    return {name: "/".join(name) if uses[name[-1]] > 1 else label(name[-1]) for name in names}


def _tell_of_other_keywords(keywords: Keywords, reading: Reading, listing: Listing) -> None:
    tops = Counter(keyword[0] for some in keywords.values() for keyword in some)
    found = f"They have {[top for top, _ in tops.most_common(5)]}." if tops else "They have none."
    if reading.keyword:
        listing.warn(
            f"No photo has an XMP keyword under {reading.keyword!r}. {found}",
            "Correct dataset.keyword, or have your program write its tags to the files.",
        )
    elif tops:
        listing.notes.append(
            f"The XMP keywords of {len(keywords):,} photos are not read as names. {found} Put the "
            "names under a keyword Individual, or say which they are under with dataset.keyword."
        )
