"""How much of an edit that was made elsewhere fits what has been decided here since."""

from dataclasses import replace

from reid.catalogue.admission import other_bearer
from reid.catalogue.events import Edit, Refused, SeenPhoto
from reid.catalogue.record import Catalogue


def divide(catalogue: Catalogue, edit: Edit) -> tuple[Edit, Edit | None]:
    """The part of an edit that can be taken, and any part that contradicts our decisions.

    It raises `Refused` if no part can be taken.
    """
    edit = _with_our_individual(catalogue, edit)
    decisions = catalogue.decisions
    joined = {decisions.survivor(group) for group in (edit.group, *edit.absorbs)}
    names_seen = {seen.name for seen in edit.groups}
    names_now = {decisions.name_of(group) for group in joined if group} - {""}
    if len(names_now) > 1 and not names_now <= names_seen:
        raise Refused("The merge would drop a name of ours.")
    is_renamed_here = bool(names_now - names_seen - {edit.name})
    is_name_taken = other_bearer(catalogue, edit) is not None
    disputes_name = edit.name is not None and (is_renamed_here or is_name_taken)

    now = catalogue.photos_by_id(seen.photo for seen in edit.photos)
    taken, disputed = [], []
    for seen in edit.photos:
        photo, seen_in = now[seen.photo], decisions.survivor(seen.group)
        is_as_seen = seen.decided and photo.group_id == seen_in
        is_agreed = photo.group_id in joined
        was_left_in_place = seen.decided and seen_in in joined  # They decided nothing new of it.
        if not photo.decided or is_as_seen or is_agreed:
            taken.append(seen)
        elif not was_left_in_place:
            disputed.append(seen)

    left_out = now.keys() - {seen.photo for seen in taken}
    apart = [pair for pair in edit.apart if left_out.isdisjoint(pair)]
    clean = replace(edit, photos=taken, name=None if disputes_name else edit.name, apart=apart)
    if not disputed and not disputes_name:
        return clean, None
    along: list[SeenPhoto] = []
    if not taken:  # Proposals go along with the first part that places a photo.
        clean, along = replace(clean, along=[]), edit.along
    apart = [pair for pair in edit.apart if not left_out.isdisjoint(pair)]
    name = edit.name if disputes_name else None
    return clean, replace(edit, photos=disputed, absorbs=[], name=name, apart=apart, along=along)


def _with_our_individual(catalogue: Catalogue, edit: Edit) -> Edit:
    """Both copies may have founded one individual, each under an id of its own.

    It is the same one if it has just the same photos, or the same name and a photo in common.
    """
    decisions = catalogue.decisions
    if edit.group is None or decisions.confirmed_in(decisions.survivor(edit.group)):
        return edit
    photos = {seen.photo for seen in edit.photos}
    was_shown = any(seen.group == edit.group for seen in edit.groups)
    moves_photos_in = was_shown and any(seen.group != edit.group for seen in edit.photos)
    known_to_them = {decisions.survivor(seen.group) for seen in edit.photos if seen.decided}
    for individual in sorted(set(filter(None, map(decisions.individual_of, photos)))):
        if individual in known_to_them:
            continue  # They moved photos out of it.
        has_same_name = bool(edit.name) and decisions.name_of(individual) == edit.name
        members = {photo.id for photo in catalogue.members(individual)}
        has_same_photos = members == photos | {seen.photo for seen in edit.along}
        if has_same_name or (has_same_photos and not moves_photos_in):
            return replace(edit, group=individual, absorbs=[edit.group, *edit.absorbs])
    return edit
