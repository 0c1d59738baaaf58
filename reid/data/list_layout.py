"""Where a list's rows are: in which sheet of a workbook, and under which header, if any."""

from pathlib import Path
from typing import NamedTuple

from reid.support.delimited import (
    FILE_NAME,
    Content,
    Sheet,
    find_header,
    find_sheet,
    no_column,
    read_content,
)
from reid.support.rows import Row, Worksheet

_TIMELAPSE = {"path": "File", "folder": "RelativePath"}  # That program's names for the columns.


class Layout(NamedTuple):
    sheet: Sheet
    has_header: bool
    mapped: dict[str, str]  # Our names for columns → the file's, as given or recognised.

    @property
    def names(self) -> list[str]:
        """Without a header, columns are named by their numbers."""
        if self.has_header:
            return self.sheet.header
        return [str(at + 1) for at in range(len(self.sheet.first.cells))]

    def notes(self) -> list[str]:
        """What was passed over, for the user to check."""
        notes = []
        worksheet = self.sheet.worksheet
        if worksheet and worksheet.others:
            others = ", ".join(map(repr, worksheet.others))
            notes.append(
                f"Read the sheet {worksheet.name!r}, and not {others}. "
                "dataset.worksheet chooses another."
            )
        if self.sheet.titles and not self.has_header:
            title = self.sheet.titles[0]
            notes.append(f"Passed over the title {title.filled[0]!r}, and found no header.")
        return notes


def find_layout(path: Path, mapped: dict[str, str], worksheet: str | None) -> Layout:
    """A list starts with a file's name, or has a header: with our `path`, or Timelapse's."""
    column = mapped.get("path", "path")
    cure = "Name one with dataset.worksheet, or put all rows into one sheet."
    content = read_content(path, worksheet, lambda sheet: _fit(path, sheet, column), cure)
    bare = _without_header(path, content, mapped)
    if bare and not bare.sheet.titles and not _is_title_above_header(bare.sheet):
        return bare
    if sheet := find_header(path, content, column):
        return Layout(sheet, has_header=True, mapped=mapped)
    if bare and bare.sheet.titles and _has_only_titles_above(bare.sheet):
        return bare
    if "path" in mapped:
        raise no_column(path, content, column, "Correct dataset.columns.path.")
    if sheet := find_header(path, content, _TIMELAPSE["folder"]):
        return Layout(sheet, has_header=True, mapped=_TIMELAPSE | mapped)
    cure = "Name the column of file paths with dataset.columns.path=NAME."
    raise no_column(path, content, column, cure)


def _fit(path: Path, sheet: Worksheet, column: str) -> int:
    """How many signs of a list a sheet has. Notes on a list may have one, but seldom both."""
    has_header = any(find_header(path, sheet, name) for name in (column, _TIMELAPSE["folder"]))
    return has_header + any(map(_names_a_file, sheet.rows))


def _names_a_file(row: Row) -> bool:
    return any(map(FILE_NAME.search, row.cells))


def _without_header(path: Path, content: Content, mapped: dict[str, str]) -> Layout | None:
    """The list as it reads from the first row that names a file, unless a header is asked for."""
    if "path" in mapped and not mapped["path"].isdecimal():
        return None
    sheet = find_sheet(path, content, _names_a_file)
    if sheet is None:
        return None
    files = [at for at, cell in enumerate(sheet.first.cells, 1) if FILE_NAME.search(cell)]
    return Layout(sheet, has_header=False, mapped={"path": str(files[0])} | mapped)


def _has_only_titles_above(sheet: Sheet) -> bool:
    """A row of one cell is no header of rows that have several."""
    return len(sheet.first.cells) > 1 and all(len(row.filled) == 1 for row in sheet.titles)


def _is_title_above_header(sheet: Sheet) -> bool:
    """Whether a first row that names a file, as in "Crops of may.mp4", has a header under it."""
    with_header = find_header(sheet.path, sheet.content, "path")
    return with_header is not None and not any(map(FILE_NAME.search, with_header.header))
