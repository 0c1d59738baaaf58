"""Finding files in a tree, as archives and file managers leave it."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from reid.data.cloud import in_cloud, name_behind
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
_CURES = {  # By ending, for the pictures and videos that a folder's reader cannot use.
    **dict.fromkeys(_OTHER_PICTURES.split(), "Convert them to JPEG or PNG to use them."),
    **dict.fromkeys(VIDEO_SUFFIXES, "With a tracker's file, +dataset=mot reads a video."),
    **dict.fromkeys(_OPTIONAL, "Convert them to JPEG, or add the `heic` extra if it is missing."),
}
_LABEL_SUFFIXES = (".txt", ".csv", ".json", ".xml", ".xmp")
_CLUTTER = ("thumbs.db", "desktop.ini")
# The bins, snapshots and thumbnails of archives, file servers and photo tools.
_HIDDEN = re.compile(
    r"__MACOSX|[@#](eaDir|tmp|[rR]ecycle|snapshot|Recently-Snapshot|Transcode|__thumb)|~snapshot"
    r"|\$R(?i:ecycle\.bin)|RECYCLER|System Volume Information|CaptureOne|\[Originals\]|_gsdata_"
    r"|[^/]* Previews\.lrdata"
)
MAX_DEPTH = 32
_SEARCH_DEPTH = 4  # A public dataset is looked for in its root, and three levels under it.
_TOO_MANY = f"The folder holds more than the limit of {MAX_ROWS:,} images. Name a part of it."


class Tree(NamedTuple):
    """The sorted paths under a folder, relative to it and with forward slashes."""

    files: list[str]
    stubs: list[str]  # The files that iCloud has replaced by a stub, under their own names.


def image_files(root: Path, listing: Listing | None = None, tree: Tree | None = None) -> list[str]:
    """The sorted paths of all images under `root`. `listing` is told of the other files.

    With the `tree` of an earlier walk, `root` is not walked again.
    """
    images, others = sort_files(root, (tree or walk(root)).files)
    if listing is not None:
        warn_of_other_media(root, others, listing)
        _note_other_files(others, listing)
    return images


def sort_files(root: Path, files: list[str]) -> tuple[list[str], list[str]]:
    """The sorted images among `root`'s files, and the others but for file managers' clutter."""
    images, others = [], []
    optional = defaultdict(list)  # By ending. They count as images if one of them opens.
    for file in files:
        name = file.lower()
        if name.endswith(_OPTIONAL):
            optional[os.path.splitext(name)[1]].append(file)
        elif name.endswith(IMAGE_SUFFIXES):
            images.append(file)
        elif not name.endswith((*_CLUTTER, ".xmp")):  # A sidecar is read with its photo.
            others.append(file)
    for some in optional.values():
        if any(upright_size(f"{root}/{file}") for file in some):
            images += some
        else:
            others += some
    require(len(images) <= MAX_ROWS, _TOO_MANY)
    return sorted(images), others


def files_in_cloud(root: Path, tree: Tree, listed: Iterable[str] = ()) -> list[str]:
    """Those that are only in the cloud, of `listed`, and of the media and labels at `root`."""
    endings = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *_LABEL_SUFFIXES)
    paths = [f"{root}/{file}" for file in tree.files + tree.stubs if file.lower().endswith(endings)]
    return in_cloud(map(os.path.normpath, [*(paths if root.is_dir() else [str(root)]), *listed]))


def all_files(root: Path) -> list[str]:
    return walk(root).files


def tree_at(root: Path) -> Tree:
    """As `walk`, but empty if `root` is no folder."""
    return walk(root) if root.is_dir() else Tree([], [])


def walk(root: Path) -> Tree:
    found: list[str] = []
    stubs: list[str] = []

    def visit(folder: str, prefix: str, parents: frozenset[str]) -> None:
        real = os.path.realpath(folder)
        if real in parents:  # A link back up the tree.
            return
        require(
            len(parents) <= MAX_DEPTH,
            f"{folder} is more than the limit of {MAX_DEPTH} folders deep. "
            "Name a folder nearer to the images.",
        )
        for entry in _entries(folder, with_stubs=True):
            if _is_folder(entry):
                visit(entry.path, f"{prefix}{entry.name}/", parents | {real})
            elif name := name_behind(entry.name):
                stubs.append(prefix + name)
            else:
                found.append(prefix + entry.name)
                require(len(found) <= 2 * MAX_ROWS, _TOO_MANY)  # Each image may have a label file.

    visit(str(root), "", frozenset())
    return Tree(sorted(found), sorted(stubs))


def warn_of_other_media(root: Path, files: list[str], listing: Listing) -> None:
    """Warn of those `files` that are pictures or videos, since the user may expect them read."""
    for ending, some in _by_ending(files):
        if ending in _CURES:
            why = ", since none of them opens" if ending in _OPTIONAL else ""
            problem = f"Passed over {_counted(some)}, such as {root}/{some[0]}{why}."
            listing.warn(problem, _CURES[ending])


def _note_other_files(files: list[str], listing: Listing) -> None:
    kinds = [
        f"{_counted(some)} such as {some[0]}"
        for ending, some in _by_ending(files)
        if ending not in _CURES
    ]
    if kinds:
        rest = f", and {len(kinds) - 5} more kinds" if len(kinds) > 5 else ""
        listing.notes.append(f"Passed over what is no image: {', '.join(kinds[:5])}{rest}.")


def _by_ending(files: list[str]) -> list[tuple[str, list[str]]]:
    """Each ending in lower case with its files, the commonest first."""
    groups = defaultdict(list)
    for file in files:
        groups[os.path.splitext(file)[1].lower()].append(file)
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def _counted(files: list[str]) -> str:
    return f"{len(files):,} {os.path.splitext(files[0])[1] or 'other'} file(s)"


def nearest_folders(root: Path, wanted: Callable[[Path], bool]) -> list[Path]:
    """The shallowest folders at or under `root` that are `wanted`."""
    level = [root]
    for _ in range(_SEARCH_DEPTH):
        if found := [folder for folder in level if wanted(folder)]:
            return sorted(found)
        level = [inner for folder in level for inner in _subfolders(folder)]
    return []


def _subfolders(folder: Path) -> list[Path]:
    return [Path(entry.path) for entry in _entries(str(folder)) if _is_folder(entry)]


def _entries(folder: str, with_stubs: bool = False) -> Iterator[os.DirEntry[str]]:
    """The entries of a folder that are not hidden."""
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                name = (with_stubs and name_behind(entry.name)) or entry.name
                if name[0] != "." and not _HIDDEN.fullmatch(name):
                    yield entry
    except OSError as error:
        log.warning(f"Skipped the folder {folder}: {error.strerror}. Check its permissions.")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
