"""questions.csv and review.html."""

import hashlib
from pathlib import Path

from reid.knowledge.answers import COLUMNS, content_text
from reid.knowledge.questions import Question
from reid.pages.html import write_page
from reid.pages.pictures import pictures_of
from reid.retrieval.collection import Images
from reid.support.sheets import write_csv

LARGE, MORE = 288, 4  # The height of the two pictures, and how many more of each group are shown.


def write_review(out: Path, questions: list[Question], images: Images) -> None:
    paths, contents = images.subjects.paths, images.subjects.contents
    rows = [
        [paths[q.a], paths[q.b], "", "", content_text(contents[q.a]), content_text(contents[q.b])]
        for q in questions
    ]
    write_csv(out / "questions.csv", COLUMNS, rows)
    sides = [[[q.a, *_spread(q.near_a)], [q.b, *_spread(q.near_b)]] for q in questions]
    large = pictures_of((paths[side[0]] for both in sides for side in both), LARGE)
    small = pictures_of(paths[row] for both in sides for side in both for row in side[1:])
    write_page(
        out / "review.html",
        "review.html",
        title="Same individual?",
        lead="Judge the two large pictures. The small ones are what the model groups with each.",
        state={
            "key": hashlib.sha256(ascii(rows).encode()).hexdigest()[:16],
            "columns": COLUMNS,
            "earlier": images.answers,
            "rows": rows,
            "sides": [[[paths[row] for row in side] for side in both] for both in sides],
            "large": {name: picture["data"] for name, picture in large.items()},
            "small": {name: picture["data"] for name, picture in small.items()},
        },
    )


def _spread(rows: list[int]) -> list[int]:
    return rows[:: max(1, len(rows) // MORE)][:MORE]
