"""The pages that work without a server, each as one file."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from reid.catalogue.answer_files import COLUMNS
from reid.catalogue.boxes import boxes_among
from reid.catalogue.decisions import Kind
from reid.catalogue.events import id_from
from reid.catalogue.followers import origins
from reid.catalogue.opening import CATALOGUE
from reid.catalogue.page_file import copy_for_page
from reid.catalogue.questions import Question
from reid.catalogue.ranking import Ranker
from reid.catalogue.record import Catalogue, Photo
from reid.constraints.answers import Answer, content_text
from reid.constraints.boxes import MOST_SHARED
from reid.constraints.subjects import Subjects
from reid.pages.html import THUMBNAIL_HEIGHT
from reid.pages.pictures import pictures_of, rings_of
from reid.support.files import write_text
from reid.web import pieces, views
from reid.web.listing import FIRST_PHOTOS
from reid.web.name_rule import name_rule
from reid.web.rendering import render_offline
from reid.web.views import Json

CATALOGUE_PAGE, REVIEW_PAGE = "catalogue.html", "review.html"

# These numbers were all chosen by hand.
MAX_PICTURES = 30_000  # About 100 MB. Past that, the last photos of large groups stand by name.
PICTURES_AT_ONCE = 400  # The page shows each lot as soon as it has been read.
TALLEST_THUMBNAIL = 320
QUESTION_HEIGHT = 400
RINGED_DUPLICATES = 2  # For each group.

# What summary.json may say of tracks, for templates/tracks.html.
_OF_TRACKS = ("idf1", "idf1_within", "idf1_clips", "idf1_note", "switches", "overlapping_cameras")


def write_catalogue_page(
    out: Path, catalogue: Catalogue, summary: dict[str, Any], upright: bool | None
) -> None:
    """`upright` says how marks are matched, and is None where they are not used."""
    with catalogue.transaction():
        data, photos = catalogue_data(catalogue), catalogue.photos()
        numbers, in_pieces = catalogue.numbers(), pieces.tracking(catalogue)["pieces"]
    pictures = _pictures(photos, numbers, pieces.shown_first(in_pieces))
    data |= _duplicates(catalogue, {photo.id: photo for photo in photos}, upright)
    data["lead"] = _lead(summary)
    data["summary"] = {key: summary[key] for key in _OF_TRACKS if key in summary}
    data["originals"] = {
        photo.id: Path(photo.path).absolute().as_uri()
        for photo in photos
        if photo.id in pictures and os.path.isfile(photo.path)
    }
    write_text(out / CATALOGUE_PAGE, render_offline("catalogue", data, _in_lots(pictures)))


def catalogue_data(catalogue: Catalogue) -> Json:
    """What static/local_catalogue.js starts from."""
    photos, decisions = catalogue.photos(), catalogue.decisions
    copy = copy_for_page(catalogue)
    shown = views.with_days(catalogue, photos)
    return {
        "key": id_from("catalogue", copy),  # Under which the browser keeps this page's events.
        "columns": COLUMNS,
        "version": CATALOGUE.version,
        "copy": copy,
        "photos": [
            one | {"typical": round(photo.typical, 4)} | _seconds(photo)
            for one, photo in zip(shown, photos, strict=True)
        ],
        "decisions": {
            "places": list(decisions.items(Kind.PLACE).items()),
            "names": list(decisions.items(Kind.NAME).items()),
            "merged": list(decisions.items(Kind.MERGED).items()),
            "ties": decisions.pairs(Kind.TIE),
            "apart": decisions.pairs(Kind.APART),
        },
        "answeredApart": views.answered_apart(catalogue, decisions.pairs(Kind.APART)),
        "origins": origins(catalogue),
        "tracks": pieces.tracks(catalogue),
        "nameRule": name_rule(),
        "overlaps": catalogue.database.run("SELECT a, b FROM overlaps"),
        "boxes": _boxes(catalogue, photos),
        "history": {group.id: views.history(catalogue, group.id) for group in catalogue.groups()},
    }


def _seconds(photo: Photo) -> Json:
    has_seconds = photo.first_second is not None
    return {"seconds": [photo.first_second, photo.last_second]} if has_seconds else {}


def _boxes(catalogue: Catalogue, photos: Sequence[Photo]) -> Json:
    boxes = boxes_among(catalogue, photos)
    by_photo = {
        photos[row].id: {"picture": int(boxes.photos[row]), "edges": boxes.edges[row].tolist()}
        for row in boxes.rows.tolist()
    }
    return {"mostShared": MOST_SHARED, "byPhoto": by_photo}


def _pictures(
    photos: Sequence[Photo], numbers: dict[str | None, int], of_pieces: dict[int, int]
) -> dict[int, str]:
    """In the order in which they are needed: what each group shows at first, and then the rest.

    `of_pieces` has the photos that timelines show at first, each with its rank in its piece.
    """
    present = [photo for photo in photos if not photo.missing]
    present.sort(key=lambda photo: (not photo.waiting, -photo.typical))
    earlier: Counter[str | None] = Counter()
    need = {}
    for photo in present:
        depth = earlier[photo.group_id] // FIRST_PHOTOS
        rank = of_pieces.get(photo.id, pieces.PICTURES_OF_A_PIECE + depth)
        need[photo.id] = rank, photo.group_id is None, numbers[photo.group_id]
        earlier[photo.group_id] += 1
    chosen = sorted(present, key=lambda photo: need[photo.id])[:MAX_PICTURES]

    # Fewer pictures may be larger, within a third of the largest page's bytes.
    scale = math.sqrt(MAX_PICTURES / 3 / max(1, len(chosen)))
    height = min(int(THUMBNAIL_HEIGHT * max(1, scale)), TALLEST_THUMBNAIL)
    found = pictures_of((photo.path for photo in chosen), height)
    return {photo.id: data for photo in chosen if (data := found[photo.path]["data"])}


def _in_lots(pictures: dict[int, str]) -> list[dict[int, str]]:
    items = list(pictures.items())
    starts = range(0, len(items), PICTURES_AT_ONCE)
    return [dict(items[start : start + PICTURES_AT_ONCE]) for start in starts]


def _duplicates(catalogue: Catalogue, photos: dict[int, Photo], upright: bool | None) -> Json:
    ranked = Ranker(catalogue, upright).for_all_groups()
    pairs = [
        (photos[one.query], photos[one.photo])
        for candidates in ranked.values()
        for one in candidates[:RINGED_DUPLICATES]
        if one.query is not None and not (photos[one.query].missing or photos[one.photo].missing)
    ]
    rings = rings_of([(a.path, b.path) for a, b in pairs], upright)
    return {
        "duplicates": {
            group: [
                {"query": one.query, "photo": one.photo, "beside": one.beside}
                | {"similarity": round(one.similarity, 3), "apart": one.apart}
                for one in candidates
            ]
            for group, candidates in ranked.items()
        },
        "rings": {
            f"{a.id} {b.id}": found for (a, b), found in zip(pairs, rings, strict=True) if found[0]
        },
    }


def _lead(summary: dict[str, Any]) -> str:
    """How far the groups can be trusted."""
    if summary.get("estimate"):
        return summary["estimate_note"]
    return " ".join(summary.get("reliability_reasons", []))


def write_review_page(
    out: Path,
    questions: Sequence[Question],
    subjects: Subjects,
    earlier: Sequence[tuple[Answer, str]],
    upright: bool | None,
) -> None:
    """The page saves the `earlier` answers again, each with its origin, before its own."""
    paths = subjects.paths
    shown = [
        {
            "sides": views.sides(question),
            "files": [views.text(os.path.basename(paths[r])) for r in (question.a, question.b)],
            "row": _row_of(question, subjects),
        }
        for question in questions
    ]
    rings = rings_of([(paths[one.a], paths[one.b]) for one in questions], upright)
    large = pictures_of((paths[row] for one in questions for row in one.pair), QUESTION_HEIGHT)
    rows = [row for question in questions for side in views.sides(question) for row in side]
    found = pictures_of(paths[row] for row in rows if paths[row] not in large) | large
    pictures = {row: jpeg for row in rows if (jpeg := found[paths[row]]["data"])}
    data = {
        "key": id_from("review", [(one["sides"], one["row"]) for one in shown]),
        "columns": COLUMNS,
        "earlier": [[*map(views.text, answer), origin] for answer, origin in earlier],
        "questions": shown,
        "originals": {},
        "rings": {f"{one.a} {one.b}": ring for one, ring in zip(questions, rings, strict=True)},
    }
    write_text(out / REVIEW_PAGE, render_offline("review", data, _in_lots(pictures)))


def _row_of(question: Question, subjects: Subjects) -> dict[str, str]:
    """The cells of answers.csv that name a question's two images."""
    cells = {}
    for side, row in (("a", question.a), ("b", question.b)):
        cells[side] = views.text(subjects.paths[row])
        cells[f"{side}_content"] = content_text(subjects.contents[row])
    return cells
