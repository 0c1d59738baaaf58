"""Text files and spreadsheets, as people save them and as spreadsheets must see them."""

import csv
import io
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import chardet

from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.files import atomic

MAX_BYTES = 1 << 30
MAX_ROWS = 5_000_000
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
DELIMITERS = ",;\t|"
_TITLE_ROWS = 20
FILE_NAME = re.compile(r"\w\.(jpe?g|png|bmp|webp|tiff?|hei[cf]|avif|mp4|avi)\b", re.IGNORECASE)
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")
_NUMBER = re.compile(r"\d+([.,]\d+)?(e[+-]?\d+)?", re.IGNORECASE)
_MONTH = (  # English, and German's short forms.
    r"(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    r"|oct(ober)?|nov(ember)?|dec(ember)?|mär|mrz|mai|okt|dez)\.?"
)
_DATE = re.compile(
    rf"\d+([-/.:]\d+){{1,2}}|\d+[-/. ]*{_MONTH}([-/ ]*\d+)?|{_MONTH}[-/ ]*\d+", re.IGNORECASE
)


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
    # Old Windows tools end a file with Ctrl-Z, and joined files have byte-order marks inside.
    text = _decode(path, data).replace("\ufeff", "").rstrip("\x1a")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    require(
        text.count("\n") <= MAX_ROWS,
        f"{path} has more than the limit of {MAX_ROWS:,} rows. Use a part of it.",
    )
    return text


def _decode(path: Path, data: bytes) -> str:
    refusal = f"{path} is not text in an encoding that reid knows. Save it as UTF-8."
    # The whole file is examined, since its only accent may be in the last row.
    encoding = chardet.detect(
        data.removesuffix(b"\x1a"),  # In a short file, Ctrl-Z would be taken for binary data.
        max_bytes=MAX_BYTES,
        include_encodings=ENCODINGS,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise UserError(refusal)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        raise UserError(refusal) from error
    require("\0" not in text, refusal)
    accented = re.search(r"\w*[^\0-\x7f]+\w*", text) if encoding == "cp1252" else None
    if accented:
        log.warning(
            f"{path} is not UTF-8, so its encoding was guessed to be Windows-1252. If "
            f"{accented[0][:40]!r} is not what was typed, save it as “CSV UTF-8”."
        )
    return text


def rows(
    path: Path, text: str, delimiter: str, careful: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The first line's number and the trimmed cells of each row that is not blank.

    Unless `careful`, a quotation mark that is not closed may swallow the rows after it.
    """
    lines = [*io.StringIO(text + "\n"), "\n"]  # So an open quote on the last line runs on too.
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for row in reader:
            if careful and reader.line_num > done + 1:
                _check_closed(lines[done : reader.line_num], delimiter, len(row))
            cells = [unguard(cell.strip()) for cell in row]
            if any(cells):
                yield done + 1, cells
            done = reader.line_num
    except csv.Error as error:
        raise UserError(
            f"{path}, line {done + 1} has a quotation mark that is not closed, or a vast cell "
            f"({error}). Close the mark or remove it."
        ) from error


def _check_closed(lines: list[str], delimiter: str, cells: int) -> None:
    """A row of several lines is a note with line breaks, or else a quote that was left open."""
    list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    if any(line.count(delimiter) >= cells - 1 and FILE_NAME.search(line) for line in lines[1:]):
        raise csv.Error("the lines after it look like rows of their own")


def composed(text: str) -> str:
    """One form of accented letters, which macOS and Windows spell differently."""
    return unicodedata.normalize("NFC", text)


def plain_name(name: str) -> str:
    """A column's name without case, and with one spelling of the gaps between words."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def find_header(path: Path, text: str, wanted: str, cure: str) -> tuple[str, int, list[str]]:
    """The delimiter, the line and the cells of the widest early row that has this column."""
    start = text[:65_536]
    found = [
        (delimiter, line, cells)
        for delimiter in DELIMITERS
        for line, cells in itertools.islice(rows(path, start, delimiter, False), _TITLE_ROWS)
        if plain_name(wanted) in map(plain_name, cells)
    ]
    if not found:
        list(rows(path, text, ","))  # An open quote may hide it.
    require(found, f"{path} has no column named {wanted!r} in its first {_TITLE_ROWS} rows. {cure}")
    return max(found, key=lambda candidate: len(candidate[2]))


def body(
    path: Path, text: str, delimiter: str, header_line: int, header: list[str]
) -> Iterator[tuple[str, list[str]]]:
    """The place and the cells, one for each column, of every row under the header."""
    for line, cells in rows(path, text, delimiter):
        if line > header_line and cells != header:
            place = f"{path}, line {line}"
            if any(cells[len(header) :]):
                raise UserError(
                    f"{place} has more cells than the header. "
                    f"Quote the cells that hold {delimiter!r}."
                )
            yield place, cells + [""] * (len(header) - len(cells))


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


def is_resaved(found: str, written: str) -> bool:
    """Whether a spreadsheet may save an untouched cell so: 007 as 7, or 3-12 as 12-Mar."""
    if found == written:
        return True
    if _NUMBER.fullmatch(found) and _NUMBER.fullmatch(written):
        a, b = (float(text.replace(",", ".")) for text in (found, written))
        if "E+" in found:  # A long tag is rounded, to as few as three digits.
            return math.isclose(a, b, rel_tol=0.01)
        return a == b and len(found) <= len(written)
    if _DATE.fullmatch(found) and _DATE.fullmatch(written):
        # A person changes a number or the month, and a spreadsheet only the form.
        forms = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", text)) for text in (found, written)}
        numbers = {tuple(map(int, re.findall(r"\d+", text))) for text in (found, written)}
        words = {re.sub(r"[\W\d]", "", text).lower()[:3] for text in (found, written)}
        return len(forms) > 1 or len(numbers) == len(words) == 1
    return found in ("TRUE", "FALSE") and found == written.upper()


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
