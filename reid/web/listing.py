"""The Catalogue page's list: searching, filtering, ordering and paging, in SQL.

static/local_listing.js does the same for the offline page.
"""

import functools
import json
import os
import re
import threading
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from reid.catalogue.database import readable
from reid.catalogue.record import Catalogue, Group
from reid.catalogue.tracks import tracks_of
from reid.support.errors import one_of, require
from reid.web import pieces, views
from reid.web.views import WAITING, Json

# These numbers were chosen by hand.
FIRST_GROUPS, FIRST_PHOTOS = 20, 12
REMEMBERED_SEARCHES = 16

UNGROUPED = "none"  # Stands for the photos in no group, where a group's id is wanted.
_ORDERS = {
    "number": "number",
    "name": "name = '', name COLLATE NOCASE, number",
    "size": "size DESC, number",
}


class _Filter(NamedTuple):
    on_groups: str = "1"  # SQL conditions.
    on_photos: str = "1"
    shows_ungrouped: bool = True


_HAS_WAITING = f"EXISTS (SELECT 1 FROM photos WHERE group_id = groups.id AND {WAITING})"
_FILTERS = {
    "all": _Filter(),
    "waiting": _Filter(f"confirmed < size AND {_HAS_WAITING}", WAITING),
    "proposed": _Filter("confirmed < size", "decided = 0"),
    "named": _Filter("name != ''", shows_ungrouped=False),
    "unnamed": _Filter("name = ''", shows_ungrouped=False),
    "ungrouped": _Filter(on_groups="0"),
}
_NAMED = "caseless_name > ''"  # This column has an index.
_AMONG = "IN (SELECT value FROM json_each(?))"
# The groups that have a known side, and none that the given group has.
_OPPOSITE = """id IN (SELECT group_id FROM photos WHERE side != '' GROUP BY group_id
    HAVING NOT max(side IN (SELECT side FROM photos WHERE group_id = ?)))"""


@dataclass(frozen=True)
class Query:
    search: str = ""
    order: str = "number"
    filter: str = "all"
    count: int = FIRST_GROUPS
    unfolded: dict[str, int] = field(default_factory=dict)  # How many photos of each, by group.
    opposite: str = ""  # A group. Only those are listed that show other sides, and none of its own.

    def __post_init__(self) -> None:
        one_of("order", self.order, *_ORDERS)
        one_of("filter", self.filter, *_FILTERS)

    @classmethod
    def from_address(cls, given: Mapping[str, str]) -> "Query":
        """`unfolded` is written as in `group:60,other:120`."""
        pairs = [part.rpartition(":") for part in given.get("unfolded", "").split(",") if part]
        return cls(
            search=given.get("search", ""),
            order=given.get("order", cls.order),
            filter=given.get("filter", cls.filter),
            count=_count(given.get("count", str(FIRST_GROUPS))),
            unfolded={group: _count(count) for group, _, count in pairs},
            opposite=given.get("opposite", ""),
        )


def _count(text: str) -> int:
    require(re.fullmatch(r"[0-9]{1,9}", text), f"{text} is no count.")
    return int(text)


@dataclass
class _Found:
    """What a search finds: whole groups, and single photos."""

    groups: set[str] = field(default_factory=set)
    photos: set[int] = field(default_factory=set)


def plain(text: str) -> str:
    """Without capitals and accents."""
    letters = unicodedata.normalize("NFD", text.lower())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def _as_words(text: str) -> str:
    """With a space around each word, so that a search for "male" does not find "female"."""
    words = re.findall(r"\w+", text)
    return f" {' '.join(words)} " if words else ""


def _listed_words(side: str, details_json: str) -> str:
    """A photo's side and the user's own columns, each with its name before it."""
    cells = [("side", side), *json.loads(details_json).items()]
    return "".join(_as_words(plain(f"{name} {value}")) for name, value in cells if value)


class Lister:
    """It remembers which files a search found, so that an edit is followed by no new search."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last_photo: int | None = None
        self._files: list[tuple[int, str, str]] = []  # Each photo, its name, and its listed words.
        self._found: dict[str, list[int]] = {}

    def forget_files(self) -> None:
        self._last_photo = None

    def listing(self, catalogue: Catalogue, query: Query) -> Json:
        with catalogue.transaction():
            found = self._search(catalogue, query.search)
            groups = _groups(catalogue, query, found)
            shown = [_section(catalogue, group, query, found) for group in groups[: query.count]]
            has_more = len(groups) > query.count
            if not has_more and _FILTERS[query.filter].shows_ungrouped:
                shown.append(_section(catalogue, None, query, found))
            shown = [group for group in shown if group["photos"]]
            timelines = [group["id"] for group in shown if "members" in group]
            tracking = pieces.tracking(catalogue, timelines)
            return {"groups": shown, "more": has_more, "tracking": tracking}

    def _search(self, catalogue: Catalogue, search: str) -> _Found | None:
        """Commas separate alternatives. None if nothing is searched for."""
        terms = [term for part in search.split(",") if (term := " ".join(plain(part).split()))]
        if not terms:
            return None
        found = _Found()
        named = [(group.id, plain(group.name)) for group in catalogue.groups(_NAMED)]
        for term in terms:
            found.groups.update(id for id, name in named if term in name)
            number = re.fullmatch(r"(?P<word>group |individual )?(?P<digits>[0-9]{1,9})", term)
            if number:
                numbered = catalogue.groups("number = ?", int(number["digits"]))
                found.groups.update(group.id for group in numbered)
            if re.search(r"(^| )track \S+$", term):
                found.photos.update(_on_tracks(catalogue, term))
            names_only_a_group = number and number["word"]  # A bare number may be in a file's name.
            if not names_only_a_group:
                found.photos.update(self._in_photos(catalogue, term))
        return found

    def _in_photos(self, catalogue: Catalogue, term: str) -> list[int]:
        with self._lock:
            last_photo = catalogue.database.value("SELECT max(id) FROM photos")
            if last_photo != self._last_photo:
                sql = "SELECT id, path, identity, side, details_json FROM photos"
                listed = functools.cache(_listed_words)  # Many photos have the same.
                self._files = [
                    (
                        id,
                        plain(f"{os.path.basename(readable(path))} {readable(identity)}"),
                        listed(*cells),
                    )
                    for id, path, identity, *cells in catalogue.database.run(sql)
                ]
                self._last_photo, self._found = last_photo, {}
            if term not in self._found:
                if len(self._found) == REMEMBERED_SEARCHES:
                    self._found.clear()
                words = _as_words(term)
                self._found[term] = [
                    id for id, name, own in self._files if term in name or (words and words in own)
                ]
            return self._found[term]


def _on_tracks(catalogue: Catalogue, term: str) -> list[int]:
    """The term ends a track's title, so "track 16" does not find track 160."""
    titles = {id: f" {plain(track.title)}" for id, track in tracks_of(catalogue).items()}
    tracks = [id for id, title in titles.items() if title.endswith(f" {term}")]
    sql = f"SELECT id FROM photos WHERE track {_AMONG}"
    return catalogue.database.column(sql, json.dumps(tracks))


def _groups(catalogue: Catalogue, query: Query, found: _Found | None) -> list[Group]:
    """One more than are asked for, if there are more. Groups that are found whole come first."""
    on_groups, on_photos, _ = _FILTERS[query.filter]
    where, order = f"size > 0 AND {on_groups}", _ORDERS[query.order]
    values = []
    if query.opposite:
        where, values = f"{where} AND {_OPPOSITE}", [query.opposite]
    if found is None:
        return catalogue.groups(f"{where} ORDER BY {order} LIMIT ?", *values, query.count + 1)
    sql = f"SELECT DISTINCT group_id FROM photos WHERE id {_AMONG} AND +({on_photos})"
    partly = catalogue.database.column(sql, json.dumps(list(found.photos)))
    return catalogue.groups(
        f"{where} AND id {_AMONG} ORDER BY id {_AMONG} DESC, {order} LIMIT ?",
        *values,
        *(json.dumps([*found.groups, *partly]), json.dumps(list(found.groups)), query.count + 1),
    )


def _section(catalogue: Catalogue, group: Group | None, query: Query, found: _Found | None) -> Json:
    """A group with its photos that match. With None, the photos in no group."""
    id = group.id if group else None
    where = f"group_id IS ? AND {_FILTERS[query.filter].on_photos}"
    values: list[object] = [id]
    if found and id not in found.groups:
        # The + keeps SQLite to the index of a group's photos. Those in no group may be too many.
        where += f" AND +id {_AMONG}" if group else f" AND id {_AMONG}"
        values.append(json.dumps(list(found.photos)))

    count = query.unfolded.get(id or UNGROUPED, FIRST_PHOTOS)
    order = f"({WAITING}) DESC, typical DESC, id"
    if group is None:
        order = "decided, id"  # They may be very many, and an index has this order.
    photos = catalogue.photos(f"{where} ORDER BY {order} LIMIT ?", *values, count)
    matching = max(len(photos), views.count_photos(catalogue, where, *values))
    ungrouped = Group(UNGROUPED, number=-1, name="", size=matching, confirmed=0)
    section = views.group(catalogue, group or ungrouped, photos) | {"matching": matching}
    if group and catalogue.photos("group_id = ? AND +track IS NOT NULL LIMIT 1", id):
        # A timeline is whole, whatever was searched for, since a cut or a link concerns all of it.
        section["members"] = views.photos(catalogue, catalogue.members(id))
        section["found"] = catalogue.database.column(
            f"SELECT id FROM photos WHERE {where}", *values
        )
    return section
