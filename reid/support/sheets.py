"""Text files and spreadsheets, as people save them and as spreadsheets must see them."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import charset_normalizer

from reid.support.errors import UserError, require
from reid.support.files import atomic

MAX_BYTES = 1 << 30
MAX_ROWS = 5_000_000
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
DELIMITERS = ",;\t|"
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")


def read_text(path: Path) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252, with any kind of line end."""
    try:
        require(
            path.stat().st_size <= MAX_BYTES,
            f"{path} is larger than the limit of 1 GiB for a list. Split it, "
            "or name the right file.",
        )
        data = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    require(
        not data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")),
        f"{path} is a workbook or an archive, not text. Save it as “CSV UTF-8”.",
    )
    found = charset_normalizer.from_bytes(data, cp_isolation=ENCODINGS, threshold=1.0).best()
    text = str(found).replace("\ufeff", "").rstrip("\x1a")
    require(
        found is not None and "\0" not in text,
        f"{path} is not text in an encoding that reid knows. Save it as UTF-8.",
    )
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    require(
        text.count("\n") <= MAX_ROWS,
        f"{path} has more than the limit of {MAX_ROWS:,} rows. Use a part of it.",
    )
    return text


def rows(path: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and the trimmed cells of each row that is not blank."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            cells = [unguard(cell.strip()) for cell in row]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise UserError(
            f"{path}, line {reader.line_num}: {error}. "
            "Look for a quotation mark that is not closed."
        ) from error


class Numbers:
    """Reads the numbers of one file, which may have decimal points or decimal commas."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}  # How a number is written → the first cell that is so.

    def read(self, cell: str, place: str) -> float:
        try:
            value = float(cell.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = float("nan")
        require(abs(value) < 1e9, f"{place}: {cell!r} is not a usable number. Correct that cell.")
        if "." in cell or "," in cell:
            doubtful = re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell)
            form = "point" if "." in cell else "doubtful" if doubtful else "comma"
            self._first.setdefault(form, f"{place}: in {cell!r}")
        return value

    def check(self) -> None:
        """After the last number: refuse a file in which a mark might separate thousands."""
        suspect = self._first.get("point" if "comma" in self._first else "doubtful")
        require(
            suspect is None,
            f"{suspect} the mark may be for decimals or thousands. "
            "Write all numbers with one decimal mark, and no thousands separator.",
        )


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, header: Sequence[str], body: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 with the byte-order mark that Excel needs. Text stays text."""
    with (
        atomic(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(header)
        writer.writerows([guard(c) if isinstance(c, str) else c for c in row] for row in body)
