"""Events in plain words, for the history, the Undo button and the list of conflicts."""

import os

from reid.catalogue.events import Edit, Event, Naming, Undo, Verdict
from reid.catalogue.record import Catalogue
from reid.support.console import counted

_VERDICTS = {
    "same": "mark {} and {} as the same individual",
    "different": "mark {} and {} as different individuals",
    "unsure": "mark the pair {} and {} as unsure",
}


def describe(catalogue: Catalogue, event: Event) -> str:
    """What an event is about to do, as words that can follow "Undo"."""
    match event:
        case Edit():
            return _edit(catalogue, event)
        case Verdict():
            names = file_name(catalogue, event.a), file_name(catalogue, event.b)
            return _VERDICTS[event.answer].format(*names)
        case Naming():
            return f"identify {file_name(catalogue, event.photo)} as {event.name}"
        case Undo():
            words = catalogue.database.value("SELECT words FROM events WHERE id = ?", event.event)
            return f"{'redo' if event.redo else 'undo'}: {words}"


def file_name(catalogue: Catalogue, photo: int) -> str:
    name = os.path.basename(catalogue.photo(photo).path) or f"photo {photo}"
    return name.encode("utf-8", "backslashreplace").decode()


def title(catalogue: Catalogue, group: str | None) -> str:
    """A group's name or number, after any merges. An id that is not known yet is a new one."""
    found = catalogue.group(catalogue.decisions.survivor(group))
    if found:
        return found.title
    return "no group" if group is None else "a new individual"


def _edit(catalogue: Catalogue, edit: Edit) -> str:
    if edit.group is None:
        if not edit.photos:
            return "keep things as they are"
        return f"take {counted(len(edit.photos), 'photo')} out of all groups"
    target, parts = title(catalogue, edit.group), []
    if edit.absorbs:
        others = ", ".join(title(catalogue, group) for group in edit.absorbs)
        parts.append(f"merge {others} into {target}")
    moved = [seen for seen in edit.photos if seen.group not in (edit.group, *edit.absorbs)]
    if moved:
        parts.append(f"move {counted(len(moved), 'photo')} to {target}")
    if edit.along:
        parts.append(f"take {counted(len(edit.along), 'proposed photo')} along")
    if edit.name is not None:
        parts.append(
            f"give {target} the name {edit.name}" if edit.name else f"clear the name {target}"
        )
    confirmed = [seen for seen in set(edit.photos) - set(moved) if not seen.decided]
    if confirmed:
        count = counted(len(confirmed), "photo")
        parts.append(f"confirm {count}" if parts else f"confirm {count} in {target}")
    return ", and ".join(parts) or f"leave {target} as it is"
