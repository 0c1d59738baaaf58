"""A fair sample of the proposed pairs, and what people have answered on it.

A pair is *proposed* if the model by itself puts it in one group, it is still in one group after all
that is known, and no answer, name or track settles it.

Each pair has a *lot*, a random number that follows from its two photos and from the model. The
sample is the proposed pairs with the lowest lots. So it need not be stored, and it is the same in
every copy of a catalogue. Another model draws other lots, since it may have learned the answers.

An answer changes the groups: after "different" its pair is parted, and after "same" it is settled.
So an answered pair stays in the sample if it would be proposed but for its own answer. As in
leave-one-out cross-validation, it then stands for the proposed pairs that nobody was asked about.
"""

import hashlib
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from reid.constraints.answers import Answer, content_text
from reid.constraints.applying import apply_constraints
from reid.constraints.subjects import Known, Subjects
from reid.constraints.units import Constraints, Pair, build_constraints
from reid.data.records import name_codes

LOTS = 1 << 40  # Lots lie below this. It leaves room in 64 bits for a group's number.
SKIPPED = "skipped"  # In place of an answer, for a pair that has none though later pairs do.

# These numbers were chosen by hand.
SKIP_COST = 3  # The sample reaches past a skipped pair if more than so many answers follow it.
LONGEST_SKIP = 8  # It ends where about so many pairs in a row have no answer.
MOST_REGROUPED = 500  # So many images, and those of answers, stand in for a larger group.
FIRST_DRAW = 256  # About so many pairs are drawn at first, and twice as many each time after that.


class FairSample:
    def __init__(
        self,
        subjects: Subjects,
        known: Known,
        replies: Sequence[Answer],
        features: Tensor,
        own: Tensor,
        model: str,
        shown: np.ndarray | None = None,
    ) -> None:
        """`own` has the model's groups without any constraint, and `shown` those of a catalogue.

        `replies` are the part of what is `known` that people said in reply to a question.
        """
        self._subjects, self._known, self.replies = subjects, known, replies
        self._features, self._own, self._model = features, own.cpu().numpy(), model
        own = own.to(features.device)
        constraints = known.constraints or build_constraints(subjects.tracks)[0]
        self._units = constraints.units.cpu().numpy()
        corrected = apply_constraints(own, features, constraints).cpu().numpy()
        shown = corrected if shown is None else shown
        # `reid.review` sees no catalogue, so a pair counts as skipped only if both would offer it.
        self._groups = _common(self._own, _common(corrected, shown))

        shown_pairs = open_pairs(shown, self._units)
        self.pairs = open_pairs(_common(self._own, shown), self._units)  # How many are proposed.
        self.other_pairs = shown_pairs - self.pairs  # Answers or another model have joined these.

        # How far the shown groups are this model's, from 0 to 1. Where a group is split depends on
        # the order of the answers, so that is not compared.
        no_tags = torch.full_like(constraints.tags, -1)
        only_joining = replace(constraints, apart=constraints.apart[:0], tags=no_tags, photos=None)
        joined = apply_constraints(own, features, only_joining).cpu().numpy()
        most = max(shown_pairs, open_pairs(corrected, self._units))
        self.agreement = open_pairs(_common(joined, shown), self._units) / most if most else 1.0

    def unanswered(self, count: int) -> list[Pair]:
        """The next pairs to ask about."""
        waiting = (pair for pair in self._proposed() if pair not in self._known.verdicts)
        return list(itertools.islice(waiting, count))

    @cached_property
    def tally(self) -> Counter[str]:
        """How many of the sample's pairs are "same", "different", "unsure" and `SKIPPED`.

        The sample runs from the lowest lot to where the answers give out. An answer on a higher
        lot was to some other question, and does not count.
        """
        tally: Counter[str] = Counter()
        best, lead = Counter[str](), 0  # `lead` is by how much `tally` is better than `best`.
        if not self.replies:
            return best
        for pair in heapq.merge(self._proposed(), self._once_proposed(), key=self._lot):
            word = self._known.verdicts.get(pair, SKIPPED)
            tally[word] += 1
            lead += -SKIP_COST if word == SKIPPED else 1
            if lead > 0:
                best, lead = tally.copy(), 0
            elif lead < -SKIP_COST * LONGEST_SKIP:
                break
        return best

    @cached_property
    def _keys(self) -> np.ndarray:
        """(N,) a random number below `LOTS` for each image, by its content or else its path."""
        contents = map(content_text, self._subjects.contents.tolist())
        digests = [
            hashlib.sha256(ascii((self._model, content or path)).encode()).digest()[:8]
            for content, path in zip(contents, self._subjects.paths, strict=True)
        ]
        return np.frombuffer(b"".join(digests), "<i8") % LOTS

    def _lot(self, pair: Pair) -> int:
        return int(self._keys[pair[0]] + self._keys[pair[1]]) % LOTS

    def _proposed(self) -> Iterator[Pair]:
        """The proposed pairs, the lowest lot first."""
        start, width = 0, LOTS * FIRST_DRAW // max(1, self.pairs) + 1
        while start < LOTS and self.pairs:
            end = min(start + width, LOTS)
            a, b = pairs_with_lots(self._groups, self._keys, start, end)
            is_open = self._units[a] != self._units[b]
            pairs = zip(a[is_open].tolist(), b[is_open].tolist(), strict=True)
            yield from sorted(pairs, key=self._lot)
            start, width = end, 2 * width

    def _once_proposed(self) -> Iterator[Pair]:
        """The pairs that would be proposed but for their own answers, the lowest lot first."""
        paths = [path for one in self.replies for path in (one.a, one.b)]
        contents = [text for one in self.replies for text in (one.a_content, one.b_content)]
        rows = self._subjects.rows_of(paths, contents)
        pairs = {(min(a, b), max(a, b)) for a, b in zip(rows[::2], rows[1::2], strict=True)}
        decided = [
            (a, b)
            for a, b in sorted(pairs)
            if self._known.verdicts.get((a, b)) in ("same", "different")
            and self._own[a] == self._own[b] >= 0
        ]
        return filter(self._is_proposed_without_its_answer, sorted(decided, key=self._lot))

    def _is_proposed_without_its_answer(self, pair: Pair) -> bool:
        """Only the pair's own group is corrected anew, with all that is known to belong to it."""
        in_group = self._own == self._own[pair[0]]
        rows = np.flatnonzero(np.isin(self._units, self._units[in_group]))
        if len(rows) > MOST_REGROUPED:
            answered = np.intersect1d(rows, list(self._known.verdicts))
            rows = np.union1d(rows[:: math.ceil(len(rows) / MOST_REGROUPED)], answered)
        known = self._constraints_on(rows, without=pair)
        labels = torch.from_numpy(np.where(in_group[rows], 0, -1))
        labels = apply_constraints(labels, self._features[rows].cpu(), known)
        a, b = np.searchsorted(rows, pair)
        return bool(labels[a] == labels[b] and known.units[a] != known.units[b])

    def _constraints_on(self, rows: np.ndarray, without: Pair) -> Constraints:
        place = {row: at for at, row in enumerate(rows.tolist())}

        def among(pairs: Sequence[Pair]) -> list[Pair]:
            return [(place[a], place[b]) for a, b in pairs if a in place and b in place]

        same, different = (
            [
                pair
                for pair, said in self._known.verdicts.items()
                if said == word and pair != without
            ]
            for word in ("same", "different")
        )
        names = name_codes(self._known.names[row] for row in place)
        tracks, together = self._subjects.tracks[rows], among(self._subjects.together)
        boxes = self._subjects.boxes and self._subjects.boxes.take(rows)
        sides = None if self._subjects.sides is None else self._subjects.sides[rows]
        return build_constraints(
            tracks, together, names, among(same), among(different), boxes=boxes, sides=sides
        )[0]


def pairs_with_lots(
    groups: np.ndarray, keys: np.ndarray, start: int, end: int
) -> tuple[np.ndarray, np.ndarray]:
    """The pairs a < b within groups whose lots lie from `start` to below `end`.

    A lot is the sum of two keys, modulo `LOTS`. So an image's partners are a run of its group's
    sorted keys, and not even a huge group has all its pairs looked at.
    """
    rows = np.flatnonzero(groups >= 0)
    base = groups[rows].astype(np.int64) * 2 * LOTS
    # Each key stands twice on this line, so that a run may pass `LOTS`.
    line = np.concatenate([base + keys[rows], base + keys[rows] + LOTS])
    order = line.argsort(kind="stable")
    lowest = base + (start - keys[rows]) % LOTS
    first, last = np.searchsorted(line[order], [lowest, lowest + end - start])
    counts = last - first
    places = np.arange(counts.sum()) + np.repeat(first - (counts.cumsum() - counts), counts)
    a, b = np.repeat(rows, counts), np.tile(rows, 2)[order[places]]
    return a[a < b], b[a < b]


def open_pairs(groups: np.ndarray, units: np.ndarray) -> int:
    """How many pairs are in one group, but not in one unit."""
    return _count_pairs(groups) - _count_pairs(_common(groups, units))


def _count_pairs(groups: np.ndarray) -> int:
    sizes = np.bincount(groups[groups >= 0])
    return int((sizes * (sizes - 1) // 2).sum())


def _common(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Groups of the images that are together in both groupings. −1 is no group."""
    numbers = np.unique(one * (other.max() + 2) + other, return_inverse=True)[1]
    return np.where((one < 0) | (other < 0), -1, numbers)
