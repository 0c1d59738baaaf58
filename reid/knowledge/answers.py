"""answers.csv: what people said of pairs of images."""

from pathlib import Path
from typing import NamedTuple

from reid.data.spreadsheet import label, locate
from reid.support import sheets
from reid.support.errors import require

COLUMNS = ["a", "b", "answer", "name", "a_content", "b_content"]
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


def read_answers(path: Path) -> tuple[list[Answer], list[str]]:
    """The answers in order, and a warning for the rows that are none."""
    text = sheets.read_text(path)
    cure = "It needs the columns a, b and answer, as review.html saves them."
    delimiter, line, header = sheets.find_header(path, text, "answer", cure)
    names = [sheets.plain_name(name).replace(" ", "_") for name in header]
    require(
        all(names.count(name) == 1 for name in COLUMNS[:3]), f"{path}: {cure} Each stands once."
    )
    answers, bad = [], []
    for place, cells in sheets.body(path, text, delimiter, line, header):
        row = dict(zip(names, cells, strict=True))
        a, b, word, name, *contents = (row.get(key, "") for key in COLUMNS)
        if not (word or name):  # A question that nobody has answered yet.
            continue
        if not word:
            b, word, contents = a, "same", contents[:1] * 2
        if a and b and word.casefold() in _WORDS:
            a, b = (str(locate(path.absolute().parent, cell)) for cell in (a, b))
            answers.append(Answer(a, b, _WORDS[word.casefold()], label(name), *contents))
        else:
            bad.append(place)
    problem = f"{len(bad):,} row(s) are not used, the first at {''.join(bad[:1])}."
    cure = "Each needs two images, and the answer same, different or unsure."
    return answers, [f"{problem} {cure}"] * bool(bad)
