"""answers.csv: what people said of pairs of images, or what a catalogue's page showed them."""

import unicodedata
from pathlib import Path
from typing import NamedTuple

from reid.data.spreadsheet import label, locate
from reid.support import sheets
from reid.support.delimited import open_sheet
from reid.support.errors import one_of, require
from reid.support.formats import CATALOGUE

COLUMNS = ["a", "b", "answer", "name", "a_content", "b_content"]
PAGE_COLUMNS = [*COLUMNS, "individual", "placed_by", "was", "page"]
_WORDS = {
    **dict.fromkeys(["same", "s", "yes", "y"], "same"),
    **dict.fromkeys(["different", "diff", "d", "no", "n"], "different"),
    **dict.fromkeys(["unsure", "u", "?"], "unsure"),
}


class Answer(NamedTuple):
    a: str  # Images, as a feature file spells them.
    b: str
    answer: str  # same, different or unsure
    name: str = ""  # Of the individual in `a`.
    a_content: str = ""  # These find an image again after its file is renamed.
    b_content: str = ""


def content_text(content: int) -> str:
    """With a letter in front, so that a spreadsheet does not take it for a number."""
    return f"h{int(content) % 2**64:016x}" if content else ""


class Shown(NamedTuple):
    """A row of the file that a catalogue's page saves: a photo, or without a path a name."""

    path: str
    content: str
    individual: int
    name: str = ""
    placed_by: str = "model"
    was: int = -1
    changed: bool = True


class Saved(NamedTuple):
    """All that a catalogue's page showed."""

    lineage: str  # Of the catalogue that it was made from ...
    unused: int  # ... and that one's first free number.
    page: str  # Tells this page's new individuals from those of another device.
    count: int  # type: ignore[assignment]  # A later save of one page outranks an earlier one.
    rows: list[Shown]


def read_answers(path: Path) -> tuple[list[Answer], list[str]]:
    """The answers on pairs in order, and a warning for the rows that are none."""
    return read_file(path)[:2]


def read_file(path: Path) -> tuple[list[Answer], list[str], Saved | None]:
    cure = "It needs the columns a, b and answer, as review.html saves them."
    sheet = open_sheet(path, "answer", cure)
    names = [sheets.plain_name(name).replace(" ", "_") for name in sheet.header]
    require(
        all(names.count(name) == 1 for name in COLUMNS[:3]), f"{path}: {cure} Each stands once."
    )
    answers, bad, shown, saved, home = [], [], list[Shown](), None, path.absolute().parent
    for place, cells in sheet.body():
        row = dict(zip(names, cells, strict=True))
        row["answer"] = sheets.plain_name(row["answer"]).rstrip(".") or row["answer"]
        a, b, word, name, *contents = (row.get(key, "") for key in COLUMNS)
        a, b, name = (
            *(c and str(locate(home, c)) for c in (a, b)),
            unicodedata.normalize("NFC", name),
        )
        if word in ("shown", "edited"):
            number, was = (whole_number(row.get(key, ""), place) for key in ("individual", "was"))
            by = row.get("placed_by") or "model"
            one_of(f"{place}: placed_by", by, "model", "answer", "edit")
            shown.append(Shown(a, contents[0], number, name, by, was, word == "edited"))
        elif word == "end":
            version, lineage, page, count = (row.get("page", "") + "///").split("/")[:4]
            CATALOGUE.check(path, version.removeprefix("v"))
            numbers = (whole_number(cell, place) for cell in (row.get("individual", ""), count))
            saved = Saved(lineage, next(numbers), page, next(numbers), shown)
        elif a and name and not word:
            answers.append(Answer(a, a, "same", label(name), *contents[:1] * 2))
        elif a and b and word.casefold() in _WORDS:
            answers.append(Answer(a, b, _WORDS[word.casefold()], label(name), *contents))
        elif word or name or not (a and b):  # Else it is a question that nobody has answered yet.
            bad.append(place)
    require(saved or not shown, f"{path} is cut short: its last row is missing. Save it again.")
    problem = f"{len(bad):,} row(s) are not used, the first at {''.join(bad[:1])}."
    cure = "Each needs two images, and the answer same, different or unsure."
    return answers, [f"{problem} {cure}"] * bool(bad), saved


def whole_number(cell: str, place: str) -> int:
    """An individual's number; −1 or an empty cell is none."""
    number = sheets.Numbers().read(cell or "-1", place)
    require(
        number.is_integer() and number >= -1,
        f"{place}: {cell!r} is no whole number. Correct it, or empty the cell.",
    )
    return int(number)
