"""Rows of delimited text, as people save it: any usual separator, titles, and blank rows.

Lists, answers, catalogues' sheets, Camtrap DP and MOT files all find their start here. A sheet of
a workbook takes the same way, with its rows split already.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from reid.support.errors import UserError
from reid.support.rows import EARLY_ROWS, Row, Worksheet, require_none_lost
from reid.support.sheets import plain_name, read_text, unguard

DELIMITERS = ",;\t|"  # Of two that fit alike, the earlier is taken.
FILE_NAME = re.compile(r"\w\.(jpe?g|png|bmp|webp|tiff?|hei[cf]|avif|mp4|avi)\b", re.IGNORECASE)
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_EARLY_CHARACTERS = 65_536  # How far into a text its first row is looked for. Chosen by hand.

Content = str | Worksheet


@dataclass(frozen=True)
class Sheet:
    """A file whose separator and first row are known."""

    path: Path
    text: str
    delimiter: str
    first: Row  # The header, or the first row of data.
    titles: list[Row]  # The rows above that one.
    worksheet: Worksheet | None = None  # A workbook has this in place of a text.

    @property
    def content(self) -> Content:
        return self.worksheet or self.text

    @property
    def header(self) -> list[str]:
        return self.first.cells

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """The place and the cells of the first row and of each one after it."""
        if self.worksheet:
            where = f"{self.path}, sheet {self.worksheet.name!r}, row"
            rows = iter(self.worksheet.rows)
        else:
            where = f"{self.path}, line"
            rows = split_rows(self.path, self.text, self.delimiter)
        for line, cells in rows:
            if line >= self.first.line:
                yield f"{where} {line}", self.first.cells if line == self.first.line else cells

    def body(self, has_header: bool = True) -> Iterator[tuple[str, list[str]]]:
        """The place and the cells of each row of data, with one cell for each column."""
        for place, cells in self.unchecked_body(has_header):
            require_none_lost(place, cells)
            yield place, cells

    def unchecked_body(self, has_header: bool) -> Iterator[tuple[str, list[str]]]:
        """As `body`, for a reader that uses only some cells, and checks that none is lost."""
        width = len(self.first.cells)
        for place, cells in self.rows():
            if any(cells[width:]):
                raise UserError(
                    f"{place} has more cells than the header. "
                    f"Quote the cells that hold {self.delimiter!r}."
                )
            cells = _padded(cells, width)
            if not (has_header and cells == self.header):  # Joined files repeat it.
                yield place, cells


def _padded(cells: list[str], width: int) -> list[str]:
    return cells[:width] + [""] * (width - len(cells))


def read_content(
    path: Path, worksheet: str | None, fit: Callable[[Worksheet], int], cure: str
) -> Content:
    """A file's text, or by its ending a workbook's sheet, which `read_worksheet` chooses."""
    if path.suffix.lower() not in WORKBOOK_SUFFIXES:
        return read_text(path)
    from reid.support.workbook import read_worksheet  # openpyxl is slow to import.

    return read_worksheet(path, worksheet, fit, cure)


def find_sheet(
    path: Path, content: Content, is_first: Callable[[Row], bool], delimiters: str = DELIMITERS
) -> Sheet | None:
    """Find the earliest row that `is_first` accepts, and the separator that makes it widest."""
    text, worksheet = (content, None) if isinstance(content, str) else ("", content)
    found = []
    for delimiter, early in _early_rows(path, content, delimiters).items():
        for at, row in enumerate(early):
            if is_first(row):
                found.append(Sheet(path, text, delimiter, row, early[:at], worksheet))
                break
    return max(found, key=lambda sheet: len(sheet.first.cells), default=None)


def _early_rows(path: Path, content: Content, delimiters: str) -> dict[str, list[Row]]:
    """The first rows, as each separator splits them. A worksheet's are as if saved with commas."""
    if isinstance(content, Worksheet):
        width = max((len(row.cells) for row in content.rows), default=0)
        return {",": [Row(n, _padded(cells, width)) for n, cells in content.rows[:EARLY_ROWS]]}
    early = {}
    for delimiter in delimiters:
        rows = split_rows(path, content[:_EARLY_CHARACTERS], delimiter, check_quotes=False)
        early[delimiter] = list(itertools.islice(rows, EARLY_ROWS))
    return early


def find_header(path: Path, content: Content, column: str) -> Sheet | None:
    """The sheet whose header has this column."""
    wanted = plain_name(column)

    def has_column(row: Row) -> bool:
        return wanted in map(plain_name, row.cells)

    # A title of one cell, such as "Answer", may look like the header under it.
    with_others = find_sheet(path, content, lambda row: has_column(row) and len(row.filled) > 1)
    sheet = with_others or find_sheet(path, content, has_column)
    if sheet and isinstance(content, Worksheet):
        # A header of several rows has this column's name merged over them all. The lowest counts.
        for row in itertools.takewhile(has_column, content.rows[len(sheet.titles) + 1 :]):
            pairs = itertools.zip_longest(row.cells, sheet.header)
            names = [lower or upper for lower, upper in pairs]
            sheet = replace(sheet, first=Row(row.line, names))
    return sheet


def no_column(path: Path, content: Content, column: str, cure: str) -> UserError:
    """The error for a header that was not found."""
    where = str(path)
    if isinstance(content, Worksheet):
        where += f", sheet {content.name!r},"
    else:
        try:
            list(split_rows(path, content, ","))
        except UserError as open_quote:  # It may be what hides the header.
            return open_quote
    return UserError(
        f"{where} has no column named {column!r} in its first {EARLY_ROWS} rows. {cure}"
    )


def open_sheet(path: Path, column: str, cure: str, worksheet: str | None = None) -> Sheet:
    """Read a text or a workbook that must have a header with this column."""

    def has_header(sheet: Worksheet) -> bool:
        return find_header(path, sheet, column) is not None

    content = read_content(path, worksheet, has_header, "Hide or delete all but one of them.")
    sheet = find_header(path, content, column)
    if sheet is None:
        raise no_column(path, content, column, cure)
    return sheet


def split_rows(path: Path, text: str, delimiter: str, check_quotes: bool = True) -> Iterator[Row]:
    """Each row that is not blank, with trimmed cells.

    Without `check_quotes`, a quotation mark that is not closed may swallow the rows after it.
    """
    # With a blank line at the end, a quote left open in the last row spans several lines too.
    lines = [*io.StringIO(text + "\n"), "\n"]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    lines_read = 0
    try:
        for row in reader:
            if check_quotes and reader.line_num > lines_read + 1:
                _check_closed(lines[lines_read : reader.line_num], delimiter, len(row))
            cells = [unguard(cell.strip()) for cell in row]
            if any(cells) and not cells[0].startswith("```"):  # Pasted text may keep its fence.
                yield Row(lines_read + 1, cells)
            lines_read = reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{path}, line {lines_read + 1} has a quotation mark that is not closed, or a vast "
            f"cell ({error}). Close the mark or remove it."
        ) from error


def _check_closed(lines: list[str], delimiter: str, cells: int) -> None:
    """A row of several lines is a note with line breaks, or else a quote that was left open."""
    list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    if any(line.count(delimiter) >= cells - 1 and FILE_NAME.search(line) for line in lines[1:]):
        raise csv.Error("the lines after it look like rows of their own")
