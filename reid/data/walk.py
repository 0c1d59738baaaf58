"""Finding files in a tree, as archives and file managers leave it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from reid.data.decode import upright_size
from reid.data.records import Listing
from reid.support.console import log
from reid.support.errors import require
from reid.support.sheets import MAX_ROWS

# These need a decoder that not every installation has.
_OPTIONAL = (".heic", ".heif", ".avif")
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff", *_OPTIONAL)
VIDEO_SUFFIXES = (".mp4", ".avi", ".mov", ".mkv", ".webm", ".m4v", ".mpg", ".mts", ".wmv")
_OTHER_PICTURES = ".gif .jxl .jp2 .ppm .pgm .psd .dng .cr2 .cr3 .nef .arw .orf .raf .rw2"
_CURES = {
    **dict.fromkeys(_OTHER_PICTURES.split(), "Convert them to JPEG or PNG to use them."),
    **dict.fromkeys(VIDEO_SUFFIXES, "With a tracker's file, +dataset=mot reads a video."),
    **dict.fromkeys(_OPTIONAL, "Convert them to JPEG, or add the `heic` extra if it is missing."),
}
_CLUTTER = ("thumbs.db", "desktop.ini")
# The bins, snapshots and thumbnails of archives, file servers and photo tools.
_HIDDEN = re.compile(
    r"__MACOSX|[@#](eaDir|tmp|[rR]ecycle|snapshot|Recently-Snapshot|Transcode|__thumb)|~snapshot"
    r"|\$R(?i:ecycle\.bin)|RECYCLER|System Volume Information|CaptureOne|\[Originals\]|_gsdata_"
    r"|[^/]* Previews\.lrdata"
)
MAX_DEPTH = 32
_SEARCH_DEPTH = 4


def image_files(root: Path, listing: Listing | None = None) -> list[str]:
    """The sorted paths of all images under `root`. `listing` is told of the other files."""
    images, others = list[str](), list[str]()
    doubtful: dict[str, list[str]] = defaultdict(list)
    for file in all_files(root):
        name = file.lower()
        if name.endswith(_OPTIONAL):
            doubtful[name[-5:]].append(file)
        elif name.endswith(IMAGE_SUFFIXES):
            images.append(file)
        elif not name.endswith(_CLUTTER):
            others.append(file)
    for files in doubtful.values():
        (images if any(upright_size(f"{root}/{file}") for file in files) else others).extend(files)
    require(len(images) <= MAX_ROWS, _TOO_MANY)
    if listing is not None:
        _pass_over(root, others, listing)
    return sorted(images) if doubtful else images


def all_files(root: Path) -> list[str]:
    """The sorted paths of the files under `root`, relative to it and with forward slashes."""
    found: list[str] = []

    def visit(folder: str, prefix: str, parents: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in parents:  # A link back up the tree.
            return
        require(
            len(parents) <= MAX_DEPTH,
            f"{folder} is more than the limit of {MAX_DEPTH} folders deep. "
            "Name a folder nearer to the images.",
        )
        for entry in _entries(folder):
            if _is_folder(entry):
                visit(entry.path, f"{prefix}{entry.name}/", parents | {real})
            else:
                found.append(prefix + entry.name)
                require(len(found) <= 2 * MAX_ROWS, _TOO_MANY)  # Each image may have a label file.

    visit(str(root), "", frozenset())
    return sorted(found)


def _pass_over(root: Path, files: list[str], listing: Listing) -> None:
    by_kind = defaultdict(list)
    for file in files:
        by_kind[os.path.splitext(file)[1].lower()].append(file)
    plain = []
    for kind, some in sorted(by_kind.items(), key=lambda item: -len(item[1])):
        told = f"{len(some):,} {os.path.splitext(some[0])[1] or 'other'} file(s)"
        if kind in _CURES:
            why = ", since none of them opens" * (kind in _OPTIONAL)
            listing.warn(f"Passed over {told}, such as {root}/{some[0]}{why}.", _CURES[kind])
        else:
            plain.append(f"{told} such as {some[0]}")
    if plain:
        rest = f", and {len(plain) - 5} more kinds" * (len(plain) > 5)
        listing.notes.append(f"Passed over what is no image: {', '.join(plain[:5])}{rest}.")


_TOO_MANY = f"The folder holds more than the limit of {MAX_ROWS:,} images. Name a part of it."


def nearest_folders(root: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    """The shallowest folders at or under `root` that are `wanted`."""
    level = [root]
    for _ in range(_SEARCH_DEPTH):
        if found := [folder for folder in level if wanted(folder)]:
            return sorted(found)
        level = [Path(e.path) for folder in level for e in _entries(str(folder)) if _is_folder(e)]
    return []


def _entries(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            yield from (e for e in entries if e.name[0] != "." and not _HIDDEN.fullmatch(e.name))
    except OSError as error:
        log.warning(f"Skipped the folder {folder}: {error.strerror}. Check its permissions.")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
