"""The groups that a photo, or a whole group, is likeliest to be. Every page ranks by this.

Looks and time choose a short list of photos. Each of those scores its similarity to the query, what
the time between the two adds, and a bonus for every mark that they share. A group scores what its
best photo does. Photos of two different sides are never compared.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch

from reid.catalogue.boxes import Pictures
from reid.catalogue.decisions import Kind
from reid.catalogue.record import Catalogue, Photo
from reid.data.records import name_codes
from reid.evidence.sum import TimeBonus
from reid.marks.pairs import shared_by
from reid.neighbours.sides import comparable
from reid.support.trees import map_tensors

CANDIDATES = 5
# What a shared mark adds to a similarity. It was chosen on the training identities of cows, nyala
# and lions, where anything from 0.04 to 0.08 did about as well. See tools/benchmark_ranking.py.
MARK_WORTH = 0.05
# These bound the time of an answer, and were chosen by hand. A longer list finds more.
SHORT_LIST = 32  # The photos whose marks are compared with the query's.
GROUP_PHOTOS = 8  # The photos that stand for each side of a group whose duplicates are sought.
_ROWS_AT_ONCE = 1024
_SPAN_OF_LOOKS = 2  # Similarities run from −1 to 1.


@dataclass(frozen=True)
class Candidate:
    group: str
    photo: int  # The group's photo that matches best.
    similarity: float  # Of that photo's feature and the query's, from −1 to 1.
    marks: int | None  # How many local marks the two share; None where marks are not used.
    query: int | None = None  # For a whole group: its photo that matched.
    apart: bool = False  # Whether a person has told the query apart from this group.
    time_bonus: float = 0  # What the time between the two photos adds to the score.
    beside: bool = False  # Whether the group has another box of the query's picture.

    @property
    def is_unlikely(self) -> bool:
        return self.apart or self.beside

    @property
    def score(self) -> float:
        return self.similarity + self.time_bonus + MARK_WORTH * (self.marks or 0)


@dataclass(frozen=True)
class _Query:
    path: str
    feature: np.ndarray
    photo: int | None = None  # None for an image from outside.
    stands_for_group: bool = False
    side: str = ""


class _View(NamedTuple):
    """The photos that speak for one side of a group."""

    group: str
    side: str
    photos: list[int]


class PhotoTimes:
    """A graph's time bonus, by photo. `ids` has the photo of each of the graph's rows."""

    def __init__(self, bonus: TimeBonus, ids: Sequence[int]) -> None:
        # On the CPU, a request never waits for a device that is training.
        self._bonus: TimeBonus = map_tensors(torch.Tensor.cpu, bonus)
        self._row_of: dict[int | None, int] = {id: row for row, id in enumerate(ids)}

    def between(self, photos: Iterable[int], queries: Iterable[int | None]) -> np.ndarray:
        """(photos, queries). It is 0 where the graph lacks either."""
        a, b = (torch.tensor([self._row_of.get(id, -1) for id in ids]) for ids in (photos, queries))
        return self._bonus(b, a[:, None]).masked_fill_((a[:, None] < 0) | (b < 0), 0).numpy()


class Ranker:
    """It holds the catalogue's features of one moment, and reads the groups afresh at each call.

    `upright` says how marks are matched, and is None where they are not used. `times` is None where
    time tells nothing. Threads may share a ranker. It does not lock the catalogue while it compares
    features or reads images.
    """

    def __init__(
        self, catalogue: Catalogue, upright: bool | None, times: PhotoTimes | None = None
    ) -> None:
        self.catalogue, self.upright, self.times = catalogue, upright, times
        with catalogue.transaction():
            ids = catalogue.database.column("SELECT photo FROM features ORDER BY photo")
            self._row_of = {id: row for row, id in enumerate(ids)}
            self._table = _table_of(catalogue, ids)
            self._pictures = Pictures(catalogue)

    def for_photo(self, photo: int, count: int = CANDIDATES) -> list[Candidate]:
        """The photo itself is left out, so its own group counts only by its other photos."""
        if photo not in self._row_of:
            return []
        decisions = self.catalogue.decisions
        with self.catalogue.transaction():
            query = self._query(self.catalogue.photo(photo))
            own = decisions.individual_of(photo)
            alike = decisions.confirmed_in(own) if own else decisions.tied_with(photo)
            told = {other for one in alike for other in decisions.partners(Kind.APART, one)}
            apart = {decisions.individual_of(other) for other in told} - {own}
            near = self.catalogue.photos_by_id(self._pictures.beside(alike)).values()
            beside = {other.group_id for other in near} - {self.catalogue.photo(photo).group_id}
            # A photo that is only proposed does not rule out its group, but cannot speak for it.
            proposed = {other for other in told if not decisions.individual_of(other)}
            evidence = self._evidence(without={photo, *proposed})
        return self._rank([query], evidence, apart, beside, count)

    def for_image(
        self, path: str, feature: np.ndarray, count: int = CANDIDATES, side: str = ""
    ) -> list[Candidate]:
        """For an image from outside. Its `feature` must be of the same model."""
        return self._rank([_Query(path, feature, side=side)], self._evidence(), (), (), count)

    def for_group(self, group: str, count: int = CANDIDATES) -> list[Candidate]:
        """Its likeliest duplicates. If it has a name, those with another name come later."""
        with self.catalogue.transaction():
            evidence, apart, named = self._evidence(), self._groups_apart()[group], self._named()
            members = self.catalogue.members(group)
            near = self.catalogue.photos_by_id(self._pictures.beside(p.id for p in members))
        queries = []
        for view in evidence:
            if view.group == group:
                own = set(view.photos)
                photos = [photo for photo in members if photo.id in own][:GROUP_PHOTOS]
                queries += [replace(self._query(photo), stands_for_group=True) for photo in photos]
        others = [view for view in evidence if view.group != group]
        beside = {photo.group_id for photo in near.values()}
        return _names_last(group, self._rank(queries, others, apart, beside, count), named)

    def for_all_groups(self, count: int = CANDIDATES) -> dict[str, list[Candidate]]:
        """Every group's likeliest duplicates, cheaply: by the mean looks of its sides alone.

        A candidate has the two groups' most typical photos, and the similarity of their means. A
        group without features is left out.
        """
        with self.catalogue.transaction():
            evidence, apart, named = self._evidence(), self._groups_apart(), self._named()
            group_of = dict(self.catalogue.database.run("SELECT id, group_id FROM photos"))
        views_of: dict[str | None, list[int]] = defaultdict(list)
        members = defaultdict(list)
        for photo, group in group_of.items():
            members[group].append(photo)
        means, leads = np.zeros((len(evidence), self._table.shape[1]), np.float32), []
        for index, (group, _, photos) in enumerate(evidence):
            views_of[group].append(index)
            features = self._features(photos)
            total = features.sum(0)
            means[index] = total / (np.linalg.norm(total) or 1)
            leads.append(photos[(features @ total).argmax()])

        found: dict[str, list[Candidate]] = defaultdict(list)
        sides = [view.side for view in evidence]
        distinct = sorted(set(sides))
        allowed = dict(zip(distinct, _comparable(distinct, sides), strict=True))
        for start in range(0, len(evidence), _ROWS_AT_ONCE):
            for own, looks in enumerate(means[start : start + _ROWS_AT_ONCE] @ means.T, start):
                group = evidence[own].group
                beside = {group_of[photo] for photo in self._pictures.beside(members[group])}
                unlikely = [i for other in apart[group] | beside for i in views_of.get(other, [])]
                order = np.where(allowed[sides[own]], looks, -np.inf)
                order[unlikely] -= _SPAN_OF_LOOKS
                order[views_of[group]] = -np.inf
                found[group] += [
                    Candidate(
                        evidence[i].group,
                        leads[i],
                        float(looks[i]),
                        marks=None,
                        query=leads[own],
                        apart=evidence[i].group in apart[group],
                        beside=evidence[i].group in beside,
                    )
                    for i in _highest(order, count * len(distinct))
                    if order[i] > -np.inf
                ]
        return {
            group: _names_last(group, _best_groups(candidates, count), named)
            for group, candidates in found.items()
        }

    def _query(self, photo: Photo) -> _Query:
        return _Query(_path_of(photo), self._features([photo.id])[0], photo.id, side=photo.side)

    def _rank(
        self,
        queries: Sequence[_Query],
        evidence: Sequence[_View],
        apart: Collection[str | None],
        beside: Collection[str | None],
        count: int,
    ) -> list[Candidate]:
        if not queries or not evidence:
            return []
        allowed = _comparable([view.side for view in evidence], [query.side for query in queries])
        allowed = allowed.repeat([len(view.photos) for view in evidence], axis=0)
        similarities = self._table @ np.stack([query.feature for query in queries], axis=1)
        group_of = {photo: view.group for view in evidence for photo in view.photos}
        photos = np.array(list(group_of))
        similarities = similarities[[self._row_of[photo] for photo in group_of]]
        bonuses = np.zeros_like(similarities)
        if self.times:
            bonuses = self.times.between(group_of, [query.photo for query in queries])
        sums = np.where(allowed, similarities + bonuses, -np.inf)
        is_unlikely = np.array([group in apart or group in beside for group in group_of.values()])
        order = np.lexsort((-sums.max(1), is_unlikely))

        # One large group may fill the short list, so the next groups add their best photos to it.
        listed: list[tuple[_Query, Candidate]] = []
        seen: set[str] = set()
        for at in order[np.any(allowed[order], axis=1)]:
            photo, nearest = int(photos[at]), sums[at].argmax()
            group, query = group_of[photo], queries[nearest]
            if len(listed) >= SHORT_LIST and len(seen) >= max(count, CANDIDATES):
                break
            if len(listed) < SHORT_LIST or group not in seen:
                seen.add(group)
                looks, bonus = float(similarities[at, nearest]), float(bonuses[at, nearest])
                own = query.photo if query.stands_for_group else None
                candidate = Candidate(
                    group, photo, looks, None, own, group in apart, bonus, group in beside
                )
                listed.append((query, candidate))
        return _best_groups(self._with_marks(listed), count)

    def _with_marks(self, listed: list[tuple[_Query, Candidate]]) -> list[Candidate]:
        candidates = [candidate for _, candidate in listed]
        if self.upright is None:
            return candidates
        photos = self.catalogue.photos_by_id(candidate.photo for candidate in candidates)
        pairs = [(query.path, _path_of(photos[candidate.photo])) for query, candidate in listed]
        return [
            replace(candidate, marks=shared.shape[1])
            for candidate, shared in zip(candidates, shared_by(pairs, self.upright), strict=True)
        ]

    def _evidence(self, without: Collection[int] = ()) -> list[_View]:
        """The photos that may speak for each side of each group.

        A photo that waits for a check speaks only where no other kind can. Otherwise several
        photos of a stranger, proposed for a known individual, would vouch for each other.
        """
        sql = "SELECT id, group_id, side, batch > 0 AND NOT decided FROM photos ORDER BY id"
        settled: dict[tuple[str, str], list[int]] = defaultdict(list)
        waiting: dict[tuple[str, str], list[int]] = defaultdict(list)
        for photo, group, side, waits in self.catalogue.database.run(sql):
            if group and photo in self._row_of and photo not in without:
                (waiting if waits else settled)[group, side].append(photo)
        groups = {group for group, _ in settled}
        unopposed = {
            (group, side): photos
            for (group, side), photos in waiting.items()
            if group not in groups or (side and (group, "") not in settled)
        }
        return [_View(*key, photos) for key, photos in (unopposed | settled).items()]

    def _groups_apart(self) -> defaultdict[str | None, set[str | None]]:
        """For each group, those that it cannot merge with without contradicting a person."""
        pairs = self.catalogue.decisions.pairs(Kind.APART)
        photos = self.catalogue.photos_by_id({photo for pair in pairs for photo in pair})
        apart = defaultdict(set)
        for a, b in pairs:
            apart[photos[a].group_id].add(photos[b].group_id)
            apart[photos[b].group_id].add(photos[a].group_id)
        return apart

    def _named(self) -> set[str]:
        return {group.id for group in self.catalogue.groups("name != ''")}

    def _features(self, photos: Iterable[int]) -> np.ndarray:
        return self._table[[self._row_of[photo] for photo in photos]]


def _table_of(catalogue: Catalogue, ids: list[int]) -> np.ndarray:
    """(photos, dims). It is filled a block at a time, so that it is never in memory twice."""
    dims = len(catalogue.features(ids[:1])[ids[0]]) if ids else 0
    table = np.empty((len(ids), dims), np.float32)
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        block = ids[start : start + _ROWS_AT_ONCE]
        features = catalogue.features(block)
        table[start : start + len(block)] = [features[id] for id in block]
    return table


def _comparable(some: Sequence[str], others: Sequence[str]) -> np.ndarray:
    """(some, others) whether photos of these sides may be compared."""
    codes = torch.from_numpy(name_codes([*some, *others]))
    return comparable(codes[: len(some), None], codes[len(some) :]).numpy()


def _path_of(photo: Photo) -> str:
    """Empty for a missing photo, since its file may hold another picture by now."""
    return "" if photo.missing else photo.path


def _highest(values: np.ndarray, count: int) -> list[int]:
    """The places of the `count` highest values, in no order."""
    count = min(count, len(values))
    return np.argpartition(-values, count - 1)[:count].tolist()


def _best_groups(candidates: list[Candidate], count: int) -> list[Candidate]:
    """The best candidate of each group, the best first. The unlikely groups come last."""
    best: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda one: (one.is_unlikely, -one.score, one.photo)):
        best.setdefault(candidate.group, candidate)
    return list(best.values())[:count]


def _names_last(group: str, candidates: list[Candidate], named: set[str]) -> list[Candidate]:
    """Two names are mostly two individuals, but one may have been named twice. So they stay."""
    return sorted(candidates, key=lambda one: (one.is_unlikely, {group, one.group} <= named))
