"""Between events and `Answer`s, which name photos by path and content as files and training do."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from reid.catalogue import enrolment, log
from reid.catalogue.admission import REASONS, clash_of
from reid.catalogue.decisions import Kind
from reid.catalogue.enrolment import Image
from reid.catalogue.events import Naming, Verdict, id_from, signed, subject_of
from reid.catalogue.fold import Lapse, Obstacle
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.tracks import has_overlaps
from reid.catalogue.wording import describe
from reid.constraints.answers import Answer

VERSION_1 = "version 1"  # The source of the events that a migration made.


def images_named(answers: Sequence[Answer]) -> list[Image]:
    ends = [(Image(one.a, one.a_content), Image(one.b, one.b_content)) for one in answers]
    return list(dict.fromkeys(itertools.chain(*ends)))


def take_answers(
    catalogue: Catalogue, answers: Sequence[tuple[Answer, str]], source: str
) -> list[str]:
    """Add the events of one file's answers, each given with its origin. Returns warnings.

    An origin that says what it said the last time adds nothing, so a file can be given again.
    """
    photo_of = enrolment.look_up(catalogue, images_named([answer for answer, _ in answers]))
    problems: dict[str, list[str]] = defaultdict(list)  # What is wrong → where.
    latest: dict[tuple[int, int], Verdict | Naming] = {}
    for answer, origin in answers:
        ends = Image(answer.a, answer.a_content), Image(answer.b, answer.b_content)
        if lost := [image.path for image in ends if image not in photo_of]:
            problems["are not used, since they name images that are not here"].append(lost[0])
            continue
        for event in _events_of(catalogue, answer, origin, source, *map(photo_of.get, ends)):
            earlier = latest.pop(subject_of(event), None)
            if earlier and _contradicts(_said(earlier), _said(event)):
                problems[_LATER_COUNTS].append(describe(catalogue, event))
            latest[subject_of(event)] = event
        if photo_of[ends[0]] == photo_of[ends[1]] and answer.answer == "different":
            problems["are not used, since they tell a photo from itself"].append(answer.a)

    with catalogue.transaction():
        new = [fresh for event in latest.values() if (fresh := _if_new(catalogue, event, problems))]
        _append(catalogue, sorted(new, key=_rank), problems)
    return [
        f"{len(where):,} answer(s) of {source} {problem}. The first: {where[0]}."
        for problem, where in problems.items()
    ]


_LATER_COUNTS = "contradict an earlier one. The later answer counts"


def _events_of(
    catalogue: Catalogue, answer: Answer, origin: str, source: str, a: int, b: int
) -> list[Verdict | Naming]:
    events: list[Verdict | Naming] = []
    if answer.name:
        id = f"{origin}-name"
        group = catalogue.photo(a).group_id or f"{id}-group"
        events.append(Naming(id=id, source=source, photo=a, name=answer.name, group=group))
    if a != b:
        before = log.answer_on(catalogue, a, b)
        word = answer.answer
        events.append(Verdict(id=origin, source=source, a=a, b=b, answer=word, before=before))  # type: ignore[arg-type]
    return events


def _said(event: object) -> str:
    return event.name if isinstance(event, Naming) else getattr(event, "answer", "")


def _contradicts(earlier: str, later: str) -> bool:
    return earlier != later and "unsure" not in (earlier, later)


def _rank(event: Verdict | Naming) -> int:
    """Within one file, "different" outranks a name, and a name outranks "same"."""
    if isinstance(event, Naming):
        return 1
    return 2 if event.answer == "same" else 0


def _if_new(
    catalogue: Catalogue, event: Verdict | Naming, problems: dict[str, list[str]]
) -> Verdict | Naming | None:
    """The event under its final id, or None if its origin has said this already."""
    earlier = log.on_pair(catalogue, *subject_of(event))
    own = [found.event for found in earlier if found.event.id.startswith(f"{event.id}/")]
    if own and _said(own[-1]) == _said(event):
        return None
    # Version 1 did not note which file an answer came from, so this may be that file again.
    migrated = [found for found in earlier if found.event.source == VERSION_1]
    if not own and (repeated := [one for one in migrated if _said(one.event) == _said(event)]):
        if repeated[-1].lapsed:
            problem = "were given to an earlier release, and changed since. The change stands"
            problems[problem].append(describe(catalogue, event))
        return None
    standing = [found.event for found in earlier if not found.lapsed]
    if standing and _contradicts(_said(standing[-1]), _said(event)):
        problems[_LATER_COUNTS].append(describe(catalogue, event))
    return signed(replace(event, id=f"{event.id}/{len(own)}/{id_from(_said(event))[:6]}"))  # type: ignore[return-value]


def _append(
    catalogue: Catalogue, events: list[Verdict | Naming], problems: dict[str, list[str]]
) -> None:
    lapsed = []
    if has_overlaps(catalogue):  # Whether a "same" can hold depends on those before it.
        for event in events:
            if isinstance(event, Verdict) and (clash := clash_of(catalogue, event)):
                problems["cannot hold, so the photos are kept apart"].append(clash.rstrip("."))
            else:
                lapsed += log.append(catalogue, [event])
    else:
        lapsed = log.append(catalogue, events)

    reasons: dict[str, tuple[Lapse | Obstacle, str]] = {
        found.event.id: (Lapse(found.lapsed), found.words)
        for found in lapsed
        if found.lapsed != Lapse.CORRECTED
    }
    for event in events:
        if obstacle := log.obstacle_to(catalogue, event):
            reasons[event.id] = Obstacle(obstacle), describe(catalogue, event)
    for reason, words in reasons.values():
        outcome = "They are kept apart; correct the wrong answer"
        if reason == Obstacle.CONFIRMED_TOGETHER:
            outcome = "The edit stands; split them on the catalogue's page"
        elif reason == Lapse.OUTVOTED:
            outcome = "They are outvoted"
        problems[f"cannot hold, since {REASONS[reason]}. {outcome}"].append(words)


def as_answers(catalogue: Catalogue) -> list[Answer]:
    """All that people have decided, for training and for questions. No proposal is in it."""
    with catalogue.transaction():
        decisions = catalogue.decisions
        ties, apart = decisions.pairs(Kind.TIE), decisions.pairs(Kind.APART)
        unsure = [
            subject_of(found.event)
            for found in log.entries(catalogue, "photo_a != photo_b AND lapsed = '' ORDER BY 1")
            if isinstance(found.event, Verdict) and found.event.answer == "unsure"
        ]
        confirmed = catalogue.photos("decided = 1 AND group_id IS NOT NULL ORDER BY id")
        photos = catalogue.photos_by_id({id for pair in ties + apart + unsure for id in pair})
        names = {group.id: group.name for group in catalogue.groups()}

        def said(a: Photo, b: Photo, word: str, name: str = "") -> Answer:
            return Answer(a.path, b.path, word, name, a.content, b.content)

        # Of two answers on one pair the later counts, so those that say least come first.
        found = [said(photos[a], photos[b], "unsure") for a, b in unsure]
        bearers = Counter(names.values())
        firsts: dict[str | None, Photo] = {}
        joined: set[int] = set()  # Photos that a tie already connects to their individual's first.
        for photo in confirmed:
            first = firsts.setdefault(photo.group_id, photo)
            if photo.id not in joined:
                name = names[photo.group_id] if photo is first else ""
                found.append(said(first, photo, "same", name if bearers[name] == 1 else ""))
                joined.update(decisions.tied_with(photo.id) if photo.id in photos else [])
    found += [said(photos[a], photos[b], "same") for a, b in ties]
    for a, b in apart:
        are_confirmed = photos[a].status == photos[b].status == "confirmed"
        if not (are_confirmed and photos[a].group_id == photos[b].group_id):  # An edit outranks it.
            found.append(said(photos[a], photos[b], "different"))
    return found
