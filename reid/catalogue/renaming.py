"""Keeping an individual whole when a list corrects its name.

A list names photos one by one. But a person may have confirmed more photos as that individual, and
those must not be left behind under no name when all the listed ones get another.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from reid.catalogue import log
from reid.catalogue.events import Edit, Naming, id_from, signed
from reid.catalogue.record import Catalogue


def listed_names(catalogue: Catalogue) -> dict[int, Naming]:
    """By photo, what lists have said of it and still say."""
    standing = log.entries(catalogue, "photo_a = photo_b AND lapsed = ''")
    return {one.event.photo: one.event for one in standing if isinstance(one.event, Naming)}


def renamings(catalogue: Catalogue, new: Sequence[Naming]) -> list[Edit]:
    """An edit for each individual to all of whose listed photos `new` gives one other, free name.

    The edits must be added before those namings, which then find the individual by its new name.
    """
    if not new:
        return []
    corrected = {naming.photo: naming for naming in new}
    listed = listed_names(catalogue)
    names = {group.id: group.name for group in catalogue.groups()}
    namings: dict[str, list[Naming]] = defaultdict(list)  # By group, as they will stand.
    for id, photo in catalogue.photos_by_id(listed).items():
        if photo.group_id and names[photo.group_id] == listed[id].name:
            namings[photo.group_id].append(corrected.get(id, listed[id]))
    wanted = {
        group: first
        for group, (first, *others) in namings.items()
        if first.name != names[group] and all(other.name == first.name for other in others)
    }
    # A group that cannot have its new name keeps its old one, which another may have wanted.
    while True:
        bearers = Counter(wanted[id].name if id in wanted else name for id, name in names.items())
        allowed = {group: naming for group, naming in wanted.items() if bearers[naming.name] == 1}
        if len(allowed) == len(wanted):
            break
        wanted = allowed
    return [
        signed(Edit(id=id_from(one.id, "rename"), source=one.source, group=group, name=one.name))
        for group, one in wanted.items()
    ]
