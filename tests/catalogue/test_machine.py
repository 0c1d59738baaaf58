"""Two copies of a catalogue, each with a fresh tab and a stale one, through all that can happen.

`REID_MACHINE_RUNS=2000 pytest tests/catalogue/test_machine.py` searches at length, and unseeded.
"""

import itertools
import os
import random
import shutil
import tempfile
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from reid.catalogue import log, merging, opening, survey
from reid.catalogue.answers import take_answers
from reid.catalogue.database import FILE_NAME
from reid.catalogue.decisions import Kind
from reid.catalogue.events import (
    Edit,
    Event,
    SeenGroup,
    SeenPhoto,
    Undo,
    Verdict,
    photos_of,
    to_plain,
)
from reid.catalogue.record import Catalogue
from reid.catalogue.sheet import SHEET, take_sheet, write_sheet
from reid.constraints.answers import Answer, content_number
from reid.constraints.subjects import Subjects
from reid.support.errors import UserError
from tests.catalogue import making
from tests.catalogue.making import dump, state
from tests.helpers import read_csv

NAMES = ["Bella", "bella", "Cleo", "Dot", "=1+1", ""]
WORDS = ["same", "same", "different", "unsure"]
SHARED_FRAMES = [(0, 3), (4, 7)]
EDITS = ["confirm", "move", "split", "ungroup", "merge", "name"]
seeds = st.integers(0, 2**32)
HOST = SimpleNamespace()
CLIENT = making.serving(HOST)


@dataclass
class Model:
    """What people have decided, plainly."""

    places: dict[int, str | None]  # Of the photos that a person has placed.
    names: dict[str, str]

    @classmethod
    def of(cls, catalogue: Catalogue) -> "Model":
        places = {photo.id: photo.group_id for photo in catalogue.photos() if photo.decided}
        return cls(places, catalogue.decisions.items(Kind.NAME))

    def after(self, edit: Edit) -> "Model":
        places = {p: edit.group if g in edit.absorbs else g for p, g in self.places.items()}
        places |= {seen.photo: edit.group for seen in edit.photos}
        names = dict(self.names)
        inherited = [names.pop(group) for group in (edit.group, *edit.absorbs) if group in names]
        name = next(iter(inherited), "") if edit.name is None else edit.name
        return Model(places, names | ({edit.group: name} if name else {}))


@dataclass
class Tab:
    """What a page showed when it last asked."""

    photos: list[SeenPhoto]
    groups: dict[str, SeenGroup]
    answers: dict[tuple[int, int], str]
    offers: dict[bool, str | None]  # The event to undo, and under True that to redo.

    def members(self, group: str | None) -> list[SeenPhoto]:
        return [photo for photo in self.photos if photo.group == group]

    def edit(self, kind: str, id: str, rng: random.Random) -> Edit | None:
        if len(self.groups) < 2:
            return None
        target, other = rng.sample(list(self.groups.values()), 2)
        own, others = self.members(target.group), self.members(other.group)
        chosen = rng.sample(others, rng.randint(1, len(others)))
        staying = [photo for photo in others if photo not in chosen][:1]
        apart = [[photo.photo, lead.photo] for photo in chosen for lead in staying]
        edit = Edit(id=id, group=target.group, groups=[replace(target, size=None)])
        match kind:
            case "confirm":
                return replace(edit, photos=own[: rng.randint(1, len(own))])
            case "move":
                moved = rng.choice([chosen, self.members(None)])
                is_parting = moved is chosen and all(photo.decided for photo in chosen)
                return replace(edit, photos=moved + own[:1], apart=apart if is_parting else [])
            case "split":
                return Edit(id=id, group=f"new-{id}", photos=chosen, apart=apart)
            case "ungroup":
                return Edit(id=id, group=None, photos=chosen, apart=apart)
            case "merge":
                shown = own[:2] + chosen
                return replace(edit, photos=shown, absorbs=[other.group], groups=[target, other])
        return replace(edit, photos=own, name=rng.choice(NAMES), groups=[target])


@dataclass
class Copy:
    """A catalogue in its folder, with its server."""

    folder: Path
    catalogue: Catalogue = field(init=False)
    stale: Tab = field(init=False)
    sent: list[Event] = field(default_factory=list)
    past: list = field(default_factory=list)  # What undoing must give back, the latest last.
    future: list = field(default_factory=list)  # And redoing.
    group_of_number: dict[int, str | None] = field(default_factory=dict)
    checked: int = -1  # The revision at which the invariants last held.

    def start(self) -> None:
        self.catalogue = opening.open_in_place(self.folder)
        self.catalogue.database.run("PRAGMA synchronous = OFF")  # No power fails here.

    def ask(self, address: str, body: object = None) -> dict:
        """The server's reply to a GET, or with a `body` to a POST."""
        HOST.catalogue = self.catalogue
        reply = CLIENT.open(f"/api/{address}", method="POST" if body else "GET", json=body)
        assert reply.status_code in (200, 409), reply.text
        return reply.json

    def listing(self) -> list[dict]:
        """The page's groups, with all their photos."""
        unfolded = ",".join(f"{id or 'none'}:99" for id in self.catalogue.numbers())
        return self.ask(f"groups?count=99&unfolded={unfolded}")["groups"]

    def look(self) -> Tab:
        groups, offers = self.listing(), self.ask("state")
        sql = "SELECT photo_a, photo_b FROM events WHERE photo_a < photo_b"
        return Tab(
            [SeenPhoto(p["id"], p["group"], p["decided"]) for g in groups for p in g["photos"]],
            {g["id"]: SeenGroup(g["id"], g["name"], g["size"]) for g in groups if g["number"] >= 0},
            {
                pair: log.answer_on(self.catalogue, *pair)
                for pair in self.catalogue.database.run(sql)
            },
            {word == "redo": offers[word] and offers[word]["id"] for word in ("undo", "redo")},
        )

    def post(self, address: str, body: dict) -> str:
        """The reason if it is refused, which must change nothing; else empty."""
        before = dump(self.catalogue)
        refusal = self.ask(address, body).get("error", "")
        assert not refusal or dump(self.catalogue) == before
        return refusal

    def send(self, event: Event) -> str:
        if not (refusal := self.post("events", to_plain(event))):
            self.sent.append(event)
        return refusal

    def act(self, event: Event) -> str:
        before = self.everything()
        if not (refusal := self.send(event)):
            self.past.append(before)
            self.future.clear()
        return refusal

    def conflicts(self) -> list[dict]:
        return self.ask("conflicts")["conflicts"]

    def everything(self) -> tuple:
        pairs = [self.catalogue.decisions.pairs(kind) for kind in (Kind.TIE, Kind.APART)]
        return state(self.catalogue), pairs

    def changed_otherwise(self) -> None:
        """An undo leaves what has come in another way, so it no longer gives an earlier state."""
        self.past.clear()
        self.future.clear()

    def decided(self) -> tuple:
        """In terms that are the same in every copy."""
        photos, decisions = self.catalogue.photos(), self.catalogue.decisions
        places = {photo.path: photo.group_id for photo in photos if photo.decided}
        pairs = [
            {frozenset(photos[id].path for id in pair) for pair in decisions.pairs(kind)}
            for kind in (Kind.TIE, Kind.APART)
        ]
        return places, decisions.items(Kind.NAME), pairs


class Survey(RuleBasedStateMachine):
    @initialize(has_tracks=st.booleans())
    def begin(self, has_tracks):
        self.home = Path(tempfile.mkdtemp())
        self.ids = (f"event-{number}" for number in itertools.count())
        self.shared_frames = SHARED_FRAMES if has_tracks else []
        self.copies = [Copy(self.home / "here"), Copy(self.home / "there")]
        first = making.made()
        for pair in self.shared_frames:
            making.share_a_frame(first, *pair)
        for copy in self.copies:
            first.database.save_as(copy.folder / FILE_NAME)
            copy.start()
            copy.stale = copy.look()
            write_sheet(copy.catalogue, copy.folder / "open.csv")

    def teardown(self):
        for copy in getattr(self, "copies", []):
            copy.catalogue.database.close()
            shutil.rmtree(copy.folder)
        if hasattr(self, "home"):
            self.home.rmdir()

    def other_than(self, copy: Copy) -> Copy:
        return next(one for one in self.copies if one is not copy)

    def choose(self, seed: int) -> tuple[random.Random, Copy, Tab]:
        rng = random.Random(seed)
        copy = rng.choices(self.copies, [2, 1])[0]
        return rng, copy, copy.stale if rng.random() < 0.25 else copy.look()

    @rule(seed=seeds, kinds=st.lists(st.sampled_from(EDITS), min_size=1, max_size=3))
    def edit(self, seed, kinds):
        for at, kind in enumerate(kinds):
            rng, copy, tab = self.choose(seed + at)
            if edit := tab.edit(kind, next(self.ids), rng):
                self.check_edit(copy, edit)

    def check_edit(self, copy: Copy, edit: Edit) -> None:
        now, model = copy.look(), Model.of(copy.catalogue)
        is_as_seen = set(edit.photos) <= set(now.photos) and all(
            (group := now.groups.get(seen.group)) and seen in (group, replace(group, size=None))
            for seen in edit.groups
        )
        if refusal := copy.act(edit):
            assert not is_as_seen or "called" in refusal or "share a frame" in refusal
            return
        assert is_as_seen
        expected = model.after(edit)
        for seen in edit.photos:  # An earlier "same" takes its other photo along.
            tied = copy.catalogue.decisions.tied_with(seen.photo)
            expected.places = dict.fromkeys(tied, edit.group) | expected.places
        assert Model.of(copy.catalogue) == expected

    @rule(seed=seeds, corrects=st.booleans())
    def answer(self, seed, corrects):
        rng, copy, tab = self.choose(seed)
        a, b = sorted(rng.sample(range(len(tab.photos)), 2))
        if corrects and tab.answers:
            a, b = rng.choice(list(tab.answers))
        word, standing = rng.choice(WORDS), log.answer_on(copy.catalogue, a, b)
        model, ties = Model.of(copy.catalogue), copy.catalogue.decisions.pairs(Kind.TIE)
        verdict = Verdict(id=next(self.ids), a=a, b=b, answer=word, before=tab.answers.get((a, b)))
        if copy.act(verdict):
            return
        assert standing in (verdict.before, word) and log.answer_on(copy.catalogue, a, b) == word
        one, other = (copy.catalogue.photo(photo).group_id for photo in (a, b))
        assert word == "unsure" or (word == "same") == (one is not None and one == other)
        if standing is None:
            assert set(ties) <= set(copy.catalogue.decisions.pairs(Kind.TIE))
            assert word == "same" or Model.of(copy.catalogue) == model

    @rule(seed=seeds, redos=st.lists(st.booleans(), min_size=1, max_size=4))
    def undo_and_redo(self, seed, redos):
        _, copy, tab = self.choose(seed)
        for redo in redos:
            source, target = (copy.future, copy.past) if redo else (copy.past, copy.future)
            before, offered = copy.everything(), copy.look().offers[redo]
            assert offered or not source
            refusal = copy.send(Undo(id=next(self.ids), event=tab.offers[redo] or "", redo=redo))
            if refusal:
                assert not source or tab.offers[redo] != offered
            else:
                assert tab.offers[redo] == offered
                assert not source or copy.everything() == source.pop()
                target.append(before)
            tab = copy.look()

    @rule(seed=seeds)
    def send_again(self, seed):
        rng, copy, _ = self.choose(seed)
        if copy.sent:
            before = dump(copy.catalogue)
            assert not copy.send(rng.choice(copy.sent)) and dump(copy.catalogue) == before

    @rule(seed=seeds)
    def reload_and_restart(self, seed):
        _, copy, _ = self.choose(seed)
        before = dump(copy.catalogue)
        copy.catalogue.database.close()
        copy.start()
        assert dump(copy.catalogue) == before
        copy.stale = copy.look()

    @rule(seed=seeds, adds_folder=st.booleans(), regroup=st.booleans())
    def let_the_model_work(self, seed, adds_folder, regroup):
        rng, copy, _ = self.choose(seed)
        catalogue, model = copy.catalogue, Model.of(copy.catalogue)
        waiting = {photo.id for photo in catalogue.photos() if photo.waiting}
        if adds_folder:
            making.add_folder(catalogue, rng.sample(range(12, 20), 2))
        making.group_by(catalogue, [rng.randint(-1, 4) for _ in catalogue.photos()], regroup)
        assert Model.of(catalogue) == model
        assert waiting <= {photo.id for photo in catalogue.photos() if photo.waiting}
        copy.changed_otherwise()

    @rule(seed=seeds)
    def give_a_file_of_names_and_answers(self, seed):
        rng, copy, _ = self.choose(seed)
        rows = []
        for _ in range(3):
            a, b = (making.image(number).path for number in rng.sample(range(12), 2))
            naming = Answer(a, a, "same", rng.choice(["Cleo", "Dot", "Eve"]))
            answer = rng.choice([naming, Answer(a, b, rng.choice(WORDS))])
            rows.append((answer, f"{copy.folder.name} {sorted([answer.a, answer.b])}"))
        take_answers(copy.catalogue, rows, "a file")
        before = dump(copy.catalogue)
        take_answers(copy.catalogue, rows, "a file")
        assert dump(copy.catalogue) == before or self.shared_frames  # A clash may have gone.
        copy.changed_otherwise()

    @rule(seed=seeds, is_stale=st.booleans())
    def type_into_the_sheet(self, seed, is_stale):
        rng, copy, _ = self.choose(seed)
        catalogue, sheet = copy.catalogue, copy.folder / "open.csv"
        if not is_stale:
            write_sheet(catalogue, sheet)
        rows = rng.sample(range(12), rng.randint(1, 3))
        number = rng.choice([-1, catalogue.unused_number, *making.numbers(catalogue)[::3]])
        name = rng.choice(NAMES[:-1])
        cells = rng.choice([{"cluster": number}] * 2 + [{"name": name}, {"status": "confirmed"}])
        making.type_into(sheet, rows, **cells)
        before = dump(catalogue)
        try:
            take_sheet(catalogue, sheet)
        except UserError:
            assert dump(catalogue) == before
            write_sheet(catalogue, sheet)
            return
        after, (places, names) = dump(catalogue), state(catalogue)
        take_sheet(catalogue, sheet)
        assert dump(catalogue) == after
        if not is_stale:
            assert len(after["conflicts"]) == len(before["conflicts"])
            for row in rows:
                assert "cluster" not in cells or places[row][0] == number
                assert "name" not in cells or names[places[row][0]].lower() == name.lower()
        copy.changed_otherwise()

    @rule(seed=seeds)
    def merge_the_other_copy(self, seed):
        _, copy, _ = self.choose(seed)
        self.merge_into(copy)

    def merge_into(self, copy: Copy) -> None:
        other = self.other_than(copy)
        ours, theirs = ({one.event.id for one in log.entries(c.catalogue)} for c in (copy, other))
        unshared = [one.event for one in log.entries(copy.catalogue) if one.event.id not in theirs]
        was_at_peace = not (copy.conflicts() or other.conflicts())
        opening.take_copies(copy.catalogue, [other.folder])
        assert {one.event.id for one in log.entries(copy.catalogue)} == ours | theirs
        if was_at_peace and not unshared:
            assert copy.decided() == other.decided() and not copy.conflicts()
        elif was_at_peace and all(isinstance(event, Edit) for event in unshared):
            self.check_arrivals(copy, other, theirs - ours, unshared)
        once = copy.everything(), merging.conflicts(copy.catalogue)
        assert merging.merge(copy.catalogue, other.catalogue) == 0
        assert (copy.everything(), merging.conflicts(copy.catalogue)) == once
        copy.changed_otherwise()

    def check_arrivals(self, copy: Copy, other: Copy, new: set[str], unshared: list[Edit]) -> None:
        """What they did to a photo that we left alone holds here, or else waits as a whole."""
        decisions, theirs = copy.catalogue.decisions, other.catalogue.photos()
        here = {photo.path: photo for photo in copy.catalogue.photos()}
        touched = {photo for edit in unshared for photo in photos_of(edit)}
        touched = {tied for photo in touched for tied in decisions.tied_with(photo)}
        last = {p: one for one in log.entries(other.catalogue) for p in photos_of(one.event)}
        waiting = {one.event.id for one in merging.conflicts(copy.catalogue)}
        for id, entry in last.items():
            edit, photo = entry.event, here[theirs[id].path]
            holds_there = isinstance(edit, Edit) and theirs[id].seen() == (
                SeenPhoto(id, edit.group, decided=True)
            )
            if holds_there and edit.id in new and photo.id not in touched and not waiting:
                assert photo.decided and photo.group_id == decisions.survivor(edit.group)

    @rule(seed=seeds)
    def settle_all_and_merge_both_ways(self, seed):
        rng, first, _ = self.choose(seed)
        second = self.other_than(first)
        for copy in (first, second):
            self.merge_into(copy)
            while found := copy.conflicts():
                self.settle(copy, rng.choice(found), take_theirs=rng.random() < 0.5)
        self.merge_into(first)
        assert first.decided() == second.decided() and not first.conflicts()

    def settle(self, copy: Copy, shown: dict, take_theirs: bool) -> None:
        waiting = {one.event.id: one.event for one in merging.conflicts(copy.catalogue)}
        event, before = waiting[shown["id"]], Model.of(copy.catalogue)
        take = "theirs" if take_theirs else "ours"
        if copy.post("conflicts", {"id": event.id, "seen": shown["seen"], "take": take}):
            assert take_theirs  # Keeping ours is always possible.
            return
        after = Model.of(copy.catalogue)
        if not take_theirs:
            assert after == before
        elif isinstance(event, Edit):
            target = copy.catalogue.decisions.survivor(event.group)
            assert all(after.places[seen.photo] == target for seen in event.photos)
        assert event.id not in {one["id"] for one in copy.conflicts()}

    @invariant()
    def all_agree(self):
        for copy in self.copies:
            if copy.checked != copy.catalogue.revision:
                making.assert_is_the_fold(copy.catalogue)
                self.check_groups(copy)
                self.check_files(copy)
                self.check_training(copy)
                copy.checked = copy.catalogue.revision

    def check_groups(self, copy: Copy) -> None:
        catalogue, photos = copy.catalogue, copy.catalogue.photos()
        for group, number in catalogue.numbers().items():
            assert copy.group_of_number.setdefault(number, group) == group
        sizes = Counter(photo.group_id for photo in photos if photo.group_id)
        assert {group.id: group.size for group in catalogue.groups()} == sizes
        counts, statuses = survey.counts(catalogue), Counter(photo.status for photo in photos)
        assert Counter({status: getattr(counts, status) for status in statuses}) == statuses
        assert (counts.groups, counts.waiting) == (len(sizes), sum(p.waiting for p in photos))
        for a, b in catalogue.decisions.pairs(Kind.TIE):
            assert photos[a].group_id and photos[a].group_id == photos[b].group_id
        for a, b in catalogue.decisions.pairs(Kind.APART) + self.shared_frames:
            if photos[a].group_id and photos[a].group_id == photos[b].group_id:
                assert photos[a].decided and photos[b].decided and (a, b) not in self.shared_frames

    def check_files(self, copy: Copy) -> None:
        write_sheet(copy.catalogue, copy.folder / SHEET)
        survey.write_survey(copy.catalogue, copy.folder, "day")
        places, names = state(copy.catalogue)
        shown = {
            photo.path: (places[photo.id][0], names.get(places[photo.id][0], ""), photo.status)
            for photo in copy.catalogue.photos()
        }

        def listed(file: str, column: str) -> dict:
            rows = read_csv(copy.folder / file)
            return {r["path"]: (int(r[column]), r["name"].lstrip("'"), r["status"]) for r in rows}

        assert listed(SHEET, "cluster") == shown
        on_page = {
            photo["id"]: ((group["number"], photo["decided"]), group["name"])
            for group in copy.listing()
            for photo in group["photos"]
        }
        assert on_page == {id: (place, names.get(place[0], "")) for id, place in places.items()}
        placed = {path: row for path, row in shown.items() if row[0] >= 0}
        assert listed(survey.SIGHTINGS, "individual") == placed

    def check_training(self, copy: Copy) -> None:
        """It joins just what people have joined, and parts nothing that is shown together."""
        photos, decisions = copy.catalogue.photos(), copy.catalogue.decisions
        contents = np.array([content_number(photo.content) for photo in photos])
        subjects = Subjects(
            [photo.path for photo in photos], contents, np.full(len(photos), -1), [""] * len(photos)
        )
        known = subjects.knowing(opening.answers_in([copy.folder])[0])
        assert not known.warnings
        rows = torch.arange(len(photos))
        units = defaultdict(set)
        for row, unit in enumerate(known.constraints.units if known.constraints else rows):
            units[int(unit)].add(row)
        together = {frozenset(decisions.known_with(photo.id)) for photo in photos}
        assert set(map(frozenset, units.values())) == together
        if known.constraints:
            for a, b in known.constraints.differ(rows[:, None], rows).nonzero().tolist():
                assert photos[a].group_id is None or photos[a].group_id != photos[b].group_id
        names = Counter(group.name for group in copy.catalogue.groups() if group.confirmed)
        assert set(known.names) - {""} <= names.keys()
        assert {name for name in names if len(copy.catalogue.bearers(name)) == 1} - {""} <= set(
            known.names
        )


RUNS = int(os.environ.get("REID_MACHINE_RUNS", 0))
TestSurvey = Survey.TestCase
TestSurvey.settings = settings(
    max_examples=RUNS or 12,
    stateful_step_count=30,
    derandomize=not RUNS,
    phases=[Phase.generate],  # Shrinking a failure takes minutes, and shortens it little.
)
