"""Individuals' names in photos' keywords, such as Individual|F12, as camtrapR expects them."""

import contextlib
import hashlib
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import torch

from reid.data.attributes import USUAL_NAMES
from reid.data.list_cells import label
from reid.data.placeholders import is_placeholder
from reid.data.records import Details, Listing, Reading
from reid.data.sides import side_of
from reid.data.store import stamp_of
from reid.data.xmp import Keyword, keywords_in_file, keywords_in_sidecars
from reid.support.cache import TIMES, Entry
from reid.support.errors import UserError
from reid.support.formats import WITHOUT_KEYWORDS
from reid.support.sheets import plain_name
from reid.support.trees import load_tree, save_tree

_USUAL = (*USUAL_NAMES["identity"], "individuals", "identities", "id")
_LEAST_CACHED = 100  # Fewer files are opened in a moment. It was chosen by hand.


class _Tagged(NamedTuple):
    """What one photo's keywords say."""

    names: set[Keyword]  # Each without the levels down to the keyword for names.
    sides: set[str]
    details: Details


def read_keywords(listing: Listing, root: Path, reading: Reading, cache: Path) -> None:
    """Give the records their keywords' names, if asked to or if the data has no identities."""
    if not reading.keyword and (not reading.recognise or any(r.identity for r in listing.records)):
        return
    if "identity" in map(plain_name, reading.ignore):
        return
    boxes = Counter(record.source.path for record in listing.records if not record.source.frame)
    keywords = _keywords_of(sorted(boxes), root, cache, listing)
    given = tuple(map(plain_name, re.split("[|/]", reading.keyword or "")))
    headings: list[Keyword] = [given] if reading.keyword else [(name,) for name in _USUAL]
    tagged = {path: _sorted_out(some, headings, reading) for path, some in keywords.items()}
    if not any(photo.names for photo in tagged.values()):
        _tell_of_other_keywords(keywords, reading, listing)
        return

    unclear = [path for path, t in tagged.items() if t.names and max(len(t.names), boxes[path]) > 1]
    spelled = _spellings({name for photo in tagged.values() for name in photo.names})
    for at, record in enumerate(listing.records):
        record = record._replace(identity="")
        photo = tagged.get(record.source.path)
        if photo and boxes[record.source.path] == 1 and len(photo.names) < 2:
            record = record._replace(
                identity=spelled[min(photo.names)] if photo.names else "",
                side=record.side or (min(photo.sides) if len(photo.sides) == 1 else ""),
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


def _sorted_out(keywords: list[Keyword], headings: list[Keyword], reading: Reading) -> _Tagged:
    names, sides = set(), set()
    details: dict[str, dict[str, None]] = defaultdict(dict)
    ignored = set(map(plain_name, reading.ignore))
    for keyword in keywords:
        if name := _below(keyword, headings):
            # As in Individual|F12|left. A single letter could be a name.
            if len(name) > 1 and len(name[-1]) > 1 and side_of(name[-1]) in ("left", "right"):
                sides.add(side_of(name[-1]))
                name = name[:-1]
            names.add(name)
        elif side := _below(keyword, [(heading,) for heading in USUAL_NAMES["side"]]):
            sides.add(side_of(side[-1]))
        elif len(keyword) > 1 and plain_name(keyword[0]) not in ignored:
            details[keyword[0]][keyword[-1]] = None
    return _Tagged(names, sides, tuple((top, "; ".join(some)) for top, some in details.items()))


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


def _tell_of_other_keywords(
    keywords: dict[str, list[Keyword]], reading: Reading, listing: Listing
) -> None:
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


def _keywords_of(
    paths: list[str], root: Path, cache: Path, listing: Listing
) -> dict[str, list[Keyword]]:
    """By path, for the photos that have any. A file that had none is opened only if it changed."""
    name = hashlib.sha256(ascii(("keywords", str(root))).encode()).hexdigest()
    entry = Entry.named_by(cache / TIMES, name)
    known: set[int] = set()
    with contextlib.suppress(OSError, UserError):  # There is none yet, or it is damaged.
        known = set(load_tree(entry.file("safetensors"), WITHOUT_KEYWORDS)["stamps"].tolist())
        entry.mark_used()

    found, damaged, without = {}, [], set()
    for path in paths:
        stamp = _stamp(path)
        try:
            inside = [] if stamp in known else keywords_in_file(path)
            if not inside:
                without.add(stamp)
            if keywords := inside + keywords_in_sidecars(path):
                found[path] = keywords
        except UserError as error:
            damaged.append(str(error))
    if damaged:
        listing.warn(f"The keywords of {len(damaged):,} photo(s) cannot be read.", damaged[0])

    if len(without) >= _LEAST_CACHED and without != known:
        with contextlib.suppress(OSError, UserError):  # Then they are opened again next time.
            entry.folder.mkdir(parents=True, exist_ok=True)
            tree = {"stamps": torch.tensor(sorted(without))}
            save_tree(entry.file("safetensors"), tree, WITHOUT_KEYWORDS)
    return found


def _stamp(path: str) -> int:
    digest = hashlib.sha256(ascii((path, stamp_of(path))).encode()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)
