"""What the clips' paths say of their cameras and starts: plainly, or through a pattern.

A clip that gets no camera is one of its own, which does little harm. So a doubt leaves it without.
"""

import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from reid.data.clip_facts import ClipFacts, Fact, Origin, some
from reid.data.date_column import read_dates
from reid.data.dates import day_of, time_of
from reid.data.folder import compile_pattern
from reid.data.records import SPLITS, Listing, Reading
from reid.data.walk import VIDEO_SUFFIXES
from reid.support.sheets import composed

_DAY = r"(?<!\d)(?P<year>(?:19|20)\d\d)[-_./]?(?P<month>0[1-9]|1[0-2])[-_./]?(?P<day>[0-2]\d|3[01])"
_CLOCK = (
    r"(?: at |[-_T /.]{0,3})(?P<hour>[01]\d|2[0-3])[-_.:h]?(?P<minute>[0-5]\d)"
    r"(?:[-_.:m]?(?P<second>[0-5]\d)s?(?P<fraction>\.\d{1,6}|\d{3})?)?"
    r"(?P<half> ?[AP]M(?![^\W_]))?(?P<zone>[ _]?(?:Z|UTC)(?![^\W_])|\+\d\d:?\d\d)?"
)
# A day with the year first, and perhaps its time. The day may be a folder, or three.
_STAMP = re.compile(rf"{_DAY}(?:{_CLOCK})?(?!\d)", re.IGNORECASE)
# In 2026-05-04/000012, the six digits are more likely a counter than a time just after midnight.
_DAY_AND_COUNTER = re.compile(r"(?:/|\D\d\d\D)000\d{3}$")
_WORD_START, _WORD_END = r"(?<![^\W_])", r"(?![^\W_])"
# cam1, Camera 12, cam_b, camB, ch01 and c001, but not camel or campus.
_LIKE_A_CAMERA = re.compile(
    rf"{_WORD_START}(?:(?i:cam(?:era)?|ch(?:annel)?)[ _-]?\d{{1,3}}|(?i:cam(?:era)?[ _-][a-z])"
    rf"|[cC]am(?:era)?[A-Z]|c\d{{3}}){_WORD_END}"
)
# What devices, programs and people call any footage, or a part or a time of it.
_ANY_FOOTAGE = (
    "video|vid|vdo|clip|movie|mov|mvi|film|footage|recording|record|rec|capture|stream|"
    "img|image|imag|frame|pict|dsc|dscf|dscn|dcim|pxl|dji|gopr|gopro|gh|gx|media|"
    "screen|screenshot|whatsapp|mp4|avi|mkv|h264|motion|event|alarm|"
    "data|dataset|file|folder|raw|original|source|input|output|export|result|"
    "tracked|annotated|converted|copy|final|new|old|tmp|temp|misc|other|sample|"
    "part|segment|seg|chunk|scene|seq|sequence|session|take|trial|run|set|batch|split|"
    "day|week|month|year|morning|noon|afternoon|evening|night|am|pm|"
    "monday|tuesday|wednesday|thursday|friday|saturday|sunday|mon|tue|wed|thu|fri|sat|sun|"
    "january|february|march|april|may|june|july|august|september|october|november|"
    "december|jan|feb|mar|apr|jun|jul|aug|sep|sept|oct|nov|dec"
)
_ANY_WORD = rf"(?:{'|'.join(SPLITS)}|{_ANY_FOOTAGE})s?"
_NUMBERED = re.compile(rf"{_WORD_START}{_ANY_WORD}[ _-]?\d+{_WORD_END}|\(\d+\)", re.IGNORECASE)
_SAYS_NOTHING = re.compile(rf"\d*(?:{_ANY_WORD}|cam(?:era)?s?)|\d+", re.IGNORECASE)  # Of one word.
_CHANNEL = re.compile(r"\d\d?")  # A longer number is a counter.
# A stamp beside one of these is the time at which the file was made, and not its footage.
_EXPORTED = re.compile(r"export|output|convert|tracked|annotated|whatsapp|screen.?rec", re.I)
_GAPS = " _-.,"


class _Camera(NamedTuple):
    name: str
    origin: Origin
    scope: tuple[str, ...]  # The folders above it that say something.


def guess_from_paths(names: dict[str, str], root: Path, scoped: bool) -> ClipFacts:
    """`names` has each clip's path below `root`."""
    facts = ClipFacts()
    for clip, name in names.items():
        start = _start_in(_without_ending(name))
        if start and not _EXPORTED.search(Path(name).name):
            facts.starts[clip] = Fact(start, Origin.NAME)

    cameras = {clip: found for clip, name in names.items() if (found := _named(name, root))}
    cameras |= _by_folder({clip: name for clip, name in names.items() if clip not in cameras})
    scopes_of = defaultdict(set)
    for camera in cameras.values():
        scopes_of[camera.name].add(camera.scope)
    for clip, (name, origin, scope) in cameras.items():
        if scoped and len(scopes_of[name]) > 1:  # east/cam1 and west/cam1 are two cameras.
            name = "/".join([*scope, name])
        facts.cameras[clip] = Fact(name, origin)
    return facts


def read_pattern(
    pattern: str, names: dict[str, str], reading: Reading, listing: Listing
) -> ClipFacts:
    """The groups `camera` and `time` of `dataset.pattern`. The time is the clip's start."""
    compiled, facts = compile_pattern(pattern), ClipFacts()
    if others := sorted(set(compiled.groupindex) - {"camera", "time"}):
        listing.notes.append(f"For clips, dataset.pattern does not give: {', '.join(others)}.")
    if len(others) == len(compiled.groupindex):
        return facts

    times, unmatched = {}, []
    for clip, name in names.items():
        match = compiled.search(name)
        groups = match.groupdict(default="") if match else {}
        if not match:
            unmatched.append(name)
        if camera := groups.get("camera"):
            facts.cameras[clip] = Fact(camera, Origin.PATTERN)
        if time := groups.get("time"):
            times[clip] = _start_in(time) or time
    if unmatched:
        listing.warn(
            f"dataset.pattern={pattern} does not match {len(unmatched):,} clip(s): "
            f"{some(unmatched)}.",
            "If it is meant for them, widen it.",
        )

    cells = [(names[clip], time) for clip, time in times.items()]
    for clip, date in zip(times, read_dates(cells, reading.day_first, listing), strict=True):
        if date != day_of(date):
            facts.starts[clip] = Fact(date, Origin.PATTERN)
    if unread := [repr(time) for clip, time in times.items() if clip not in facts.starts]:
        listing.warn(
            f"dataset.pattern gives {len(unread):,} start(s) that are not read as a date with a "
            f"time of day: {some(unread)}.",
            "Let the group `time` take both, or give the starts with dataset.clips.",
        )
    return facts


def _without_ending(name: str) -> str:
    stem, ending = os.path.splitext(name)
    return stem if ending.lower() in VIDEO_SUFFIXES else name


def _start_in(path: str) -> str:
    """The first stamp of the clip's own name that gives the second. A later one is its end."""
    for stamp in _STAMP.finditer(path):
        # A folder's stamp is not that of each clip in it.
        is_its_own = "/" not in path[stamp.end() :]
        if stamp["second"] and is_its_own and not _DAY_AND_COUNTER.search(stamp[0]):
            text = "{year}-{month}-{day} {hour}:{minute}:{second}".format_map(stamp)
            fraction = (stamp["fraction"] or "0").lstrip(".")
            zone = (stamp["zone"] or "").strip(" _")
            return time_of(f"{text}.{fraction}{stamp['half'] or ''} {zone}")
    return ""


def _what_is_left(name: str) -> str:
    """Of a file's or a folder's name, without stamps, counters and words for any footage."""
    marked = _LIKE_A_CAMERA.sub(r"\g<0>/", _NUMBERED.sub("/", _STAMP.sub("/", name)))
    pieces = [piece.strip(_GAPS) for piece in marked.split("/")]
    left = "_".join(filter(_says_something, pieces))
    return left if any(map(str.isalpha, left)) else ""


def _says_something(piece: str) -> bool:
    """It is kept or dropped whole, so that train_station does not become station."""
    if _LIKE_A_CAMERA.search(piece) or _CHANNEL.fullmatch(piece):
        return True
    return not all(map(_SAYS_NOTHING.fullmatch, re.findall(r"[^\W_]+", piece)))


def _telling(folders: list[str]) -> tuple[str, ...]:
    return tuple(filter(None, map(_what_is_left, folders)))


def _named(name: str, root: Path) -> _Camera | None:
    """A camera that is called one, or else what stands beside a stamp in the clip's name."""
    *folders, own = _without_ending(name).split("/")
    parts = [*folders, own]
    for depth, part in reversed(list(enumerate(parts))):
        left = _what_is_left(part)
        if len(_LIKE_A_CAMERA.findall(left)) == 1:
            origin = Origin.NAME if depth == len(parts) - 1 else Origin.FOLDER
            return _Camera(left, origin, _telling(parts[:depth]))
    if _STAMP.search(own) and (left := _what_is_left(own)):
        return _Camera(left, Origin.NAME, _telling(folders))
    return _Camera(root.name, Origin.FOLDER, ()) if _LIKE_A_CAMERA.fullmatch(root.name) else None


def _by_folder(names: dict[str, str]) -> dict[str, _Camera]:
    """Folders whose clips are only numbered or dated, if there are several such folders.

    Clips with names of their own, such as left and right, may well be a place's cameras.
    """
    clips_in = defaultdict(list)
    for clip, name in names.items():
        clips_in[_telling(name.split("/")[:-1])].append(clip)
    folders = [
        folder
        for folder, clips in clips_in.items()
        if folder and all(_is_only_numbered(clip, folder[-1]) for clip in clips)
    ]
    if len(folders) < 2:
        return {}
    return {
        clip: _Camera(folder[-1], Origin.FOLDER, folder[:-1])
        for folder in folders
        for clip in clips_in[folder]
    }


def _is_only_numbered(clip: str, folder: str) -> bool:
    """Such as 0001, b or gate_2 in the folder gate. A benchmark's sequences are other views."""
    if Path(clip, "img1").is_dir():
        return False
    name = composed(_without_ending(Path(clip).name)).casefold()
    left = _what_is_left(name.replace(folder.casefold(), " "))
    return sum(map(str.isalpha, left)) <= 1
