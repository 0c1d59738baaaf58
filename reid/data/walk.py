"""Finding files in a tree, as archives and file managers leave it."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from reid.support.console import log
from reid.support.errors import require
from reid.support.sheets import MAX_ROWS

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
MAX_DEPTH = 32
_SEARCH_DEPTH = 4


def image_files(root: Path) -> list[str]:
    """The sorted paths of all images under `root`, relative to it and with forward slashes."""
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
            elif entry.name.lower().endswith(IMAGE_SUFFIXES):
                found.append(prefix + entry.name)
                require(len(found) <= MAX_ROWS, _TOO_MANY)

    visit(str(root), "", frozenset())
    return sorted(found)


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
            yield from (e for e in entries if e.name[0] != "." and e.name != "__MACOSX")
    except OSError as error:
        log.warning(f"Skipped the folder {folder}: {error.strerror}. Check its permissions.")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # A link to itself.
        return False
