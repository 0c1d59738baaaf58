"""The catalogue's photos that cannot be shown or trained on, and why."""

from collections.abc import Collection
from typing import NamedTuple

from reid.app.sources import has_file
from reid.catalogue.database import readable
from reid.catalogue.record import Catalogue
from reid.support.console import counted


class Missing(NamedTuple):
    path: str
    is_replaced: bool  # Whether there is a file, which holds another picture.

    @property
    def problem(self) -> str:
        return "its file holds another picture" if self.is_replaced else "its file is not there"


def missing_photos(catalogue: Catalogue) -> dict[int, Missing]:
    """By id. It looks for every file, and reads none."""
    found = {}
    for id, stored, is_marked in catalogue.database.run("SELECT id, path, missing FROM photos"):
        is_there = has_file(path := readable(stored))
        if is_marked or not is_there:
            found[id] = Missing(path, is_replaced=is_there)
    return found


def account_of(missing: Collection[Missing], photos: int) -> str:
    """For the start page; empty if none of the catalogue's `photos` is missing."""
    if not missing:
        return ""
    path = next(iter(missing)).path
    words = f"{len(missing):,} of {counted(photos, 'photo')} cannot be found, such as {path}."
    if replaced := sum(photo.is_replaced for photo in missing):
        words += f" For {replaced:,} of them, the file now holds another picture."
    return words
