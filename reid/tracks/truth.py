"""Files of true boxes: which boxes are scored, and what the numbers say across clips."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reid.data.corners import from_corners
from reid.data.mot_file import Line, MotFile
from reid.data.records import Finding, Listing
from reid.support.errors import UserError, require

# MOTChallenge's classes from MOT16 on, as TrackEval has them.
_MOT_CLASSES = frozenset(str(number) for number in range(1, 14))
_PEDESTRIAN = "1"
# A person on a vehicle, a static person, a distractor and a reflection.
_DISTRACTORS = frozenset({"2", "7", "8", "12"})
_MOT20_DISTRACTORS = _DISTRACTORS | {"6"}  # With vehicles that have no motor, such as prams.


@dataclass(frozen=True)
class Truth:
    """One clip's N true boxes, in the order of their frames."""

    frames: np.ndarray  # (N,) counted from 1
    identities: np.ndarray  # (N,)
    boxes: np.ndarray  # (N, 4) left, top, width and height
    is_scored: np.ndarray  # (N,)
    is_distractor: np.ndarray  # (N,) A box that is found on one is neither right nor wrong.


@dataclass(frozen=True)
class Truths:
    """All clips' truths, with what their user must know."""

    of_clip: dict[str, Truth]
    notes: list[str]
    findings: list[Finding]
    numbering: str  # What the numbers show of who is who across clips. It may be empty.


def read_truths(files: Mapping[str, Path], classes: Sequence[str] | None = None) -> Truths:
    """`files` has each clip's, by a name for people. `classes` are those to score.

    Without `classes`, MOTChallenge's are scored as it does. In any other truth all are scored.
    """
    told = Listing([])
    lines = {clip: _lines_of(file, told) for clip, file in files.items()}
    is_motchallenge = _has_classes_of_motchallenge(list(lines.values()))
    every_line = [line for some in lines.values() for line in some]
    if classes:
        _require_classes(classes, every_line)
    elif is_motchallenge:
        classes = [_PEDESTRIAN]
        _tell_of_other_classes(every_line, told)

    truths = {}
    for clip, file in files.items():
        distractors = _distractors_in(file) if is_motchallenge else frozenset()
        truths[clip] = _truth_of(lines[clip], set(classes or ()), distractors)
    require(
        any(truth.is_scored.any() for truth in truths.values()),
        f"{next(iter(files.values()))} has no box to score. A true box has a number from 0 up in "
        "its second field, and no 0 in its seventh, since that marks one to ignore.",
    )
    if left_out := sum(int((~truth.is_scored).sum()) for truth in truths.values()):
        told.notes.append(
            f"{left_out:,} of {len(every_line):,} true boxes are not scored, for their class, a "
            "flag of 0 or a negative number."
        )
    return Truths(truths, told.notes, told.findings, _numbering(lines, is_motchallenge))


def _lines_of(path: Path, told: Listing) -> list[Line]:
    """In the order of their frames, which count from 1, and with a size in each box."""
    file = MotFile(path)
    lines = sorted(file.lines(), key=lambda line: (line.frame, line.track))
    told.notes += file.notes(uses_visibility=True)  # No score needs the visible share.
    if file.names_corners:
        lines = [line._replace(box=from_corners(*line.box)) for line in lines]
    if lines[0].frame == 0:
        lines = [line._replace(frame=line.frame + 1) for line in lines]
    return lines


def _is_ignored(line: Line) -> bool:
    return line.score == 0 or line.track < 0


def _class_of(line: Line) -> str:
    """Its number if it has one, or else its name, or else nothing."""
    return line.classes[-1] if line.classes else ""


def _has_classes_of_motchallenge(clips: list[list[Line]]) -> bool:
    """Whether all classes are among MOTChallenge's, and there are pedestrians to score."""
    for lines in clips:
        if any(_class_of(line) not in _MOT_CLASSES for line in lines):
            return False
        # MOT15 has a position in the world there, which changes as an individual moves.
        doubtful = {(line.track, _class_of(line)) for line in lines if line.may_be_world}
        if len(doubtful) > len({track for track, _ in doubtful}):
            return False
    return any(
        _class_of(line) == _PEDESTRIAN and not _is_ignored(line) for some in clips for line in some
    )


def _distractors_in(file: Path) -> frozenset[str]:
    """MOT20's files are known by their sequences' names, as in MOT20-01/gt/gt.txt."""
    is_mot20 = any(part.startswith("MOT20-") for part in file.absolute().parts[-3:])
    return _MOT20_DISTRACTORS if is_mot20 else _DISTRACTORS


def _require_classes(classes: Sequence[str], lines: list[Line]) -> None:
    present = {name for line in lines for name in line.classes}
    for name in classes:
        require(
            name in present,
            f"The truth has no box of the class {name}. Its classes are: "
            f"{', '.join(sorted(present)[:20]) or 'none'}. Correct truth_classes, or leave it out.",
        )


def _tell_of_other_classes(lines: list[Line], told: Listing) -> None:
    """Other classes that are not flagged 0 may be the user's own, and only look like these."""
    if all(_class_of(line) == _PEDESTRIAN for line in lines):
        return
    told.notes.append(
        "The truth's classes are read as MOTChallenge's: pedestrians are scored, and a box on a "
        "distractor is neither right nor wrong."
    )
    unflagged = Counter(_class_of(line) for line in lines if not _is_ignored(line))
    if others := unflagged.total() - unflagged[_PEDESTRIAN]:
        told.warn(
            f"{others:,} true boxes are not scored only because their class is not 1, which is "
            "MOTChallenge's pedestrian.",
            "If the classes are your own, give "
            f"'truth_classes=[{','.join(sorted(unflagged, key=int))}]' to score them all.",
        )


def _truth_of(lines: list[Line], classes: set[str], distractors: frozenset[str]) -> Truth:
    """With no `classes`, all are scored."""
    is_scored = [
        not _is_ignored(line) and (not classes or not classes.isdisjoint(line.classes))
        for line in lines
    ]
    _refuse_repeats([line for line, scored in zip(lines, is_scored, strict=True) if scored])
    return Truth(
        frames=np.array([line.frame for line in lines]),
        identities=np.array([line.track for line in lines]),
        boxes=np.array([line.box for line in lines], float),
        is_scored=np.array(is_scored),
        is_distractor=np.array(
            [_class_of(line) in distractors and classes.isdisjoint(line.classes) for line in lines]
        ),
    )


def _refuse_repeats(lines: list[Line]) -> None:
    places: dict[tuple[int, int], str] = {}
    for line in lines:
        if earlier := places.get((line.frame, line.track)):
            raise UserError(
                f"{line.place} has the true number {line.track} a second time in one frame, after "
                f"{earlier}. Give each individual a number of its own, or delete one of the lines."
            )
        places[line.frame, line.track] = line.place


def _numbering(lines: dict[str, list[Line]], has_classes: bool) -> str:
    """Any sign that the numbers are each clip's own. None is a proof, so the words stay open."""
    if len(lines) < 2:
        return ""
    classes_of: dict[int, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for clip, some in lines.items():
        for line in some:
            if line.track >= 0:
                classes_of[line.track][clip].add(_class_of(line))
    shared = {number: clips for number, clips in classes_of.items() if len(clips) > 1}
    if not shared:
        return "No true number is in two clips, so every link between clips counts as a mistake."
    for number, clips in sorted(shared.items()) if has_classes else ():
        (first, its_classes), *others = clips.items()
        for other, classes in others:
            if its_classes.isdisjoint(classes):
                return (
                    f"This truth seems to restart its numbers: {number} is of class "
                    f"{min(its_classes)} in {first}, and of class {min(classes)} in {other}."
                )
    if all(_counts_from_the_start(some) for some in lines.values()):
        return (
            "This truth may restart its numbers, since each clip's run from 0 or 1 without a gap."
        )
    return ""


def _counts_from_the_start(lines: list[Line]) -> bool:
    numbers = {line.track for line in lines if line.track >= 0}
    return numbers in (set(range(len(numbers))), set(range(1, len(numbers) + 1)))
