"""From folders and files to a catalogue, and what several of them say together."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reid.catalogue import enrolment, resaved, version1, version2
from reid.catalogue.answer_files import AnswerFile, read_answer_file, whole_number
from reid.catalogue.answers import as_answers, images_named, take_answers
from reid.catalogue.database import FILE_NAME, Database
from reid.catalogue.merging import Conflict, conflicts, merge
from reid.catalogue.page_file import open_saved_copy
from reid.catalogue.record import Catalogue
from reid.catalogue.sheet import SHEET, read_sheet, take_sheet
from reid.constraints.answers import Answer
from reid.support.delimited import open_sheet
from reid.support.errors import UserError, require
from reid.support.files import finish_staged
from reid.support.formats import Format

# catalogue.sqlite, and the file that its page saves.
CATALOGUE = Format((version1.migrate, version2.migrate))


def paths_in(setting: Any) -> list[Path]:
    """The files of an `answers` setting, which is null, a path or a list of them."""
    if not setting:
        return []
    given = setting if isinstance(setting, list) else [setting]
    return [Path(str(path)).expanduser() for path in given]


def is_catalogue(path: Path) -> bool:
    return path.is_dir() or path.name == FILE_NAME


def new_catalogue() -> Catalogue:
    """An empty one, in memory."""
    database = Database()
    database.create_tables()
    database.set_fact("format_version", CATALOGUE.version)
    return Catalogue(database)


def read_catalogue(path: Path) -> Catalogue | None:
    """A copy in memory of a folder's catalogue, with all that was typed into its sheet.

    `path` may also be its catalogue.sqlite or its sheet. The first is read without the sheet.
    None if the folder has no catalogue.
    """
    folder = path.parent if path.is_file() else path
    sheet = path if path.is_file() and path.name != FILE_NAME else folder / SHEET
    finish_staged(folder)
    if (folder / FILE_NAME).is_file():
        catalogue = _upgraded_copy(folder / FILE_NAME)
        if sheet.is_file() and path.name != FILE_NAME:
            take_sheet(catalogue, sheet)
        return catalogue
    if not sheet.is_file():
        return None
    version1.from_sheet(catalogue := new_catalogue(), sheet)
    return catalogue


def _upgraded_copy(path: Path) -> Catalogue:
    database = Database.copy_of(path)
    database.require_intact()
    CATALOGUE.upgrade(path, _version(path, database), database)
    database.set_fact("format_version", CATALOGUE.version)
    database.require_tables()
    return Catalogue(database)


def _version(path: Path, database: Database) -> int:
    database.require_tables(["facts"])
    if (version := database.fact("format_version")) is None:
        raise database.damage("it has no format version")
    return CATALOGUE.check(path, version)


def open_in_place(folder: Path) -> Catalogue:
    """A folder's catalogue, made if there is none. Every change goes straight to its file.

    Its sheet is not read here, so that a mistake in that cannot keep the catalogue shut.
    """
    finish_staged(folder)
    path = folder / FILE_NAME
    if not path.is_file():
        to_go_on_with(folder, None).database.save_as(path)
    database = Database(path)
    if _version(path, database) < CATALOGUE.version:
        database.close()
        _upgraded_copy(path).database.save_as(path)
        database = Database(path)
    database.require_intact()
    database.require_tables()
    return Catalogue(database)


def to_go_on_with(out: Path, known: Path | None) -> Catalogue:
    """In memory: the catalogue in `out`, with all that was decided in the `known` one."""
    finish_staged(out)
    has_own = (out / FILE_NAME).exists() or _lists_groups(out / SHEET)
    here = read_catalogue(out) if has_own else None
    if known is None or out.resolve() == (known.parent if known.is_file() else known).resolve():
        require(here or not known, f"{known} has no {SHEET}. Leave known= out the first time.")
        return here or new_catalogue()
    there = read_catalogue(known)
    if there is None:
        raise UserError(f"{known} has no {SHEET}. known= takes a folder that reid.cluster wrote.")
    if here is None:
        return there
    if here.is_untouched and not there.numbers().keys() <= here.numbers().keys():
        return there  # `out` holds only proposals, and they did not come from `known`.
    merge(here, there)
    return here


def _lists_groups(sheet: Path) -> bool:
    """Sets of positives, and rows without a path or a content, are no catalogue to go on with."""
    if not sheet.is_file() or "positives" in open_sheet(sheet, "path", "Move it away.").header:
        return False
    return any(any(row.image) for row in read_sheet(sheet))


def take_copies(catalogue: Catalogue, paths: Sequence[Path]) -> list[AnswerFile]:
    """Merge the catalogues among these paths, and the copies that pages saved.

    Returns the files' answers on pairs. `take_files` takes those once all photos are enrolled.
    """
    files = []
    with catalogue.transaction():
        for path in paths:
            if is_catalogue(path):
                merge(catalogue, _catalogue_at(path))
                continue
            files.append(file := read_answer_file(path))
            if file.page_rows:
                _take_page(catalogue, file)
    return files


def _catalogue_at(path: Path) -> Catalogue:
    if (found := read_catalogue(path)) is None:
        raise UserError(f"{path} holds no catalogue. Name a file of answers, or a catalogue.")
    return found


def _take_page(catalogue: Catalogue, file: AnswerFile) -> None:
    place, end = file.page_rows["end"][-1]
    version, _, pieces = (end["event"] or end.get("page", "")).partition("/")
    if CATALOGUE.check(file.path, version.removeprefix("v")) == 1:
        version1.take_page(catalogue, file)
    else:
        merge(catalogue, open_saved_copy(file, whole_number(pieces, place)))


def take_files(catalogue: Catalogue, files: Sequence[AnswerFile]) -> list[str]:
    """Take these files' answers, the oldest file first. Returns warnings."""
    warnings = []
    for file in files:
        warnings += file.warnings + take_answers(catalogue, file.answers, file.path.name)
    return warnings


def conflict_warnings(found: Sequence[Conflict]) -> list[str]:
    if not found:
        return []
    return [
        f"{len(found):,} decision(s) from elsewhere contradict this catalogue's, and wait "
        f"for you. Settle them in the app. The first, here: {found[0].ours} "
        f"Elsewhere: {found[0].theirs}"
    ]


def answers_in(
    paths: Sequence[Path], images: Sequence[enrolment.Image] = ()
) -> tuple[list[Answer], list[str]]:
    """All that these files and catalogues decide together, and warnings.

    A photo of which `images` has only a copy that was saved again is named as that copy.
    """
    if not paths:
        return [], []
    catalogue, warnings = gathered(paths)
    return resaved.renamed(catalogue, as_answers(catalogue), images), warnings


def gathered(paths: Sequence[Path]) -> tuple[Catalogue, list[str]]:
    """One catalogue in memory that has taken in these files and catalogues, and warnings."""
    first = read_catalogue(paths[0]) if paths and is_catalogue(paths[0]) else None
    catalogue = first or new_catalogue()
    files = take_copies(catalogue, paths[1:] if first else paths)
    named = images_named([answer for file in files for answer, _ in file.answers])
    # A file may name one image with its content and without, so those with one are added first.
    for _, images in itertools.groupby(sorted(named, key=_lacks_content), key=_lacks_content):
        enrolment.add_unknown(catalogue, list(images))
    return catalogue, take_files(catalogue, files) + conflict_warnings(conflicts(catalogue))


def _lacks_content(image: enrolment.Image) -> bool:
    return not image.content
