"""The seqinfo.ini of a MOTChallenge sequence, which has its frames' size and rate."""

import configparser
import math
from pathlib import Path

from reid.data.records import Listing
from reid.support.sheets import read_text


def find_seqinfo(clip: Path, file: Path) -> Path | None:
    """That of the sequence which the clip, or its tracker's file, is in."""
    folders = [clip.parent if clip.name == "img1" else clip]
    if file.parent.name in ("gt", "det"):
        folders.insert(0, file.parent.parent)
    if clip.is_file() and list(clip.parent.glob(f"*{clip.suffix}")) == [clip]:
        folders.append(clip.parent)
    return next(filter(Path.is_file, (folder / "seqinfo.ini" for folder in folders)), None)


def read_seqinfo(path: Path) -> dict[str, str]:
    """Its values, by their keys in lower case. Raises configparser.Error."""
    parser = configparser.ConfigParser(strict=False, inline_comment_prefixes=(";", "#"))
    parser.read_string(read_text(path))
    return {key: text for part in parser.values() for key, text in part.items()}


def rate_in_seqinfo(clip: Path, file: Path, listing: Listing) -> float | None:
    """Frames a second, if a sequence says. `file` is the clip's tracker's file."""
    path = find_seqinfo(clip, file)
    if path is None:
        return None
    try:
        rate = float((read_seqinfo(path).get("framerate") or "0").replace(",", "."))
    except (configparser.Error, ValueError) as error:
        listing.warn(
            f"{path} does not give the frame rate ({error}).",
            "Write frameRate=30, with the right number, under [Sequence].",
        )
        return None
    return rate if 0 < rate < math.inf else None
