"""The app's pages in a real browser, at a phone's width."""

import numpy as np
from playwright.sync_api import expect

from reid.catalogue import log, merging, opening, sheet
from reid.catalogue.database import Database
from reid.catalogue.questions import Question
from reid.catalogue.ranking import Ranker
from reid.catalogue.record import Catalogue
from reid.web.offline import write_catalogue_page
from tests.catalogue.making import name, put, type_into
from tests.web.hosting import add_photos, propose, write_photo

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
_OVERLAPPING_NUMBERS = """async () => {
    const { drawRings } = await import("./static/rings.js");
    const picture = document.querySelector("#query .picture");
    await picture.querySelector("img").decode();
    const marks = Array.from({ length: 16 }, (_, at) => [40 + at, 50]);
    await drawRings([picture], Promise.resolve([marks]));
    for (const _ of [1, 2]) await new Promise(requestAnimationFrame);
    const boxes = [...picture.querySelectorAll("b")].map((one) => one.getBoundingClientRect());
    const before = (a, b) => a.right <= b.left + 0.1 || a.bottom <= b.top + 0.1;
    return boxes.map((a) => boxes.filter((b) => a !== b && !before(a, b) && !before(b, a)).length);
}"""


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
    tab.press("Enter")
    expect(tab.page.locator("#notice")).to_contain_text("move 1 photo to Bella")


def test_two_names_a_lost_picture_and_a_saved_sheet(open_tab, server, host, tmp_path):
    catalogue = host.catalogue
    first, second, third, *_ = groups_of(catalogue)
    name(catalogue, 1, "Ada"), name(catalogue, 2, "Bo")
    (tmp_path / "photo05.png").unlink()
    tab = open_tab(server.address("catalogue"))
    confirm = f"[data-group='{first}'] .confirm"
    expect(tab.page.locator(confirm)).to_have_text("Confirm 4 shown")
    tab.click(confirm).name(first, "Cleo")
    assert [photo.id for photo in catalogue.members(first) if not photo.decided] == [5]

    tab.tick(second).tick(third).page.fill("#search", "Ada, Bo")
    tab.press("Enter", "m")  # Enter leaves the box, so that M is a key again.
    tab.page.get_by_role("button", name="Close").dispatch_event("click")
    expect(tab.page.locator("#notice")).to_have_text("Nothing was changed.")
    tab.press("m").choose_name("Bo")
    expect(tab.page.locator("#notice")).to_contain_text("merge Ada into Bo")
    assert (catalogue.group(third).name, catalogue.group(third).size) == ("Bo", 10)

    sheet.write_sheet(catalogue, path := tmp_path / sheet.SHEET)
    type_into(path, [3], name="Dot"), sheet.take_sheet(catalogue, path)
    assert tab.poll(catalogue.revision).text() == "Took 1 edit from clusters.csv."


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

    assert tab.page.evaluate(_OVERLAPPING_NUMBERS) == [0] * 16

    tab.go(server.address("who")).page.set_input_files("#file", write_photo(tmp_path, 25))
    expect(tab.page.locator("#match-caption")).to_contain_text("Group 0")
    assert len(catalogue.photos()) == 25 and tab.fits()
    tab.reload().press("t")
    assert (catalogue.photo(25).group_id, catalogue.photo(25).status) == (before[0], "confirmed")
    tab.page.evaluate("dispatchEvent(new DragEvent('drop', {dataTransfer: new DataTransfer()}))")
    assert "no file" in tab.text()


def test_check_waits_for_the_model_and_takes_its_new_group(open_tab, server, host, tmp_path):
    catalogue, earlier = host.catalogue, host.ranker()
    add_photos(catalogue, tmp_path, range(25, 28))
    new = catalogue.new_group(catalogue.photos("id >= 25"))
    catalogue.propose(dict.fromkeys(range(25, 28), new))
    host.ranker = lambda: earlier
    tab = open_tab(server.address("check"))
    assert "not compared this photo yet" in tab.text("#match")
    (tmp_path / "photo25.png").unlink()  # So its marks cannot be counted.
    host.ranker = lambda: Ranker(catalogue, upright=True)
    tab.poll()
    expect(tab.page.locator("#match img")).to_have_count(1)
    assert tab.text() == "" and "shared mark" not in tab.text("#candidates")

    tab.look_for_a_second().press("n")
    members = {photo.id: photo.status for photo in catalogue.members(new)}
    assert members == {25: "confirmed", 26: "proposed", 27: "proposed"}
    tab.press("n")  # The group is somebody now, so this is another one.
    assert catalogue.photo(26).decided and catalogue.photo(26).group_id != new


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

    # The model has chosen again, and the question on the screen is its last.
    host.asked = [Question(a, a + 1, [], []) for a in (7, 8, 1)]
    catalogue.note_change()
    assert tab.poll(catalogue.revision).text("#place") == "Question 2 · 1 answered · 3 open"
    assert tab.reload().text("#place") == "Question 2 · 1 answered · 3 open"

    other = open_tab(server.address("review#pair=1-2&number=2")).press("u")
    assert "answered elsewhere" in tab.press("s").text()
    assert tab.text("#place") == "Question 2 · 2 answered · 2 open · you said: unsure"
    assert log.answer_on(catalogue, 1, 2) == "unsure"
    assert "Done" in tab.press("u").text()  # Two tabs may agree.
    tab.press("d")
    assert "answered elsewhere" in other.press("u").text()
    assert log.answer_on(catalogue, 7, 8) == "different"
    assert "You skipped 1 question" in tab.press("n").poll().text("#why")
    assert tab.click("#again").text("#place").startswith("Question 4")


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

    assert set(tab.photos_in("#history li:last-child")) < {0, 5, 10, 15, 20}
    assert len(tab.photos_in("#history li:last-child")) == 4

    sides = tab.go(server.address("conflicts")).page.locator(".side h3 + p").all_text_contents()
    assert sides == ["Group 0 is called Bella.", "Group 0 is called Daisy."] and tab.fits()
    tab.click("text=Take theirs")
    assert catalogue.group(group).name == "Daisy" and tab.page.is_visible("#nothing")
    tab.click("#undo")
    assert catalogue.group(group).name == "Bella" and tab.page.is_visible("text=Keep ours")


def test_an_offline_page_merges_what_is_ticked_and_signs_it(open_tab, host, tmp_path):
    catalogue = host.catalogue
    first, second, third, *_ = groups_of(catalogue)
    write_catalogue_page(tmp_path, catalogue, {}, None)
    tab = open_tab((tmp_path / "catalogue.html").as_uri())
    tab.tick(first).tick(second).name(first, "Bella").tick(second).tick(third).press("m")
    tab.page.fill("#author", "Ana")
    opening.take_copies(catalogue, [tab.save(tmp_path / "answers.csv")])
    assert groups_of(catalogue)[:3] == [first, second, first]
    assert confirmed(catalogue) == {id for id in range(20) if id % 5 in (0, 2)}
    assert [entry.event.by for entry in log.history(catalogue, first)] == ["Ana", "Ana"]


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
