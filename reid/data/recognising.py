"""Knowing another tool's files where the user named only a folder, a list or VOC."""

from pathlib import Path
from typing import NamedTuple

from reid.data.addaxai import is_addaxai
from reid.data.cvat import count_annotated
from reid.data.heads import root_tag
from reid.data.labelme import has_labelme_shapes
from reid.data.records import DatasetConfig
from reid.data.walk import IMAGE_SUFFIXES
from reid.support.sheets import plain_name

_TOOLS = {"addaxai": "AddaxAI", "cvat": "CVAT", "labelme": "LabelMe"}
_SAMPLE = 20  # About so many JSON files are opened. It was chosen by hand.


class Recognised(NamedTuple):
    format: str
    note: str = ""  # For the user.


def format_to_read(root: Path, files: list[str], config: DatasetConfig) -> Recognised:
    """The format that was named, unless `root` or the `files` in it are plainly another tool's."""
    if not config.recognise:
        return Recognised(config.name)
    if config.name == "csv" and not _has_own_layout(config) and is_addaxai(root, config.worksheet):
        return _as("addaxai", config)
    if config.name == "voc" and root.is_file() and root_tag(root) == "annotations":
        return _as("cvat", config)
    if config.name not in ("folder", "voc") or not root.is_dir():
        return Recognised(config.name)

    xmls = [root / file for file in files if file.lower().endswith(".xml")]
    if config.name == "voc":
        return _as("cvat", config) if _cvat_files(xmls) else Recognised(config.name)
    return _format_of_folder(root, files, _cvat_files(xmls), config)


def _format_of_folder(
    root: Path, files: list[str], of_cvat: list[Path], config: DatasetConfig
) -> Recognised:
    """A tool's format, if its files are for half of the photos or more. It leaves the rest out."""
    photos = [file for file in files if file.lower().endswith(IMAGE_SUFFIXES)]
    if of_cvat and count_annotated(of_cvat, photos) >= len(photos) / 2:
        return _as("cvat", config)
    jsons = [root / file for file in files if file.lower().endswith(".json")]
    sample = jsons[:: max(1, len(jsons) // _SAMPLE)]
    of_labelme = list(filter(has_labelme_shapes, sample))
    if of_labelme and len(jsons) * len(of_labelme) / len(sample) >= len(photos) / 2:
        return _as("labelme", config)
    notes = [
        f"Most photos have no shapes of {_TOOLS[format]}'s, so all are used whole. To use only the "
        f"boxes in files such as {found[0]}, give +dataset={format}."
        for format, found in (("cvat", of_cvat), ("labelme", of_labelme))
        if found
    ]
    return Recognised(config.name, " ".join(notes))


def _as(format: str, config: DatasetConfig) -> Recognised:
    return Recognised(
        format,
        f"The files are {_TOOLS[format]}'s, so they are read as +dataset={format}. To read them as "
        f"{config.name}, set dataset.recognise=false.",
    )


def _has_own_layout(config: DatasetConfig) -> bool:
    """Whether the user has said where a list's boxes are, or has other paths than AddaxAI's."""
    mapped = {ours: plain_name(str(theirs)) for ours, theirs in config.columns.items() if theirs}
    return bool({"left", "box"} & mapped.keys()) or mapped.get("path") not in (
        None,
        "relative path",
    )


def _cvat_files(xmls: list[Path]) -> list[Path]:
    """Those of these XML files that are CVAT's, unless some other is VOC's."""
    found = []
    for file in xmls:
        tag = root_tag(file)
        if tag == "annotation":
            return []
        if tag == "annotations":
            found.append(file)
    return found
