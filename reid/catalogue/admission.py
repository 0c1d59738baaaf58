"""Taking an event from a live page: exactly as the person saw things, or not at all."""

import dataclasses

from reid.catalogue import log
from reid.catalogue.events import (
    LONGEST_NAME,
    Edit,
    Event,
    Refused,
    Undo,
    Verdict,
    photos_of,
    signed,
    tidy_name,
)
from reid.catalogue.fold import Lapse, Obstacle
from reid.catalogue.record import Catalogue, Group
from reid.catalogue.tracks import clash_among, has_overlaps
from reid.catalogue.wording import file_name, title

REASONS = {
    Obstacle.TOLD_APART: "an earlier answer or edit has told their individuals apart",
    Obstacle.TWO_NAMES: "that would give one individual two names",
    Obstacle.CONFIRMED_TOGETHER: "both are confirmed as one individual",
    Lapse.OVERRULED: "other answers say that they differ",
    Lapse.OUTVOTED: "two separate chains of answers say that they are the same",
}


def submit(catalogue: Catalogue, event: Event) -> str:
    """Store an event and return its words, or raise `Refused`. Sent twice, it counts once."""
    with catalogue.transaction():
        if log.entry(catalogue, event.id) is None:
            _submit_new(catalogue, signed(dataclasses.replace(event, source="", settles="")))
        return catalogue.database.value("SELECT words FROM events WHERE id = ?", event.id)


def _submit_new(catalogue: Catalogue, event: Event) -> None:
    if len(catalogue.photos_by_id(photos_of(event))) < len(photos_of(event)):
        raise Refused("This page shows photos that the catalogue lacks. Reload it.")
    match event:
        case Edit():
            if event.name is not None:
                event = dataclasses.replace(event, name=tidy_name(event.name))
            _require_as_seen(catalogue, event)
            append_edit(catalogue, event)
        case Verdict():
            _answer(catalogue, event)
        case Undo():
            offered = log.to_redo(catalogue) if event.redo else log.to_undo(catalogue)
            if offered is None or offered.event.id != event.event:
                raise Refused("Something else has been done since this page was shown.")
            log.append(catalogue, [event])
        case _:
            raise Refused("A page cannot send this kind of event.")


def _require_as_seen(catalogue: Catalogue, edit: Edit) -> None:
    now = catalogue.photos_by_id(seen.photo for seen in edit.photos)
    for seen in edit.photos:
        photo = now[seen.photo]
        if photo.seen() != seen:
            who = "Somebody" if photo.decided or seen.decided else "The model, or a merge,"
            raise Refused(
                f"{who} has changed {file_name(catalogue, photo.id)} since it was shown. "
                f"It is now in {title(catalogue, photo.group_id)}."
            )
    for shown in edit.groups:
        group = catalogue.group(shown.group)
        if group is None or not group.size:
            raise Refused("One of these groups has been merged or dissolved since it was shown.")
        if group.name != shown.name:
            raise Refused(f"Group {group.number} has been renamed since it was shown.")
        if shown.size not in (None, group.size):
            raise Refused(f"{group.title} has other photos than when it was shown.")
    seen_groups = {shown.group for shown in edit.groups}
    is_new = catalogue.group(edit.group) is None
    if not seen_groups.issuperset(edit.absorbs) or not (is_new or edit.group in seen_groups):
        raise Refused("An edit must say how it saw each of its groups.")
    if is_new and not edit.photos:
        raise Refused("Choose some photos first.")


def append_edit(catalogue: Catalogue, edit: Edit) -> None:
    """Store an edit, unless it would give two individuals one name, or join two in one frame."""
    if edit.name:
        if len(edit.name) > LONGEST_NAME or not edit.name.isprintable():
            raise Refused(f"A name is one line of at most {LONGEST_NAME} characters.")
        if bearer := other_bearer(catalogue, edit):
            raise Refused(
                f"Group {bearer.number} is called {bearer.name} already. If they are one "
                "individual, merge them."
            )
    require_no_clash(catalogue, edit)
    log.append(catalogue, [edit])


def other_bearer(catalogue: Catalogue, edit: Edit) -> Group | None:
    """Another group that has the edit's name, in capitals or not."""
    own = {catalogue.decisions.survivor(group) for group in (edit.group, *edit.absorbs)}
    for group in catalogue.groups("name != '' AND size > 0"):
        if group.id not in own and group.name.casefold() == (edit.name or "").casefold():
            return group
    return None


def require_no_clash(catalogue: Catalogue, edit: Edit) -> None:
    if edit.group is None or not has_overlaps(catalogue):
        return
    photos = catalogue.photos_by_id(seen.photo for seen in edit.photos)
    for group in (edit.group, *edit.absorbs):
        members = catalogue.members(catalogue.decisions.survivor(group))
        photos |= {photo.id: photo for photo in members}
    if clash := clash_among(catalogue, list(photos.values())):
        raise Refused(clash)


def clash_of(catalogue: Catalogue, verdict: Verdict) -> str:
    """Why a "same" cannot hold, given the frames that tracks share; empty if it can."""
    if verdict.answer != "same" or not has_overlaps(catalogue):
        return ""
    ids: set[int] = set()
    for photo in (verdict.a, verdict.b):
        individual = catalogue.decisions.individual_of(photo)
        ids.update(catalogue.decisions.tied_with(photo))
        ids.update(catalogue.decisions.confirmed_in(individual) if individual else [])
    return clash_among(catalogue, list(catalogue.photos_by_id(ids).values()))


def _answer(catalogue: Catalogue, verdict: Verdict) -> None:
    """A page's answer takes effect, and takes none away from another, or else it is refused."""
    standing = log.answer_on(catalogue, verdict.a, verdict.b)
    if standing not in (verdict.before, verdict.answer):
        raise Refused(f"This pair has been answered elsewhere since it was shown: {standing}.")
    if clash := clash_of(catalogue, verdict):
        raise Refused(clash)

    ties = catalogue.decisions.tied_with(verdict.a)
    lapsed = log.append(catalogue, [verdict])
    cure = "Correct that in the catalogue first."
    if obstacle := log.obstacle_to(catalogue, verdict):
        raise Refused(f"That cannot hold: {REASONS[Obstacle(obstacle)]}. {cure}")
    for found in lapsed:
        if found.lapsed == Lapse.CORRECTED:
            continue
        if found.event.id == verdict.id:
            raise Refused(f"That cannot hold: {REASONS[Lapse(found.lapsed)]}. {cure}")
        if verdict.b in ties:
            raise Refused(f"That cannot hold: a chain of answers says they are the same. {cure}")
