"""Taking an event from a live page: exactly as the person saw things, or not at all."""

import dataclasses

from reid.catalogue import log
from reid.catalogue.boxes import caution_about
from reid.catalogue.events import (
    Edit,
    Event,
    Refused,
    Undo,
    Verdict,
    photos_of,
    signed,
)
from reid.catalogue.fold import Lapse, Obstacle
from reid.catalogue.names import fault_of_name, tidy_name
from reid.catalogue.record import Catalogue, Group
from reid.catalogue.tracks import clash_among, clash_around, has_overlaps
from reid.catalogue.wording import file_name, title

# Why an answer cannot take effect, as words that can follow "since".
REASONS = {
    Obstacle.TOLD_APART: "an earlier answer or edit has told their individuals apart",
    Obstacle.TWO_NAMES: "one individual would have two names",
    Obstacle.CONFIRMED_TOGETHER: "both are confirmed as one individual",
    Lapse.OVERRULED: "other answers say that they differ",
    Lapse.OUTVOTED: "two separate chains of answers say that they are the same",
}
_CURES = {
    "same": "If they are one individual, merge their groups on the Catalogue page.",
    "different": "If they are two individuals, split one off on the Catalogue page.",
}


def submit(catalogue: Catalogue, event: Event) -> str:
    """Store an event and return its words, or raise `Refused`. Sent twice, it counts once.

    A caution follows the words if the event is a likely slip. A page adds the last full stop.
    """
    with catalogue.transaction():
        caution = ""
        if log.entry(catalogue, event.id) is None:
            event = signed(dataclasses.replace(event, source="", settles=""))
            joined = _submit_new(catalogue, event).joined
            caution = caution_about(catalogue, catalogue.photos_by_id(joined).values())
        words = catalogue.database.value("SELECT words FROM events WHERE id = ?", event.id)
        return f"{words}. {caution.removesuffix('.')}" if caution else words


def _submit_new(catalogue: Catalogue, event: Event) -> log.Outcome:
    _require_photos(catalogue, event)
    match event:
        case Edit():
            if event.name is not None:
                event = dataclasses.replace(event, name=tidy_name(event.name))
            _require_complete(catalogue, event)
            require_as_seen(catalogue, event)
            return append_edit(catalogue, event)
        case Verdict():
            standing = log.answer_on(catalogue, event.a, event.b)
            if standing not in (event.before, event.answer):
                if standing is None:
                    raise Refused("This pair's answer was taken back elsewhere since it was shown.")
                raise Refused(f'This pair has just been answered elsewhere, with "{standing}".')
            return append_answer(catalogue, event)
        case Undo():
            offered = log.to_redo(catalogue) if event.redo else log.to_undo(catalogue)
            if offered is None or offered.event.id != event.event:
                raise Refused("Something else has been done since this page was shown.")
            return append_soundly(catalogue, event)
        case _:
            raise Refused("A page cannot send this kind of event.")


def _require_photos(catalogue: Catalogue, event: Event) -> None:
    if len(catalogue.photos_by_id(photos_of(event))) < len(photos_of(event)):
        raise Refused("This page shows photos that the catalogue lacks. Reload it.")


def require_as_seen(catalogue: Catalogue, edit: Edit) -> None:
    """Refuse an edit whose photos or groups have changed since the person saw them."""
    _require_photos(catalogue, edit)
    now = catalogue.photos_by_id(photos_of(edit))
    for seen in edit.photos + edit.along:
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
        if shown.confirmed not in (None, group.confirmed):
            raise Refused(f"Somebody has confirmed photos of {group.title} since it was shown.")


def _require_complete(catalogue: Catalogue, edit: Edit) -> None:
    """Without all that was seen, nobody could tell whether it is still so."""
    seen_groups = {shown.group for shown in edit.groups}
    is_new = catalogue.group(edit.group) is None
    if not seen_groups.issuperset(edit.absorbs) or not (is_new or edit.group in seen_groups):
        raise Refused("An edit must say how it saw each of its groups.")
    if is_new and not edit.photos:
        raise Refused("Choose some photos first.")


def append_edit(catalogue: Catalogue, edit: Edit) -> log.Outcome:
    """Store an edit, unless it would give two individuals one name, or join two in one frame."""
    if fault := fault_of_name(edit.name or ""):
        raise Refused(fault)
    if bearer := other_bearer(catalogue, edit):
        raise Refused(
            f"Group {bearer.number} is called {bearer.name} already. If they are one "
            "individual, merge them."
        )
    require_no_clash(catalogue, edit)
    return append_soundly(catalogue, edit)


def other_bearer(catalogue: Catalogue, edit: Edit) -> Group | None:
    """Another group that has the edit's name, in capitals or not."""
    if not edit.name:
        return None
    own = {catalogue.decisions.survivor(group) for group in (edit.group, *edit.absorbs)}
    return next((group for group in catalogue.bearers(edit.name) if group.id not in own), None)


def require_no_clash(catalogue: Catalogue, edit: Edit) -> None:
    """The person saw the groups' proposed photos too, so those count here."""
    if edit.group is None or not has_overlaps(catalogue):
        return
    photos = catalogue.photos_by_id(seen.photo for seen in edit.photos)
    for group in (edit.group, *edit.absorbs):
        members = catalogue.members(catalogue.decisions.survivor(group))
        photos |= {photo.id: photo for photo in members}
    if clash := clash_among(catalogue, list(photos.values())):
        raise Refused(clash)


def append_answer(catalogue: Catalogue, verdict: Verdict) -> log.Outcome:
    """Store an answer if it takes effect, and takes none away from an answer on another pair."""
    with catalogue.transaction():
        outcome = append_soundly(catalogue, verdict)
        if obstacle := log.obstacle_to(catalogue, verdict):
            raise _refusal_of(verdict, Obstacle(obstacle))
        for found in outcome.lapsed:
            if found.event.id == verdict.id:
                raise _refusal_of(verdict, Lapse(found.lapsed))
            if found.lapsed != Lapse.CORRECTED:
                raise Refused(
                    f'This contradicts earlier answers, such as "{found.words}". '
                    "Correct the wrong one first."
                )
        return outcome


def _refusal_of(verdict: Verdict, reason: Obstacle | Lapse) -> Refused:
    cure = (
        _CURES[verdict.answer] if isinstance(reason, Obstacle) else "Correct the wrong one first."
    )
    return Refused(f'The answer cannot be "{verdict.answer}", since {REASONS[reason]}. {cure}')


def append_soundly(catalogue: Catalogue, event: Event) -> log.Outcome:
    """Store an event, unless it leads to a name twice, or to one individual twice in a frame.

    That is judged by its outcome, since an undo or a correction may have any effect at all.
    """
    with catalogue.transaction():
        outcome = append_unless_clash(catalogue, event)
        for name in sorted(outcome.change.names):
            if len(bearers := catalogue.bearers(name)) > 1:
                raise Refused(
                    f"Groups {bearers[0].number} and {bearers[1].number} would both be called "
                    f"{name}. Rename one of them first."
                )
        return outcome


def append_unless_clash(catalogue: Catalogue, event: Event) -> log.Outcome:
    """Store an event, unless it leads to one individual twice in a frame."""
    with catalogue.transaction():
        outcome = log.append(catalogue, [event])
        if clash := clash_around(catalogue, outcome.joined):
            raise Refused(clash)
        return outcome
