"""Giving photos their places in the record: by a model's proposal, and by people's answers."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from reid.graph.view import Graph
from reid.knowledge.answers import Answer, content_text
from reid.knowledge.constraints import Constraints
from reid.knowledge.obeying import apply_constraints
from reid.knowledge.record import Catalogue, answer_key, entry_of
from reid.knowledge.subjects import Subjects
from reid.neighbours.sparse import renumber
from reid.support.trees import map_tensors


@dataclasses.dataclass
class Placing:
    """Row n of `subjects` and of `graph` is photo `photos[n]` of the catalogue."""

    catalogue: Catalogue
    photos: list[int]
    subjects: Subjects
    graph: Graph

    def __post_init__(self) -> None:
        self.listed, self.warnings = self.subjects.names, list[str]()
        self.subjects = dataclasses.replace(self.subjects, names=[""] * len(self.photos))

    def listed_names(self) -> list[Answer]:
        """The names that the user asked to bind, as answers, unless they have been taken."""
        rows = zip(self.subjects.paths, self.listed, self.subjects.contents, strict=True)
        named = [Answer(p, p, "same", n, *[content_text(c)] * 2) for p, n, c in rows if n]
        return [answer for answer in named if not self.catalogue.is_taken(answer)]

    def graph_knowing(self, answers: list[Answer], fixed: np.ndarray | None = None) -> Graph:
        """The graph under all that people have decided, and under any `fixed` numbers."""
        numbers = self.catalogue.numbers(self.photos) if fixed is None else fixed
        earlier = fixed if fixed is not None and fixed.max() >= 0 else None
        standing = self.catalogue.as_answers()
        known = self.subjects.split_by(numbers).knowing(standing + answers, earlier)
        self.warnings += [w for w in known.warnings if answers and w not in self.warnings]
        constraints = map_tensors(lambda t: t.to(self.graph.features.device), known.constraints)
        return dataclasses.replace(self.graph, constraints=constraints)

    def propose(
        self,
        label: Callable[[Graph], Tensor],
        free: np.ndarray,
        fresh: np.ndarray,
        answers: list[Answer],
    ) -> None:
        """Place the `free` rows. A photo in no group may join them, if no person put it there.

        Only `fresh` ones may join a person's individual, since those are shown as new.
        """
        catalogue, numbers = self.catalogue, self.catalogue.numbers(self.photos)
        fixed = np.where(free, -1, numbers)
        labels = label(self.graph_knowing(answers, fixed)).cpu().numpy()
        beside = free & ~fresh & (labels >= 0) & np.isin(labels, labels[fixed >= 0])
        labels = np.where(beside, labels + labels.max() + 1, labels)
        by_model = np.array([catalogue.photos[at].placed_by == "model" for at in self.photos])
        founded = np.isin(labels, np.setdiff1d(labels[free], [-1, *labels[fixed >= 0]]))
        moving = free | ((numbers < 0) & by_model & founded)
        heirs = self._heirs(labels, numbers, ~free | ~by_model, set(labels[moving].tolist()))
        placed = [(self.photos[row], heirs[labels[row]]) for row in np.flatnonzero(moving)]
        for at, number in placed:
            catalogue.photos[at].individual = number
        contents = [catalogue.photos[at].content or catalogue.photos[at].path for at, _ in placed]
        catalogue.note("proposal", {"photos": len(placed)}, [placed, contents])
        catalogue.lineage = catalogue.lineage or entry_of("lineage", [placed, contents])

    def take(self, answers: list[Answer]) -> None:
        """Merge, split and name individuals as these answers say, unless an edit says otherwise."""
        catalogue, numbers = self.catalogue, self.catalogue.numbers(self.photos)
        ends = [(one.a, one.a_content, one.b, one.b_content) for one in answers]
        paths, contents = ([end[n + m] for end in ends for n in (0, 2)] for m in (0, 1))
        rows = np.reshape(self.subjects.rows_of(paths, contents), (-1, 2))
        usable = self._beside_edits(answers, rows, numbers)
        names = self._named_rows(answers, rows, numbers)
        if known := self.graph_knowing(usable).constraints:
            self._move(numbers, known)
        before, numbers = numbers, catalogue.numbers(self.photos)
        for row, name in names.items():
            if numbers[row] >= 0 and (
                numbers[row] != before[row] or not catalogue.names.get(numbers[row])
            ):
                catalogue.names[int(numbers[row])] = name
        for answer, pair in zip(answers, rows.tolist(), strict=True):
            if min(pair) >= 0:
                catalogue.note("answer", answer, answer_key(answer))
                joined = answer.answer == "same" and numbers[pair[0]] == numbers[pair[1]]
                for photo in (catalogue.photos[self.photos[row]] for row in pair if joined):
                    photo.placed_by = "edit" if photo.placed_by == "edit" else "answer"

    def _beside_edits(
        self, answers: list[Answer], rows: np.ndarray, numbers: np.ndarray
    ) -> list[Answer]:
        held, usable = self.catalogue.held(), []
        for answer, (a, b) in zip(answers, rows.tolist(), strict=True):
            if answer.answer == "different" and min(a, b) >= 0 and numbers[a] == numbers[b] in held:
                self.warnings.append(
                    f"{answer.a} and {answer.b} are said to differ, but an edit has both in "
                    f"individual {numbers[a]}. The edit stands; split them on the catalogue's page."
                )
            else:
                usable.append(answer)
        return usable

    def _named_rows(
        self, answers: list[Answer], rows: np.ndarray, numbers: np.ndarray
    ) -> dict[int, str]:
        """A row for each name, old or new. An individual that gets one other name loses its own."""
        names, said = self.catalogue.names, defaultdict(set)
        found = {int(a): one.name for one, (a, _) in zip(answers, rows, strict=True) if one.name}
        found.pop(-1, None)
        for row, name in found.items():
            said[int(numbers[row])].add(name)
        for number, given in said.items():
            if (old := names.get(number)) and old not in given:
                self.warnings.append(
                    f"The answers call individual {number} {min(given)!r}, not {old!r}."
                )
                names[number] = ""
        return found

    def _move(self, numbers: np.ndarray, known: Constraints) -> None:
        catalogue, device = self.catalogue, self.graph.features.device
        start = renumber(torch.from_numpy(numbers)).to(device)
        labels = apply_constraints(start, self.graph.features, known).cpu().numpy()
        named = known.named().cpu().numpy()
        heirs = self._heirs(labels, numbers, named, set(labels.tolist()))
        went = {old: heirs[label] for old, label in zip(numbers.tolist(), labels, strict=True)}
        went = {old: went[old] for old in went.keys() - heirs.values()}
        for photo in catalogue.photos:  # Those without features follow a merge too.
            photo.individual, photo.was = (went.get(n, n) for n in (photo.individual, photo.was))
        for at, label in zip(self.photos, labels.tolist(), strict=True):
            catalogue.photos[at].individual = heirs[label]
        for old, new in went.items():
            if catalogue.names.get(old) and not catalogue.names.get(new):
                catalogue.names[new] = catalogue.names[old]

    def _heirs(
        self, labels: np.ndarray, numbers: np.ndarray, firm: np.ndarray, needed: set[int]
    ) -> dict[int, int]:
        """Each number goes to the label with most of its `firm` photos, or else of all."""
        votes = Counter[tuple[int, int]]()
        for label, number, sure in zip(labels.tolist(), numbers.tolist(), firm, strict=True):
            if min(label, number) >= 0:
                votes[label, number] += len(labels) if sure else 1
        heirs, taken = {-1: -1}, set()
        for (label, number), _ in votes.most_common():
            if label not in heirs and number not in taken:
                heirs[label] = number
                taken.add(number)
        return heirs | {n: self.catalogue.number_for() for n in sorted(needed - heirs.keys())}
