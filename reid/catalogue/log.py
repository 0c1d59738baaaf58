"""The log in SQLite: adding events, and keeping the decisions equal to the fold of them all.

A new event is simply applied. One that makes an earlier event lapse, or count again, rewinds the
decisions to that event and applies the log from there. That is seldom more than a few events.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from reid.catalogue.decisions import Kind
from reid.catalogue.events import (
    Edit,
    Event,
    Naming,
    Undo,
    Verdict,
    from_plain,
    photos_of,
    subject_of,
    to_plain,
)
from reid.catalogue.fold import Lapse, apply, lapses
from reid.catalogue.proposals import reconcile
from reid.catalogue.record import Catalogue
from reid.catalogue.wording import describe


@dataclass(frozen=True)
class Entry:
    position: int
    event: Event
    words: str  # What it did, with the numbers and names of that time.
    lapsed: str  # A `Lapse`, or empty while the event counts.


def entries(catalogue: Catalogue, where: str = "1 ORDER BY 1", *values: object) -> list[Entry]:
    """The whole log, or the entries that an SQL condition selects."""
    sql = f"SELECT position, event, words, lapsed FROM events WHERE {where}"
    return [
        Entry(position, from_plain(json.loads(text)), words, lapsed)
        for position, text, words, lapsed in catalogue.database.run(sql, *values)
    ]


def entry(catalogue: Catalogue, id: str) -> Entry | None:
    return next(iter(entries(catalogue, "id = ?", id)), None)


def on_pair(catalogue: Catalogue, a: int, b: int) -> list[Entry]:
    """All answers on two photos, in order. With one photo twice, all its namings."""
    return entries(catalogue, "photo_a = ? AND +photo_b = ? ORDER BY 1", min(a, b), max(a, b))


def answer_on(catalogue: Catalogue, a: int, b: int) -> str | None:
    """The latest answer on two photos that was not undone."""
    for found in reversed(on_pair(catalogue, a, b)):
        if found.lapsed != Lapse.UNDONE and isinstance(found.event, Verdict):
            return found.event.answer
    return None


def history(catalogue: Catalogue, group: str) -> list[Entry]:
    """The events that concerned a group, or any that it has absorbed, in order."""
    where = """position IN (SELECT position FROM mentions
        WHERE group_id IN (SELECT value FROM json_each(?))) ORDER BY 1"""
    return entries(catalogue, where, json.dumps(catalogue.decisions.family(group)))


def to_undo(catalogue: Catalogue) -> Entry | None:
    """The latest event that was made on a page, and that counts."""
    where = "undoable = 1 AND lapsed = '' ORDER BY position DESC LIMIT 1"
    return next(iter(entries(catalogue, where)), None)


def to_redo(catalogue: Catalogue) -> Entry | None:
    """The event that was undone last, unless something else has been done on a page since."""
    sql = "SELECT max(position) FROM events WHERE undoable = 1 AND lapsed = ?"
    last_done = max(catalogue.database.value(sql, lapsed) or 0 for lapsed in ["", *Lapse])
    sql = """SELECT undo.undoes FROM events undo JOIN events undone ON undone.id = undo.undoes
        WHERE undo.position > ? AND undone.lapsed = 'undone' AND undone.undoable
        ORDER BY undo.position DESC LIMIT 1"""
    id = catalogue.database.value(sql, last_done)
    return entry(catalogue, id) if id else None


def append(catalogue: Catalogue, events: Iterable[Event]) -> list[Entry]:
    """Add events, and bring decisions and proposals up to date. One that is there counts once.

    Nothing is checked here: `admission.py` and `merging.py` do that. Returns the entries that have
    lapsed on account of these events, which may include some of them.
    """
    with catalogue.transaction():
        new = [added for event in events if (added := _insert(catalogue, event))]
        if not new:
            return []
        flipped = _update_lapses(catalogue, [added.event for added in new])
        start = min(found.position for found in [*new, *flipped])

        catalogue.decisions.changed.clear()
        catalogue.decisions.rewind(start)
        for found in flipped:
            _recall_followers(catalogue, found.position)
        rewound = catalogue.catch_up()
        replayed = entries(catalogue, "position >= ? AND lapsed = '' ORDER BY 1", start)
        for found in replayed:
            catalogue.decisions.position = found.position
            apply(found.event, catalogue.decisions)
        before = catalogue.catch_up()

        begun = {found.position for found in [*new, *flipped]}
        acting = [found for found in replayed if found.position in begun]
        acting = [found for found in acting if not isinstance(found.event, Undo)]
        leaders = {
            photo: before[photo].group_id
            for found in acting
            if isinstance(found.event, Verdict | Naming)
            for photo in subject_of(found.event)
            if photo in before and before[photo].status == "proposed"
        }
        touched = {photo for found in [*acting, *flipped] for photo in photos_of(found.event)}
        moved = reconcile(catalogue, touched | rewound.keys() | before.keys(), leaders)
        if acting:
            now = catalogue.photos_by_id(moved)
            catalogue.database.run_many(
                "INSERT INTO followers VALUES (?, ?, ?, ?)",
                [(acting[-1].position, id, moved[id].proposed, now[id].proposed) for id in moved],
            )
        for found in new:
            _note_mentions(catalogue, found)
        return [found for found in flipped if found.lapsed]


def _insert(catalogue: Catalogue, event: Event) -> Entry | None:
    database = catalogue.database
    if database.value("SELECT 1 FROM events WHERE id = ?", event.id):
        return None
    a, b = subject_of(event) if isinstance(event, Verdict | Naming) else (None, None)
    undoes = event.event if isinstance(event, Undo) else None
    undoable = not event.source and not undoes
    words = describe(catalogue, event)
    database.run(
        """INSERT INTO events (id, event, words, undoable, photo_a, photo_b, undoes)
        VALUES (?, ?, ?, ?, ?, ?, ?)""",
        *(event.id, json.dumps(to_plain(event)), words, undoable, a, b, undoes),
    )
    return Entry(database.value("SELECT last_insert_rowid()"), event, words, "")


def _update_lapses(catalogue: Catalogue, new: Sequence[Event]) -> list[Entry]:
    """Store which events count now. Returns those that have begun or ceased to."""
    flipped = []
    concerned = _concerned(catalogue, new)
    reasons = lapses([found.event for found in concerned])
    for found in concerned:
        reason = reasons.get(found.event.id, "")
        if reason != found.lapsed:
            sql = "UPDATE events SET lapsed = ? WHERE position = ?"
            catalogue.database.run(sql, reason, found.position)
        if bool(reason) != bool(found.lapsed):
            flipped.append(Entry(found.position, found.event, found.words, reason))
    return flipped


def _concerned(catalogue: Catalogue, new: Sequence[Event]) -> list[Entry]:
    """The part of the log that these events can make lapse, with all that decides whether it does.

    Answers only contradict each other along chains of "same", so those are followed.
    """
    found: dict[str, Entry] = {}
    for event in new:
        if isinstance(event, Undo) and (target := entry(catalogue, event.event)):
            found[target.event.id] = target
    seeds = [*new, *(target.event for target in found.values())]
    photos = [p for e in seeds if isinstance(e, Verdict | Naming) for p in subject_of(e)]
    photos = list(dict.fromkeys(photos))
    reached, answers = set(photos), {}
    for photo in photos:  # The list grows as chains are followed.
        for answer in entries(catalogue, "photo_a = ?1 OR photo_b = ?1", photo):
            answers[answer.event.id] = answer
            if isinstance(answer.event, Verdict) and answer.event.answer == "same":
                photos += photos_of(answer.event) - reached
                reached |= photos_of(answer.event)
    found |= {id: answer for id, answer in answers.items() if photos_of(answer.event) <= reached}
    where = "undoes IN (SELECT value FROM json_each(?))"
    undos = entries(catalogue, where, json.dumps(list(found)))
    return sorted([*found.values(), *undos], key=lambda one: one.position)


def _recall_followers(catalogue: Catalogue, position: int) -> None:
    """Send back the proposals that had moved to obey an event, unless they have moved on."""
    sql = """SELECT photo, before FROM followers JOIN photos ON photos.id = photo
        WHERE position = ? AND proposed IS after"""
    catalogue.propose(dict(catalogue.database.run(sql, position)))
    catalogue.database.run("DELETE FROM followers WHERE position = ?", position)


def _note_mentions(catalogue: Catalogue, found: Entry) -> None:
    event = found.event
    if isinstance(event, Edit):
        groups = {event.group, *event.absorbs, *(seen.group for seen in event.photos)}
    else:
        groups = {photo.group_id for photo in catalogue.photos_by_id(photos_of(event)).values()}
    rows = [(group, found.position) for group in groups if group]
    catalogue.database.run_many("INSERT INTO mentions VALUES (?, ?)", rows)


def obstacle_to(catalogue: Catalogue, event: Event) -> str | None:
    """The `Obstacle` that keeps an answer in the log from taking effect."""
    return catalogue.decisions.get(Kind.IGNORED, event.id)
