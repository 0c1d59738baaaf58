"""The proposals that move to obey an event. They are noted, so that an undo can send them back."""

import functools
from collections.abc import Iterable, Sequence

from reid.catalogue.events import Edit, Event, Naming, Undo, Verdict, photos_of
from reid.catalogue.proposals import reconcile
from reid.catalogue.record import Catalogue, Change


class Moves:
    """The moves that some new events cause. Call `retrace`, `obey` and `store`, in that order."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self._before: dict[int, str | None] = {}  # Each moved photo's proposal at the outset.
        self._cause: dict[int, str] = {}  # The event that a photo followed, where that is clear.
        # By edit and photo: a proposal before and after the edit took it along.
        self._taken: dict[tuple[str, int], tuple[str | None, str | None]] = {}

    def retrace(self, new: Sequence[Event], flipped: Sequence[tuple[Event, bool]]) -> None:
        """Repeat or reverse the moves of earlier events, each given with whether it counts now."""
        if undo := _lone_undo(new):
            # Its event's moves include whatever that did to the followers of others.
            flipped = [(event, counts) for event, counts in flipped if event.id == undo.event]
        for event, counts in flipped[::-1]:
            start, end = ("before", "after") if counts else ("after", "before")
            sql = f"""SELECT photo, {start}, {end} FROM followers JOIN photos ON photos.id = photo
                WHERE event = ? AND proposed IS {start}"""  # The model may have moved some since.
            rows = self._catalogue.database.run(sql, event.id)
            self._before = {photo: old for photo, old, _ in rows} | self._before
            self._catalogue.propose({photo: group for photo, _, group in rows})

    def obey(self, changed: Iterable[int], events: Sequence[Event], applied: Change) -> None:
        """Make the proposals obey what is known of the `changed` photos.

        `applied` is what the new `events` did to the decisions.
        """
        for event in events:
            if isinstance(event, Edit) and event.along:
                self._take_along(event)
        mentioned = self._catalogue.photos_by_id(id for event in events for id in photos_of(event))
        # The photos that an answer has confirmed, each with the group that it was proposed in.
        leaders: dict[int, str | None] = {}
        last_event_in: dict[str | None, str] = {}
        for event in events:
            for id in photos_of(event):
                photo = applied.photos.get(id) or mentioned[id]  # As it was before these events.
                last_event_in[photo.group_id] = event.id
                is_confirmed_by_it = photo.status == "proposed" and mentioned[id].decided
                if is_confirmed_by_it and isinstance(event, Verdict | Naming):
                    leaders[id] = photo.group_id

        for photo in reconcile(self._catalogue, {*changed, *self._before}, leaders).values():
            self._before.setdefault(photo.id, photo.proposed)
            if photo.group_id in last_event_in:
                self._cause[photo.id] = last_event_in[photo.group_id]

    def _take_along(self, edit: Edit) -> None:
        """local_state.js does the same. A proposal that has moved since it was seen stays."""
        survivor = functools.cache(self._catalogue.decisions.survivor)
        now = self._catalogue.photos_by_id(seen.photo for seen in edit.along)
        moves = {}
        for seen in edit.along:
            proposed = now[seen.photo].proposed
            if survivor(proposed) == survivor(seen.group):
                moves[seen.photo] = edit.group
                self._taken[edit.id, seen.photo] = proposed, edit.group
        self._catalogue.propose(moves)

    def store(self, new: Sequence[Event]) -> None:
        """An undo or a redo notes its moves as those of its event, so the next one is exact too."""
        database, undo = self._catalogue.database, _lone_undo(new)
        if undo:
            database.run("DELETE FROM followers WHERE event = ?", undo.event)
        moves = dict(self._taken)
        for photo in self._catalogue.photos_by_id(self._before).values():
            before, after = self._before[photo.id], photo.proposed
            if undo and not undo.redo:
                before, after = after, before
            cause = undo.event if undo else self._cause.get(photo.id, new[-1].id)
            if (cause, photo.id) in moves:  # It was taken along, and then had to move again.
                before = moves[cause, photo.id][0]
            moves[cause, photo.id] = before, after
        rows = [(*key, before, after) for key, (before, after) in moves.items() if before != after]
        database.run_many("INSERT INTO followers VALUES (?, ?, ?, ?)", rows)


def origins(catalogue: Catalogue) -> dict[int, str | None]:
    """For the photos whose proposals have followed events, where the model itself had put them."""
    sql = """SELECT photo, proposed, before, after FROM followers JOIN photos ON photos.id = photo
        ORDER BY followers.rowid DESC"""
    found: dict[int, str | None] = {}
    for photo, proposed, before, after in catalogue.database.run(sql):
        if found.get(photo, proposed) == after:
            found[photo] = before
    return found


def _lone_undo(events: Sequence[Event]) -> Undo | None:
    return events[0] if len(events) == 1 and isinstance(events[0], Undo) else None
