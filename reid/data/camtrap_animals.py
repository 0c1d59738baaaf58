"""The single animals that a photo shows, from all of a Camtrap DP package's opinions on it.

One classifier's rows are different animals. Different classifiers' rows are opinions on the same
animals, and the highest `Rank` counts. docs/camtrap.md has the rules in full.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from reid.data.camtrap_observations import Method, Observation, Opinions
from reid.data.placeholders import is_placeholder
from reid.data.records import Box, Finding, LeftOut
from reid.support.sheets import plain_name

SAME_ANIMAL = 0.5  # The overlap (IoU) from which two boxes match, as in the PASCAL VOC challenge.
_TRAITS = ("scientificname", "sex", "lifestage", "individualid")

_SEVERAL = Finding("that a photo of several animals lacks", "Add boxes.")
_GROUP = Finding("around several animals", "Give each animal a box of its own.")
_BESIDE_BOXES = Finding(
    "that are missing for an animal on a photo with other boxes",
    "Add its box, or put its individualID in the row of the box that shows it.",
)
_OVERRULED = Finding(
    "where a person, or a later opinion, saw no animal", "If one is there, correct that opinion."
)
_DISPUTED = Finding(
    "on which equal opinions differ", "Remove one, or give each a classificationTimestamp."
)


@dataclass
class Animal:
    """One animal on one photo."""

    seen: Observation  # The row that gives its box, or that stands for the whole photo.
    opinions: list[Observation]  # That row and the others on this animal, with the highest first.

    @classmethod
    def of(cls, seen: Observation, opinions: list[Observation]) -> "Animal":
        """An opinion that names another species than the highest one does is left aside."""
        ranked = _ranked(one for one in opinions if one.is_animal)
        species = next(filter(None, (one.row["scientificname"] for one in ranked)), "")
        return cls(seen, [one for one in ranked if _may_be(one.row["scientificname"], species)])

    def says(self, column: str) -> str:
        """The cell of the highest opinion that fills it. It is empty where equal ones differ."""
        cells = {one.row[column] for one in self.sources_of(column)}
        return cells.pop() if len(cells) == 1 else ""

    def sources_of(self, column: str) -> list[Observation]:
        return _highest([one for one in self.opinions if one.row[column]])


def animals_on(photo: Opinions, min_score: float | None, left_out: LeftOut) -> list[Animal]:
    """Each has a box, or is alone on the photo. `left_out` counts the animals that are neither."""

    def leave_out(observations: Iterable[Observation], why: Finding) -> None:
        for one in observations:
            if one.is_animal:
                left_out.add(*why, one.place)

    own, of_event = (
        [one for one in rows if _says_something(one) and not _is_doubtful(one, min_score)]
        for rows in (photo.own, photo.of_event)
    )
    if doubtful := [one for one in photo.own + photo.of_event if _is_doubtful(one, min_score)]:
        cure = "Lower dataset.min_score to keep them."
        leave_out(doubtful, Finding(f"with a score under {min_score:g}", cure))
    # An event's rows exclude each other, so they add up, whoever of the best method wrote them.
    best_method = max((one.method for one in of_event), default=None)
    of_event = [one for one in of_event if one.method == best_method]
    accounts = _accounts([one for one in own if one.box is None])
    boxed = [one for one in own if one.box]
    if any(one.is_animal for one in boxed):
        return _in_boxes(boxed, accounts, of_event, leave_out)
    if not accounts and any(one.box for one in photo.own if one.kind != "unclassified"):
        return []  # Its boxes found no sure animal, and an event's need not be on every photo.
    return _in_whole_photo(accounts, of_event, leave_out)


Account = list[Observation]  # One classifier's rows for a whole photo, or an event's rows.
LeaveOut = Callable[[Iterable[Observation], Finding], None]


def _in_boxes(
    boxed: list[Observation], accounts: list[Account], of_event: Account, leave_out: LeaveOut
) -> list[Animal]:
    overall = max([*accounts[:1], of_event], key=lambda rows: rows[0].method if rows else -1)
    matches = []
    for match in _matches(boxed):
        best, *equals = _highest(match)
        if any(one.is_animal != best.is_animal for one in equals):
            leave_out(match, _DISPUTED)
        elif not best.is_animal or _denies(overall, best):
            leave_out(match, _OVERRULED)
        else:
            matches.append(match)

    singles = [match for match in matches if _animals_in_box(match) == 1]
    leave_out((match[0] for match in matches if _animals_in_box(match) > 1), _GROUP)
    # With one box, whoever else saw one animal there saw this one.
    drew = {one.classifier for one in boxed}
    others = [account for account in accounts if account[0].classifier not in drew]
    is_alone = len(singles) == len(matches) == 1 and (not accounts or _count(accounts[0]) <= 1)
    if is_alone and all(_count(account) == 0 for account in accounts if account not in others):
        agreeing = _with_one_animal([*others, of_event])
        return [Animal.of(singles[0][0], singles[0] + agreeing)]
    if accounts:
        leave_out(accounts[0], _BESIDE_BOXES)
    return [Animal.of(match[0], match) for match in singles]


def _in_whole_photo(
    accounts: list[Account], of_event: Account, leave_out: LeaveOut
) -> list[Animal]:
    best = accounts[0] if accounts else of_event
    equals = [account for account in accounts[1:] if account[0].rank == best[0].rank]
    rows = [one for account in accounts for one in account] or of_event
    # An event's animal need not be on each of its photos, but it may have company on any.
    event_outranks = bool(of_event) and of_event[0].method > best[0].method
    if any(_count(account) != _count(best) for account in equals):
        leave_out(rows, _DISPUTED)
    elif _count(best) == 0 or (event_outranks and _count(of_event) == 0):
        leave_out(rows, _OVERRULED)
    elif _count(best) > 1 or (event_outranks and _count(of_event) > 1):
        leave_out(best, _SEVERAL)
    else:
        seen = next(one for one in best if one.is_animal)
        return [Animal.of(seen, _with_one_animal([*accounts, of_event]))]
    return []


def _says_something(observation: Observation) -> bool:
    """A person's "unknown" is a verdict, while a machine's only says that its score was low."""
    if observation.kind == "unknown":
        return observation.method != Method.MACHINE
    return observation.kind not in ("unclassified", "")


def _is_doubtful(observation: Observation, min_score: float | None) -> bool:
    """A person's doubtful opinion still outranks a machine's, so it is sieved only at the end."""
    if observation.method == Method.HUMAN or observation.score is None or min_score is None:
        return False
    return observation.score < min_score


def _accounts(observations: list[Observation]) -> list[Account]:
    """The highest first. Whoever calls a photo blank takes back their earlier rows."""
    by_classifier: dict[tuple[Method, str], Account] = defaultdict(list)
    for one in _ranked(observations):
        account = by_classifier[one.classifier]
        if not any(later.kind == "blank" and later.rank > one.rank for later in account):
            account.append(one)
    return list(by_classifier.values())


def _matches(boxed: list[Observation]) -> list[list[Observation]]:
    """The boxes that show one thing, with the highest first.

    Two boxes of one classifier are two animals however they overlap, unless they are the same box.
    """
    matches: list[list[Observation]] = []
    for one in _ranked(boxed):
        free = [
            match
            for match in matches
            if all(other.classifier != one.classifier or other.box == one.box for other in match)
        ]
        overlaps = [_overlap(match[0].box, one.box) for match in free]
        if max(overlaps, default=0) >= SAME_ANIMAL:
            free[overlaps.index(max(overlaps))].append(one)
        else:
            matches.append([one])
    return matches


def _overlap(a: Box | None, b: Box | None) -> float:
    assert a and b
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    if min(width, height) <= 0:
        return 0.0
    return width * height / (a[2] * a[3] + b[2] * b[3] - width * height)


def _denies(account: Account, box: Observation) -> bool:
    """Whether an account that has no animal outranks a box."""
    if _count(account):
        return False
    return any(
        one.method > box.method or (one.kind == "blank" and one.rank > box.rank) for one in account
    )


def _animals_in_box(match: list[Observation]) -> float:
    """A classifier may repeat a box for each sex or age of the animals in it."""
    rows = [one for one in _highest(match) if one.classifier == match[0].classifier]
    values = [{one.row[trait] for one in rows} - {""} for trait in _TRAITS]
    return max(match[0].count, *map(len, values))


def _count(account: Account) -> float:
    """How many animals it has. Rows that share an individualID are one."""
    counts = {}
    for one in account:
        name = one.row["individualid"]
        if one.is_animal:
            counts[name if name and not is_placeholder(name) else one.place] = one.count
    return sum(counts.values())


def _with_one_animal(accounts: list[Account]) -> list[Observation]:
    return [one for account in accounts if _count(account) == 1 for one in account]


def _may_be(name: str, other: str) -> bool:
    """Whether two scientific names agree as far as both go, as a genus and its species do."""
    words = plain_name(name).split(), plain_name(other).split()
    return all(a == b for a, b in zip(*words, strict=False))


def _ranked(observations: Iterable[Observation]) -> list[Observation]:
    return sorted(observations, key=lambda one: one.rank, reverse=True)


def _highest(ranked: list[Observation]) -> list[Observation]:
    return [one for one in ranked if one.rank == ranked[0].rank]
