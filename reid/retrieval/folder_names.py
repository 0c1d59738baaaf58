"""The names that a gallery's folders give, where it has a folder for each individual."""

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from reid.data.dates import IN_A_NAME, time_of
from reid.data.placeholders import is_placeholder
from reid.data.records import SPLITS, Source
from reid.data.sides import is_usual_side, side_of
from reid.retrieval.features import Features
from reid.support.console import counted
from reid.support.sheets import composed, plain_name

Folders = tuple[str, ...]  # Those above an image, from the outermost.
Homes = dict[Folders, set[str]]  # The folders that hold individuals' folders, with those names.

# These are matched with a folder's name as `plain_name` spells it.
_SOURCE_OR_HEAP = re.compile(
    r"dcim|cam(era)?[a-d]"
    r"|(trail ?|game ?)?(cam(era)?|kamera|ct|trap|station|site|plot|location|deployment|gopro|drone"
    r"|(micro ?)?sd( ?card)?|(memory ?)?card|disk|roll|batch|day|week|visit|session|survey|season"
    r"|trip|flight|clip|video|seq|track|part|set|folder)([ .#-]*\d.*|[ -]+[a-z]\d*)"
    r"|(camera|card|sd card|memory card|station|site)( .*)?|.* (cam|camera|card)"
    r"|(new|untitled) folder.*|images?|imgs?|photos?|pictures?|pics|crops|frames|raw|jpe?g"
    r"|originals?|edited|thumbnails|unsorted|to sort|misc|others|strangers|unknowns"
)
# A cow may be called May or Val, and her tag may be 2019. The folders beside hers decide.
_YEAR_OR_SEASON = re.compile(
    r"((19|20)\d\d[ .-]*)?(spring|summer|autumn|fall|winter)?([ .-]*(19|20)\d\d)?"
    r"|(19|20)\d\d[ .-]\d\d|\d\d[ .-](19|20)\d\d"
)
_PART_OF_A_BODY = re.compile(
    r"((left|right|front|back|rear|full|whole) ?)?(head|face|muzzle|nose|ear|eye|horn|neck|body"
    r"|flank|side|belly|udder|rump|tail|leg|fin|fluke|profile|portrait|close[ -]?up)s?"
)
_ON_A_CARD = re.compile(r"[1-9]\d\d(?=.*[a-z]{2})[a-z ][a-z\d ]{4}")  # 100CANON and 101_PANA.
# This one is matched with the end of a path: 2025/03 and 2025/03/01.
_MONTH_OR_DAY = re.compile(r"(^|/)(19|20)\d\d/(0?[1-9]|1[0-2])(/[0-3]?\d)?$")
_EXAMPLES = 3  # So many folders are quoted in a message.


class Naming(NamedTuple):
    names: np.ndarray | None  # For each image, with "" for one that has none.
    note: str  # What was concluded, and how to say otherwise. Empty if there are no folders.


def folder_names(
    images: Features, role: str, insist: bool = False, homes: Homes | None = None
) -> Naming:
    """Read names from the folders. `role` says whose they are, as in "gallery".

    With `insist`, each image's own folder is its name, whatever that looks like. `homes` are those
    of the index that the images are added to, and say which level has the names.
    """
    if not len(images):
        return Naming(None, "")
    whole_paths = folders_above(images)
    shared = shared_depth(whole_paths)
    if insist and len(set(whole_paths)) == 1:
        shared -= 1
    root, paths = whole_paths[0][:shared], [path[shared:] for path in whole_paths]
    at_home = _names_at_home(set(whole_paths), homes or {})
    if not any(paths) and not any(at_home.values()):
        return Naming(None, "")
    if insist:
        names = [path[-1] if path and not is_placeholder(path[-1]) else "" for path in paths]
        return Naming(np.array(names), _taken(names, role))

    candidates = _name_like(root, set(paths))
    outer = [candidates[path][0] if candidates[path] else "" for path in paths]
    inner = [candidates[path][-1] if candidates[path] else "" for path in paths]
    level = _level_of_names(outer, inner)
    if level is None and not at_home:
        return Naming(
            None,
            f"The {role}'s folders are not taken as names, since either of two levels may hold "
            f"the individuals. For {some_of(inner)}, give folder_names=true. For "
            f"{some_of(outer)}, give pattern='^(?P<identity>[^/]+)/' or the like.",
        )
    guesses = level or [""] * len(paths)
    names = [at_home.get(path, guess) for path, guess in zip(whole_paths, guesses, strict=True)]
    if why := _objection(names, images, fits_an_index=any(at_home.values())):
        examples = some_of([path[0] for path in paths if path] or names)
        return Naming(
            None,
            f"The {role}'s folders ({examples}) are not taken as names, since {why}. If each holds "
            "one individual, give folder_names=true.",
        )
    note = f"{_taken(names, role)} If they are not individuals, give folder_names=false."
    if others := some_of({*outer, *inner} - set(names)):
        note += f" If the names are those of another level ({others}), say so with pattern=."
    return Naming(np.array(names), note)


def folders_above(images: Features) -> list[Folders]:
    paths = (PurePath(os.path.normpath(source.path)) for source in _sources_of(images))
    return [tuple(map(composed, path.parent.parts)) for path in paths]


def homes_in(index: Features) -> Homes:
    """Where an index keeps the folders that have its individuals' names. It takes two to tell."""
    homes = defaultdict(set)
    for path, name in set(zip(folders_above(index), index.names().tolist(), strict=True)):
        if name in path:
            depth = max(at for at, folder in enumerate(path) if folder == name)
            homes[path[:depth]].add(name)
    if sum(map(len, homes.values())) < 2:
        return {}
    # A folder with another home below it holds more than individuals.
    above = {home[:depth] for home in homes for depth in range(len(home))}
    return {home: names for home, names in homes.items() if home not in above}


def _names_at_home(paths: set[Folders], homes: Homes) -> dict[Folders, str]:
    """For each path that leads through a home, its folder in that home, or "" if it is no name."""
    depths = {path: at for path in paths for at in range(len(path)) if path[:at] in homes}
    siblings = defaultdict(set)
    for path, at in depths.items():
        siblings[path[:at]].add(path[at])
    names_in = {
        home: homes[home] | _names_among(home, homes[home] | folders)
        for home, folders in siblings.items()
    }
    return {
        path: path[at] if path[at] in names_in[path[:at]] else "" for path, at in depths.items()
    }


def _level_of_names(outer: list[str], inner: list[str]) -> list[str] | None:
    """Which of two levels of folders has the individuals. None if that cannot be told."""
    # Individuals outnumber the farms above them, and most often the views below them.
    if outer == inner or len(set(outer)) > len(set(inner)):
        return outer
    # A folder that comes again may be a view of each individual, or an individual at each place.
    if len(set(zip(outer, inner, strict=True))) > len(set(inner)):
        return None
    return max(outer, inner, key=lambda level: len(set(level)))


def _sources_of(images: Features) -> list[Source]:
    return [Source.parse(path) for path in np.asarray(images.paths).astype(str).tolist()]


def shared_depth(paths: list[Folders]) -> int:
    """How many folders all these paths begin with."""
    levels = zip(*paths, strict=False)
    return len(list(itertools.takewhile(lambda folders: len(set(folders)) == 1, levels)))


def _name_like(root: Folders, paths: set[Folders]) -> dict[Folders, list[str]]:
    """For each path below `root`, those of its folders that may be an individual's."""
    children = defaultdict(set)
    for path in paths:
        for depth, folder in enumerate(path):
            children[path[:depth]].add(folder)
    names_in = {
        parent: _names_among(root + parent, folders) for parent, folders in children.items()
    }
    return {
        path: [folder for depth, folder in enumerate(path) if folder in names_in[path[:depth]]]
        for path in paths
    }


def _names_among(parent: Folders, siblings: set[str]) -> set[str]:
    """Folders side by side are of one kind, so there are names only if most look like names."""
    known = {folder for folder in siblings if not is_placeholder(folder)}
    possible = {folder for folder in known if not _is_no_name(folder)}
    likely = {folder for folder in possible if not _is_doubtful(parent, folder)}
    return possible if 2 * len(likely) > len(known) else set()


def _is_no_name(folder: str) -> bool:
    """Whether it is a day, a camera, a memory card or a heap of photos."""
    starts_with_a_day = IN_A_NAME.fullmatch(re.split(r"\s|[_-](?=[^\W\d])", folder)[0])
    is_day = time_of(folder, day_first=True) or time_of(folder, day_first=False)
    return bool(starts_with_a_day or is_day or _SOURCE_OR_HEAP.fullmatch(plain_name(folder)))


def _is_doubtful(parent: Folders, folder: str) -> bool:
    """Whether it may be a part of a date, a memory card's folder, a view or a split."""
    name = plain_name(folder)
    if _MONTH_OR_DAY.search("/".join([*parent, folder])) or _ON_A_CARD.fullmatch(name):
        return True
    has_month = any(char.isalpha() for char in name) and (
        time_of(f"1 {name}") or time_of(f"1 {name} 2000")
    )
    is_view = is_usual_side(side_of(name)) or _PART_OF_A_BODY.fullmatch(name)
    return bool(has_month or is_view or name in SPLITS or _YEAR_OR_SEASON.fullmatch(name))


def _objection(names: list[str], images: Features, fits_an_index: bool) -> str:
    """Why these are not the names of individuals; empty if they may be."""
    sources = _sources_of(images)
    distinct = set(names) - {""}
    if not distinct:
        return "they look like dates, cameras, views or the like"
    if len(distinct) == 1 and not fits_an_index:
        return "only one of them looks like a name"
    if len({source.path for source in sources}) < len(set(sources)):
        return "some files hold several boxes"
    for column in ("cameras", "tracks"):
        codes = images.coded(column).tolist()
        if len(set(zip(names, codes, strict=True))) == len(set(names)) == len(set(codes)) > 1:
            return f"they are its {column}"
    return ""


def _taken(names: list[str], role: str) -> str:
    count = counted(len(set(names) - {""}), "name")
    note = f"The {role}'s folders are taken as {count}: {some_of(names)}."
    if unnamed := names.count(""):
        note += f" That leaves {counted(unnamed, 'image')} without one."
    return note


def some_of(folders: Iterable[str]) -> str:
    """A few of these names, for a message."""
    distinct = sorted(set(folders) - {""})
    more = f" and {len(distinct) - _EXAMPLES:,} more" if len(distinct) > _EXAMPLES else ""
    return ", ".join(distinct[:_EXAMPLES]) + more
