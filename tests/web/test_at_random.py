"""Tabs work the pages' controls at random, in the app and offline, beside a plain model.

The model knows only what was on the screen when a button was pressed, and what the page then said.
`REID_BROWSER_RUNS=50` tries that many seeds.
"""

import copy
import itertools
import os
import random
import re
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pytest

from reid.catalogue import log, merging, opening, sheet
from reid.catalogue.questions import Question
from reid.web.offline import write_catalogue_page
from tests.helpers import MARKUP, read_csv
from tests.web.hosting import propose
from tests.web.tabs import Shown, Tab

IS_SEARCHING = "REID_BROWSER_RUNS" in os.environ
SEEDS = range(int(os.environ.get("REID_BROWSER_RUNS", 1)))
FIRST_WAITING = 20  # The photos from here on came in a second season.
NAMES = ["", "Bo", "bo", "Zoë", "12.0", f"={MARKUP}"]
SEARCHES = ["", "", "", "photo1", "photo2, Group 0", "zoe, 3"]


@dataclass
class Decided:
    places: dict[int, str | None] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    answers: dict[tuple[int, int], str] = field(default_factory=dict)


class Model:
    def __init__(self) -> None:
        self.states, self.undone = [Decided()], []

    def edit(self, group, photos, absorbs=(), name=None) -> None:
        new = copy.deepcopy(self.now)
        for other in absorbs:
            new.places |= {photo: group for photo, at in new.places.items() if at == other}
            new.names[group] = new.names.get(group) or new.names.get(other, "")
            new.names.pop(other, None)
        new.places |= dict.fromkeys(photos, group)
        if name is not None:
            new.names[group] = name
        self.add(new)

    def answer(self, a: int, b: int, word: str) -> None:
        """A "same" here has a confirmed photo on at least one side."""
        first, second = (self.now.places.get(photo) for photo in (a, b))
        if word != "same" or first == second:
            self.add(copy.deepcopy(self.now))
        elif not (first and second):
            self.edit(first or second, [a, b])
        elif self.now.names.get(second):
            self.edit(second, [], absorbs=[first])
        else:
            self.edit(first, [], absorbs=[second])
        self.now.answers[a, b] = word

    def add(self, state: Decided) -> None:
        self.states.append(state)
        self.undone = []

    @property
    def now(self) -> Decided:
        return self.states[-1]


def vouched(photos: list[int], tally: str, model: Model) -> list[int]:
    """An act on a whole group leaves new photos waiting, unless the group has no others."""
    size = re.search(r"(\d+) photo", tally)[1]
    is_all_new = f"· {size} waiting" in tally
    return [one for one in photos if one < FIRST_WAITING or one in model.now.places or is_all_new]


class Person:
    """Works one tab, and tells the model of each thing that the page says is done."""

    def __init__(self, tab: Tab, model: Model, rng: random.Random, newest_group) -> None:
        self.tab, self.model, self.rng, self.newest_group = tab, model, rng, newest_group
        self.done: list[str] = []

    def did(self, kind: str, start: str = "Done") -> bool:
        """A dropped selection's notice may replace "Done", so a refusal is what is looked for."""
        notice = self.tab.take_notice()
        if notice.startswith("Not done"):
            return False
        assert notice.startswith((start, "Taken out of the selection")), notice
        self.done.append(kind)
        return True

    def turn(self, button: str) -> None:
        start, model = "Undone" if button == "undo" else "Done again", self.model
        if self.tab.can_press(button) and self.tab.click(f"#{button}"):
            has_turned = self.did(button, start)
            if has_turned and button == "undo":
                model.undone.append(model.states.pop())
            elif has_turned:
                model.states.append(model.undone.pop())


class Checker(Person):
    """On the Check page."""

    def decide(self, key: str) -> None:
        tab = self.tab.look_for_a_second().press(str(self.rng.randint(1, 3)))
        photo, match = tab.photos_in("#comparison .stage")
        group = tab.page.get_attribute(".choice[aria-pressed=true]", "data-group")
        is_only_proposed = "proposed" in tab.text("#match-caption")
        if tab.press(key) and self.did(f"check {key}"):
            if key == "n":
                self.model.edit(self.newest_group(), [photo])
            else:
                self.model.edit(group, [photo, match] if is_only_proposed else [photo])
        else:
            self.decide(key)  # The page has caught up now.

    def acts(self) -> list:
        return [*(partial(self.decide, key) for key in "ttn"), partial(self.tab.press, "s")]


class Reviewer(Person):
    def answer(self, word: str) -> None:
        a, b = self.tab.photos_in("#pair .stage")
        if word == "same" and not (self.model.now.places.get(a) or self.model.now.places.get(b)):
            word = "unsure"  # Such a "same" binds only proposals, which the plain model lacks.
        if (a, b) in self.model.now.answers or not self.tab.press(word[0]) or not self.did(word):
            self.tab.press("n")
        else:
            self.model.answer(a, b, word)

    def acts(self) -> list:
        return [partial(self.answer, word) for word in ("same", "same", "same", "different")]


class Visitor(Person):
    """On an individual's page."""

    def confirm(self) -> None:
        photos = self.tab.photos_in("#photos")
        group = self.tab.page.get_attribute("#photos", "data-group")
        if self.tab.page.is_visible(".confirm") and self.tab.click(".confirm") and self.did("all"):
            self.model.edit(group, photos)

    def merge(self) -> None:
        tab, card = self.tab, ".duplicate:first-child"
        if not tab.page.is_visible(card):
            return
        own = vouched(tab.photos_in("#photos"), tab.text(".lead"), self.model)
        others = vouched(tab.photos_in(card)[1:], tab.text(f"{card} .soft"), self.model)
        group = tab.page.get_attribute("#photos", "data-group")
        other = tab.page.get_attribute(f"{card} h3 a", "href").partition("=")[2]
        if tab.click(f"{card} footer button >> nth=-1").overrule() and self.did("merge there"):
            both, target = {group, other}, self.newest_group()
            assert target in both
            self.model.edit(target, own + others, both - {target})
        else:
            self.merge()  # The page has caught up now.

    def acts(self) -> list:
        return [self.confirm, self.merge]


class Editor(Person):
    """On the Catalogue page."""

    def __init__(self, *arguments) -> None:
        super().__init__(*arguments)
        self.chosen: set[int | str] = set()  # All that was clicked. The page may drop some.

    def vouched(self, group: Shown) -> list[int]:
        return vouched([tile.photo for tile in group.tiles], group.tally, self.model)

    def select(self, groups: int, photos: int) -> None:
        shown = self.tab.groups()
        ids = [group.id for group in shown if group.id != "none"]
        if not groups:  # Only photos can be split off or ungrouped.
            for group in shown:
                if group.is_ticked:
                    self.tab.tick(group.id)
        for id in self.rng.sample(ids, min(groups, len(ids))):
            self.chosen.add(id), self.tab.tick(id)
        tiles = [tile.photo for group in shown for tile in group.tiles]
        for photo in self.rng.sample(tiles, min(photos, len(tiles))):
            self.chosen.add(photo), self.tab.pick(photo)

    def press(self, button: str) -> None:
        shown = self.tab.groups()
        ticked = [group for group in shown if group.is_ticked]
        photos = [tile.photo for group in shown for tile in group.tiles if tile.is_selected]
        assert {*photos, *(group.id for group in ticked)} <= self.chosen
        if not (ticked or photos) or not self.tab.can_press(button):
            self.tab.click("#clear")
            return
        self.tab.click(f"#{button}").overrule()
        keepers = [group for group in ticked if group.name]
        if len(keepers) > 1:
            keepers = [self.rng.choice(keepers)]
            self.tab.choose_name(keepers[0].name)
        if self.did(button):
            target = None if button == "ungroup" else self.newest_group()
            assert not ticked or target in [group.id for group in keepers or ticked]
            photos += [photo for group in ticked for photo in self.vouched(group)]
            self.model.edit(target, photos, [one.id for one in ticked if one.id != target])
            self.chosen.clear()

    def name(self) -> None:
        groups = [group for group in self.tab.groups() if group.id != "none"]
        if groups:
            group = self.rng.choice(groups)
            name = self.rng.choice([name for name in NAMES if name != group.name])
            if self.tab.name(group.id, name) and self.did("name"):
                self.model.edit(group.id, self.vouched(group) if name else [], name=name)

    def leave_and_come_back(self) -> None:
        self.tab.page.goto("about:blank")
        self.tab.page.go_back()
        self.tab.settle()

    def acts(self) -> list:
        rng, tab = self.rng, self.tab
        return [
            lambda: (self.select(2, rng.randrange(2)), self.press("merge")),
            lambda: (self.select(1, 2), self.press("merge")),
            *[lambda: (self.select(0, 2), self.press("split"))] * 2,
            lambda: (self.select(0, 1), self.press("ungroup")),
            lambda: self.select(rng.randrange(2), 1),
            *[self.name] * 3,
            lambda: self.turn("undo"),
            lambda: (self.turn("undo"), self.turn("redo")),
            lambda: tab.search(rng.choice(SEARCHES)),
            lambda: (tab.page.select_option("#order", index=rng.randrange(3)), tab.settle()),
            lambda: rng.choice([tab.reload, self.leave_and_come_back])(),
        ]


def shuffled_acts(people: list[Person], rng: random.Random) -> list:
    """Each person with each of their acts. They are dealt like cards, so that all have a turn."""
    deck = [(person, act) for person in people for act in person.acts()]
    rng.shuffle(deck)
    return deck


def assert_holds(catalogue, decided: Decided) -> None:
    assert {p.id: p.group_id for p in catalogue.photos() if p.decided} == decided.places
    groups = catalogue.groups()
    assert [group.name for group in groups] == [decided.names.get(g.id, "") for g in groups]
    assert all(log.answer_on(catalogue, *pair) == word for pair, word in decided.answers.items())


def assert_shows(tab: Tab, decided: Decided) -> dict[int, tuple[str, str]]:
    """Returns each photo's group and name."""
    tab.search("")
    while tab.page.locator(".more:visible").count():
        tab.click(".more:visible >> nth=0")
    tiles = [(group, tile) for group in tab.groups() for tile in group.tiles]
    confirmed = {tile.photo: group.id for group, tile in tiles if tile.status == "confirmed"}
    assert confirmed == {photo: group for photo, group in decided.places.items() if group}
    assert all(group.name == decided.names.get(group.id, "") for group, _ in tiles)
    return {tile.photo: (group.id, group.name) for group, tile in tiles}


def assert_the_sheet_agrees(catalogue, decided: Decided, folder) -> None:
    sheet.write_sheet(catalogue, folder / sheet.SHEET)
    numbers = catalogue.numbers()
    rows = dict(enumerate(read_csv(folder / sheet.SHEET)))
    confirmed = {
        at: int(row["cluster"]) for at, row in rows.items() if row["status"] == "confirmed"
    }
    assert confirmed == {photo: numbers[at] for photo, at in decided.places.items() if at}


@pytest.mark.parametrize("seed", SEEDS)
def test_five_tabs_of_the_app(open_tab, server, host, tmp_path, seed):
    """The tabs catch up only now and then, and the model regroups in between."""
    rng, model, catalogue = random.Random(seed), Model(), host.catalogue
    pairs = rng.sample(list(itertools.product([0, 5], range(6, 25))), 8)
    host.asked = [Question(a, b, [], []) for a, b in pairs]

    def newest_group():
        sql = "SELECT json_extract(event, '$.group') FROM events ORDER BY position DESC LIMIT 1"
        return catalogue.database.value(sql)

    pages = [(Editor, "catalogue"), (Editor, "catalogue"), (Checker, "check"), (Reviewer, "review")]
    pages.append((Visitor, f"individual?id={catalogue.photo(0).group_id}"))
    people = [
        kind(open_tab(server.address(page)), model, rng, newest_group) for kind, page in pages
    ]
    people[-1].confirm()  # So that each question has a confirmed photo at first.
    for person, act in shuffled_acts(people, rng):
        if rng.random() < 0.15:
            propose(catalogue, np.array([rng.randrange(-1, 6) for _ in catalogue.photos()]))
        if rng.random() < 0.7:
            person.tab.poll(catalogue.revision)
        act()
        assert_holds(catalogue, model.now)

    wanted = {"merge", "split", "name", "undo", "check t", "check n", "same", "merge there"}
    assert IS_SEARCHING or wanted <= {kind for one in people for kind in one.done}
    for tab in (people[0].tab, people[1].tab):
        shown = assert_shows(tab.poll(catalogue.revision), model.now)
        stored = {photo.id: photo.group_id or "none" for photo in catalogue.photos()}
        assert {photo: group for photo, (group, _) in shown.items()} == stored
    assert_the_sheet_agrees(catalogue, model.now, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
def test_two_tabs_offline(open_tab, host, tmp_path, seed):
    rng, model, catalogue = random.Random(seed), Model(), host.catalogue
    write_catalogue_page(tmp_path, catalogue, {}, None)
    tabs = [open_tab((tmp_path / "catalogue.html").as_uri()) for _ in range(2)]
    read_log = "JSON.parse(Object.values(localStorage)[0] ?? '[]')"
    people = [
        Editor(tab, model, rng, lambda t=tab: t.page.evaluate(f"{read_log}.at(-1).event.group"))
        for tab in tabs
    ]
    for _, act in shuffled_acts(people, rng):
        act()
        for tab in tabs:
            tab.settle(sum(len(person.done) for person in people))

    wanted = {"merge", "split", "name", "undo"}
    assert IS_SEARCHING or wanted <= {kind for one in people for kind in one.done}
    shown = assert_shows(tabs[0], model.now)
    assert assert_shows(tabs[1].reload(), model.now) == shown
    file = tabs[1].save(tmp_path / "answers.csv")
    for taker in (catalogue, catalogue, opening.new_catalogue()):  # Twice, and without the old one.
        opening.take_copies(taker, [file])
        assert_holds(taker, model.now)
        assert merging.conflicts(taker) == []
        assert_the_sheet_agrees(taker, model.now, tmp_path)
        stored = {photo.id: photo.group_id or "none" for photo in taker.photos()}
        assert {photo: group for photo, (group, _) in shown.items()} == stored
