"""The catalogue as the JSON that pages read. static/types.js describes each shape.

Every function here costs what it returns, whatever the size of the catalogue. Only
`with_days` may read all the times.
"""

import json
import os
from collections.abc import Sequence
from typing import Any

from reid.catalogue import boxes, log, merging, sheet, survey
from reid.catalogue.decisions import Kind
from reid.catalogue.events import Edit, Event, Verdict, id_from, photos_of, to_plain
from reid.catalogue.local_days import days_of
from reid.catalogue.questions import Question
from reid.catalogue.ranking import Candidate
from reid.catalogue.record import Catalogue, Group, Photo
from reid.catalogue.sides import fewest_individuals, sides_in
from reid.catalogue.tracks import Track, tracks_of
from reid.catalogue.wording import file_name
from reid.support.errors import UserError

Json = dict[str, Any]

# These numbers were all chosen by hand.
INDIVIDUAL_PHOTOS = 60  # What an individual's page shows at first.
COMPANIONS = 4  # The small pictures beside a large one.
RECENT_ANSWERS = 500  # The review can go back over so many.
MOST_COUNTED = 10_000  # Past this, the pages say "10,000+" and do not count on.
CONFLICT_PHOTOS = 12
HISTORY_PHOTOS = 4  # For each entry.

# The + keeps SQLite to the index of a group's photos, and off the one of all that wait.
WAITING = "decided = 0 AND +batch > 0"


def text(name: str) -> str:
    """A file's name need not be valid text, which a page cannot show."""
    return name.encode("utf-8", "backslashreplace").decode()


def photos(catalogue: Catalogue, some: Sequence[Photo]) -> list[Json]:
    tracks = tracks_of(catalogue, (photo.track for photo in some))
    return [_photo(photo, tracks) for photo in some]


def with_days(catalogue: Catalogue, some: Sequence[Photo]) -> list[Json]:
    """As `photos`, and each dated one has the day on which the capture history counts it."""
    days, shown = days_of(catalogue, some), photos(catalogue, some)
    return [one | {"day": str(days[one["id"]])} if one["id"] in days else one for one in shown]


def _photo(photo: Photo, tracks: dict[int, Track]) -> Json:
    shown: Json = {
        "id": photo.id,
        "file": text(os.path.basename(photo.path)),
        "group": photo.group_id,
        "decided": bool(photo.decided),
        "batch": photo.batch,
    }
    facts = {"time": photo.time, "camera": photo.camera, "identity": photo.identity}
    facts["side"] = photo.side
    shown |= {name: text(value) for name, value in facts.items() if value}
    if details := [[text(name), text(value)] for name, value in photo.details.items() if value]:
        shown["details"] = details
    if photo.track is not None:
        track = tracks[photo.track]
        shown |= {"track": photo.track, "trackTitle": text(track.title)}
        if photo.first_frame is not None and photo.last_frame is not None:
            shown["frames"] = [photo.first_frame - track.shift, photo.last_frame - track.shift]
    return shown


def group(catalogue: Catalogue, found: Group, shown: Sequence[Photo]) -> Json:
    """A group with those of its photos that the page is to show."""
    return {
        "id": found.id,
        "number": found.number,
        "name": found.name,
        "size": found.size,
        "confirmed": found.confirmed,
        "waiting": count_photos(catalogue, f"group_id = ? AND {WAITING}", found.id),
        "matching": found.size,
        "sides": sides_in(catalogue, found.id),
        "toldApart": _told_apart(catalogue, found),
        "photos": photos(catalogue, shown),
    }


def _told_apart(catalogue: Catalogue, found: Group) -> list[Json]:
    """The pairs of one of its photos and another group's that a merge has to reckon with.

    Those are the answers of "different", and what edits have told from its proposed tracks.
    """
    members = catalogue.database.column("SELECT id FROM photos WHERE group_id = ?", found.id)
    pairs = catalogue.decisions.pairs_from(Kind.APART, members)
    answered = set(answered_apart(catalogue, pairs))
    both = catalogue.photos_by_id(id for pair in pairs for id in pair)
    shown = {one["id"]: one for one in photos(catalogue, list(both.values()))}
    listed = []
    for own, other in pairs:
        is_answer = (own, other) in answered
        is_proposed_track = not both[own].decided and both[own].track is not None
        if both[other].group_id != found.id and (is_answer or is_proposed_track):
            listed.append({"photo": shown[own], "other": shown[other], "isAnswer": is_answer})
    return listed


def answered_apart(catalogue: Catalogue, pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Those of these pairs on which the answer "different" stands."""
    return [pair for pair in pairs if log.answer_on(catalogue, *pair) == "different"]


def count_photos(catalogue: Catalogue, where: str, *values: object) -> int:
    sql = f"SELECT count(*) FROM (SELECT 1 FROM photos WHERE {where} LIMIT {MOST_COUNTED})"
    return catalogue.database.value(sql, *values)


def state(catalogue: Catalogue) -> Json:
    """What every page shows, and polls."""
    with catalogue.transaction():
        counts = survey.counts(catalogue)
        return {
            "revision": catalogue.revision,
            "undo": _offer(log.to_undo(catalogue)),
            "redo": _offer(log.to_redo(catalogue)),
            "groups": counts.groups,
            "fewest": fewest_individuals(catalogue),
            "photos": counts.photos,
            "confirmed": counts.confirmed,
            "waiting": counts.waiting,
            "conflicts": len(merging.conflicts(catalogue)),
            "typed": sheet.typed_count(catalogue),
        }


def _offer(entry: log.Entry | None) -> Json | None:
    """With what it is about, so that a queue can go back there."""
    if entry is None:
        return None
    event, about = entry.event, []
    if isinstance(event, Verdict):
        about = [event.a, event.b]
    elif isinstance(event, Edit):
        about = [seen.photo for seen in event.photos[:1]]
    return {"id": event.id, "words": entry.words, "about": about}


def individual(catalogue: Catalogue, id: str, count: int) -> Json:
    """A group that was merged away stands for the one that absorbed it."""
    with catalogue.transaction():
        found = catalogue.group(catalogue.decisions.survivor(id))
        if found is None:
            raise UserError("The catalogue has no such individual.")
        members = catalogue.members(found.id)
        members.sort(key=lambda photo: (not photo.waiting, -photo.typical, photo.id))
        return {
            "group": group(catalogue, found, members[:count]),
            "dated": with_days(catalogue, [photo for photo in members if photo.time]),
            "described": photos(catalogue, [photo for photo in members if photo.details]),
            "canBeCompared": can_be_compared(catalogue, found.id),
            "caution": boxes.caution_about(catalogue, members),
            "history": history(catalogue, found.id),
        }


def history(catalogue: Catalogue, id: str) -> list[Json]:
    return [
        {
            "words": entry.words,
            "by": entry.event.by,
            "time": entry.event.time,
            "source": text(entry.event.source),
            "lapsed": entry.lapsed,
            "photos": [
                {"id": photo, "file": file_name(catalogue, photo)}
                for photo in _changed_by(entry.event)[:HISTORY_PHOTOS]
            ],
        }
        for entry in log.history(catalogue, id)
    ]


def _changed_by(event: Event) -> list[int]:
    """The photos that an event is about, without those that an edit left as they were."""
    if not isinstance(event, Edit):
        return sorted(photos_of(event))
    return [seen.photo for seen in event.photos if not seen.decided or seen.group != event.group]


def candidates(catalogue: Catalogue, found: Sequence[Candidate], without: int = -1) -> list[Json]:
    """Each group's first photo is its best match."""
    shown = []
    with catalogue.transaction():
        for candidate in found:
            best, own = catalogue.photo(candidate.photo), catalogue.group(candidate.group)
            if own is None or best.group_id != own.id:
                continue  # It has moved since it was ranked.
            where = "group_id = ? AND id NOT IN (?, ?) ORDER BY decided DESC, typical DESC LIMIT ?"
            others = catalogue.photos(where, own.id, best.id, without, COMPANIONS)
            query = [] if candidate.query is None else [catalogue.photo(candidate.query)]
            shown.append(
                {
                    "group": group(catalogue, own, [best, *others]),
                    "similarity": candidate.similarity,
                    "marks": candidate.marks,
                    "apart": candidate.apart,
                    "beside": candidate.beside,
                    "query": next(iter(photos(catalogue, query)), None),
                }
            )
    return shown


def comparison(catalogue: Catalogue, photo: Photo | None, found: Sequence[Candidate]) -> Json:
    """A photo beside its likeliest individuals."""
    with catalogue.transaction():
        own = catalogue.group(photo.group_id) if photo else None
        return {
            "photo": photos(catalogue, [photo])[0] if photo else None,
            "place": group(catalogue, own, []) if own else None,
            "isUnranked": not found and photo is not None and _has_others(catalogue, photo),
            "candidates": candidates(catalogue, found, photo.id if photo else -1),
            "unconfirmed": count_photos(catalogue, "decided = 0"),
        }


def _has_others(catalogue: Catalogue, photo: Photo) -> bool:
    """Whether any group has a photo besides this one, of a side that can be compared with it."""
    if photo.side:
        where = "group_id IS NOT NULL AND id != ? AND side IN ('', ?) LIMIT 1"
        return bool(catalogue.photos(where, photo.id, photo.side))
    groups = catalogue.groups("size > 0 ORDER BY number LIMIT 2")
    return any(one.id != photo.group_id or one.size > 1 for one in groups)


def can_be_compared(catalogue: Catalogue, group: str) -> bool:
    """Whether another group has a photo that can be compared with one of this group's."""
    own = catalogue.database.column("SELECT DISTINCT side FROM photos WHERE group_id = ?", group)
    where = "group_id != ? AND (? OR side = '' OR side IN (SELECT value FROM json_each(?))) LIMIT 1"
    return bool(own and catalogue.photos(where, group, "" in own, json.dumps(own)))


def next_to_check(catalogue: Catalogue, at: int | None, skip: bool) -> Photo | None:
    """The queue has the newest batch first, so all waiting photos come before the others.

    It goes on from the photo `at`, or with `skip` from the one after that.
    """

    def first(where: str, *values: object) -> Photo | None:
        where = f"decided = 0 AND NOT missing AND {where} LIMIT 1"
        return next(iter(catalogue.photos(where, *values)), None)

    with catalogue.transaction():
        batch = catalogue.database.value("SELECT batch FROM photos WHERE id = ?", at)
        if at is None or batch is None:
            next_batch = first("1 ORDER BY batch DESC")
        elif found := first("batch = ? AND id >= ? ORDER BY id", batch, at + 1 if skip else at):
            return found
        else:
            next_batch = first("batch < ? ORDER BY batch DESC", batch)
        return first("batch = ? ORDER BY id", next_batch.batch) if next_batch else None


def sides(question: Question) -> list[list[int]]:
    """Each photo with a few others of its side, from the most typical to the least."""
    return [
        [photo, *near[:: max(1, len(near) // COMPANIONS)][:COMPANIONS]]
        for photo, near in ((question.a, question.near_a), (question.b, question.near_b))
    ]


def questions(catalogue: Catalogue, asked: Sequence[Question]) -> list[Json]:
    """Those that were answered lately, in that order, and then the open ones."""
    sql = """SELECT json_extract(event, '$.a'), json_extract(event, '$.b') FROM events
        WHERE photo_a != photo_b AND +undoable = 1 ORDER BY position DESC LIMIT ?"""
    by_pair = {question.pair: question for question in asked}
    with catalogue.transaction():
        ordered: dict[tuple[int, int], Question] = {}
        for a, b in reversed(catalogue.database.run(sql, RECENT_ANSWERS)):
            earlier = Question(a, b, [], [])
            ordered.setdefault(earlier.pair, by_pair.get(earlier.pair, earlier))
        return [
            {
                "sides": sides(one),
                "files": [file_name(catalogue, one.a), file_name(catalogue, one.b)],
                "answer": log.answer_on(catalogue, one.a, one.b),
            }
            for one in (ordered | by_pair).values()
        ]


def conflicts(catalogue: Catalogue) -> list[Json]:
    shown = []
    with catalogue.transaction():
        for conflict in merging.conflicts(catalogue):
            shown.append(
                {
                    "id": conflict.event.id,
                    "seen": version_of(conflict),
                    "theirs": conflict.theirs,
                    "ours": conflict.ours,
                    "by": conflict.event.by,
                    "time": conflict.event.time,
                    "photos": photos(catalogue, _concerned(catalogue, conflict)),
                }
            )
    return shown


def _concerned(catalogue: Catalogue, conflict: merging.Conflict) -> list[Photo]:
    """A conflict over a name alone shows the photos of its group."""
    event = conflict.event
    found = list(catalogue.photos_by_id(photos_of(event)).values())
    if not found and isinstance(event, Edit) and event.group:
        found = catalogue.members(catalogue.decisions.survivor(event.group))
    return found[:CONFLICT_PHOTOS]


def version_of(conflict: merging.Conflict) -> str:
    """It changes whenever either side of the conflict does."""
    return id_from(to_plain(conflict.event), conflict.ours)
