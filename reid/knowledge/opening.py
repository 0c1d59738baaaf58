"""From folders and files to a catalogue, or to the answers that it stands for."""

import re
from pathlib import Path
from typing import Any

from reid.knowledge.answers import Answer, read_file
from reid.knowledge.edits import from_sheet, take_page, take_sheet
from reid.knowledge.record import Catalogue
from reid.knowledge.storage import RECORD, Store
from reid.support.errors import require
from reid.support.files import finish_staged
from reid.support.sheets import read_text

SHEET = "clusters.csv"


def paths_in(setting: Any) -> list[Path]:
    given = setting if isinstance(setting, list) else [setting] * bool(setting)
    return [Path(str(path)).expanduser() for path in given]


def is_catalogue(path: Path) -> bool:
    return path.is_dir() or path.name == RECORD


def open_catalogue(path: Path, features: bool = True) -> Catalogue | None:
    """That of a folder, or of one of its two files, with all that was typed into its sheet."""
    folder = path.parent if path.is_file() else path
    sheet = path if path.is_file() and path.name != RECORD else folder / SHEET
    finish_staged(folder)
    if not (folder / RECORD).is_file():
        return from_sheet(sheet) if sheet.is_file() else None
    catalogue = Store(folder / RECORD).read(features)
    if sheet.is_file():
        take_sheet(catalogue, sheet)
    return catalogue


def to_go_on_with(out: Path, known: Path | None) -> Catalogue:
    """The later of the two, so that nobody's work in either is lost."""
    finish_staged(out)
    here = open_catalogue(out) if (out / RECORD).exists() or _lists_groups(out / SHEET) else None
    if known is None or out.resolve() == (known.parent if known.is_file() else known).resolve():
        require(here or not known, f"{known} has no {SHEET}. Leave known= out the first time.")
        return here or Catalogue()
    there = open_catalogue(known)
    require(there, f"{known} has no {SHEET}. known= takes a folder that reid.cluster wrote.")
    assert there is not None
    if here and here.lineage == there.lineage and there.log.keys() <= here.log.keys():
        return here
    if here:
        require(
            all(kind == "proposal" or entry in there.log for entry, (kind, _) in here.log.items()),
            f"{out} holds a catalogue with edits or answers that {known} lacks. Leave known= out "
            "to go on with it, or choose another out=DIR.",
        )
        there.unused = max(there.unused, here.unused * (here.lineage == there.lineage))
    for photo in there.photos:
        photo.new = False
    return there


def take_files(catalogue: Catalogue, paths: list[Path]) -> tuple[list[Answer], list[str]]:
    """Apply the pages among these files. Returns the answers that are new to it, and warnings."""
    answers, warnings = catalogue.waiting(), []
    for path in paths:
        if is_catalogue(path):
            other = open_catalogue(path, features=False)
            require(other, f"{path} holds no catalogue. Name a file of answers, or a catalogue.")
            answers += other.as_answers() + other.waiting() if other else []
            continue
        more, problems, saved = read_file(path)
        warnings += problems
        if saved:
            take_page(catalogue, saved, more, path)
        answers += more
    return [answer for answer in answers if not catalogue.is_taken(answer)], warnings


def answers_in(paths: list[Path]) -> tuple[list[Answer], list[str]]:
    """All that these files say, as answers on pairs; and warnings."""
    fresh, warnings = take_files(catalogue := Catalogue(), paths)
    return catalogue.as_answers() + fresh, warnings


def _lists_groups(sheet: Path) -> bool:
    """Sets of positives, and rows without a path or a content, are no catalogue to go on with."""
    if not sheet.is_file():
        return False
    text = read_text(sheet)
    return "positives" not in text.partition("\n")[0] and not re.search(
        r"^0,,-?\d+(,,)?$", text, re.M
    )
