"""The pairs of images whose answers teach most.

As in AAS, a published rule for animals, a *merge* asks whether two neighbouring groups are one
individual, and a *split* asks that of a group's two halves. A *check* asks again where one answer
holds a large group together. Each question shows the most typical image of either side, so that
its answer settles many pairs. A left flank and a right one are never asked about together.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Set
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from reid.constraints.units import Constraints, Joiner, Pair, build_constraints
from reid.evidence.sum import TimeBonus
from reid.neighbours.axes import main_axes
from reid.neighbours.search import Neighbours, Search, without_self
from reid.neighbours.sides import split_by_side
from reid.neighbours.sparse import mean_rows, members_of, renumber
from reid.support.trees import map_tensors

# These numbers were all chosen by hand.
NEIGHBOURS = 8  # The nearest groups that a group may be asked to merge with.
SAME_CAMERA_PENALTY = 0.3  # A merge within one camera is easy, and so is worth this much less.
CHECK_SHARE = 0.25  # Checks make up at most this share of the questions.
SPLIT_SHARE = 0.2  # Splits get this share of the rest, or more if the merges run out.
LEAST_CHECKED_SIDE = 4  # An answer is checked only if each side has this many other images.
MOST_CHECKED_ANSWERS = 50  # Only so many of a group's latest answers are looked at.
AXIS_ROUNDS = 5  # The power iterations that find a group's longest axis.


class Question(NamedTuple):
    """Whether images `a` and `b` show one individual."""

    a: int
    b: int
    near_a: list[int]  # The other images of each side, the most typical first.
    near_b: list[int]

    @property
    def pair(self) -> Pair:
        """The two images with the lower first, as verdicts are keyed."""
        return min(self.a, self.b), max(self.a, self.b)


class Graph(Protocol):
    """What the questions read of `reid.graph.view.Graph`."""

    features: Tensor
    cameras: Tensor
    tracks: Tensor
    search: Search
    constraints: Constraints | None
    time: TimeBonus | None
    sides: Tensor | None


class QuestionChooser:
    """Chooses questions about some clusters. An outlier counts as a cluster of its own.

    A group is those images of a cluster that show one side of its individual.
    """

    def __init__(self, graph: Graph, labels: Tensor) -> None:
        self.features, self.cameras = graph.features.cpu(), graph.cameras.cpu()
        known = graph.constraints or build_constraints(graph.tracks.cpu().numpy())[0]
        self.known: Constraints = map_tensors(Tensor.cpu, known)
        units = self.known.units
        # (N,) the size of each image's unit if people have vouched for it, and else 0.
        self.vouched_sizes = torch.where(self.known.vouched, units.bincount(), 0)[units]

        labels = labels.cpu()
        sides = torch.zeros_like(labels) if graph.sides is None else graph.sides.cpu()
        self.clusters = renumber(torch.where(labels < 0, len(labels) + units, labels))  # (N,)
        self.groups = split_by_side(self.clusters, sides)  # (N,)
        self.members = [self._typical_first(images) for images in members_of(self.groups)]
        means = mean_rows(self.features, self.groups).to(graph.features.device)
        shown = torch.tensor([images[0] for images in self.members])
        self.neighbours, self.worth = self._candidates_by_side(graph.search, means, sides[shown])
        if graph.time:  # It counts between the two images that a question shows.
            shown = shown.to(means.device)
            self.worth += graph.time(shown[:, None], shown[self.neighbours]).cpu()

    def questions(
        self, count: int, verdicts: Mapping[Pair, str], spared: Set[int] = frozenset()
    ) -> list[Question]:
        """Up to `count` questions, the best first. `verdicts` are the answers so far.

        No merge follows from what is known, or from the answers to the other merges. No question
        is about a `spared` image.
        """

        def is_wanted(question: Question) -> bool:
            return question.pair not in verdicts and spared.isdisjoint(question.pair)

        checks = list(filter(is_wanted, self.checks(verdicts)))
        checks = checks[: round(CHECK_SHARE * count)]
        checked = {(check.a, check.b) for check in checks}
        splits = [
            split
            for split in self.splits()
            if is_wanted(split) and (split.a, split.b) not in checked
        ]
        merges = list(filter(is_wanted, self.merges(verdicts)))

        room = count - len(checks)
        splits = splits[: max(round(SPLIT_SHARE * room), room - len(merges))]
        merges = merges[: room - len(splits)]
        return _interleaved(merges, splits, checks)

    def merges(self, asked: Collection[Pair] = ()) -> Iterator[Question]:
        """Questions on neighbouring groups, in falling order of worth."""
        joiner = self._joiner()  # It takes every answer for "same", so none is implied by others.
        neighbours = self.neighbours.flatten().tolist()
        width = self.neighbours.shape[1]
        cluster_of = self.clusters[[images[0] for images in self.members]].tolist()
        for place in self.worth.flatten().argsort(descending=True, stable=True).tolist():
            group, other = place // width, neighbours[place]
            if other < 0 or joiner.root(cluster_of[group]) == joiner.root(cluster_of[other]):
                continue
            question = _between(self.members[group], self.members[other])
            if question.pair not in asked and joiner.join(cluster_of[group], cluster_of[other]):
                yield question

    def splits(self) -> list[Question]:
        """Questions on each group's two halves along its longest axis, the least alike first."""
        questions = []
        for members in self.members:
            if len(members) < 2:
                continue
            images = torch.tensor(members)
            centred = self.features[images] - self.features[images].mean(0)
            axis = main_axes(centred, centred[-1:].T, AXIS_ROUNDS)[:, 0]
            side = centred @ axis > 0
            if side.all() or not side.any():
                continue
            question = self._between_sides(images[side], images[~side])
            if self.known.units[question.a] != self.known.units[question.b]:
                questions.append(question)
        return sorted(questions, key=self._similarity)

    def checks(self, verdicts: Mapping[Pair, str]) -> list[Question]:
        """Questions on two large parts that only one answer joins, the least alike first.

        They show other images of those parts than the answer was about.
        """
        answered: dict[int, list[Pair]] = defaultdict(list)  # The pairs within each group.
        for (a, b), verdict in verdicts.items():
            if verdict != "unsure" and self.groups[a] == self.groups[b]:
                answered[int(self.groups[a])].append((a, b))

        scored = []
        for group, pairs in answered.items():
            images = torch.tensor(self.members[group])
            for a, b in pairs[-MOST_CHECKED_ANSWERS:]:
                nearer_a = self.features[images] @ (self.features[a] - self.features[b]) > 0
                with_a = set(images[nearer_a].tolist())
                crossing = sum((one in with_a) != (other in with_a) for one, other in pairs)
                unseen = (images != a) & (images != b)
                side_a, side_b = images[nearer_a & unseen], images[~nearer_a & unseen]
                if crossing == 1 and min(len(side_a), len(side_b)) >= LEAST_CHECKED_SIDE:
                    mean_a, mean_b = self.features[side_a].mean(0), self.features[side_b].mean(0)
                    similarity = float(torch.cosine_similarity(mean_a, mean_b, 0))
                    scored.append((similarity, self._between_sides(side_a, side_b)))
        distinct = {(question.a, question.b): question for _, question in sorted(scored)}
        return list(distinct.values())

    def _candidates_by_side(
        self, search: Search, means: Tensor, sides: Tensor
    ) -> tuple[Tensor, Tensor]:
        """(groups, k) each group's neighbours, padded with −1, and the worth of asking of each."""
        of_sides = members_of(renumber(sides))
        neighbours, worth = [], []
        for groups in of_sides:
            their_means = means[groups.to(means.device)]
            found, its_worth = self._merge_candidates(search, their_means, groups.tolist())
            neighbours.append(groups[found].masked_fill(found < 0, -1))
            worth.append(its_worth)
        order = torch.cat(list(of_sides)).argsort()
        return torch.cat(neighbours)[order], torch.cat(worth)[order]

    def _merge_candidates(
        self, search: Search, means: Tensor, groups: list[int]
    ) -> tuple[Tensor, Tensor]:
        """As `_candidates_by_side`, for one side's `groups`, and by their places in that list."""
        if _only_camera(self.cameras) >= 0:
            return _locally_scaled(without_self(search.nearest(means, NEIGHBOURS + 1)))
        cameras = torch.tensor([_only_camera(self.cameras[self.members[at]]) for at in groups])
        # A group that is in several cameras counts as a camera of its own.
        unused_numbers = cameras.max() + 1 + torch.arange(len(cameras))
        cameras = renumber(torch.where(cameras < 0, unused_numbers, cameras)).to(means.device)
        across, worth_across = _locally_scaled(search.across(means, cameras, NEIGHBOURS))
        within, worth_within = _locally_scaled(
            without_self(search.within(means, cameras, NEIGHBOURS + 1))
        )
        worth = torch.cat([worth_across, worth_within - SAME_CAMERA_PENALTY], 1)
        return torch.cat([across, within], 1), worth

    def _typical_first(self, images: Tensor) -> list[int]:
        """The images in falling order of similarity to their mean.

        But those that people have joined lead, so that answers add up to whole individuals.
        """
        if len(images) > 2:
            features = self.features[images]
            images = images[(features @ features.mean(0)).argsort(descending=True, stable=True)]
        return images[self.vouched_sizes[images].argsort(descending=True, stable=True)].tolist()

    def _between_sides(self, first: Tensor, second: Tensor) -> Question:
        return _between(self._typical_first(first), self._typical_first(second))

    def _similarity(self, question: Question) -> float:
        return float((self.features[question.a] * self.features[question.b]).sum())

    def _joiner(self) -> Joiner:
        """A `Joiner` whose nodes are the clusters. Each differs from all that its units do."""
        known = self.known
        cluster_of_unit = torch.zeros_like(known.vouched, dtype=torch.int64)
        cluster_of_unit[known.units] = self.clusters
        tags = known.tags.new_full((len(known.tags), int(self.clusters.max()) + 1), -1)
        tags.scatter_reduce_(1, cluster_of_unit.expand_as(known.tags), known.tags, "amax")
        joiner = Joiner(cluster_of_unit[known.apart].tolist(), tags.numpy())
        if boxes := known.boxes:
            joiner.keep_apart(boxes, self.clusters.numpy())
        return joiner


def _interleaved(*kinds: list[Question]) -> list[Question]:
    """One list through which each kind is spread evenly, in its own order."""
    placed = []
    for kind in kinds:
        placed += [((rank + 0.5) / len(kind), question) for rank, question in enumerate(kind)]
    return [question for _, question in sorted(placed)]


def _locally_scaled(lists: Neighbours) -> tuple[Tensor, Tensor]:
    """The lists' indices, and how far each similarity is above both sides' mean one.

    This is the local scaling of Conneau et al. (CSLS, 2018). It holds back hubs, the groups that
    are alike to many.
    """
    others = lists.indices.cpu()
    similarities = lists.similarities.cpu().masked_fill(others < 0, 0)
    usual = similarities.sum(1) / NEIGHBOURS
    return others, similarities - (usual[:, None] + usual[others]) / 2


def _between(first: list[int], second: list[int]) -> Question:
    """The question on two lists of images, each with its most typical first."""
    return Question(first[0], second[0], first[1:], second[1:])


def _only_camera(cameras: Tensor) -> int:
    """The camera of all these images, or −1 if they have several."""
    return int(cameras[0]) if bool((cameras == cameras[0]).all()) else -1
