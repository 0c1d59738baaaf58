"""Knowing another tool's files where the user named only a folder, a list or VOC."""

from pathlib import Path
from typing import NamedTuple

from reid.data.addaxai import is_addaxai
from reid.data.heads import root_tag
from reid.data.labelme import has_labelme_shapes
from reid.data.records import DatasetConfig
from reid.data.walk import IMAGE_SUFFIXES, all_files
from reid.support.sheets import plain_name

_TOOLS = {"addaxai": "AddaxAI", "cvat": "CVAT", "labelme": "LabelMe"}
_SAMPLE = 20  # About so many JSON files are opened. It was chosen by hand.


class Recognised(NamedTuple):
    format: str
    note: str = ""  # For the user.


def recognise(root: Path, config: DatasetConfig) -> Recognised:
    """The format to read: the one that was named, unless the files are plainly another tool's."""
    if not config.recognise:
        return Recognised(config.name)
    if config.name == "csv" and not _has_own_layout(config) and is_addaxai(root, config.worksheet):
        return _as("addaxai", config)
    if config.name == "voc" and root.is_file() and root_tag(root) == "annotations":
        return _as("cvat", config)
    if config.name not in ("folder", "voc") or not root.is_dir():
        return Recognised(config.name)

    files = all_files(root)
    if _are_cvats([root / file for file in files if file.lower().endswith(".xml")]):
        return _as("cvat", config)
    jsons = [root / file for file in files if file.lower().endswith(".json")]
    sample = jsons[:: max(1, len(jsons) // _SAMPLE)]
    with_shapes = list(filter(has_labelme_shapes, sample))
    if config.name != "folder" or not with_shapes:
        return Recognised(config.name)
    labelled = len(jsons) * len(with_shapes) / len(sample)
    if labelled >= sum(file.lower().endswith(IMAGE_SUFFIXES) for file in files) / 2:
        return _as("labelme", config)
    return Recognised(
        config.name,
        f"Most photos have no shapes of LabelMe's, so all are used whole. To use only the boxes in "
        f"files such as {with_shapes[0]}, give +dataset=labelme.",
    )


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


def _are_cvats(files: list[Path]) -> bool:
    """Whether some of these XML files are CVAT's, and none is VOC's."""
    found = False
    for tag in map(root_tag, files):
        if tag == "annotation":
            return False
        found = found or tag == "annotations"
    return found
