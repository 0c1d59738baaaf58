"""Between events and `Answer`s, which name photos by path and content as files and training do."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from reid.catalogue import enrolment, log
from reid.catalogue.admission import REASONS, append_unless_clash
from reid.catalogue.decisions import Kind
from reid.catalogue.enrolment import Image
from reid.catalogue.events import (
    Edit,
    Event,
    Naming,
    Refused,
    Verdict,
    as_word,
    id_from,
    signed,
    subject_of,
)
from reid.catalogue.fold import Lapse, Obstacle
from reid.catalogue.record import Catalogue, Photo
from reid.catalogue.renaming import renamings
from reid.catalogue.tracks import has_overlaps
from reid.catalogue.wording import describe
from reid.constraints.answers import Answer

VERSION_1 = "version 1"  # The source of the events that a migration made.
_LATER_COUNTS = "contradict an earlier one. The later answer counts"
_LEFT_BEHIND = "leave confirmed photos in a group without a name. Name or merge it"
_TWO_SPELLINGS = "give a name that another individual has in other capitals. They stay two"

Problems = dict[str, list[str]]  # What is wrong, and each place where it is.


def images_named(answers: Sequence[Answer]) -> list[Image]:
    ends = [(Image(one.a, one.a_content), Image(one.b, one.b_content)) for one in answers]
    return list(dict.fromkeys(itertools.chain(*ends)))


def take_answers(
    catalogue: Catalogue, answers: Sequence[tuple[Answer, str]], source: str
) -> list[str]:
    """Add the events of one file's answers, each given with its origin. Returns warnings.

    An origin that says what it said the last time adds nothing, so a file can be given again.
    """
    if not answers:
        return []
    problems: Problems = defaultdict(list)
    with catalogue.transaction():
        events = _latest_events(catalogue, answers, source, problems)
        new = [fresh for event in events if (fresh := _if_new(catalogue, event, problems))]
        namings = [event for event in new if isinstance(event, Naming)]
        had_name = {group.id: group.name for group in catalogue.groups("name != ''")}
        log.append(catalogue, renamings(catalogue, namings))
        _append(catalogue, sorted(new, key=_rank), problems)
        for group in catalogue.groups("name = '' AND confirmed > 0"):
            if group.id in had_name:
                problems[_LEFT_BEHIND].append(f"{group.title}, which was {had_name[group.id]!r}")
        for name in dict.fromkeys(naming.name for naming in namings):
            if others := [group.name for group in catalogue.bearers(name) if group.name != name]:
                problems[_TWO_SPELLINGS].append(f"{name!r} beside {others[0]!r}")
    return [
        f"{len(where):,} answer(s) of {source} {problem}. The first: {where[0]}."
        for problem, where in problems.items()
    ]


def _latest_events(
    catalogue: Catalogue, answers: Sequence[tuple[Answer, str]], source: str, problems: Problems
) -> list[Verdict | Naming]:
    """The last thing that these answers say of each pair, and of each photo's name."""
    photo_of = enrolment.look_up(catalogue, images_named([answer for answer, _ in answers]))
    latest: dict[tuple[int, int], Verdict | Naming] = {}
    group_of = {group.name: group.id for group in catalogue.groups("name != '' AND size > 0")}
    for answer, origin in answers:
        ends = Image(answer.a, answer.a_content), Image(answer.b, answer.b_content)
        if lost := [image.path for image in ends if image not in photo_of]:
            problems["are not used, since they name images that are not here"].append(lost[0])
            continue
        a, b = (photo_of[image] for image in ends)
        if a == b and answer.answer == "different":
            problems["are not used, since they tell a photo from itself"].append(answer.a)
        for event in _events_of(catalogue, answer, origin, source, a, b):
            if isinstance(event, Naming):
                # All of a name's photos point to one group, which so outlasts a correction of any.
                event = replace(event, group=group_of.setdefault(event.name, event.group))
            earlier = latest.pop(subject_of(event), None)
            if earlier and _contradicts(_said(earlier), _said(event)):
                problems[_LATER_COUNTS].append(describe(catalogue, event))
            latest[subject_of(event)] = event
    return list(latest.values())


def _events_of(
    catalogue: Catalogue, answer: Answer, origin: str, source: str, a: int, b: int
) -> list[Verdict | Naming]:
    events: list[Verdict | Naming] = []
    if answer.name:
        id = id_from(origin, "name")  # It may become a group's id, and an origin is any text.
        group = catalogue.photo(a).group_id or f"{id}-group"
        events.append(Naming(id=id, source=source, photo=a, name=answer.name, group=group))
    if a != b:
        before = log.answer_on(catalogue, a, b)
        word = as_word(answer.answer)
        events.append(Verdict(id=origin, source=source, a=a, b=b, answer=word, before=before))
    return events


def _said(event: Event) -> str:
    if isinstance(event, Naming):
        return event.name
    return event.answer if isinstance(event, Verdict) else ""


def _contradicts(earlier: str, later: str) -> bool:
    return earlier != later and "unsure" not in (earlier, later)


def _rank(event: Verdict | Naming) -> int:
    """Within one file, "different" outranks a name, and a name outranks "same"."""
    if isinstance(event, Naming):
        return 1
    return 2 if event.answer == "same" else 0


def _if_new(
    catalogue: Catalogue, event: Verdict | Naming, problems: Problems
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
    return signed(replace(event, id=f"{event.id}/{len(own)}/{id_from(_said(event))[:6]}"))


def _append(catalogue: Catalogue, events: list[Verdict | Naming], problems: Problems) -> None:
    lapsed = []
    if has_overlaps(catalogue):  # Whether an answer can hold depends on those before it.
        for event in events:
            try:
                lapsed += append_unless_clash(catalogue, event).lapsed
            except Refused as clash:
                problems["cannot hold, so the photos are kept apart"].append(str(clash).rstrip("."))
    else:
        lapsed = log.append(catalogue, events).lapsed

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
        ties, apart = catalogue.decisions.pairs(Kind.TIE), catalogue.decisions.pairs(Kind.APART)
        unsure = [
            subject_of(found.event)
            for found in log.entries(catalogue, "photo_a != photo_b AND lapsed = '' ORDER BY 1")
            if isinstance(found.event, Verdict) and found.event.answer == "unsure"
        ]
        photos = catalogue.photos_by_id({id for pair in ties + apart + unsure for id in pair})
        individuals = _individuals_as_answers(catalogue, {id for pair in ties for id in pair})

    # An edit that put two photos together outranks whatever told them apart.
    apart = [(a, b) for a, b in apart if not _are_confirmed_together(photos[a], photos[b])]
    return [  # Of two answers on one pair the later counts, so those that say least come first.
        *(_answer(photos[a], photos[b], "unsure") for a, b in unsure),
        *individuals,
        *(_answer(photos[a], photos[b], "same") for a, b in ties),
        *(_answer(photos[a], photos[b], "different") for a, b in apart),
    ]


def replies(catalogue: Catalogue) -> list[Answer]:
    """The standing answers on pairs, but for those whose photos were both placed by other means."""
    with catalogue.transaction():
        verdicts = log.entries(catalogue, "photo_a != photo_b AND lapsed = '' ORDER BY 1")
        if not verdicts:
            return []
        placed: set[int] = set()
        for found in log.entries(catalogue, "photo_a IS photo_b AND lapsed = ''"):
            if isinstance(found.event, Edit):
                placed.update(seen.photo for seen in found.event.photos)
            elif isinstance(found.event, Naming):
                placed.add(found.event.photo)
        events = [found.event for found in verdicts if isinstance(found.event, Verdict)]
        events = [event for event in events if not {event.a, event.b} <= placed]
        photos = catalogue.photos_by_id({id for event in events for id in subject_of(event)})
    return [_answer(photos[event.a], photos[event.b], event.answer) for event in events]


def _individuals_as_answers(catalogue: Catalogue, tied: set[int]) -> list[Answer]:
    """Each individual's first photo with its name, and a "same" from that to each of the others."""
    names = {group.id: group.name for group in catalogue.groups()}
    bearers = Counter(names.values())
    found = []
    firsts: dict[str, Photo] = {}
    joined: set[int] = set()  # Photos that a tie already connects to their individual's first.
    for photo in catalogue.photos("decided = 1 ORDER BY id"):
        if photo.group_id and photo.id not in joined:
            first = firsts.setdefault(photo.group_id, photo)
            name = names[photo.group_id] if photo is first else ""
            found.append(_answer(first, photo, "same", name if bearers[name] == 1 else ""))
            if photo.id in tied:
                joined.update(catalogue.decisions.tied_with(photo.id))
    return found


def _answer(a: Photo, b: Photo, word: str, name: str = "") -> Answer:
    return Answer(a.path, b.path, word, name, a.content, b.content)


def _are_confirmed_together(a: Photo, b: Photo) -> bool:
    return a.status == b.status == "confirmed" and a.group_id == b.group_id
