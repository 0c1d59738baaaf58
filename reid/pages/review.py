"""questions.csv and review.html."""

import itertools
import shutil
from collections.abc import Sequence
from pathlib import Path

from reid.knowledge.answers import COLUMNS, Answer, content_text, read_answers
from reid.knowledge.questions import Question
from reid.knowledge.record import entry_of
from reid.knowledge.subjects import Subjects
from reid.pages.html import write_page
from reid.pages.pictures import pictures_of, rings_of
from reid.retrieval.collection import Images
from reid.support.console import log
from reid.support.sheets import write_csv

SHEET = "questions.csv"
LARGE, MORE = 400, 4  # The height of the two pictures, and how many more of each group are shown.


def filled_in(out: Path) -> list[Answer]:
    """The answers that were typed into this folder's sheet. A copy keeps any notes beside them."""
    answers, warnings = read_answers(out / SHEET) if (out / SHEET).exists() else ([], [])
    if answers or warnings:
        copies = (out / f"questions-{number}.csv" for number in itertools.count(1))
        copy = shutil.copy(out / SHEET, next(path for path in copies if not path.exists()))
        log.info(f"The {len(answers):,} answers in {out / SHEET} stay there; {copy} is a copy.")
    for warning in warnings:
        log.warning(warning)
    return answers


def asked(questions: list[Question], subjects: Subjects, upright: bool | None) -> list[dict]:
    """Each question's row of the sheet, the images of its two sides, and their shared marks."""
    paths, contents = subjects.paths, subjects.contents
    rings = rings_of([(paths[q.a], paths[q.b]) for q in questions], upright)
    return [
        {
            "row": [paths[q.a], paths[q.b], "", "", *map(content_text, contents[[q.a, q.b]])],
            "sides": [[q.a, *_spread(q.near_a)], [q.b, *_spread(q.near_b)]],
            "rings": ring,
        }
        for q, ring in zip(questions, rings, strict=True)
    ]


def write_review(
    out: Path,
    questions: list[Question],
    images: Images,
    typed: Sequence[Answer] = (),
    earlier: Sequence[Answer] | None = None,
    upright: bool | None = None,
) -> None:
    """The sheet keeps what was `typed` into it, and the page saves the `earlier` answers again."""
    paths, shown = images.subjects.paths, asked(questions, images.subjects, upright)
    write_csv(out / SHEET, COLUMNS, [*typed, *(question["row"] for question in shown)])
    sides = [side for question in shown for side in question["sides"]]
    large = pictures_of((paths[side[0]] for side in sides), LARGE)
    found = pictures_of(paths[r] for side in sides for r in side if paths[r] not in large) | large
    rows = {row for side in sides for row in side}
    state = {
        "key": entry_of("review", [question["row"] for question in shown]),
        "columns": COLUMNS,
        "earlier": images.answers if earlier is None else earlier,
        "questions": shown,
        "photos": {row: {"path": paths[row]} for row in rows},
    }
    pictures = [{row: found[paths[row]]["data"] for row in rows}]
    lead = "Judge the two large pictures. The small ones are what the model groups with each."
    title = "Same individual?"
    write_page(
        out / "review.html", "review.html", title=title, lead=lead, state=state, pictures=pictures
    )


def _spread(rows: list[int]) -> list[int]:
    return rows[:: max(1, len(rows) // MORE)][:MORE]
