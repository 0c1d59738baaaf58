"""From what people know of some images, by their files and contents, to constraints on rows."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from reid.constraints.answers import Answer, content_text
from reid.constraints.boxes import Boxes
from reid.constraints.units import Constraints, Pair, build_constraints
from reid.constraints.voting import outvoted
from reid.data.records import DISTRACTOR, JUNK, Record, Source, Track, name_codes
from reid.support.files import true_names
from reid.tracks.spans import ALWAYS, divided


class Known(NamedTuple):
    constraints: Constraints | None  # None where nothing is known but the tracks and sides.
    names: list[str]
    verdicts: dict[Pair, str]  # The last answer on each pair of rows.
    warnings: list[str]


@dataclass
class Subjects:
    """Some images, in the order of a table, with all that was known before any answer."""

    paths: list[str]
    contents: np.ndarray  # 0 where unknown
    tracks: np.ndarray  # −1 where unknown
    names: list[str]  # "" where unknown, or where identities are not to be read
    together: list[Pair] = field(default_factory=list)  # Images of tracks that share a frame.
    spans: np.ndarray | None = None  # (N, 2) the frames that each image stands for
    held_out: frozenset[int] = frozenset()  # The rows that a run scores, and does not train on.
    boxes: Boxes | None = None  # None where the boxes of one photo are not kept apart.
    sides: np.ndarray | None = None  # −1 where unknown

    def split_by(self, labels: np.ndarray) -> "Subjects":
        """With each track in parts that have one label."""
        spans = np.tile(ALWAYS, (len(labels), 1)) if self.spans is None else self.spans
        parts, together = divided(self.tracks, spans, self.together, labels)
        return replace(self, tracks=parts, together=together)

    def rows_of(self, paths: Sequence[str], contents: Sequence[str]) -> list[int]:
        """Each image's row, or −1: by its path, unless that now holds other contents."""
        own = [content_text(content) for content in self.contents.tolist()]
        by_content = {content: row for row, content in reversed(list(enumerate(own))) if content}
        by_path = {name: row for row, name in enumerate(true_names(self.paths))}
        rows = [by_path.get(name, -1) for name in true_names(list(paths))]
        return [
            row
            if row >= 0 and ("" in (content, own[row]) or own[row] == content)
            else by_content.get(content, -1)
            for row, content in zip(rows, contents, strict=True)
        ]

    def knowing(self, answers: Sequence[Answer], earlier: np.ndarray | None = None) -> Known:
        """`earlier` has each image's number in an earlier catalogue, or −1."""
        verdicts, names, warnings = self._verdicts(answers)
        same, different = (
            [pair for pair, verdict in verdicts.items() if verdict == wanted]
            for wanted in ("same", "different")
        )
        if wrong := outvoted(same, different):
            different = [pair for pair in different if pair not in wrong]
            a, b = (self.paths[row] for row in min(wrong))
            warnings.append(
                f"{len(wrong):,} answer(s) of different are outvoted by two chains of same, such "
                f"as on {a} and {b}."
            )
        are_some_apart = self.together or (self.boxes and len(self.boxes.rows))
        if not (same or different or are_some_apart or any(names) or earlier is not None):
            return Known(None, names, verdicts, warnings)
        coded = name_codes(names)
        constraints, refused = build_constraints(
            self.tracks, self.together, coded, same, different, earlier, self.boxes, self.sides
        )
        if refused:
            a, b = (self.paths[row] for row in refused[0])
            warnings.append(
                f"{len(refused):,} pair(s) are said to be the same, but other answers, names or a "
                f"shared frame contradict that, such as {a} and {b}. They are kept apart; correct "
                "the wrong answer."
            )
        if self.boxes and (twice := list(self.boxes.clashes(constraints.units.numpy()))):
            a, b = (self.paths[row] for row in twice[0])
            warnings.append(seen_twice(a, b, len(twice)))
        return Known(constraints, names, verdicts, warnings)

    def _verdicts(self, answers: Sequence[Answer]) -> tuple[dict[Pair, str], list[str], list[str]]:
        names, verdicts, changed, lost = list(self.names), dict[Pair, str](), [], []
        paths = [path for answer in answers for path in (answer.a, answer.b)]
        contents = [text for answer in answers for text in (answer.a_content, answer.b_content)]
        rows = self.rows_of(paths, contents) if answers else []
        for answer, a, b in zip(answers, rows[::2], rows[1::2], strict=True):
            if min(a, b) < 0:
                lost.append(answer.a if a < 0 else answer.b)
                continue
            names[a] = answer.name or names[a]
            pair = min(a, b), max(a, b)
            if a != b:
                if {verdicts.pop(pair, ""), answer.answer} == {"same", "different"}:
                    changed.append(f"{answer.a} and {answer.b}")
                verdicts[pair] = answer.answer
            elif answer.answer == "different":
                changed.append(f"{answer.a} and itself")
        warnings = []
        if lost:
            warnings.append(
                f"{len(lost):,} answer(s) are not used, since they name images that are not among "
                f"these {len(self.paths):,}, such as {lost[0]}."
            )
        if changed:
            warnings.append(
                f"{len(changed):,} answer(s) contradict an earlier one, such as on {changed[0]}. "
                "The later answer counts."
            )
        return verdicts, names, warnings


def seen_twice(a: str, b: str, count: int = 1) -> str:
    """The caution for two boxes that people have joined, in the first of `count` such cases."""
    more = f" There are {count:,} such cases." if count > 1 else ""
    return (
        f"{a} and {b} lie apart in one photo, but are said to be one individual.{more} "
        "That stands, but unless the photo shows a mirror or is a collage, correct it."
    )


def boxes_of(records: Sequence[Record]) -> Boxes:
    tracks = [record.track_key if record.track else None for record in records]
    return Boxes.of([record.source for record in records], tracks)


def names_of(records: Iterable[Record]) -> list[str]:
    return ["" if record.identity in (JUNK, DISTRACTOR) else record.identity for record in records]


def shared_frames(
    sources: Sequence[Source], tracks: Sequence[Track], listed: Iterable[tuple[Track, Track]] = ()
) -> list[Pair]:
    """One image each of two tracks that are `listed` together, or have boxes in one picture."""
    first: dict[Track, int] = {}
    present = defaultdict(set)
    for row, (source, track) in enumerate(zip(sources, tracks, strict=True)):
        if track[1]:
            first.setdefault(track, row)
            if source.box:
                present[source.path, source.frame].add(first[track])
    pairs = {pair for rows in present.values() for pair in itertools.combinations(sorted(rows), 2)}
    pairs |= {(first[a], first[b]) for a, b in listed if a in first and b in first}
    return sorted({(min(pair), max(pair)) for pair in pairs})
