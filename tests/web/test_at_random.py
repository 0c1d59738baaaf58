"""Two tabs work the Catalogue's controls at random, in the app and offline, beside a plain model.

The model knows only what was on the screen when a button was pressed, and what the page then said.
"""

import copy
import random
from dataclasses import dataclass, field

import numpy as np
import pytest

from reid.catalogue import opening, sheet
from reid.web.offline import write_catalogue_page
from tests.helpers import MARKUP, read_csv
from tests.web.hosting import propose
from tests.web.tabs import Shown, Tab

STEPS = 36
NAMES = ["", "Bo", "bo", "Zoë", "12.0", f"={MARKUP}"]
SEARCHES = ["", "", "", "photo1", "photo2, Group 0", "zoe, 3"]


@dataclass
class Decided:
    places: dict[int, str | None] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)


class Model:
    def __init__(self) -> None:
        self.states, self.undone = [Decided()], []

    def edit(self, group, photos, absorbs=(), name=None) -> None:
        new = copy.deepcopy(self.states[-1])
        for other in absorbs:
            new.places |= {photo: group for photo, at in new.places.items() if at == other}
            new.names[group] = new.names.get(group) or new.names.get(other, "")
            new.names.pop(other, None)
        new.places |= dict.fromkeys(photos, group)
        if name is not None:
            new.names[group] = name
        self.states.append(new)
        self.undone = []


def vouched(group: Shown) -> list[int]:
    """An act on a whole group leaves new photos waiting, unless the group has no others."""
    size = group.tally.split()[0]
    is_all_new = f"· {size} waiting" in group.tally
    return [tile.photo for tile in group.tiles if tile.status != "waiting" or is_all_new]


class Person:
    """Works one tab, and tells the model of each thing that the page says is done."""

    def __init__(self, tab: Tab, model: Model, rng: random.Random, newest_group) -> None:
        self.tab, self.model, self.rng, self.newest_group = tab, model, rng, newest_group
        self.chosen: set[int | str] = set()  # All that was clicked. The page may drop some.
        self.done: list[str] = []
        self.deck: list = []  # The acts to come. Dealt like cards, every kind has its turn.

    def did(self, kind: str, start: str = "Done") -> bool:
        """A dropped selection's notice may replace "Done", so a refusal is what is looked for."""
        notice = self.tab.text()
        if notice.startswith("Not done"):
            return False
        assert notice.startswith((start, "Taken out of the selection")), notice
        self.done.append(kind)
        return True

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
        if not (ticked or photos) or self.tab.page.is_disabled(f"#{button}"):
            self.tab.click("#clear")
        elif self.tab.click(f"#{button}") and self.did(button):
            target = None if button == "ungroup" else self.newest_group()
            if ticked:
                named = [group.id for group in ticked if group.name]
                assert target in (named or [group.id for group in ticked])
            photos += [photo for group in ticked for photo in vouched(group)]
            self.model.edit(target, photos, [one.id for one in ticked if one.id != target])
            self.chosen.clear()

    def name(self) -> None:
        groups = [group for group in self.tab.groups() if group.id != "none"]
        if groups:
            group = self.rng.choice(groups)
            name = self.rng.choice([name for name in NAMES if name != group.name])
            if self.tab.name(group.id, name) and self.did("name"):
                self.model.edit(group.id, vouched(group) if name else [], name=name)

    def turn(self, button: str) -> None:
        start, model = "Undone" if button == "undo" else "Done again", self.model
        if self.tab.page.is_enabled(f"#{button}") and self.tab.click(f"#{button}"):
            has_turned = self.did(button, start)
            if has_turned and button == "undo":
                model.undone.append(model.states.pop())
            elif has_turned:
                model.states.append(model.undone.pop())

    def leave_and_come_back(self) -> None:
        self.tab.page.goto("about:blank")
        self.tab.page.go_back()
        self.tab.settle()

    def step(self) -> None:
        rng, tab = self.rng, self.tab
        acts = [
            (2, lambda: (self.select(2, rng.randrange(2)), self.press("merge"))),
            (2, lambda: (self.select(1, 2), self.press("merge"))),
            (3, lambda: (self.select(0, 2), self.press("split"))),
            (1, lambda: (self.select(0, 1), self.press("ungroup"))),
            (2, lambda: self.select(rng.randrange(2), 1)),
            (4, self.name),
            (2, lambda: self.turn("undo")),
            (1, lambda: (self.turn("undo"), self.turn("redo"))),
            (2, lambda: tab.search(rng.choice(SEARCHES))),
            (1, lambda: (tab.page.select_option("#order", index=rng.randrange(3)), tab.settle())),
            (1, lambda: rng.choice([tab.reload, self.leave_and_come_back])()),
        ]
        if not self.deck:
            self.deck = [act for copies, act in acts for _ in range(copies)]
            rng.shuffle(self.deck)
        self.deck.pop()()


def assert_holds(catalogue, decided: Decided) -> None:
    assert {p.id: p.group_id for p in catalogue.photos() if p.decided} == decided.places
    groups = catalogue.groups()
    assert [group.name for group in groups] == [decided.names.get(g.id, "") for g in groups]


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


@pytest.mark.parametrize("seed", [0])
def test_two_tabs_of_the_app(open_tab, server, host, tmp_path, seed):
    """The tabs catch up only now and then, and the model regroups in between."""
    rng, model, catalogue = random.Random(seed), Model(), host.catalogue

    def newest_group():
        sql = "SELECT json_extract(event, '$.group') FROM events ORDER BY position DESC LIMIT 1"
        return catalogue.database.value(sql)

    tabs = [open_tab(server.address("catalogue")) for _ in range(2)]
    people = [Person(tab, model, rng, newest_group) for tab in tabs]
    for _ in range(STEPS):
        person = rng.choice(people)
        if rng.random() < 0.15:
            propose(catalogue, np.array([rng.randrange(-1, 6) for _ in catalogue.photos()]))
        if rng.random() < 0.6:
            person.tab.poll(catalogue.revision)
        person.step()
        assert_holds(catalogue, model.states[-1])

    assert {"merge", "split", "name", "undo"} <= {kind for one in people for kind in one.done}
    for tab in tabs:
        shown = assert_shows(tab.poll(catalogue.revision), model.states[-1])
        stored = {photo.id: photo.group_id or "none" for photo in catalogue.photos()}
        assert {photo: group for photo, (group, _) in shown.items()} == stored
    assert_the_sheet_agrees(catalogue, model.states[-1], tmp_path)


@pytest.mark.parametrize("seed", [1])
def test_two_tabs_offline(open_tab, host, tmp_path, seed):
    rng, model, catalogue = random.Random(seed), Model(), host.catalogue
    write_catalogue_page(tmp_path, catalogue, {}, None)
    tabs = [open_tab((tmp_path / "catalogue.html").as_uri()) for _ in range(2)]
    read_log = "JSON.parse(Object.values(localStorage)[0] ?? '[]')"
    people = [
        Person(tab, model, rng, lambda t=tab: t.page.evaluate(f"{read_log}.at(-1).event.group"))
        for tab in tabs
    ]
    for _ in range(STEPS):
        rng.choice(people).step()
        for tab in tabs:
            tab.settle(sum(len(person.done) for person in people))

    assert {"merge", "split", "name", "undo"} <= {kind for one in people for kind in one.done}
    shown = assert_shows(tabs[0], model.states[-1])
    assert assert_shows(tabs[1].reload(), model.states[-1]) == shown
    file = tabs[1].save(tmp_path / "answers.csv")
    for taker in (catalogue, catalogue, opening.new_catalogue()):  # Twice, and without the old one.
        opening.take_copies(taker, [file])
        assert_holds(taker, model.states[-1])
        assert opening.conflict_warnings(taker) == []
        assert_the_sheet_agrees(taker, model.states[-1], tmp_path)
        stored = {photo.id: photo.group_id or "none" for photo in taker.photos()}
        assert {photo: group for photo, (group, _) in shown.items()} == stored
