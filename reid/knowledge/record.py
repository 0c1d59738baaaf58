"""The record of a catalogue: photos, the individuals that they show, and how that came about.

A model proposes places for photos that have none. What a person decided is only ever changed by a
person, and no number is given twice.
"""

import hashlib
import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from reid.knowledge.answers import Answer
from reid.support.files import true_names


@dataclass(slots=True)
class Photo:
    path: str
    content: str
    individual: int = -1
    placed_by: str = "model"  # Or a person: by an answer on a pair, or by an edit.
    was: int = -1  # The individual that a person took it out of.
    new: bool = False
    camera: str = ""
    identity: str = ""  # As the data spells it. It is shown, and binds nothing.
    time: str | None = None  # None until its tags have been read.
    latitude: float | None = None
    longitude: float | None = None
    listed: int | None = None  # What clusters.csv was last written with, to tell typed edits by ...
    listed_name: str = ""  # ... with this.


@dataclass
class Catalogue:
    photos: list[Photo] = field(default_factory=list)
    names: dict[int, str] = field(default_factory=dict)
    origins: dict[str, int] = field(default_factory=dict)  # A page's or a track's own numbers.
    log: dict[str, tuple[str, Any]] = field(default_factory=dict)  # id → (kind, what), in order
    unused: int = 0  # The first number that was never given.
    lineage: str = ""  # The same for a catalogue and all that are made from it.
    model: str = ""  # That of the features.
    recipe: str = ""  # A hash of the settings that last proposed places.
    features: dict[int, np.ndarray] = field(default_factory=dict)  # By a photo's place in `photos`.

    def find(self, paths: Sequence[str], contents: Sequence[str]) -> list[int]:
        """Each image's photo, or −1. Contents decide; paths tell copies apart, or stand in."""
        found, free = [-1] * len(paths), set(range(len(self.photos)))
        theirs = zip(true_names([p.path for p in self.photos]), self.photos, strict=True)
        own = [(path, photo.content) for path, photo in theirs]
        given = list(zip(true_names(list(paths)), contents, strict=True))
        for key in (lambda x: x, lambda x: x[1], lambda x: x[0]):
            waiting = defaultdict(list)
            for at in sorted(free, reverse=True):
                waiting[key(own[at])].append(at)
            for row, image in enumerate(given):
                some = waiting[key(image)] if found[row] < 0 and key(image) else []
                if some and not ("" != own[some[-1]][1] != image[1] != ""):
                    found[row] = some.pop()
                    free.discard(found[row])
        return found

    def enrol(self, paths: Sequence[str], contents: Sequence[str]) -> list[int]:
        """As `find`, but the images that it lacks are added."""
        found = self.find(paths, contents)
        for row in (row for row, at in enumerate(found) if at < 0):
            found[row] = len(self.photos)
            self.photos.append(Photo(paths[row], contents[row]))
        return found

    def numbers(self, photos: Iterable[int]) -> np.ndarray:
        return np.array([self.photos[at].individual for at in photos], np.int64)

    def members(self) -> dict[int, list[int]]:
        """The photos of each individual that has any, and under −1 the others."""
        found = defaultdict(list)
        for at, photo in enumerate(self.photos):
            found[photo.individual].append(at)
        return dict(found)

    def number_for(self, origin: str = "", wanted: int = -1) -> int:
        """A number that was never given, or the one that this `origin` got before."""
        if origin in self.origins:
            return self.origins[origin]
        number = max(wanted, self.unused)
        self.unused = number + 1
        if origin:
            self.origins[origin] = number
        return number

    def note(self, kind: str, what: Any, key: Any = None) -> bool:
        """Add to the log, unless this has been there before."""
        entry = entry_of(kind, what if key is None else key)
        return entry not in self.log and bool(self.log.setdefault(entry, (kind, what)))

    def is_untouched(self) -> bool:
        """Whether no person has decided anything in it."""
        return all(kind == "proposal" for kind, _ in self.log.values())

    def is_taken(self, answer: Answer) -> bool:
        return entry_of("answer", answer_key(answer)) in self.log

    def answers(self, kind: str = "answer") -> list[Answer]:
        return [Answer(*what) for own, what in self.log.values() if own == kind]

    def waiting(self) -> list[Answer]:
        """Those that are recorded, and have not moved any photo yet."""
        return [answer for answer in self.answers("waiting") if not self.is_taken(answer)]

    def held(self) -> set[int]:
        """The individuals that a person has edited or named as a whole."""
        by_answer = {self.photos[a].individual for one, a, _ in self._placed() if one.name}
        edited = {n for p in self.photos if p.placed_by == "edit" for n in (p.individual, p.was)}
        return (edited | {n for n, name in self.names.items() if name} - by_answer) - {-1}

    def as_answers(self) -> list[Answer]:
        """All that people have decided. Edits come first, and answers against them are left out."""

        def said(a: int, b: int, word: str, name: str = "") -> Answer:
            one, other = self.photos[a], self.photos[b]
            return Answer(one.path, other.path, word, name, one.content, other.content)

        members, held, found, firsts = self.members(), self.held(), [], {}
        counts = Counter(self.names.get(number) for number in members)
        names = {number: name for number, name in self.names.items() if counts[name] == 1}
        for number in sorted(held & members.keys()):
            rows = members[number]
            sure = [
                at for at in rows if self.photos[at].placed_by != "model" or not self.photos[at].new
            ]
            first = firsts[number] = (sure or rows)[0]
            found.append(said(first, first, "same", names.get(number, "")))
            found += [said(first, other, "same") for other in sure[1:]]
        apart = {
            (firsts.get(photo.individual, at), firsts[photo.was])
            for at, photo in enumerate(self.photos)
            if photo.was in firsts and photo.was != photo.individual
        }
        found += [said(a, b, "different") for a, b in sorted(apart)]
        for answer, a, b in self._placed():
            one, other = self.photos[a].individual, self.photos[b].individual
            if answer.answer != ("different" if one == other >= 0 else "same"):
                found.append(said(a, b, answer.answer, answer.name and names.get(one, "")))
        return found

    def _placed(self) -> list[tuple[Answer, int, int]]:
        """The answers, each with its two photos."""
        if not (answers := self.answers()):
            return []
        images = list({end: None for one in answers for end in _ends(one)})
        photo = dict(zip(images, self.find(*zip(*images, strict=True)), strict=True))
        ends = ([photo[end] for end in _ends(answer)] for answer in answers)
        return [(one, a, b) for one, (a, b) in zip(answers, ends, strict=True) if min(a, b) >= 0]


def entry_of(kind: str, key: Any) -> str:
    return hashlib.sha256(json.dumps([kind, key]).encode()).hexdigest()[:20]


def answer_key(answer: Answer) -> list[Any]:
    return [sorted(content or path for path, content in _ends(answer)), answer.answer, answer.name]


def _ends(answer: Answer) -> tuple[tuple[str, str], tuple[str, str]]:
    return (answer.a, answer.a_content), (answer.b, answer.b_content)
