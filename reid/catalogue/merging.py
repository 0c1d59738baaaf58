"""Bringing in what was decided in another copy of a catalogue, and settling where the two differ.

Their events join our log, each once. An event carries what its maker saw, so we can tell whether we
have decided the same matter otherwise since. That part of it then waits as a *conflict*.

A copy that has taken in all our events, and has no conflict left, has had the last word on them.
We then take its log as it stands, which is why two copies end alike.
"""

import itertools
import json
from collections import defaultdict
from dataclasses import dataclass, replace

from reid.catalogue import log
from reid.catalogue.admission import append_answer, append_edit, append_soundly
from reid.catalogue.adoption import adopt_photos
from reid.catalogue.decisions import Kind
from reid.catalogue.disputes import disputed_photos, disputes_of
from reid.catalogue.dividing import divide
from reid.catalogue.events import (
    Edit,
    Event,
    Naming,
    Refused,
    SeenGroup,
    SeenPhoto,
    SomeEvent,
    Verdict,
    new_id,
    signed,
    subject_of,
    to_plain,
    with_photos,
)
from reid.catalogue.fold import Lapse
from reid.catalogue.record import Catalogue
from reid.catalogue.tracks import has_overlaps

_IS_OPEN = f"""NOT EXISTS (SELECT 1 FROM events WHERE id = conflicts.id AND lapsed != '')
    AND NOT EXISTS (SELECT 1 FROM decisions WHERE kind = '{Kind.SETTLED}' AND key = conflicts.id)"""


@dataclass(frozen=True)
class Conflict:
    event: Edit | Verdict  # The part of their event that was not taken, under that event's id.
    theirs: str  # What each side holds, in sentences.
    ours: str


def merge(catalogue: Catalogue, other: Catalogue) -> int:
    """Take in the other's photos and events. Returns how many events were new."""
    with catalogue.transaction():
        our_id = adopt_photos(catalogue, other).__getitem__
        ours = [found.event for found in log.entries(catalogue)]
        theirs = [with_photos(found.event, our_id) for found in log.entries(other)]
        their_conflicts = [with_photos(event, our_id) for event in _waiting(other)]
        our_ids = {event.id for event in ours}
        new = [event for event in theirs if event.id not in our_ids]

        # A page's file does not know which tracks share a frame, so we cannot take it on trust.
        is_trusted = has_overlaps(other) or not has_overlaps(catalogue)
        has_seen_ours = is_trusted and our_ids <= {event.id for event in theirs}
        continues_ours = has_seen_ours and theirs[: len(ours)] == ours
        has_settled_all = has_seen_ours and not conflicts(other)
        # A copy with nothing new has no say in the conflicts that are open here.
        has_last_word = has_settled_all and (bool(new) or not conflicts(catalogue))

        # The others are our own, or ones that we have weighed ourselves.
        conflicts_to_keep = [event for event in their_conflicts if event.id not in our_ids]
        if continues_ours:
            _continue(catalogue, new)
        elif has_last_word:
            _take_all(catalogue, new, _without_effect(other))
            log.reorder(catalogue, theirs)
            catalogue.database.run("DELETE FROM conflicts")
            conflicts_to_keep = their_conflicts  # All are settled, but somebody may undo that.
        else:
            _take_all(catalogue, new, _without_effect(other))
        for event in conflicts_to_keep:
            _keep_waiting(catalogue, event)
        return len(new)


def _without_effect(other: Catalogue) -> set[str]:
    """The ids of the events that have lapsed there, or that met an obstacle."""
    lapsed = other.database.column("SELECT id FROM events WHERE lapsed != ''")
    return {*lapsed, *other.decisions.items(Kind.IGNORED)}


def _continue(catalogue: Catalogue, events: list[Event]) -> None:
    """Add events that were made on just the log that we have, in the batches that they came in."""
    for source, run in itertools.groupby(events, key=lambda event: event.source):
        if source:  # A file's events came together.
            log.append(catalogue, run)
        else:
            for event in run:
                log.append(catalogue, [event])


def _take_all(catalogue: Catalogue, events: list[Event], without_effect: set[str]) -> None:
    for are_namings, run in itertools.groupby(events, key=lambda event: isinstance(event, Naming)):
        batch = list(run)
        if are_namings and not has_overlaps(catalogue):  # A list gives thousands of them.
            log.append(catalogue, batch)
        for event in batch:
            holds_there = event.id not in without_effect
            take(catalogue, event, holds_there)  # It passes over what the log has already.
            if isinstance(event, Naming) and holds_there and log.obstacle_to(catalogue, event):
                _keep_waiting(catalogue, _as_edit(catalogue, event))


def take(catalogue: Catalogue, event: Event, holds_there: bool = True) -> None:
    """Add an event that was made away from this catalogue. What contradicts ours has to wait.

    `holds_there` is false for one that has no effect where it was made, such as an undone one.
    """
    if log.entry(catalogue, event.id):
        return
    if holds_there:
        _drop_outdated_conflicts(catalogue, event)
    waiting: Edit | Verdict | None
    try:
        waiting = _take_what_fits(catalogue, event, holds_there)
    except Refused:
        if not isinstance(event, Edit | Verdict | Naming):
            log.append(catalogue, [event])  # An undo is its maker's to make, whatever comes of it.
            return
        # An edit of nothing keeps the id in the log, so that the event is not taken a second time.
        stub = Edit(id=event.id, group=None, by=event.by, time=event.time, source="conflict")
        log.append(catalogue, [stub])
        waiting = _as_edit(catalogue, event) if isinstance(event, Naming) else event
    # What they have undone waits too, out of sight, since they may redo it.
    if waiting and (holds_there or isinstance(event, Edit)):
        _keep_waiting(catalogue, waiting)


def _take_what_fits(catalogue: Catalogue, event: Event, holds_there: bool) -> Edit | None:
    """Returns the part of an edit that is left over, or raises `Refused` if nothing fits."""
    if isinstance(event, Edit):
        taken, rest = divide(catalogue, event)
        append_soundly(catalogue, taken)
        return rest
    if not isinstance(event, Verdict):
        append_soundly(catalogue, event)
    elif log.answer_on(catalogue, event.a, event.b) not in (None, event.before, event.answer):
        raise Refused("We have answered otherwise.")
    elif holds_there:
        append_answer(catalogue, event)
    else:
        with catalogue.transaction():
            lapsed = append_soundly(catalogue, event).lapsed
            if any(one.lapsed != Lapse.CORRECTED and one.event != event for one in lapsed):
                raise Refused("An answer that they have dropped must not cost us one of ours.")
    return None


def _as_edit(catalogue: Catalogue, naming: Naming) -> Edit:
    """The edit that would give a photo its listed name, whatever else we have decided."""
    bearer = next(iter(catalogue.bearers(naming.name)), None)
    return Edit(
        id=naming.id,
        by=naming.by,
        time=naming.time,
        group=bearer.id if bearer else f"{naming.id}-individual",
        photos=[SeenPhoto(naming.photo, None, decided=False)],
        name=None if bearer else naming.name,
    )


def _keep_waiting(catalogue: Catalogue, event: Event) -> None:
    sql = "REPLACE INTO conflicts VALUES (?, ?)"
    catalogue.database.run(sql, event.id, json.dumps(to_plain(event)))
    catalogue.note_change()


def _waiting(catalogue: Catalogue, where: str = "1") -> list[Edit | Verdict]:
    """The events of all stored conflicts, the settled ones included."""
    texts = catalogue.database.column(f"SELECT event FROM conflicts WHERE {where} ORDER BY rowid")
    events = [log.parse(catalogue, text) for text in texts]
    return [event for event in events if isinstance(event, Edit | Verdict)]


def _drop_outdated_conflicts(catalogue: Catalogue, newer: Event) -> None:
    """What they say of a pair, a photo or a name now outdates what they said of it before."""
    for older in _waiting(catalogue):
        if isinstance(older, Verdict) and isinstance(newer, Verdict):
            if subject_of(older) == subject_of(newer):
                catalogue.database.run("DELETE FROM conflicts WHERE id = ?", older.id)
        elif isinstance(older, Edit) and isinstance(newer, Edit):
            photos = {seen.photo for seen in newer.photos}
            remaining = [seen for seen in older.photos if seen.photo not in photos]
            is_renamed = newer.name is not None and newer.group == older.group
            name = None if is_renamed else older.name
            if (remaining, name) != (older.photos, older.name):
                _keep_waiting(catalogue, replace(older, photos=remaining, name=name))


def conflicts(catalogue: Catalogue) -> list[Conflict]:
    """Those that nobody has settled or undone, and that would still change something."""
    found = []
    with catalogue.transaction():
        for event in _waiting(catalogue, _IS_OPEN):
            if disputes := disputes_of(catalogue, event):
                theirs = " ".join(dispute.theirs for dispute in disputes)
                ours = " ".join(dispute.ours for dispute in disputes)
                found.append(Conflict(event, theirs, ours))
    return found


def settle(catalogue: Catalogue, conflict_id: str, take_theirs: bool) -> None:
    """Either choice is an event, so it can be undone, and it reaches the other copy in its turn."""
    with catalogue.transaction():
        found = [one.event for one in conflicts(catalogue) if one.event.id == conflict_id]
        if not found:
            raise Refused("That conflict has been settled already.")
        theirs = found[0]
        if take_theirs:
            _take_theirs(catalogue, theirs)
            return
        *others, last = _restating_ours(catalogue, theirs)
        log.append(catalogue, [*map(_as_ours, others), _as_ours(last, settles=theirs.id)])


def _as_ours(event: SomeEvent, settles: str = "") -> SomeEvent:
    return signed(replace(event, id=new_id(), by="", time="", source="", settles=settles))


def _take_theirs(catalogue: Catalogue, theirs: Edit | Verdict) -> None:
    if isinstance(theirs, Verdict):
        standing = log.answer_on(catalogue, theirs.a, theirs.b)
        append_answer(catalogue, _as_ours(replace(theirs, before=standing), settles=theirs.id))
    else:
        append_edit(catalogue, _as_ours(_as_seen_now(catalogue, theirs), settles=theirs.id))


def _as_seen_now(catalogue: Catalogue, edit: Edit) -> Edit:
    photos = catalogue.photos_by_id(seen.photo for seen in edit.photos).values()
    ids = [catalogue.decisions.survivor(group) for group in (edit.group, *edit.absorbs)]
    groups = [group.seen() for group in map(catalogue.group, ids) if group]
    return replace(edit, photos=[photo.seen() for photo in photos], groups=groups)


def _restating_ours(catalogue: Catalogue, theirs: Edit | Verdict) -> list[Event]:
    """Events that change nothing here. They have seen the other side, so they hold there too."""
    if isinstance(theirs, Verdict):
        standing = log.answer_on(catalogue, theirs.a, theirs.b)
        return [replace(theirs, answer=standing or "unsure", before=theirs.answer)]
    by_place = defaultdict(list)
    for photo in disputed_photos(catalogue, theirs):
        if photo.decided:
            by_place[photo.group_id].append(SeenPhoto(photo.id, theirs.group, decided=True))
    edits: list[Event] = [
        Edit(id="", group=group, photos=photos) for group, photos in by_place.items()
    ]
    if theirs.group and theirs.name is not None:
        name = catalogue.decisions.name_of(catalogue.decisions.survivor(theirs.group))
        seen = [SeenGroup(theirs.group, theirs.name)]
        edits.append(Edit(id="", group=theirs.group, name=name, groups=seen))
    return edits or [Edit(id="", group=None)]
