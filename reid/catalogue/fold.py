"""What a log of events means. No other Python code decides that.

The fold has two parts. `lapses` finds the events that no longer count: those that were undone,
corrected or overruled. `apply` then takes each of the others in turn. Neither reads the model's
proposals, the clock or any file, so one log always gives the same decisions.

The offline page folds its own edits, in web/static/fold.js. Recorded cases hold both to one result.
"""

from collections.abc import Sequence
from enum import StrEnum

import numpy as np

from reid.catalogue.decisions import REMOVED, Decisions, Kind
from reid.catalogue.events import Edit, Event, Naming, Undo, Verdict, subject_of
from reid.constraints.units import Joiner
from reid.constraints.voting import outvoted


class Lapse(StrEnum):
    UNDONE = "undone"
    CORRECTED = "corrected"  # A later answer is about the same photos.
    OVERRULED = "overruled"  # A "same" that would join two photos which are said to differ.
    OUTVOTED = "outvoted"  # A lone "different" against two separate chains of "same".


class Obstacle(StrEnum):
    """Why an answer that counts could not take effect."""

    TOLD_APART = "told apart"
    TWO_NAMES = "two names"
    CONFIRMED_TOGETHER = "confirmed together"


def fold(events: Sequence[Event], decisions: Decisions) -> None:
    """Fill empty `decisions` with the meaning of a whole log."""
    lapsed = lapses(events)
    for event in events:
        if event.id not in lapsed:
            apply(event, decisions)


def lapses(events: Sequence[Event]) -> dict[str, Lapse]:
    """The ids of the events that no longer count, each with the reason."""
    lapsed: dict[str, Lapse] = {}
    for event in events:
        if isinstance(event, Undo) and event.redo:
            lapsed.pop(event.event, None)
        elif isinstance(event, Undo):
            lapsed[event.event] = Lapse.UNDONE

    latest: dict[tuple[int, int], Verdict | Naming] = {}
    for event in events:
        if isinstance(event, Verdict | Naming) and event.id not in lapsed:
            if earlier := latest.pop(subject_of(event), None):
                lapsed[earlier.id] = Lapse.CORRECTED
            latest[subject_of(event)] = event

    verdicts = [event for event in latest.values() if isinstance(event, Verdict)]
    return lapsed | _contradicted(verdicts)


def _contradicted(verdicts: list[Verdict]) -> dict[str, Lapse]:
    """Where answers contradict each other, "different" wins unless it is outvoted."""
    photos = sorted({photo for verdict in verdicts for photo in subject_of(verdict)})
    node = {photo: at for at, photo in enumerate(photos)}
    same = {(node[v.a], node[v.b]): v for v in verdicts if v.answer == "same"}
    different = {(node[v.a], node[v.b]): v for v in verdicts if v.answer == "different"}
    if not (same and different):
        return {}
    lapsed = {}
    for pair in outvoted(list(same), list(different)):
        lapsed[different.pop(pair).id] = Lapse.OUTVOTED
    joiner = Joiner(different, np.full((2, len(photos)), -1))
    for (a, b), verdict in same.items():
        if not joiner.join(a, b):
            lapsed[verdict.id] = Lapse.OVERRULED
    return lapsed


def apply(event: Event, decisions: Decisions) -> None:
    """An edit always takes effect. An answer gives way to whatever was decided before it."""
    obstacle = None
    match event:
        case Edit():
            _edit(event, decisions)
        case Verdict(answer="same"):
            obstacle = _same(event.a, event.b, decisions)
        case Verdict(answer="different"):
            obstacle = _different(event.a, event.b, decisions)
        case Naming():
            obstacle = _naming(event, decisions)
    if obstacle:
        decisions.set(Kind.IGNORED, event.id, obstacle)
    if event.settles:
        decisions.set(Kind.SETTLED, event.settles, event.id)


def _edit(edit: Edit, decisions: Decisions) -> None:
    target = decisions.survivor(edit.group)
    if target:
        for group in edit.absorbs:
            _merge(decisions.survivor(group), target, decisions)
    _cut_ties(edit, target, decisions)
    _place([seen.photo for seen in edit.photos], target or REMOVED, decisions)
    for a, b in edit.apart:
        decisions.set_pair(Kind.APART, a, b)
    if edit.name is not None:
        decisions.set(Kind.NAME, target, edit.name or None)


def _cut_ties(edit: Edit, target: str | None, decisions: Decisions) -> None:
    """An edit outranks the answers that tie its photos to those that it leaves behind."""
    placed = {seen.photo for seen in edit.photos + edit.along}
    for seen in edit.photos + edit.along:
        # Confirming a photo, or finding a proposed one its place, separates it from nobody.
        has_moved = decisions.survivor(seen.group) != target
        separates = has_moved and (seen.decided or bool(edit.apart))
        for partner in decisions.partners(Kind.TIE, seen.photo):
            is_elsewhere = decisions.individual_of(partner) not in (None, target)
            if target is None or (partner not in placed and (separates or is_elsewhere)):
                decisions.set_pair(Kind.TIE, seen.photo, partner, holds=False)


def _same(a: int, b: int, decisions: Decisions) -> Obstacle | None:
    first, second = decisions.individual_of(a), decisions.individual_of(b)
    if first is None or first != second:
        if first and second and decisions.name_of(first) and decisions.name_of(second):
            return Obstacle.TWO_NAMES
        if _are_told_apart(decisions.known_with(a), decisions.known_with(b), decisions):
            return Obstacle.TOLD_APART

    decisions.set_pair(Kind.TIE, a, b)
    if first and second and decisions.name_of(second):  # A name keeps its number.
        _merge(first, second, decisions)
    elif first and second:
        _merge(second, first, decisions)
    else:
        # If neither is confirmed, they stay proposals, which the model has to keep together.
        _place([a], first or second, decisions)
    return None


def _different(a: int, b: int, decisions: Decisions) -> Obstacle | None:
    individual = decisions.individual_of(a)
    if individual and individual == decisions.individual_of(b):
        return Obstacle.CONFIRMED_TOGETHER
    decisions.set_pair(Kind.APART, a, b)
    return None


def _naming(naming: Naming, decisions: Decisions) -> Obstacle | None:
    own = decisions.individual_of(naming.photo)
    if own and decisions.name_of(own):
        return None if decisions.name_of(own) == naming.name else Obstacle.TWO_NAMES

    bearers = decisions.keys_with(Kind.NAME, naming.name)
    if not bearers:
        group = own or (naming.group if _is_untouched(naming.group, decisions) else naming.id)
        decisions.set(Kind.NAME, group, naming.name)
        _place([naming.photo], group, decisions)
        return None

    bearer = bearers[0]
    for photo in decisions.known_with(naming.photo):
        for other in decisions.partners(Kind.APART, photo):
            if decisions.individual_of(other) == bearer:
                return Obstacle.TOLD_APART
    if own:
        _merge(own, bearer, decisions)
    else:
        _place([naming.photo], bearer, decisions)
    return None


def _place(photos: list[int], group: str | None, decisions: Decisions) -> None:
    """Put photos in a group, and with them all that they are tied to. None leaves them open."""
    done: set[int] = set()
    for photo in photos:
        if photo not in done:
            tied = decisions.tied_with(photo)
            done.update(tied)
            for member in tied:
                decisions.set(Kind.PLACE, member, group)


def _merge(group: str, into: str, decisions: Decisions) -> None:
    """The group that absorbs keeps its name. If it has none, it takes the other's."""
    if group != into:
        decisions.set(Kind.MERGED, group, into)
        decisions.set(Kind.NAME, into, decisions.name_of(into) or decisions.name_of(group) or None)
        decisions.set(Kind.NAME, group, None)


def _are_told_apart(some: list[int], others: list[int], decisions: Decisions) -> bool:
    fewer, more = sorted((some, others), key=len)
    partners = {other for photo in fewer for other in decisions.partners(Kind.APART, photo)}
    return not partners.isdisjoint(more)


def _is_untouched(group: str, decisions: Decisions) -> bool:
    """Whether a group is no more than a proposal."""
    is_merged = len(decisions.family(group)) > 1 or decisions.get(Kind.MERGED, group)
    return not (is_merged or decisions.name_of(group) or decisions.confirmed_in(group))
