"""The columns that an export has only if the user's list had them: the side, and their own."""

from collections.abc import Iterable, Sequence

from reid.catalogue.record import Photo
from reid.support.sheets import plain_name


class ListedColumns:
    """Those that any of some photos has, to follow an export's `own` columns."""

    def __init__(self, photos: Iterable[Photo], own: Sequence[str]) -> None:
        self._names = list(dict.fromkeys(name for photo in photos for name in _cells_of(photo)))
        self.header: list[str] = []
        taken = set(map(plain_name, own))
        for name in self._names:
            while plain_name(name) in taken:  # Or the two would be confused when read again.
                name = f"listed {name}"
            taken.add(plain_name(name))
            self.header.append(name)

    def cells(self, photo: Photo) -> list[str]:
        cells = _cells_of(photo)
        return [cells.get(name, "") for name in self._names]


def _cells_of(photo: Photo) -> dict[str, str]:
    return photo.details | {"side": photo.side} if photo.side else photo.details
