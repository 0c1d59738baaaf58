"""Rows of delimited text, as people save it: any usual separator, titles, and blank rows.

Lists, answers, catalogues' sheets, Camtrap DP and MOT files all find their start here.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from reid.support.errors import UserError
from reid.support.sheets import plain_name, read_text, unguard

DELIMITERS = ",;\t|"  # Of two that fit alike, the earlier is taken.
FILE_NAME = re.compile(r"\w\.(jpe?g|png|bmp|webp|tiff?|hei[cf]|avif|mp4|avi)\b", re.IGNORECASE)
# How far into a file its first row is looked for. Both were chosen by hand.
_EARLY_ROWS = 100
_EARLY_CHARACTERS = 65_536


class Row(NamedTuple):
    line: int  # Where it begins, counted from 1.
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


@dataclass(frozen=True)
class Sheet:
    """A file whose separator and first row are known."""

    path: Path
    text: str
    delimiter: str
    first: Row  # The header, or the first row of data.
    titles: list[Row]  # The rows above that one.

    @property
    def header(self) -> list[str]:
        return self.first.cells

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """The place and the cells of the first row and of each one after it."""
        for line, cells in split_rows(self.path, self.text, self.delimiter):
            if line >= self.first.line:
                yield f"{self.path}, line {line}", cells

    def body(self, has_header: bool = True) -> Iterator[tuple[str, list[str]]]:
        """The place and the cells of each row of data, with one cell for each column."""
        width = len(self.first.cells)
        for place, cells in self.rows():
            if has_header and cells == self.header:  # Joined files repeat it.
                continue
            if any(cells[width:]):
                raise UserError(
                    f"{place} has more cells than the header. "
                    f"Quote the cells that hold {self.delimiter!r}."
                )
            yield place, cells[:width] + [""] * (width - len(cells))


def find_sheet(
    path: Path, text: str, is_first: Callable[[Row], bool], delimiters: str = DELIMITERS
) -> Sheet | None:
    """Find the earliest row that `is_first` accepts, and the separator that makes it widest."""
    found = []
    for delimiter in delimiters:
        rows = split_rows(path, text[:_EARLY_CHARACTERS], delimiter, check_quotes=False)
        early = list(itertools.islice(rows, _EARLY_ROWS))
        for at, row in enumerate(early):
            if is_first(row):
                found.append(Sheet(path, text, delimiter, row, titles=early[:at]))
                break
    return max(found, key=lambda sheet: len(sheet.first.cells), default=None)


def find_header(path: Path, text: str, column: str) -> Sheet | None:
    """The sheet whose header has this column."""
    wanted = plain_name(column)

    def has_column(row: Row) -> bool:
        return wanted in map(plain_name, row.cells)

    # A title of one cell, such as "Answer", may look like the header under it.
    with_others = find_sheet(path, text, lambda row: has_column(row) and len(row.filled) > 1)
    return with_others or find_sheet(path, text, has_column)


def no_column(path: Path, text: str, column: str, cure: str) -> UserError:
    """The error for a header that was not found."""
    try:
        list(split_rows(path, text, ","))
    except UserError as open_quote:  # It may be what hides the header.
        return open_quote
    return UserError(
        f"{path} has no column named {column!r} in its first {_EARLY_ROWS} rows. {cure}"
    )


def open_sheet(path: Path, column: str, cure: str) -> Sheet:
    """Read a file that must have a header with this column."""
    text = read_text(path)
    sheet = find_header(path, text, column)
    if sheet is None:
        raise no_column(path, text, column, cure)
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
