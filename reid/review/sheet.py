"""questions.csv: the review's questions as a sheet, into which people can type their answers."""

import itertools
import shutil
from pathlib import Path

from reid.catalogue.answer_files import COLUMNS, read_answer_file
from reid.catalogue.questions import Question
from reid.constraints.answers import Answer, content_text
from reid.constraints.subjects import Subjects
from reid.support.console import log
from reid.support.sheets import write_csv

QUESTIONS = "questions.csv"


def filled_in(out: Path) -> list[tuple[Answer, str]]:
    """The answers in this folder's sheet, with their origins. A copy keeps any notes in it."""
    path = out / QUESTIONS
    if not path.exists():
        return []
    file = read_answer_file(path)
    if file.answers or file.warnings:
        names = (out / f"questions-{number}.csv" for number in itertools.count(1))
        copy = shutil.copy(path, next(name for name in names if not name.exists()))
        log.info(f"The {len(file.answers):,} answers in {path} stay there; {copy} is a copy.")
    for warning in file.warnings:
        log.warning(warning)
    return file.answers


def write_questions(
    out: Path, questions: list[Question], subjects: Subjects, typed_in: list[tuple[Answer, str]]
) -> None:
    """The sheet keeps what was typed into it, above the new questions."""
    rows = [answer for answer, _ in typed_in]
    for question in questions:
        a, b = question.a, question.b
        contents = content_text(subjects.contents[a]), content_text(subjects.contents[b])
        rows.append(Answer(subjects.paths[a], subjects.paths[b], "", "", *contents))
    write_csv(out / QUESTIONS, COLUMNS[: len(Answer._fields)], rows)
