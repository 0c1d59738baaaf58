"""Excel's .xlsx workbooks: choosing a sheet, and reading it row by row."""

import contextlib
import itertools
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from defusedxml.ElementTree import iterparse
from openpyxl.styles.numbers import is_datetime
from openpyxl.worksheet.cell_range import CellRange

from reid.support.cell_text import EXCEL_DIGITS, text_of
from reid.support.errors import UserError, require
from reid.support.rows import EARLY_ROWS, LostCell, Row, Worksheet
from reid.support.sheets import MAX_BYTES, plain_name

_XML = "{http://schemas.openxmlformats.org/spreadsheetml/2006/main}"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+")
_MIDNIGHT = "T00:00:00"


class _Markup(NamedTuple):
    """What openpyxl leaves out when it streams a sheet's values."""

    merged: list[CellRange]
    uncalculated: set[str]  # The cells, such as B2, of formulas without a stored value.


def read_worksheet(
    path: Path, name: str | None, fit: Callable[[Worksheet], int], cure: str
) -> Worksheet:
    """The sheet of this `name`, or else the visible one whose early rows `fit` best.

    A `fit` of 0 is none at all. `cure` is for a workbook in which several fit alike.
    """
    with _opened(path) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs state too few rows, and others a million.
        sheet = _best(path, book, fit, cure) if name is None else _named(path, book, name)
        rows = list(_rows(sheet, _markup_of(path, sheet)))
        _drop_empty_clocks(rows)
        others = tuple(other.title for other in book.worksheets if other is not sheet)
    return Worksheet(sheet.title, rows, others)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            require(
                sum(part.file_size for part in archive.infolist()) <= MAX_BYTES,
                f"{path} unpacks to more than the limit of 1 GiB. Save its list as “CSV UTF-8”.",
            )
        # openpyxl warns of the styles and extensions that it would not save again.
        with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
            yield openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
    except UserError:
        raise
    except Exception as error:  # Damaged files raise nearly anything inside openpyxl.
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
        raise UserError(
            f"{path} does not open as a workbook ({error}). It may have a password, be damaged, "
            "or be of another kind. Save it again as .xlsx, without a password."
        ) from error


def _named(path: Path, book: Any, name: str) -> Any:
    titles = [sheet.title for sheet in book.worksheets]
    found = [name] if name in titles else [t for t in titles if plain_name(t) == plain_name(name)]
    require(
        len(found) == 1,
        f"{path} has no sheet {name!r}; it has {', '.join(map(repr, titles))}. "
        "Correct dataset.worksheet.",
    )
    return book[found[0]]


def _best(path: Path, book: Any, fit: Callable[[Worksheet], int], cure: str) -> Any:
    fits = {}
    for sheet in book.worksheets:
        early = list(itertools.islice(_rows(sheet, _Markup([], set())), EARLY_ROWS))
        if early and sheet.sheet_state == "visible":
            fits[sheet.title] = fit(Worksheet(sheet.title, early))
    require(fits, f"{path} has no visible sheet with anything in it. Name the right file.")
    highest = max(fits.values())
    best = [title for title in fits if fits[title] == highest]
    require(
        len(best) == 1 or not highest,  # If none fits, the caller says what the first one lacks.
        f"{path} has several sheets that could be meant: {', '.join(map(repr, best))}. {cure}",
    )
    return book[best[0]]


def _markup_of(path: Path, sheet: Any) -> _Markup:
    """openpyxl gives these only with the whole workbook in memory, so the XML is read for them."""
    merged, without_value, zeros = [], set(), set()
    has_results = False
    with sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag == f"{_XML}mergeCell":
                merged.append(CellRange(element.get("ref")))
            elif element.tag == f"{_XML}row":
                element.clear()
            elif element.tag == f"{_XML}c" and element.find(f"{_XML}f") is not None:
                value = element.findtext(f"{_XML}v")
                is_empty_text = value == "" and element.get("t") == "str"
                if value == "0":
                    zeros.add(element.get("r", ""))
                elif value or is_empty_text:
                    has_results = True
                else:
                    without_value.add(element.get("r", ""))
    # XlsxWriter, which pandas uses, stores 0 for every formula and leaves the rest to Excel.
    if zeros and not has_results and _asks_to_be_calculated(path):
        without_value |= zeros
    return _Markup(merged, without_value)


def _asks_to_be_calculated(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml")


def _rows(sheet: Any, markup: _Markup) -> Iterator[Row]:
    """The rows that are not blank. A merged cell counts for each of its rows, in its first column.

    So a name beside several photos names them all, and a title across the table stays one cell.
    """
    starting = defaultdict(list)
    for area in markup.merged:
        starting[area.min_row].append(area)
    merged: dict[int, tuple[int, str]] = {}  # By position in a row: its last line, and its text.
    for line, stored in enumerate(sheet.iter_rows(), 1):
        cells = [_text(cell, markup.uncalculated) for cell in stored]
        while cells and not cells[-1]:
            cells.pop()
        for area in starting.pop(line, []):
            if area.min_col <= len(cells):
                merged[area.min_col - 1] = area.max_row, cells[area.min_col - 1]
        if not cells:
            continue
        for at, (last_line, text) in merged.items():
            if line <= last_line:
                cells += [""] * (at + 1 - len(cells))
                cells[at] = text
        yield Row(line, cells)


def _drop_empty_clocks(rows: list[Row]) -> None:
    """A column in which every moment is a midnight holds days. pandas formats its days so."""
    moments = defaultdict(list)  # By position in a row, the rows that have one there.
    for _, cells in rows:
        for at, cell in enumerate(cells):
            if _MOMENT.fullmatch(cell):
                moments[at].append(cells)
    for at, found in moments.items():
        if all(cells[at].endswith(_MIDNIGHT) for cells in found):
            for cells in found:
                cells[at] = cells[at].removesuffix(_MIDNIGHT)


def _text(cell: Any, uncalculated: set[str]) -> str:
    value = cell.value
    # The blanks between stored cells have no coordinate.
    if uncalculated and getattr(cell, "coordinate", None) in uncalculated:
        return LostCell(
            "0",
            f"{cell.coordinate} is a formula whose result is not stored. Open the workbook in "
            "Excel or LibreOffice, calculate it and save it again.",
        )
    if isinstance(value, int | float) and abs(value) >= 10**EXCEL_DIGITS:
        return LostCell(
            f"{value:.0f}",
            f"{cell.coordinate} holds {value:.0f} as a number, which Excel has rounded to "
            f"{EXCEL_DIGITS} digits, so different tags may have become the same. Format that "
            "column as text, and enter the tags again.",
        )
    is_midnight = isinstance(value, datetime) and value.time() == time()
    if is_midnight and is_datetime(cell.number_format.lower()) == "date":
        value = value.date()
    return text_of(value, cell.number_format or "")
