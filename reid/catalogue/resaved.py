"""Knowing a catalogue's photos again after their files were encoded anew.

A wrong match would hide a photo, while a miss only leaves one more to check. So doubt is a miss.
"""

import functools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from reid.catalogue import enrolment, fingerprints
from reid.catalogue.answers import images_named
from reid.catalogue.database import storable
from reid.catalogue.enrolment import Image
from reid.catalogue.fingerprints import Arrival, Entry
from reid.catalogue.record import Catalogue, Photo
from reid.constraints.answers import Answer
from reid.data.dates import time_of
from reid.data.fingerprints import Suspect, picture_at
from reid.data.records import Sighting, Source
from reid.support.console import counted, log
from reid.support.files import true_names

_LEAD = 2  # The next picture that fits must be so many times as far. Chosen by hand.
_OFFSET = re.compile(r"[+-]\d\d:\d\d$")


class _Match(NamedTuple):
    distance: float
    image: Image
    picture: str  # Its first content.
    is_backed: bool  # By more than the sketch: by the photo's own name, or by its file.


def recognise(
    catalogue: Catalogue,
    images: Sequence[Image],
    sightings: Mapping[str, Sighting] | None = None,
    keep_others: bool = True,
) -> None:
    """Note which of these images are known photos saved again, so that `enrolment` finds them.

    `sightings` are a list's, by path. With `keep_others`, the images that are about to be added
    leave their fingerprints too. It reads the files that have none yet, with nothing locked.
    """
    database = catalogue.database
    has_one = set(database.column("SELECT content FROM fingerprints"))
    unread = [image for image in images if image.content and image.content not in has_one]
    if not unread:
        return
    judge = _Judge(catalogue, sightings or {})
    arrivals = list(fingerprints.read(unread, judge.index.turns))
    # The photos of an earlier release come first, since their copies may be among the images.
    fingerprints.keep(catalogue, [one for one in arrivals if judge.knows(one.image)])
    matches = judge.matches([one for one in arrivals if not judge.knows(one.image)])
    matched = {match.image.content for match in matches}
    with catalogue.transaction():
        enrolment.note_same_picture(catalogue, [(m.image.content, m.picture) for m in matches])
        kept = [one for one in arrivals if keep_others or one.image.content in matched]
        fingerprints.keep(catalogue, kept)
    if matches:
        log.info(f"{account_of(len(matched))} One is {matches[0].image.path}.")


def count(catalogue: Catalogue) -> int:
    """How many copies have been known again so far."""
    return catalogue.database.value("SELECT count(*) FROM resaved")


def account_of(copies: int) -> str:
    return f"Recognised {counted(copies, 'photo')} that had been saved again, with all decisions."


def replaced_among(catalogue: Catalogue, files: Sequence[tuple[Photo, str]]) -> set[int]:
    """Of photos with the contents that their files have now, those that show another picture.

    One that was only saved again takes its new content.
    """
    changed = [(photo, content) for photo, content in files if photo.content not in ("", content)]
    if not changed:
        return set()
    recognise(catalogue, [Image(p.path, content) for p, content in changed], keep_others=False)
    first = enrolment.first_contents(catalogue)
    replaced = {photo.id for photo, content in changed if first[content] != first[photo.content]}
    rows = [(content, p.id, storable(p.path)) for p, content in changed if p.id not in replaced]
    with catalogue.transaction():  # The photo may have been found under another path meanwhile.
        catalogue.database.run_many("UPDATE photos SET content = ? WHERE id = ? AND path = ?", rows)
    return replaced


def renamed(catalogue: Catalogue, answers: list[Answer], images: Sequence[Image]) -> list[Answer]:
    """The answers, with each photo that `images` lacks named as the copy of it that they have."""
    contents = {image.content for image in images}
    lost = [end for end in images_named(answers) if end.content and end.content not in contents]
    if not (images and lost):
        return answers
    # Training asks at every refresh, so only the files under those photos' own names are read.
    names = set(true_names([image.path for image in lost]))
    spelled = zip(images, true_names([image.path for image in images]), strict=True)
    recognise(catalogue, [image for image, name in spelled if name in names], keep_others=False)
    copy_of = {id: image for image, id in enrolment.look_up(catalogue, images).items()}
    photo_of = enrolment.look_up(catalogue, lost)
    now = {image: copy_of.get(id, image) for image, id in photo_of.items()}

    def with_copies(answer: Answer) -> Answer:
        ends = Image(answer.a, answer.a_content), Image(answer.b, answer.b_content)
        a, b = (now.get(end, end) for end in ends)
        return answer._replace(a=a.path, a_content=a.content, b=b.path, b_content=b.content)

    return list(map(with_copies, answers))


class _Judge:
    """Weighs whether images are known photos saved again."""

    def __init__(self, catalogue: Catalogue, sightings: Mapping[str, Sighting]) -> None:
        self.index = fingerprints.Index(catalogue)
        self._first = enrolment.first_contents(catalogue)
        self._listed = dict(zip(true_names(list(sightings)), sightings.values(), strict=True))
        self._photos: dict[str, list[Photo]] = defaultdict(list)  # By their first content.
        for photo in catalogue.photos():
            self._photos[self._first[photo.content]].append(photo)
        # The boxes of one file come one after another, and ask for the same pictures.
        self._suspect = functools.lru_cache(1)(Suspect.read)
        self._original = functools.lru_cache(1)(picture_at)

    def knows(self, image: Image) -> bool:
        return self._first[image.content] in self._photos

    def matches(self, arrivals: list[Arrival]) -> list[_Match]:
        """By their sketches alone, only the nearest images may take a picture's photos."""
        claims = defaultdict(list)
        for match in filter(None, map(self._best_match, arrivals)):
            claims[match.picture].append(match)
        return [
            match
            for picture, rivals in claims.items()
            for rank, match in enumerate(sorted(rivals))
            if match.is_backed or rank < len(self._photos[picture])
        ]

    def _best_match(self, arrival: Arrival) -> _Match | None:
        nearest: dict[str, _Match] = {}
        ruled_out = set()
        for turns, fingerprint in ({0: arrival.entry.fingerprint} | arrival.turned).items():
            for entry in self.index.near(fingerprint, arrival.entry.cut):
                if match := self._match(arrival, entry, turns):
                    nearest[match.picture] = min(match, nearest.get(match.picture, match))
                elif self._is_another_frame(arrival, entry):
                    ruled_out.add(self._first[entry.content])
        ranked = sorted(match for match in nearest.values() if match.picture not in ruled_out)
        close = [match for match in ranked if match.distance <= _LEAD * ranked[0].distance]
        if len(close) > 1:
            close = [match for match in close if self._has_name(match.picture, arrival.image)]
        return close[0] if len(close) == 1 else None

    def _is_another_frame(self, arrival: Arrival, unlike: Entry) -> bool:
        """Whether this content rules its picture out, though a coarse copy without tags may fit."""
        own, known = arrival.entry.fingerprint.header, unlike.fingerprint.header
        has_name = self._has_name(self._first[unlike.content], arrival.image)
        return _are_two_times(own.taken, known.taken) or (own.table == known.table and not has_name)

    def _match(self, arrival: Arrival, entry: Entry, turns: int) -> _Match | None:
        """The cheap tests come first."""
        picture, known = self._first[entry.content], entry.fingerprint
        if picture not in self._photos or (turns and turns != known.header.turns):
            return None
        if _are_two_times(arrival.entry.fingerprint.header.taken, known.header.taken):
            return None
        path, has_name = _file_of(arrival.image.path), self._has_name(picture, arrival.image)
        # Under the photo's own name, another time in a list is a correction.
        listed = time_of(self._listed.get(true_names([path])[0], Sighting()).time)
        photos = self._photos[picture]
        if not has_name and all(_are_two_times(listed, photo.time or "") for photo in photos):
            return None
        if (suspect := self._suspect(path)) is None:
            return None
        suspect = suspect.turned(turns)
        if (distance := suspect.distance_to(known)) == math.inf:
            return None
        files = [_file_of(photo.path) for photo in photos if photo.content == entry.content]
        original = self._original(files[0], known) if files and not has_name else None
        if original and not suspect.agrees_with(original, known.header):
            return None
        return _Match(distance, arrival.image, picture, is_backed=has_name or bool(original))

    def _has_name(self, picture: str, image: Image) -> bool:
        photos = self._photos.get(picture, [])
        name, *names = true_names([image.path, *(photo.path for photo in photos)])
        return name in names


def _file_of(name: str) -> str:
    return Source.parse(name).path


def _are_two_times(one: str, other: str) -> bool:
    """As far as both go. So a copy may have lost its time, its fractions or its offset."""
    one, other = _OFFSET.sub("", one), _OFFSET.sub("", other)
    return not (one.startswith(other) or other.startswith(one))
