"""Which image a file of labels is for: the one that it names, or the one that has its name.

The two differ after files were renamed or copied, since that leaves the name inside as it was.
"""

import functools
import os
from pathlib import Path

from reid.data.annotations import find_images, image_folders
from reid.data.records import Listing, Reading
from reid.data.walk import IMAGE_SUFFIXES
from reid.support.errors import UserError
from reid.support.sheets import composed


class Pairing:
    """Finds the image of each label file of one dataset."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._images_in = functools.cache(_images_by_stem)
        self._file_of: dict[str, Path] = {}  # By image, the first label file that is for it.
        self._renamed: list[str] = []
        self._second_files: list[str] = []

    def image_of(self, file: Path, name: str) -> str:
        """`name` is what the label file calls its image."""
        unreported = Listing([])  # A note on where the image was found would repeat for every file.
        image = named = find_images(file, [name], self._reading, unreported)[0]
        is_there = os.path.isfile(named)
        agree = is_there and composed(file.stem) in map(
            composed, (Path(named).stem, Path(named).name)
        )
        if not agree and not self._reading.named_image and (namesake := self._namesake(file)):
            if is_there and self._reading.named_image is None:
                raise UserError(
                    f"{file} has the name of {namesake}, but says that it is for {named}. If the "
                    "files were renamed or copied in pairs, set dataset.named_image=false. If what "
                    "they say is right, set dataset.named_image=true."
                )
            image = namesake
            self._renamed.append(f"{file}, which names {name}")
        if self._file_of.setdefault(image, file) != file:
            self._second_files.append(f"{self._file_of[image]} and {file}")
        return image

    def _namesake(self, file: Path) -> str | None:
        for folder in image_folders(file, self._reading):
            if image := self._images_in(folder).get(composed(file.stem)):
                return image
        return None

    def report(self, listing: Listing) -> None:
        if self._renamed:
            listing.notes.append(
                f"{len(self._renamed):,} label files are read for the image that has their own "
                f"name, such as {self._renamed[0]}."
            )
        if self._second_files:
            listing.warn(
                f"{len(self._second_files):,} label files are for an image that has another, such "
                f"as {self._second_files[0]}. The boxes of both are read.",
                "If one is a copy, move it away.",
            )


def _images_by_stem(folder: Path) -> dict[str, str]:
    images = [path for path in sorted(folder.glob("*")) if path.suffix.lower() in IMAGE_SUFFIXES]
    return {composed(path.stem): os.path.normpath(path) for path in images}
