"""Reading answers.csv: answers on pairs, names of photos, and what a catalogue's page saved."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from reid.catalogue.events import id_from
from reid.catalogue.names import fault_of_name
from reid.constraints.answers import Answer
from reid.data.list_cells import label, locate
from reid.support import sheets
from reid.support.delimited import open_sheet
from reid.support.errors import require

COLUMNS = ["a", "b", "answer", "name", "a_content", "b_content", "event"]
_WORDS = {
    **dict.fromkeys(["same", "s", "yes", "y"], "same"),
    **dict.fromkeys(["different", "diff", "d", "no", "n"], "different"),
    **dict.fromkeys(["unsure", "u", "?"], "unsure"),
}
# What a catalogue's page writes under `answer`. The first two are from version 1.
_PAGE_WORDS = ("shown", "edited", "page", "end")

Row = tuple[str, dict[str, str]]  # Its place in the file, and its cells by column.


@dataclass
class AnswerFile:
    path: Path
    # Each answer with its origin: an id that stays the same however often the file is read.
    answers: list[tuple[Answer, str]] = field(default_factory=list)
    page_rows: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))
    warnings: list[str] = field(default_factory=list)


def read_answer_file(path: Path) -> AnswerFile:
    cure = "It needs the columns a, b and answer, as review.html saves them."
    sheet = open_sheet(path, "answer", cure)
    columns = [sheets.plain_name(name).replace(" ", "_") for name in sheet.header]
    require(
        all(columns.count(name) == 1 for name in COLUMNS[:3]), f"{path}: {cure} Each stands once."
    )
    file, unusable, nameless = AnswerFile(path), [], []
    home, own_name = path.absolute().parent, str(path.resolve())
    for place, cells in sheet.body():
        row = _tidied(dict(zip(columns, cells, strict=True)), home)
        word = sheets.plain_name(row["answer"]).rstrip(".") or row["answer"]
        if word not in _PAGE_WORDS and (fault := fault_of_name(row["name"])):
            nameless.append(f"{place}: {fault}")
            row["name"] = ""
            if not word:
                continue
        is_open_question = row["a"] and row["b"] and not word and not row["name"]
        if word in _PAGE_WORDS:
            file.page_rows[word].append((place, row))
        elif answer := _answer_in(row, word):
            origin = row["event"] or id_from(own_name, sorted((answer.a, answer.b)))
            file.answers.append((answer, origin))
        elif not is_open_question:
            unusable.append(place)
    require(
        "end" in file.page_rows or not file.page_rows,
        f"{path} is cut short: its last row is missing. Save it again.",
    )
    if unusable:
        file.warnings.append(
            f"{len(unusable):,} row(s) are not used, the first at {unusable[0]}. "
            "Each needs two images, and the answer same, different or unsure."
        )
    if nameless:
        file.warnings.append(f"{len(nameless):,} name(s) are not used, the first at {nameless[0]}")
    return file


def _tidied(cells: dict[str, str], home: Path) -> dict[str, str]:
    """A row with all columns, and with its paths from `home`."""
    row = dict.fromkeys(COLUMNS, "") | cells
    for side in ("a", "b"):
        row[side] = row[side] and str(locate(home, row[side]))
    row["name"] = sheets.composed(row["name"])
    return row


def _answer_in(row: dict[str, str], word: str) -> Answer | None:
    a, b, name = row["a"], row["b"], label(row["name"])
    if a and name and not word:
        return Answer(a, a, "same", name, row["a_content"], row["a_content"])
    if a and b and word in _WORDS:
        return Answer(a, b, _WORDS[word], name, row["a_content"], row["b_content"])
    return None


def whole_number(cell: str, place: str) -> int:
    """A group's number; −1 or an empty cell is none."""
    number = sheets.Numbers().read(cell or "-1", place)
    require(
        number.is_integer() and number >= -1,
        f"{place}: {cell!r} is no whole number. Correct it, or empty the cell.",
    )
    return int(number)
