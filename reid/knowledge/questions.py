"""The pairs of images whose answers teach most.

As in AAS, a published rule for animals, some questions may merge neighbouring groups, and some
may split one. Each is about the groups' most typical images, so one answer settles many pairs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from reid.knowledge.constraints import Constraints, Joiner, Pair, settle
from reid.neighbours.axes import main_axes
from reid.neighbours.search import Neighbours, Search
from reid.neighbours.sparse import mean_rows, members_of, renumber
from reid.support.trees import map_tensors

NEIGHBOURS = 8
SPLIT_SHARE = 0.2
ONE_CAMERA = 0.3  # What a merge within one camera is worth less, since that is the easy kind.
LARGE, CHECK_SHARE, MOST_CHECKED = 4, 0.25, 50


class Question(NamedTuple):
    a: int
    b: int
    near_a: list[int]  # The other images of each side, the most typical first.
    near_b: list[int]


class Graph(Protocol):
    """What the questions read of `reid.graph.view.Graph`."""

    features: Tensor
    cameras: Tensor
    tracks: Tensor
    search: Search
    constraints: Constraints | None


class Doubts:
    """What is open about some clusters. An outlier counts as a group of its own."""

    def __init__(self, graph: Graph, labels: Tensor) -> None:
        self.features, self.cameras = graph.features.cpu(), graph.cameras.cpu()
        labels = labels.cpu()
        known = graph.constraints or settle(graph.tracks.cpu().numpy())[0]
        self.known: Constraints = map_tensors(Tensor.cpu, known)
        self.joined = (self.known.units.bincount() * self.known.vouched)[self.known.units]
        self.grouped = labels >= 0
        self.groups = renumber(torch.where(labels < 0, len(labels) + self.known.units, labels))
        self.members = [self._typical_first(rows) for rows in members_of(self.groups)]
        means = mean_rows(self.features, self.groups)
        self.others, self.worth = self._candidates(graph, means.to(graph.features.device))

    def questions(self, count: int, asked: Collection[Pair] = ()) -> list[Question]:
        """The best first. None follows from what is known, or from the others' answers."""
        doubted = self.checks(asked) if isinstance(asked, Mapping) else []
        checks, splits = (
            [q for q in kind if (min(q[:2]), max(q[:2])) not in asked]
            for kind in (doubted, self.splits())
        )
        checks = checks[: round(CHECK_SHARE * count)]
        splits, count = (
            [q for q in splits if all(q[:2] != c[:2] for c in checks)],
            count - len(checks),
        )
        merges = list(self.merges(asked))
        splits = splits[: max(round(SPLIT_SHARE * count), count - len(merges))]
        kinds = merges[: count - len(splits)], splits, checks
        placed = [((at + 0.5) / len(kind), q) for kind in kinds for at, q in enumerate(kind)]
        return [question for _, question in sorted(placed)]

    def merges(self, asked: Collection[Pair] = ()) -> Iterator[Question]:
        joiner, others = self._joiner(), self.others.flatten().tolist()
        for at in self.worth.flatten().argsort(descending=True, stable=True).tolist():
            a, b = at // self.others.shape[1], others[at]
            if b >= 0 and joiner.root(a) != joiner.root(b):
                question = _between(self.members[a], self.members[b])
                if (min(question[:2]), max(question[:2])) not in asked and joiner.join(a, b):
                    yield question

    def splits(self) -> list[Question]:
        """For each group, its two halves along its longest axis; the least alike first."""
        found = []
        for rows in (torch.tensor(rows) for rows in self.members if len(rows) > 1):
            centred = self.features[rows] - self.features[rows].mean(0)
            side = centred @ main_axes(centred, centred[-1:].T, 5)[:, 0] > 0
            if side.any() and not side.all():
                question = _between(*(self._typical_first(rows[half]) for half in (side, ~side)))
                if self.known.units[question.a] != self.known.units[question.b]:
                    found.append(question)
        return sorted(found, key=lambda question: float(self.similarity([question[:2]])[0]))

    def checks(self, verdicts: Mapping[Pair, str]) -> list[Question]:
        """Where one "same" is all that joins two large parts: other pictures of those parts."""
        within, found = defaultdict(list), []
        for (a, b), verdict in verdicts.items():
            if verdict != "unsure" and self.groups[a] == self.groups[b]:
                within[int(self.groups[a])].append((a, b))
        for group, pairs in within.items():
            rows = torch.tensor(self.members[group])
            for a, b in pairs[-MOST_CHECKED:]:
                side = self.features[rows] @ (self.features[a] - self.features[b]) > 0
                halves = [rows[half & (rows != a) & (rows != b)] for half in (side, ~side)]
                first = set(rows[side].tolist())
                crossing = sum((one in first) != (other in first) for one, other in pairs)
                if crossing == 1 and min(map(len, halves)) >= LARGE:
                    means = [self.features[half].mean(0) for half in halves]
                    question = _between(*map(self._typical_first, halves))
                    found.append((float(torch.cosine_similarity(means[0], means[1], 0)), question))
        return list({question[:2]: question for _, question in sorted(found)}.values())

    def similarity(self, pairs: list[Pair]) -> np.ndarray:
        a, b = torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).unbind(1)
        return (self.features[a] * self.features[b]).sum(1).numpy()

    def _candidates(self, graph: Graph, means: Tensor) -> tuple[Tensor, Tensor]:
        """Each group's neighbours, −1 for none, and the worth of asking about them."""
        if _only(self.cameras) >= 0:
            return _without_hubs(graph.search.nearest(means, NEIGHBOURS + 1), 1)
        only = torch.tensor([_only(self.cameras[rows]) for rows in self.members])
        # A group that is in several cameras counts as a camera of its own.
        kinds = renumber(torch.where(only < 0, only.max() + 1 + torch.arange(len(only)), only))
        kinds = kinds.to(means.device)
        far, far_worth = _without_hubs(graph.search.across(means, kinds, NEIGHBOURS), 0)
        near, near_worth = _without_hubs(graph.search.within(means, kinds, NEIGHBOURS + 1), 1)
        return torch.cat([far, near], 1), torch.cat([far_worth, near_worth - ONE_CAMERA], 1)

    def _typical_first(self, rows: Tensor) -> list[int]:
        """Images that people have joined lead, so that answers add up to whole individuals."""
        if len(rows) > 2:
            own = self.features[rows]
            rows = rows[(own @ own.mean(0)).argsort(descending=True, stable=True)]
        return rows[self.joined[rows].argsort(descending=True, stable=True)].tolist()

    def _joiner(self) -> Joiner:
        """Over the groups, which inherit all that their units are known to differ from."""
        known = self.known
        group_of = torch.zeros_like(known.vouched, dtype=torch.int64)
        group_of[known.units] = self.groups
        marks = known.marks.new_full((len(known.marks), len(self.members)), -1)
        marks.scatter_reduce_(1, group_of.expand_as(known.marks), known.marks, "amax")
        return Joiner(group_of[known.apart].tolist(), marks.numpy())


def _without_hubs(lists: Neighbours, first: int) -> tuple[Tensor, Tensor]:
    """Some groups are alike to many. So a similarity counts by its lead over both sides' usual one.

    This is the local scaling of Conneau et al. (CSLS, 2018).
    """
    others = lists.indices[:, first:].cpu()
    similarities = lists.similarities[:, first:].cpu().masked_fill(others < 0, 0)
    usual = similarities.sum(1) / NEIGHBOURS
    return others, similarities - (usual[:, None] + usual[others]) / 2


def _between(first: list[int], second: list[int]) -> Question:
    return Question(first[0], second[0], first[1:], second[1:])


def _only(cameras: Tensor) -> int:
    return int(cameras[0]) if bool((cameras == cameras[0]).all()) else -1
