"""The names that a gallery's folders give, where it has a folder for each individual."""

import itertools
import re
from collections import defaultdict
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
_ON_A_CARD = re.compile(r"[1-9]\d\d(?=.*[a-z]{2})[a-z ][a-z\d ]{4}")  # 100CANON and 101_PANA.
# This one is matched with the end of a path: 2025/03 and 2025/03/01.
_MONTH_OR_DAY = re.compile(r"(^|/)(19|20)\d\d/(0?[1-9]|1[0-2])(/[0-3]?\d)?$")
_EXAMPLES = 3  # So many folders are quoted in a message.


class Naming(NamedTuple):
    names: np.ndarray | None  # For each image, with "" for one that has none.
    note: str  # What was concluded, and how to say otherwise. Empty if there are no folders.


def folder_names(images: Features, role: str, insist: bool = False) -> Naming:
    """Read names from the folders. `role` says whose they are, as in "gallery".

    With `insist`, each image's own folder is its name, whatever that looks like.
    """
    if not len(images):
        return Naming(None, "")
    sources = [Source.parse(path) for path in np.asarray(images.paths).astype(str).tolist()]
    paths = [tuple(map(composed, PurePath(source.path).parent.parts)) for source in sources]
    shared = shared_depth(paths)
    if insist and len(set(paths)) == 1:
        shared -= 1
    root, paths = paths[0][:shared], [path[shared:] for path in paths]
    if not any(paths):
        return Naming(None, "")
    if insist:
        names = [path[-1] if path and not is_placeholder(path[-1]) else "" for path in paths]
        return Naming(np.array(names), _taken(names, role))

    candidates = _name_like(root, set(paths))
    outer = [candidates[path][0] if candidates[path] else "" for path in paths]
    inner = [candidates[path][-1] if candidates[path] else "" for path in paths]
    # Individuals outnumber the farms above them, and the views below them.
    names = max(outer, inner, key=lambda level: len(set(level)))
    if why := _objection(names, images, sources):
        examples = _some([path[0] for path in paths if path])
        return Naming(
            None,
            f"The {role}'s folders ({examples}) are not taken as names, since {why}. If each holds "
            "one individual, give folder_names=true.",
        )
    note = f"{_taken(names, role)} If they are not individuals, give folder_names=false."
    if outer != inner:
        others = _some(inner if names is outer else outer)
        note += f" If the names are those of another level ({others}), say so with pattern=."
    return Naming(np.array(names), note)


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
    """Whether it may be a part of a date, a memory card's folder, a side or a split."""
    name = plain_name(folder)
    if _MONTH_OR_DAY.search("/".join([*parent, folder])) or _ON_A_CARD.fullmatch(name):
        return True
    has_month = any(char.isalpha() for char in name) and (
        time_of(f"1 {name}") or time_of(f"1 {name} 2000")
    )
    is_view_or_split = is_usual_side(side_of(name)) or name in SPLITS
    return bool(has_month or is_view_or_split or _YEAR_OR_SEASON.fullmatch(name))


def _objection(names: list[str], images: Features, sources: list[Source]) -> str:
    """Why these are not the names of individuals; empty if they may be."""
    distinct = set(names) - {""}
    if not distinct:
        return "they look like dates, cameras, memory cards or the like"
    if len(distinct) == 1:
        return "only one of them looks like a name"
    if len({source.path for source in sources}) < len(set(sources)):
        return "some files hold several boxes"
    for column in ("cameras", "tracks"):
        codes = images.coded(column).tolist()
        if len(set(zip(names, codes, strict=True))) == len(set(names)) == len(set(codes)):
            return f"they are its {column}"
    return ""


def _taken(names: list[str], role: str) -> str:
    count = counted(len(set(names) - {""}), "name")
    note = f"The {role}'s folders are taken as {count}: {_some(names)}."
    if unnamed := names.count(""):
        note += f" That leaves {counted(unnamed, 'image')} without one."
    return note


def _some(folders: list[str]) -> str:
    distinct = sorted(set(folders) - {""})
    more = f" and {len(distinct) - _EXAMPLES:,} more" if len(distinct) > _EXAMPLES else ""
    return ", ".join(distinct[:_EXAMPLES]) + more
