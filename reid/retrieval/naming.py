"""Which names a gallery gets, from its own identities, its folders and its index."""

import dataclasses
from typing import Literal

import numpy as np

from reid.retrieval.features import Features
from reid.retrieval.folder_names import folder_names, folders_above, homes_in, some_of
from reid.retrieval.gallery import matching_rows
from reid.support.console import counted


def has_names(images: Features) -> bool:
    return bool((images.coded("identities") >= 0).any())


def with_names(
    images: Features, wish: bool | Literal["auto"], role: str, index: Features | None = None
) -> tuple[Features, str]:
    """The images with their names, and a note of what was concluded, which may be empty.

    `wish` is the setting `folder_names`, and `role` says whose images they are, as in "gallery".
    Only a wish of True replaces a name that the user gave, as in a list or with a pattern.
    """
    if has_names(images) and wish == "auto":
        return images, ""
    held, from_folders = _names_held(images, index)
    given = np.where(from_folders, "", held)
    if wish is False:
        names, note = given, _dropped(held, given)
    elif wish is True:
        names, note = _insisted(images, role, given)
    else:
        names, note = _guessed(images, role, held, from_folders, index)
    if (names == held).all():  # An index keeps its names for images that come without any.
        return images, note
    is_read = (names != given).astype(np.int8)
    return dataclasses.replace(images, identities=names, named_by_folder=is_read), note


def _names_held(images: Features, index: Features | None) -> tuple[np.ndarray, np.ndarray]:
    """Each image's own name, or else the index's, and whether that was read from a folder."""
    holder, rows = images, np.arange(len(images))
    if index is not None and not has_names(images):
        holder, rows = index, matching_rows(index, images)
    from_folders = np.zeros(len(images), bool)
    if holder.named_by_folder is not None:
        from_folders = (rows >= 0) & (holder.named_by_folder[rows] == 1)
    return np.where(rows >= 0, holder.names()[rows], ""), from_folders


def _dropped(held: np.ndarray, given: np.ndarray) -> str:
    notes = []
    if (held != given).any():
        notes.append(f"The names that folders gave are dropped: {some_of(held[held != given])}.")
    if (given != "").any():
        notes.append(f"The names that came from a list or a pattern are kept: {some_of(given)}.")
    return " ".join(notes)


def _insisted(images: Features, role: str, given: np.ndarray) -> tuple[np.ndarray, str]:
    read, note = folder_names(images, role, insist=True)
    names = given if read is None else np.where(read == "", given, read)
    replaced = given[(given != "") & (given != names)]
    if len(replaced):
        note += f" They replace the names of {counted(len(replaced), 'image')}: "
        note += f"{some_of(replaced)}."
    return names, note


def _guessed(
    images: Features, role: str, held: np.ndarray, from_folders: np.ndarray, index: Features | None
) -> tuple[np.ndarray, str]:
    """The names that are `held`, with those of their folders for the images that have none."""
    read, note = folder_names(images, role, homes=None if index is None else homes_in(index))
    # A name does not outlive the folder that gave it, as when that is renamed.
    is_there = [name in path for name, path in zip(held, folders_above(images), strict=True)]
    held = np.where(from_folders & ~np.array(is_there, bool), "" if read is None else read, held)
    names = held if read is None else np.where(held == "", read, held)
    if read is not None and (names != read).any():
        names, note = _despite_other_names(read, held, note)
    lacking = int((names == "").sum())
    if lacking and not note and index is not None and has_names(index):
        note = (
            f"The index has names, but none for {counted(lacking, 'image')} of this gallery. If "
            "its folder holds one individual, give folder_names=true."
        )
    return names, note


def _despite_other_names(read: np.ndarray, held: np.ndarray, note: str) -> tuple[np.ndarray, str]:
    """For an index that names some images otherwise than their folders do.

    A folder names no image if the index has only other names for those in it. Where that holds
    for most folders, they are something else than individuals.
    """
    folders = set(read) - {""}
    refuted = (set(read[held != ""]) - set(read[held == read])) & folders
    if 2 * len(refuted) > len(folders):
        refuted = folders
    is_refuted = np.isin(read, list(refuted))
    names = np.where((held == "") & ~is_refuted, read, held)
    notes = [] if refuted == folders else [note]
    others = counted(int(((held != "") & (held != read)).sum()), "image")
    notes.append(f"The index has other names than the folders for {others}, and keeps them.")
    if lacking := read[is_refuted & (held == "")].tolist():
        notes.append(
            f"So {some_of(lacking)} may be no individual's folder, which leaves "
            f"{counted(len(lacking), 'image')} without a name. Name those as you did the others."
        )
    return names, " ".join(notes)
