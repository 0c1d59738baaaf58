"""Bringing in what was decided in another copy of a catalogue, and settling where the two differ.

Their events join our log, each once. An event carries what its maker saw, so we can tell whether we
have decided the same matter otherwise since. That part of it then waits as a *conflict*.
"""

import json
from collections import defaultdict
from dataclasses import dataclass, replace

from reid.catalogue import enrolment, log
from reid.catalogue.admission import append_edit, clash_of, other_bearer, require_no_clash
from reid.catalogue.database import storable
from reid.catalogue.decisions import Kind
from reid.catalogue.events import (
    Edit,
    Event,
    Naming,
    Refused,
    SeenGroup,
    SeenPhoto,
    Verdict,
    from_plain,
    id_from,
    new_id,
    signed,
    to_plain,
    with_photos,
)
from reid.catalogue.fold import Lapse
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.wording import describe, title


@dataclass(frozen=True)
class Conflict:
    event: Edit | Verdict  # The part of their event that was not taken.
    theirs: str
    ours: str


def merge(catalogue: Catalogue, other: Catalogue) -> int:
    """Take in the other's photos and events. Returns how many events were new."""
    with catalogue.transaction():
        ours = _adopt_photos(catalogue, other)
        known = set(catalogue.database.column("SELECT id FROM events"))
        new = [found for found in log.entries(other) if found.event.id not in known]
        namings: list[Event] = []  # A list gives thousands, and they are quicker together.
        for found in new:
            event = with_photos(found.event, ours.__getitem__)
            if isinstance(event, Naming):
                namings.append(event)
                continue
            log.append(catalogue, namings)
            namings.clear()
            take(catalogue, event, still_counts=found.lapsed != Lapse.UNDONE)
        log.append(catalogue, namings)
        for conflict in conflicts(other):
            _keep_waiting(catalogue, with_photos(conflict.event, ours.__getitem__))
        return len(new)


def _adopt_photos(catalogue: Catalogue, other: Catalogue) -> dict[int, int]:
    """Our id for each of their photos. Those that we lack come with their proposals."""
    database, theirs = catalogue.database, other.photos()
    first_new = database.value("SELECT coalesce(max(id) + 1, 0) FROM photos")
    ids = enrolment.add(catalogue, [enrolment.Image(p.path, p.content) for p in theirs])
    ours = {photo.id: id for photo, id in zip(theirs, ids, strict=True)}
    added = [photo for photo in theirs if ours[photo.id] >= first_new]

    # Their groups keep their numbers wherever we have not used those.
    needed = {photo.proposed for photo in added} | set(
        other.database.column("SELECT group_id FROM mentions")
    )
    groups = other.groups("1 ORDER BY number")
    for group in groups:
        if catalogue.is_unused(group.number):
            catalogue.number_of(group.id, wanted=group.number)
    for group in groups:
        if group.id in needed:
            catalogue.number_of(group.id)
    if not first_new:
        for name in ("unused", "lineage"):
            database.set_fact(name, other.database.fact(name))

    database.run_many(
        """UPDATE photos SET camera = ?, identity = ?, time = ?, latitude = ?, longitude = ?,
        considered = ?, typical = ?, batch = batch + ? WHERE id = ?""",
        [
            (
                *(storable(p.camera), storable(p.identity), p.time, p.latitude, p.longitude),
                *(p.considered, p.typical, p.batch, ours[p.id]),
            )
            for p in added
        ],
    )
    if added and other.database.fact("model") == database.fact("model"):
        features = other.features(photo.id for photo in added)
        rows = [(ours[id], row.astype("<f2").tobytes()) for id, row in features.items()]
        database.run_many("REPLACE INTO features VALUES (?, ?)", rows)
    catalogue.propose({ours[photo.id]: photo.proposed for photo in added})
    return ours


def take(catalogue: Catalogue, event: Event, still_counts: bool = True) -> None:
    """Add an event that was made away from this catalogue. What contradicts ours has to wait."""
    if log.entry(catalogue, event.id):
        return
    waiting: Edit | Verdict | None = None
    if isinstance(event, Edit):
        _drop_outdated_conflicts(catalogue, event)
        event, waiting = _divide(catalogue, _with_our_individual(catalogue, event))
        if still_counts:
            require_no_clash(catalogue, event)
    elif isinstance(event, Verdict):
        catalogue.database.run("DELETE FROM conflicts WHERE id = ?", _conflict_id(event))
        standing = log.answer_on(catalogue, event.a, event.b)
        if standing not in (None, event.before, event.answer) or clash_of(catalogue, event):
            waiting = replace(event, id=_conflict_id(event))
            # An edit of nothing keeps its id in the log, so that it is not taken a second time.
            event = Edit(id=event.id, group=None, by=event.by, time=event.time, source="conflict")
    log.append(catalogue, [event])
    if waiting and still_counts:
        _keep_waiting(catalogue, waiting)


def _conflict_id(event: Edit | Verdict) -> str:
    """Answers on one pair share an id, so that a later one takes an earlier one's place."""
    if isinstance(event, Verdict):
        return id_from("conflict", sorted((event.a, event.b)))
    return id_from("conflict", event.id)


def _with_our_individual(catalogue: Catalogue, edit: Edit) -> Edit:
    """Both copies may have founded one individual, each under an id of its own.

    It is the same one if it has the same photos, or the same name and a photo in common.
    """
    decisions = catalogue.decisions
    if edit.group is None or decisions.confirmed_in(decisions.survivor(edit.group)):
        return edit
    photos = {seen.photo for seen in edit.photos}
    for individual in {decisions.individual_of(photo) for photo in photos} - {None}:
        assert individual is not None
        if any(
            decisions.survivor(seen.group) == individual and seen.decided for seen in edit.photos
        ):
            continue  # They knew this individual, and moved photos out of it.
        has_same_name = bool(edit.name) and decisions.name_of(individual) == edit.name
        if has_same_name or set(decisions.confirmed_in(individual)) == photos:
            return replace(edit, group=individual, absorbs=[edit.group, *edit.absorbs])
    return edit


def _divide(catalogue: Catalogue, edit: Edit) -> tuple[Edit, Edit | None]:
    """The part of an edit that can be taken, and any part that contradicts our decisions."""
    decisions = catalogue.decisions
    target = decisions.survivor(edit.group)
    absorbed = {decisions.survivor(group) for group in edit.absorbs} - {target}
    names_seen = {seen.name for seen in edit.groups}
    names_now = {decisions.name_of(group) for group in (target, *absorbed)} - {""}
    if len(names_now) > 1 and not names_now <= names_seen:  # The merge would drop a name of ours.
        nothing = replace(edit, group=None, photos=[], absorbs=[], name=None, apart=[])
        return nothing, replace(edit, id=_conflict_id(edit))

    now = catalogue.photos_by_id(seen.photo for seen in edit.photos)
    taken, disputed = [], []
    for seen in edit.photos:
        photo, then = now[seen.photo], decisions.survivor(seen.group)
        is_as_seen = seen.decided and photo.group_id == then
        if not photo.decided or is_as_seen or photo.group_id in {target} | absorbed:
            taken.append(seen)
        elif not (seen.decided and then in {target} | absorbed):  # Else they only left it there.
            disputed.append(seen)

    name_is_disputed = edit.name is not None and bool(
        names_now - names_seen - {edit.name} or (edit.name and other_bearer(catalogue, edit))
    )
    left_out = {seen.photo for seen in edit.photos} - {seen.photo for seen in taken}
    clean = replace(
        edit,
        photos=taken,
        name=None if name_is_disputed else edit.name,
        apart=[pair for pair in edit.apart if left_out.isdisjoint(pair)],
    )
    if not disputed and not name_is_disputed:
        return clean, None
    rest = replace(
        edit,
        id=_conflict_id(edit),
        photos=disputed,
        absorbs=[],
        name=edit.name if name_is_disputed else None,
        apart=[pair for pair in edit.apart if not left_out.isdisjoint(pair)],
    )
    return clean, rest


def _keep_waiting(catalogue: Catalogue, event: Event) -> None:
    sql = "REPLACE INTO conflicts VALUES (?, ?)"
    catalogue.database.run(sql, event.id, json.dumps(to_plain(event)))


def _waiting(catalogue: Catalogue) -> list[Edit | Verdict]:
    texts = catalogue.database.column("SELECT event FROM conflicts ORDER BY rowid")
    events = [from_plain(json.loads(text)) for text in texts]
    return [event for event in events if isinstance(event, Edit | Verdict)]


def _drop_outdated_conflicts(catalogue: Catalogue, newer: Edit) -> None:
    """What they say of a photo or a name now outdates what they said of it before."""
    photos = {seen.photo for seen in newer.photos}
    for older in _waiting(catalogue):
        if isinstance(older, Edit):
            is_renamed = newer.name is not None and newer.group == older.group
            remaining = [seen for seen in older.photos if seen.photo not in photos]
            name = None if is_renamed else older.name
            if (remaining, name) != (older.photos, older.name):
                _keep_waiting(catalogue, replace(older, photos=remaining, name=name))


def conflicts(catalogue: Catalogue) -> list[Conflict]:
    """Those that nobody has settled, and that would still change something."""
    found = []
    for event in _waiting(catalogue):
        if catalogue.decisions.get(Kind.SETTLED, _settlement_key(event)):
            continue
        if ours := _our_side(catalogue, event):
            found.append(Conflict(event, describe(catalogue, event), ours))
    return found


def _settlement_key(event: Edit | Verdict) -> str:
    return id_from(event.id, event.time, event.answer if isinstance(event, Verdict) else "")


def _our_side(catalogue: Catalogue, event: Edit | Verdict) -> str:
    """What we have instead, in words; empty if we have come to agree."""
    if isinstance(event, Verdict):
        standing = log.answer_on(catalogue, event.a, event.b)
        if standing == event.answer:
            return ""
        return clash_of(catalogue, event) or f"Here the answer is: {standing or 'none'}."
    decisions, parts = catalogue.decisions, []
    target = decisions.survivor(event.group)
    if places := {photo.group_id for photo in _disputed_photos(catalogue, event)}:
        titles = ", ".join(sorted(title(catalogue, group) for group in places))
        parts.append(f"Here these photos are in {titles}.")
    if any(decisions.survivor(group) != target for group in event.absorbs):
        parts.append("Here these are individuals with two names.")
    if event.name is not None and decisions.name_of(target) != event.name:
        if event.name and (bearer := other_bearer(catalogue, event)):
            parts.append(f"Here Group {bearer.number} is called {bearer.name}.")
        else:
            parts.append(f"Here it is called {title(catalogue, target)}.")
    return " ".join(parts)


def _disputed_photos(catalogue: Catalogue, edit: Edit) -> list[Photo]:
    target = catalogue.decisions.survivor(edit.group)
    photos = catalogue.photos_by_id(seen.photo for seen in edit.photos).values()
    return [photo for photo in photos if not (photo.decided and photo.group_id == target)]


def settle(catalogue: Catalogue, conflict_id: str, take_theirs: bool) -> None:
    """Either choice is an event, so it can be undone, and it reaches the other copy in its turn."""
    with catalogue.transaction():
        found = [one.event for one in conflicts(catalogue) if one.event.id == conflict_id]
        if not found:
            raise Refused("That conflict has been settled already.")
        theirs = found[0]
        if isinstance(theirs, Verdict):
            events = [_settling_answer(catalogue, theirs, take_theirs)]
        elif take_theirs:
            events = [_as_seen_now(catalogue, theirs)]
        else:
            events = _restating_ours(catalogue, theirs)
        settles = _settlement_key(theirs)
        for event in events:
            event = signed(replace(event, id=new_id(), by="", time="", source="", settles=settles))
            if isinstance(event, Edit) and take_theirs:
                append_edit(catalogue, event)
            else:
                log.append(catalogue, [event])


def _settling_answer(catalogue: Catalogue, theirs: Verdict, take_theirs: bool) -> Event:
    standing = log.answer_on(catalogue, theirs.a, theirs.b)
    if not take_theirs:
        return replace(theirs, answer=standing or "unsure", before=theirs.answer)  # type: ignore[arg-type]
    if clash := clash_of(catalogue, theirs):
        raise Refused(clash)
    return replace(theirs, before=standing)


def _as_seen_now(catalogue: Catalogue, edit: Edit) -> Event:
    photos = catalogue.photos_by_id(seen.photo for seen in edit.photos).values()
    ids = [catalogue.decisions.survivor(group) for group in (edit.group, *edit.absorbs)]
    groups = [group.seen() for group in map(catalogue.group, ids) if group]
    return replace(edit, photos=[photo.seen() for photo in photos], groups=groups)


def _restating_ours(catalogue: Catalogue, theirs: Edit) -> list[Event]:
    """Edits that change nothing here. They say that they saw the other side, so they hold there."""
    by_place = defaultdict(list)
    for photo in _disputed_photos(catalogue, theirs):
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
