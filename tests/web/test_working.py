"""The app's pages in a real browser, at a phone's width."""

import numpy as np
from playwright.sync_api import expect

from reid.catalogue import log, merging
from reid.catalogue.database import Database
from reid.catalogue.record import Catalogue
from tests.catalogue.making import name, put
from tests.web.hosting import propose, write_photo

_HOLD_A_DRAWING = """() => new Promise((isHeld) => {
    const fetch = window.fetch;
    window.fetch = (address, options) => {
        if (address === "api/state") return fetch(address, options);
        window.fetch = fetch;
        isHeld();
        return new Promise((go) => { window.release = go; }).then(() => fetch(address, options));
    };
    window.poll();
})"""


def groups_of(catalogue):
    return [catalogue.photo(photo).group_id for photo in range(5)]


def confirmed(catalogue):
    return {photo.id for photo in catalogue.photos() if photo.decided}


def test_a_selection_stays_on_what_was_chosen(open_tab, server, host):
    catalogue, tab = host.catalogue, open_tab(server.address("catalogue"))
    first, second, third, fourth, _ = groups_of(catalogue)
    tab.tick(first).tick(second).name(first, "Bella").tick(second).tick(third)
    assert tab.text("#selected") == "2 groups selected" and tab.fits()
    tab.press("m")
    assert groups_of(catalogue)[:3] == [first, second, first]
    assert confirmed(catalogue) == {id for id in range(20) if id % 5 in (0, 2)}

    tab.pick(1).pick(21).search("photo21")
    assert "1 photo, no longer shown" in tab.text()
    tab.press("u")
    assert (catalogue.photo(1).status, catalogue.photo(21).status) == ("proposed", "unplaced")

    tab.search("").tick(fourth)
    put(catalogue, [4], beside=3)
    tab.poll(catalogue.revision)
    assert "1 group, changed" in tab.text() and tab.page.is_hidden("#actions")

    tab.pick(9).press("p").page.keyboard.type("bell")
    expect(tab.page.locator("dialog .choice")).to_have_count(1)
    tab.press("Enter", "Enter")
    expect(tab.page.locator("#notice")).to_contain_text("move 1 photo to Bella")


def test_a_half_typed_name_outlasts_another_tab_and_an_absent_server(open_tab, server, host):
    catalogue, tab = host.catalogue, open_tab(server.address("catalogue#order=name"))
    first, second, *_ = groups_of(catalogue)
    tab.name_box(first).press_sequentially("Be")
    name(catalogue, 1, "Ada")
    tab.poll(catalogue.revision).page.keyboard.type("lla")
    assert [(group.id, group.name) for group in tab.groups()[:2]] == [
        (second, "Ada"),
        (first, "Bella"),
    ]

    server.stop()
    tab.press("Enter")
    assert "may not be saved" in tab.text() and tab.page.is_visible("#away")
    server.start()
    tab.poll()
    expect(tab.page.locator("#away")).to_be_hidden()
    tab.settle().name_box(first).press("Enter")
    assert "Done" in tab.settle().text() and catalogue.group(first).name == "Bella"

    tab.name_box(second).fill("Ada Lovelace")  # Without Enter.
    tab.reload()
    # The name is sent as the page closes, and may arrive after the new page has loaded.
    assert any(tab.poll().name_box(second).input_value() == "Ada Lovelace" for _ in range(500))

    third = groups_of(catalogue)[2]
    tab.name_box(third).fill("Cleo")
    propose(catalogue, np.arange(25) // 5)
    assert tab.press("Enter").text().startswith("Not done")
    assert catalogue.bearers("Cleo") == []


def test_tracks_are_shown_in_runs_of_frames(open_tab, server, host):
    database = host.catalogue.database
    database.run("INSERT INTO tracks VALUES (1, 1, 'track 25', '')")
    for place, photo in enumerate([0, 5, 1, 10]):
        sql = "UPDATE photos SET track = 1, first_frame = ?, last_frame = ? WHERE id = ?"
        database.run(sql, 10 * place + 1, 10 * place + 10, photo)
    tab = open_tab(server.address("catalogue")).search("track 25")
    runs = [f"track 25, frames {frames}" for frames in ("1 to 20", "31 to 40", "21 to 30")]
    assert tab.page.locator(".run h3").all_text_contents() == runs
    assert "cut" in tab.text(".run")
    assert tab.click(".run button >> nth=0").text("#selected") == "2 photos selected"
    tab.press("e")
    expect(tab.page.locator("dialog img")).to_have_count(2)
    assert tab.page.locator("dialog img").first.bounding_box()["width"] > 300


def test_check_by_keyboard_and_who_is_this(open_tab, server, host, tmp_path):
    catalogue, tab = host.catalogue, open_tab(server.address("check"))
    before = groups_of(catalogue)
    assert "photo20" in tab.text("#query-caption") and tab.fits()
    tab.press("t", "s", "n", "2")
    chosen = tab.page.get_attribute(".choice[aria-pressed=true]", "data-group")
    tab.press("t")
    assert [catalogue.photo(id).status for id in (20, 21)] == ["confirmed", "proposed"]
    assert catalogue.photo(20).group_id == before[0] and catalogue.photo(22).group_id not in before
    assert catalogue.photo(23).group_id == chosen != before[3]
    assert len(confirmed(catalogue)) == 5  # With the two photos that they were compared with.
    assert "photo23" in tab.reload().press("Control+z").text("#query-caption")
    assert catalogue.photo(23).waiting

    tab.go(server.address("who")).page.set_input_files("#file", write_photo(tmp_path, 25))
    expect(tab.page.locator("#match-caption")).to_contain_text("Group 0")
    assert len(catalogue.photos()) == 25 and tab.fits()
    tab.reload().press("t")
    assert (catalogue.photo(25).group_id, catalogue.photo(25).status) == (before[0], "confirmed")
    tab.page.evaluate("dispatchEvent(new DragEvent('drop', {dataTransfer: new DataTransfer()}))")
    assert "no file" in tab.text()


def test_the_review_remembers_and_corrects(open_tab, server, host):
    catalogue, tab = host.catalogue, open_tab(server.address("review"))
    name(catalogue, 0, "Bella")
    place = tab.page.locator("#same").bounding_box()
    tab.press("d", "b", "s")
    assert catalogue.photo(1).group_id == catalogue.photo(0).group_id
    tab.press("b", "d")
    assert log.answer_on(catalogue, 0, 1) == "different"
    assert catalogue.photo(1).group_id != catalogue.photo(0).group_id
    assert tab.page.locator("#same").bounding_box() == place and tab.fits()

    host.asked = host.asked[1:]
    assert tab.reload().text("#place") == "Question 2 of 3 · 1 answered"
    open_tab(server.address("review")).press("u")
    assert "answered elsewhere" in tab.press("s").text()
    assert tab.text("#place") == "Question 2 of 3 · 2 answered · you said: unsure"


def press_while_it_follows(tab, catalogue, *keys):
    """Press keys while the page's drawing of a change from elsewhere waits for the server."""
    catalogue.note_change()
    tab.page.evaluate(_HOLD_A_DRAWING)
    for key in keys:
        tab.page.keyboard.press(key)
    tab.page.evaluate("window.release()")
    return tab.settle()


def test_a_key_counts_while_the_page_follows_a_regrouping(open_tab, server, host):
    catalogue, tab = host.catalogue, open_tab(server.address("review"))
    press_while_it_follows(tab, catalogue, "d", "s")  # The second is for a pair not yet shown.
    assert [log.answer_on(catalogue, a, a + 1) for a in (0, 1)] == ["different", None]
    assert "Question 3" in press_while_it_follows(tab, catalogue, "n").text("#place")

    press_while_it_follows(tab.go(server.address("check")), catalogue, "t")
    assert catalogue.photo(20).decided
    assert "photo22" in press_while_it_follows(tab, catalogue, "s").text("#query-caption")

    name(catalogue, 3, "Bella")  # This tab has not shown that, so it may not undo it.
    assert "Not done" in press_while_it_follows(tab, catalogue, "Control+z").text()
    assert catalogue.bearers("Bella")


def test_an_individual_and_a_conflict(open_tab, server, host, tmp_path):
    catalogue = host.catalogue
    catalogue.database.run("UPDATE photos SET time = '2024-05-0' || (1 + id / 20) || 'T08:00:00'")
    catalogue.database.save_as(tmp_path / "other.sqlite")
    other = Catalogue(Database.copy_of(tmp_path / "other.sqlite"))
    name(catalogue, 0, "Bella"), name(other, 0, "Daisy"), merging.merge(catalogue, other)
    group = catalogue.photo(0).group_id

    tab = open_tab(server.address(f"individual?id={group}"))
    assert tab.text("h1") == "Bella" and "the name Bella" in tab.text("#history") and tab.fits()
    days = tab.page.locator("#sightings td:first-child").all_text_contents()
    assert days == ["2024-05-01", "2024-05-02"]
    tab.click(".duplicate footer button >> nth=0")
    assert catalogue.group(group).size == 10 and "Merge Group" in tab.text("#history")

    tab.go(server.address("conflicts")).click("text=Take theirs")
    assert catalogue.group(group).name == "Daisy" and tab.page.is_visible("#nothing")
    tab.click("#undo")
    assert catalogue.group(group).name == "Bella" and tab.page.is_visible("text=Keep ours")


def test_the_browser_asks_before_an_unsaved_action_is_left(open_tab, server, host):
    tab, held = open_tab(server.address("catalogue")), []
    would_ask = "!dispatchEvent(new Event('beforeunload', {cancelable: true}))"
    assert not tab.page.evaluate(would_ask)
    tab.page.route("**/api/events", lambda route: held.append(route))
    box = tab.name_box(groups_of(host.catalogue)[0])
    box.fill("Bella")
    box.press("Enter")
    while not held:
        tab.page.wait_for_timeout(10)
    assert tab.page.evaluate(would_ask)
    held[0].continue_()
    assert "Done" in tab.settle().text() and not tab.page.evaluate(would_ask)
