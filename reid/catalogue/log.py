"""The log in SQLite: adding events, and keeping the decisions equal to the fold of them all.

A new event is simply applied. One that makes an earlier event lapse, or count again, rewinds the
decisions to that event and applies the log from there. That is seldom more than a few events.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from reid.catalogue import followers
from reid.catalogue.decisions import Kind
from reid.catalogue.events import (
    Edit,
    Event,
    Naming,
    Undo,
    Verdict,
    Word,
    from_plain,
    photos_of,
    subject_of,
    to_plain,
)
from reid.catalogue.fold import Lapse, apply, lapses
from reid.catalogue.record import Catalogue, Change
from reid.catalogue.wording import describe
from reid.support.errors import UserError

_IN_LIST = "IN (SELECT value FROM json_each(?1))"


@dataclass(frozen=True)
class Entry:
    position: int
    event: Event
    words: str  # What it did, with the numbers and names of that time.
    lapsed: str  # A `Lapse`, or empty while the event counts.


@dataclass
class Outcome:
    """What came of adding some events."""

    lapsed: list[Entry] = field(default_factory=list)  # On their account. Some may be among them.
    change: Change = field(default_factory=Change)  # By decisions, and not by proposals.
    joined: set[int] = field(default_factory=set)  # The photos that may be known with more now.


def entries(catalogue: Catalogue, where: str = "1 ORDER BY 1", *values: object) -> list[Entry]:
    """The whole log, or the entries that an SQL condition selects."""
    sql = f"SELECT position, event, words, lapsed FROM events WHERE {where}"
    return [
        Entry(position, parse(catalogue, text), words, lapsed)
        for position, text, words, lapsed in catalogue.database.run(sql, *values)
    ]


def parse(catalogue: Catalogue, text: str) -> Event:
    """An event that the catalogue has stored."""
    try:
        return from_plain(json.loads(text))
    except (ValueError, TypeError, UserError) as error:
        raise catalogue.database.damage("one of its events cannot be read") from error


def entry(catalogue: Catalogue, id: str) -> Entry | None:
    return next(iter(entries(catalogue, "id = ?", id)), None)


def on_pair(catalogue: Catalogue, a: int, b: int) -> list[Entry]:
    """All answers on two photos, in order. With one photo twice, all its namings."""
    return entries(catalogue, "photo_a = ? AND +photo_b = ? ORDER BY 1", min(a, b), max(a, b))


def answer_on(catalogue: Catalogue, a: int, b: int) -> Word | None:
    """The latest answer on two photos that was not undone."""
    for found in reversed(on_pair(catalogue, a, b)):
        if found.lapsed != Lapse.UNDONE and isinstance(found.event, Verdict):
            return found.event.answer
    return None


def history(catalogue: Catalogue, group: str) -> list[Entry]:
    """The events that concerned a group, or any that it has absorbed, in order."""
    where = """id IN (SELECT event FROM mentions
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
    sql = """SELECT undo.undoes FROM events undo INDEXED BY events_that_undo
        CROSS JOIN events undone ON undone.id = undo.undoes
        WHERE undo.undoes IS NOT NULL AND undo.position > ?
        AND undone.lapsed = 'undone' AND undone.undoable
        ORDER BY undo.position DESC LIMIT 1"""
    id = catalogue.database.value(sql, last_done)
    found, next_to_undo = entry(catalogue, id) if id else None, to_undo(catalogue)
    # Another copy's undo may be of an older event, whose redo the next undo would not take back.
    return None if found and next_to_undo and found.position < next_to_undo.position else found


def append(catalogue: Catalogue, events: Iterable[Event]) -> Outcome:
    """Add events, and bring decisions and proposals up to date. One that is there counts once.

    Nothing is checked here: `admission.py` and `merging.py` do that.
    """
    with catalogue.transaction():
        added = [found for event in events if (found := _insert(catalogue, event))]
        if not added:
            return Outcome()
        new, first = [found.event for found in added], added[0].position

        # The new events may make others lapse, or count again. Those are the `flipped` ones.
        flipped = _update_lapses(catalogue, new)
        earlier = [found for found in flipped if found.position < first]
        lapsed = [found for found in flipped if found.lapsed]

        # The earlier log is folded again where that has changed it, and then the new events are.
        catalogue.decisions.changed.clear()  # An event that was refused may have left some.
        revised = _fold_again(catalogue, earlier, until=first)
        moves = followers.Moves(catalogue)
        moves.retrace(new, [(found.event, not found.lapsed) for found in earlier])
        ids_lapsed = {found.event.id for found in lapsed}
        counting = [found for found in added if found.event.id not in ids_lapsed]
        applied = _apply(catalogue, counting)

        # Last, the proposals move to obey the decisions.
        change = Change(applied.photos | revised.photos, applied.names | revised.names)
        mentioned = {photo for found in [*added, *earlier] for photo in photos_of(found.event)}
        moves.obey(mentioned | change.photos.keys(), [found.event for found in counting], applied)
        moves.store(new)
        for event in new:
            _note_mentions(catalogue, event)
        return Outcome(lapsed, change, change.photos.keys() | _tied_by(counting + earlier))


def reorder(catalogue: Catalogue, events: Sequence[Event]) -> None:
    """Take another copy's order and form of the events that are in the log. It must have them all.

    Two copies that have taken in each other's events have them in two orders, so this ends a merge.
    """
    with catalogue.transaction():
        database, ours = catalogue.database, {one.event.id: one for one in entries(catalogue)}
        assert ours.keys() == {event.id for event in events}
        lapsed = lapses(events)
        database.run("DELETE FROM events")
        for event in events:
            is_alike = ours[event.id].event == event
            _insert(catalogue, event, ours[event.id].words if is_alike else "")
            _note_mentions(catalogue, event)
        sql = "UPDATE events SET lapsed = ? WHERE id = ?"
        database.run_many(sql, [(reason, id) for id, reason in lapsed.items()])

        catalogue.decisions.rewind(0)
        change = _apply(catalogue, entries(catalogue, "lapsed = '' ORDER BY 1"))
        mentioned = {photo for event in events for photo in photos_of(event)}
        followers.Moves(catalogue).obey(mentioned | change.photos.keys(), [], change)


def _insert(catalogue: Catalogue, event: Event, words: str = "") -> Entry | None:
    database = catalogue.database
    if database.value("SELECT 1 FROM events WHERE id = ?", event.id):
        return None
    a, b = subject_of(event) if isinstance(event, Verdict | Naming) else (None, None)
    undoes = event.event if isinstance(event, Undo) else None
    undoable = not event.source and not isinstance(event, Undo)
    words = words or describe(catalogue, event)
    database.run(
        """INSERT INTO events (id, event, words, undoable, photo_a, photo_b, undoes)
        VALUES (?, ?, ?, ?, ?, ?, ?)""",
        *(event.id, json.dumps(to_plain(event)), words, undoable, a, b, undoes),
    )
    return Entry(database.value("SELECT last_insert_rowid()"), event, words, "")


def _fold_again(catalogue: Catalogue, flipped: list[Entry], until: int) -> Change:
    """Redo the decisions from the first of some events that have begun or ceased to count."""
    positions = [found.position for found in flipped if not _decides_nothing(found.event)]
    if not positions:
        return Change()
    catalogue.decisions.rewind(min(positions))
    where = "position >= ? AND position < ? AND lapsed = '' ORDER BY 1"
    return _apply(catalogue, entries(catalogue, where, min(positions), until))


def _decides_nothing(event: Event) -> bool:
    return isinstance(event, Verdict) and event.answer == "unsure" and not event.settles


def _tied_by(found: list[Entry]) -> set[int]:
    verdicts = [one.event for one in found if isinstance(one.event, Verdict) and not one.lapsed]
    return {photo for one in verdicts if one.answer == "same" for photo in subject_of(one)}


def _apply(catalogue: Catalogue, counting: list[Entry]) -> Change:
    for found in counting:
        catalogue.decisions.position = found.position
        apply(found.event, catalogue.decisions)
    return catalogue.catch_up()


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
            flipped.append(replace(found, lapsed=reason))
    return flipped


def _concerned(catalogue: Catalogue, new: Sequence[Event]) -> list[Entry]:
    """The entries that these events can make lapse, and all that decides whether they do."""
    ids = [event.event if isinstance(event, Undo) else event.id for event in new]
    found = entries(catalogue, f"id {_IN_LIST}", json.dumps(ids))
    answers = [one.event for one in found if isinstance(one.event, Verdict | Naming)]
    found += _answers_around(catalogue, {photo for one in answers for photo in subject_of(one)})
    found += entries(catalogue, f"undoes {_IN_LIST}", json.dumps([one.event.id for one in found]))
    by_position = {one.position: one for one in found}
    return [by_position[position] for position in sorted(by_position)]


def _answers_around(catalogue: Catalogue, photos: set[int]) -> list[Entry]:
    """The answers among these photos, and those to which chains of "same" lead from them.

    Answers only contradict each other along such chains.
    """
    reached, latest = set(photos), photos
    found: list[Entry] = []
    while latest:
        where = f"photo_a {_IN_LIST} OR photo_b {_IN_LIST}"
        answers = entries(catalogue, where, json.dumps(list(latest)))
        found += answers
        verdicts = [one.event for one in answers if isinstance(one.event, Verdict)]
        latest = {photo for one in verdicts if one.answer == "same" for photo in subject_of(one)}
        latest -= reached
        reached |= latest
    return [one for one in found if photos_of(one.event) <= reached]


def _note_mentions(catalogue: Catalogue, event: Event) -> None:
    if isinstance(event, Edit):
        groups = {event.group, *event.absorbs, *(seen.group for seen in event.photos)}
    else:
        groups = {photo.group_id for photo in catalogue.photos_by_id(photos_of(event)).values()}
    rows = [(group, event.id) for group in groups if group]
    catalogue.database.run_many("INSERT OR IGNORE INTO mentions VALUES (?, ?)", rows)


def obstacle_to(catalogue: Catalogue, event: Event) -> str | None:
    """The `Obstacle` that keeps an answer in the log from taking effect."""
    return catalogue.decisions.get(Kind.IGNORED, event.id)
