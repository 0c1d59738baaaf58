"""The groups that a photo, or a whole group, is likeliest to be. Every page ranks by this.

Looks and time choose a short list of photos. Each of those scores its similarity to the query, what
the time between the two adds, and a bonus for every mark that they share. A group scores what its
best photo does.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from reid.catalogue.decisions import Kind
from reid.catalogue.record import Catalogue, Photo
from reid.evidence.sum import TimeBonus
from reid.marks.pairs import shared_by
from reid.support.trees import map_tensors

CANDIDATES = 5
# What a shared mark adds to a similarity. It was chosen on the training identities of cows, nyala
# and lions, where anything from 0.04 to 0.08 did about as well. See tools/benchmark_ranking.py.
MARK_WORTH = 0.05
# These bound the time of an answer, and were chosen by hand. A longer list finds more.
SHORT_LIST = 32  # The photos whose marks are compared with the query's.
GROUP_PHOTOS = 8  # The photos that stand for a group whose duplicates are sought.
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class Candidate:
    group: str
    photo: int  # The group's photo that matches best.
    similarity: float  # Of that photo's feature and the query's, from −1 to 1.
    marks: int | None  # How many local marks the two share; None where marks are not used.
    query: int | None = None  # For a whole group: its photo that matched.
    apart: bool = False  # Whether a person has told the query apart from this group.
    time_bonus: float = 0  # What the time between the two photos adds to the score.

    @property
    def score(self) -> float:
        return self.similarity + self.time_bonus + MARK_WORTH * (self.marks or 0)


@dataclass(frozen=True)
class _Query:
    path: str
    feature: np.ndarray
    photo: int | None = None  # None for an image from outside.
    stands_for_group: bool = False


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

    def for_photo(self, photo: int, count: int = CANDIDATES) -> list[Candidate]:
        """The photo itself is left out, so its own group counts only by its other photos."""
        if photo not in self._row_of:
            return []
        decisions = self.catalogue.decisions
        with self.catalogue.transaction():
            query = _Query(_path_of(self.catalogue.photo(photo)), self._features([photo])[0], photo)
            own = decisions.individual_of(photo)
            alike = decisions.confirmed_in(own) if own else decisions.tied_with(photo)
            others = {other for one in alike for other in decisions.partners(Kind.APART, one)}
            apart = {decisions.individual_of(other) for other in others} - {own}
            # A photo that is only proposed does not rule out its group, but cannot speak for it.
            proposed = {other for other in others if not decisions.individual_of(other)}
            evidence = self._evidence(without={photo, *proposed})
        return self._rank([query], evidence, apart, count)

    def for_image(self, path: str, feature: np.ndarray, count: int = CANDIDATES) -> list[Candidate]:
        """For an image from outside. Its `feature` must be of the same model."""
        return self._rank([_Query(path, feature)], self._evidence(), (), count)

    def for_group(self, group: str, count: int = CANDIDATES) -> list[Candidate]:
        """Its likeliest duplicates. If it has a name, those with another name come later."""
        with self.catalogue.transaction():
            evidence, apart, named = self._evidence(), self._groups_apart()[group], self._named()
            own = set(evidence.pop(group, []))
            photos = [photo for photo in self.catalogue.members(group) if photo.id in own]
        queries = [
            _Query(_path_of(photo), self._features([photo.id])[0], photo.id, stands_for_group=True)
            for photo in photos[:GROUP_PHOTOS]
        ]
        return _names_last(group, self._rank(queries, evidence, apart, count), named)

    def for_all_groups(self, count: int = CANDIDATES) -> dict[str, list[Candidate]]:
        """Every group's likeliest duplicates, cheaply: by the groups' mean looks alone.

        A candidate has the two groups' most typical photos, and the similarity of their means. A
        group without features is left out.
        """
        with self.catalogue.transaction():
            evidence, apart, named = self._evidence(), self._groups_apart(), self._named()
        groups = list(evidence)
        index_of = {group: index for index, group in enumerate(groups)}
        means, leads = np.zeros((len(groups), self._table.shape[1]), np.float32), []
        for index, photos in enumerate(evidence.values()):
            features = self._features(photos)
            total = features.sum(0)
            means[index] = total / (np.linalg.norm(total) or 1)
            leads.append(photos[(features @ total).argmax()])

        found = {}
        for start in range(0, len(groups), _ROWS_AT_ONCE):
            for own, looks in enumerate(means[start : start + _ROWS_AT_ONCE] @ means.T, start):
                group = groups[own]
                told = {index_of[other] for other in apart[group] if other in index_of}
                candidates = [
                    Candidate(groups[i], leads[i], float(looks[i]), None, leads[own], i in told)
                    for i in _highest(looks, count + len(told) + 1)
                    if i != own
                ]
                found[group] = _names_last(group, _best_groups(candidates, count), named)
        return found

    def _rank(
        self,
        queries: Sequence[_Query],
        evidence: dict[str, list[int]],
        apart: Collection[str | None],
        count: int,
    ) -> list[Candidate]:
        if not queries or not evidence:
            return []
        similarities = self._table @ np.stack([query.feature for query in queries], axis=1)
        group_of = {photo: group for group, photos in evidence.items() for photo in photos}
        photos = np.array(list(group_of))
        similarities = similarities[[self._row_of[photo] for photo in group_of]]
        bonuses = np.zeros_like(similarities)
        if self.times:
            bonuses = self.times.between(group_of, [query.photo for query in queries])
        sums = similarities + bonuses
        is_apart = np.array([group in apart for group in group_of.values()])
        order = np.lexsort((-sums.max(1), is_apart))

        # One large group may fill the short list, so the next groups add their best photos to it.
        listed: list[tuple[_Query, Candidate]] = []
        seen: set[str] = set()
        for at in order:
            photo, nearest = int(photos[at]), sums[at].argmax()
            group, query = group_of[photo], queries[nearest]
            if len(listed) >= SHORT_LIST and len(seen) >= max(count, CANDIDATES):
                break
            if len(listed) < SHORT_LIST or group not in seen:
                seen.add(group)
                looks, bonus = float(similarities[at, nearest]), float(bonuses[at, nearest])
                own = query.photo if query.stands_for_group else None
                candidate = Candidate(group, photo, looks, None, own, group in apart, bonus)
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

    def _evidence(self, without: Collection[int] = ()) -> dict[str, list[int]]:
        """The photos that may speak for each group.

        A photo that waits for a check speaks only for a group that has no other kind. Otherwise
        several photos of a stranger, proposed for a known individual, would vouch for each other.
        """
        sql = "SELECT id, group_id, batch > 0 AND NOT decided FROM photos ORDER BY id"
        settled: dict[str, list[int]] = defaultdict(list)
        waiting: dict[str, list[int]] = defaultdict(list)
        for photo, group, waits in self.catalogue.database.run(sql):
            if group and photo in self._row_of and photo not in without:
                (waiting if waits else settled)[group].append(photo)
        return {**waiting, **settled}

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


def _path_of(photo: Photo) -> str:
    """Empty for a missing photo, since its file may hold another picture by now."""
    return "" if photo.missing else photo.path


def _highest(values: np.ndarray, count: int) -> list[int]:
    """The places of the `count` highest values, in no order."""
    count = min(count, len(values))
    return np.argpartition(-values, count - 1)[:count].tolist()


def _best_groups(candidates: list[Candidate], count: int) -> list[Candidate]:
    """The best candidate of each group, the best first. Groups that were told apart come last."""
    best: dict[str, Candidate] = {}
    for candidate in sorted(candidates, key=lambda one: (one.apart, -one.score, one.photo)):
        best.setdefault(candidate.group, candidate)
    return list(best.values())[:count]


def _names_last(group: str, candidates: list[Candidate], named: set[str]) -> list[Candidate]:
    """Two names are mostly two individuals, but one may have been named twice. So they stay."""
    return sorted(candidates, key=lambda one: (one.apart, {group, one.group} <= named))
