"""The model's proposals: giving its labels lasting groups, and making them obey people."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
import torch

from reid.catalogue.boxes import boxes_among, is_box, proposes_twins
from reid.catalogue.decisions import Kind
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.tracks import clash_among, has_overlaps, subjects_of
from reid.constraints.applying import apply_constraints
from reid.constraints.units import Constraints, Pair, build_constraints
from reid.data.records import name_codes


def movable(catalogue: Catalogue, photos: Sequence[Photo], regroup: bool) -> np.ndarray:
    """Which photos the model may place: the new ones, and with `regroup` those of open groups."""
    held = {group.id for group in catalogue.groups() if group.is_held}
    return np.array(
        [
            not photo.decided and (not photo.considered or (regroup and photo.group_id not in held))
            for photo in photos
        ],
        bool,
    )


def take_labels(
    catalogue: Catalogue, ids: Sequence[int], labels: np.ndarray, free: np.ndarray, regroup: bool
) -> None:
    """Propose the model's `labels` for the photos that were `free` when it began, and still are.

    A person may have edited while the model worked, so all is read afresh.
    """
    with catalogue.transaction():
        by_id = catalogue.photos_by_id(ids)
        photos = [by_id[id] for id in ids]
        free = free & movable(catalogue, photos, regroup)
        is_new = np.array([not photo.considered for photo in photos])
        is_placed = np.array([photo.group_id is not None for photo in photos])
        is_decided = np.array([photo.decided for photo in photos], bool)

        # Only a new photo may join a group that stays. The others of that label form their own.
        staying = np.unique(labels[~free & is_placed & (labels >= 0)])
        kept_out = free & ~is_new & np.isin(labels, staying)
        labels = np.where(kept_out, labels + labels.max() + 1, labels)
        # A photo that has been in no group so far may join one that is being founded.
        founded = np.setdiff1d(labels[free], [-1, *staying])
        moving = free | (~is_placed & ~is_decided & np.isin(labels, founded))

        heirs = _heirs(catalogue, photos, labels, firm=~free, needed=labels[moving])
        catalogue.propose({photos[row].id: heirs[labels[row]] for row in np.flatnonzero(moving)})
        sql = "UPDATE photos SET considered = 1 WHERE id = ?"
        catalogue.database.run_many(sql, [[photo.id] for photo in photos if not photo.considered])
        pairs = catalogue.decisions.pairs(Kind.TIE) + catalogue.decisions.pairs(Kind.APART)
        bound = {photo for pair in pairs for photo in pair}
        bound.update(photo.id for photo in photos if photo.track is not None or is_box(photo))
        reconcile(catalogue, bound, leaders={})


def reconcile(
    catalogue: Catalogue, changed: Collection[int], leaders: Mapping[int, str | None]
) -> dict[int, Photo]:
    """Move proposals so that they obey what is known of the `changed` photos.

    `leaders` are photos that an answer has just confirmed, each with the group that it was proposed
    in. The rest of that group follows it, as proposals. Returns the moved photos as they were.
    """
    leaders = _followed(catalogue, leaders)
    concerned = catalogue.photos_by_id({*leaders, *_at_odds(catalogue, changed)})
    groups = {photo.group_id for photo in concerned.values()} | set(leaders.values())
    photos = [photo for group in sorted(filter(None, groups)) for photo in catalogue.members(group)]
    photos += [p for p in concerned.values() if p.group_id is None and not p.decided]
    if all(photo.decided for photo in photos):
        return {}

    start = _codes([leaders.get(photo.id) or photo.group_id for photo in photos])
    known = constraints_on(catalogue, photos)
    labels = apply_constraints(torch.from_numpy(start), _features(catalogue, photos), known).numpy()
    firm = np.array([photo.decided for photo in photos], bool)
    heirs = _heirs(catalogue, photos, labels, firm, needed=labels[~firm])
    moves = {
        photo.id: heirs[label]
        for photo, label in zip(photos, labels.tolist(), strict=True)
        if not photo.decided and heirs[label] != photo.group_id
    }
    catalogue.propose(moves)
    return {photo.id: photo for photo in photos if photo.id in moves}


def _followed(catalogue: Catalogue, leaders: Mapping[int, str | None]) -> dict[int, str | None]:
    """A group that a person has told from its leader's individual stays, or a split would go."""
    decisions, told_from = catalogue.decisions, {}
    for group in set(leaders.values()):
        members = catalogue.database.column("SELECT id FROM photos WHERE group_id = ?", group)
        pairs = decisions.pairs_from(Kind.APART, members)
        told_from[group] = {decisions.individual_of(other) for _, other in pairs}
    return {
        photo: group
        for photo, group in leaders.items()
        if decisions.individual_of(photo) not in told_from[group]
    }


def _at_odds(catalogue: Catalogue, changed: Collection[int]) -> set[int]:
    """Those of these photos, and of their partners, whose proposals go against what is known."""
    found: set[int] = set()
    for kind in (Kind.TIE, Kind.APART):
        pairs = catalogue.decisions.pairs_from(kind, changed)
        by_id = catalogue.photos_by_id({id for pair in pairs for id in pair})
        for photo, other in ((by_id[a], by_id[b]) for a, b in pairs):
            together = photo.group_id is not None and photo.group_id == other.group_id
            if together != (kind == Kind.TIE) and not (photo.decided and other.decided):
                found |= {photo.id, other.id}
    photos = catalogue.photos_by_id(changed).values()
    if has_overlaps(catalogue):
        for group, photo_id in _one_of_each_group(photos).items():
            if clash_among(catalogue, catalogue.members(group)):
                found.add(photo_id)
    for group, photo_id in _one_of_each_group(filter(is_box, photos)).items():
        if proposes_twins(catalogue, group):
            found.add(photo_id)
    return found


def _one_of_each_group(photos: Iterable[Photo]) -> dict[str, int]:
    return {photo.group_id: photo.id for photo in photos if photo.group_id}


def rejoined(catalogue: Catalogue, moved: Iterable[int], group: str | None) -> list[Photo]:
    """The proposed photos of a group from which these photos were once told apart.

    An edit that puts them back has to confirm those too. Otherwise those would have to leave.
    """
    partners = {other for _, other in catalogue.decisions.pairs_from(Kind.APART, moved)}
    photos = catalogue.photos_by_id(partners).values()
    return [photo for photo in photos if photo.status == "proposed" and photo.group_id == group]


def constraints_on(catalogue: Catalogue, photos: Sequence[Photo]) -> Constraints:
    """What any grouping of these photos has to obey. Each individual counts as named."""
    row_of = {photo.id: row for row, photo in enumerate(photos)}
    individuals = _codes([photo.group_id if photo.decided else None for photo in photos])

    def pairs(kind: Kind) -> list[Pair]:
        both_ways = catalogue.decisions.pairs_from(kind, row_of)
        return [(row_of[a], row_of[b]) for a, b in both_ways if a < b and b in row_of]

    # An edit that put two photos together outranks whatever told them apart.
    apart = [(a, b) for a, b in pairs(Kind.APART) if not individuals[a] == individuals[b] >= 0]
    tracks = subjects_of(catalogue, photos).split_by(_codes([p.group_id for p in photos]))
    boxes, sides = boxes_among(catalogue, photos), name_codes(photo.side for photo in photos)
    return build_constraints(
        tracks.tracks, tracks.together, individuals, pairs(Kind.TIE), apart, None, boxes, sides
    )[0]


def _heirs(
    catalogue: Catalogue,
    photos: Sequence[Photo],
    labels: np.ndarray,
    firm: np.ndarray,
    needed: Iterable[int],
) -> dict[int, str | None]:
    """The group of each label, so that numbers last through a regrouping.

    A group goes to the label that has most of its `firm` photos, or else most of all its photos.
    A `needed` label that inherits none gets a new group.
    """
    votes: Counter[tuple[int, str]] = Counter()
    for photo, label, is_firm in zip(photos, labels.tolist(), firm, strict=True):
        if label >= 0 and photo.group_id:
            votes[label, photo.group_id] += len(photos) if is_firm else 1
    numbers = {group: catalogue.number_of(group) for group in {group for _, group in votes}}
    heirs: dict[int, str | None] = {-1: None}
    taken = set()
    for label, group in sorted(votes, key=lambda key: (-votes[key], numbers[key[1]])):
        if label not in heirs and group not in taken:
            heirs[label] = group
            taken.add(group)
    members = defaultdict(list)
    for photo, label in zip(photos, labels.tolist(), strict=True):
        members[label].append(photo)
    for label in sorted(set(map(int, needed)) - heirs.keys()):
        heirs[label] = catalogue.new_group(members[label])
    return heirs


def _codes(groups: list[str | None]) -> np.ndarray:
    """A number from 0 for each group, and −1 for None."""
    return name_codes(group or "" for group in groups)


def _features(catalogue: Catalogue, photos: Sequence[Photo]) -> torch.Tensor:
    """(photos, d), with zeros for a photo that has none."""
    found = catalogue.features(photo.id for photo in photos)
    zeros = np.zeros_like(next(iter(found.values()), np.zeros(1, np.float32)))
    return torch.from_numpy(np.stack([found.get(photo.id, zeros) for photo in photos]))
