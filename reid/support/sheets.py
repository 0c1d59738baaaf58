"""Text files and the cells of spreadsheets: decoding, names, numbers, and writing CSV.

`reid.support.delimited` splits such text into rows.
"""

import csv
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from pathlib import Path

from reid.support.console import log
from reid.support.errors import UserError, require
from reid.support.files import atomic

MAX_BYTES = 1 << 30
MAX_ROWS = 5_000_000
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # ZIP, as .ods and .numbers are; and .xls
_FORMULA = re.compile(r"'*[=+\-@\t\r\n]")
_NUMBER = re.compile(r"\d+([.,]\d+)?(e[+-]?\d+)?", re.IGNORECASE)
_LARGEST_NUMBER = 1e9  # No pixel, frame or track has a higher number. Chosen by hand.
_THOUSANDS_COMMA = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_THOUSANDS_POINT = re.compile(r"(?!1\.000)-?[1-9]\.\d{3}")  # 1.000 is more likely a score.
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
        not data.startswith(_WORKBOOK_STARTS),
        f"{path} is a workbook or an archive, not text. Save it as “CSV UTF-8”. A list may also be "
        "saved as .xlsx, with that ending, but not as .xls, .ods or .numbers.",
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
    import chardet  # Here, so that tools/gpu_check.py runs on a machine that lacks it.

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


def composed(text: str) -> str:
    """One form of accented letters, which macOS and Windows spell differently."""
    return unicodedata.normalize("NFC", text)


def plain_name(name: str) -> str:
    """A column's name without case, and with one spelling of the gaps between words."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


class Numbers:
    """Reads the numbers of one file, which may have decimal points or decimal commas."""

    def __init__(self, delimiter: str = ",") -> None:
        self._delimiter = delimiter
        # For each mark, the first cell in which it can only be a decimal mark, and the first in
        # which it could also separate thousands.
        self._decimal: dict[str, str] = {}
        self._doubtful: dict[str, str] = {}

    def read(self, cell: str, place: str) -> float:
        try:
            value = float(cell.replace(",", ".").replace("−", "-"))
        except ValueError:
            value = math.nan
        if not abs(value) < _LARGEST_NUMBER:
            raise UserError(f"{place}: {cell!r} is not a usable number. Correct that cell.")
        if "." in cell or "," in cell:
            mark = "." if "." in cell else ","
            firsts = self._doubtful if self._may_be_thousands(cell) else self._decimal
            if mark not in firsts:
                firsts[mark] = f"{place}: in {cell!r}"
        return value

    def _may_be_thousands(self, cell: str) -> bool:
        if _THOUSANDS_COMMA.fullmatch(cell):
            return True
        # Spreadsheets save with semicolons in the languages that write 1.234 for 1234.
        return self._delimiter == ";" and bool(_THOUSANDS_POINT.fullmatch(cell))

    def check(self) -> None:
        """After the last number: refuse a file in which a mark might separate thousands."""
        if "," in self._decimal:
            suspect = self._decimal.get(".") or self._doubtful.get(".")
        elif "." in self._decimal:
            suspect = self._doubtful.get(",")
        else:
            suspect = self._doubtful.get(",") or self._doubtful.get(".")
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
        # A person changes a number or the month. A spreadsheet changes the form, as from 0-0 to
        # 0-a (0 is any number, and a any word), or only the zeros in front and the case.
        forms = {re.sub(r"[^\W\d]+", "a", re.sub(r"\d+", "0", text)) for text in (found, written)}
        numbers = {tuple(map(int, re.findall(r"\d+", text))) for text in (found, written)}
        words = {re.sub(r"[\W\d]", "", text).lower()[:3] for text in (found, written)}
        return len(forms) > 1 or len(numbers) == len(words) == 1
    return found in ("TRUE", "FALSE") and found == written.upper()


def guard(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def unguard(text: str) -> str:
    """Undo `guard`."""
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def write_csv(path: Path, header: Sequence[str], body: Iterable[Sequence[object]]) -> None:
    """Write UTF-8 with the byte-order mark that Excel needs. Text stays text."""
    with (
        atomic(path) as scratch,
        scratch.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(guard, header))
        for row in body:
            writer.writerow([guard(cell) if isinstance(cell, str) else cell for cell in row])
