"""Where an event from elsewhere disagrees with this catalogue, with each side as a sentence."""

from typing import NamedTuple

from reid.catalogue import log
from reid.catalogue.admission import other_bearer
from reid.catalogue.events import Edit, Verdict
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.tracks import clash_among
from reid.catalogue.wording import file_name, title

_ANSWERS = {
    "same": "{} and {} show one individual.",
    "different": "{} and {} show two individuals.",
    "unsure": "It is unsure whether {} and {} show one individual.",
}


class Dispute(NamedTuple):
    ours: str
    theirs: str


def disputes_of(catalogue: Catalogue, event: Edit | Verdict) -> list[Dispute]:
    """There are none if we have come to agree."""
    if isinstance(event, Verdict):
        found = [_over_a_pair(catalogue, event)]
    else:
        found = [over(catalogue, event) for over in (_over_photos, _over_a_merge, _over_a_name)]
    return [dispute for dispute in found if dispute]


def disputed_photos(catalogue: Catalogue, edit: Edit) -> list[Photo]:
    """The edit's photos that are not confirmed here where it would put them."""
    target = catalogue.decisions.survivor(edit.group)
    photos = catalogue.photos_by_id(seen.photo for seen in edit.photos).values()
    return [photo for photo in photos if not (photo.decided and photo.group_id == target)]


def _over_a_pair(catalogue: Catalogue, verdict: Verdict) -> Dispute | None:
    files = file_name(catalogue, verdict.a), file_name(catalogue, verdict.b)
    theirs = _ANSWERS[verdict.answer].format(*files)
    if standing := log.answer_on(catalogue, verdict.a, verdict.b):
        ours = _ANSWERS[standing].format(*files)
        return None if standing == verdict.answer else Dispute(ours, theirs)

    # We never answered on this pair, so it is our other decisions that stood in its way.
    with_a, with_b = (catalogue.decisions.known_with(photo) for photo in (verdict.a, verdict.b))
    if verdict.answer == "different":
        return Dispute(_ANSWERS["same"].format(*files), theirs)
    if verdict.answer == "unsure" or verdict.b in with_a:
        return None
    clash = clash_among(catalogue, list(catalogue.photos_by_id(with_a + with_b).values()))
    return Dispute(clash or _ANSWERS["different"].format(*files), theirs)


def _over_photos(catalogue: Catalogue, edit: Edit) -> Dispute | None:
    photos = disputed_photos(catalogue, edit)
    if not photos:
        return None
    if len(photos) == 1:
        they_belong = f"{file_name(catalogue, photos[0].id)} belongs"
    else:
        they_belong = f"{len(photos):,} photos belong"
    places = " and ".join(sorted({title(catalogue, photo.group_id) for photo in photos}))
    return Dispute(
        ours=f"{they_belong} to {places}.",
        theirs=f"{they_belong} to {title(catalogue, edit.group)}.",
    )


def _over_a_merge(catalogue: Catalogue, edit: Edit) -> Dispute | None:
    survivor = catalogue.decisions.survivor
    separate = [group for group in edit.absorbs if survivor(group) != survivor(edit.group)]
    if not separate:
        return None
    groups = " and ".join(title(catalogue, group) for group in (*separate, edit.group))
    return Dispute(f"{groups} are separate individuals.", f"{groups} are one individual.")


def _over_a_name(catalogue: Catalogue, edit: Edit) -> Dispute | None:
    if edit.group is None or edit.name is None:
        return None
    target = catalogue.decisions.survivor(edit.group)
    our_name = catalogue.decisions.name_of(target)
    if our_name == edit.name:
        return None
    group = catalogue.group(target)
    subject = f"Group {group.number}" if group else "A new individual"
    theirs = _called(subject, edit.name)
    if bearer := other_bearer(catalogue, edit):
        return Dispute(_called(f"Group {bearer.number}", bearer.name), theirs)
    return Dispute(_called(subject, our_name), theirs)


def _called(subject: str, name: str) -> str:
    return f"{subject} is called {name}." if name else f"{subject} has no name."
