"""The review page and the catalogue, worked as a person would, offline and at a phone's width."""

import numpy as np
import pytest
from playwright.sync_api import expect

from reid.catalogue.opening import answers_in
from reid.constraints.subjects import Subjects
from reid.support.sheets import unguard
from tests.helpers import MARKUP, TINY, clustered, fit, read_csv, succeed


def saved(page, path):
    with page.expect_download() as download:
        page.click("#save")
    assert download.value.suggested_filename == "answers.csv"
    download.value.save_as(path)
    return read_csv(path)


def test_answer_by_keyboard_reload_save_and_train(visit, odd, tmp_path):
    asking = f"run={odd / MARKUP}", "questions=6", f"out={tmp_path}"
    succeed("review", *asking)
    page, questions = visit(tmp_path / "review.html"), read_csv(tmp_path / "questions.csv")
    assert page.get_attribute(".pair img", "alt") == questions[0]["a"] and len(questions) == 6
    for key in ("b", "s", "s", "ArrowLeft", "d", "u", "x"):
        page.keyboard.press(key)
    page.reload()
    assert "Question 4 of 6" in page.inner_text("#place")
    rows = saved(page, answers := tmp_path / "answers.csv")
    said = zip(questions, ["same", "different", "unsure"], strict=False)
    assert rows == [{**question, "answer": answer} for question, answer in said]

    data = ["+dataset=folder", f"dataset.root={odd / 'images'}", *TINY, f"answers={answers}"]
    first = fit(data, tmp_path / "run")["generations"][0]
    assert (first["vouched"], first["known_apart"]) == (2, 1)

    succeed("review", *asking, f"answers={answers}")
    again = {frozenset((q["a"], q["b"])) for q in read_csv(tmp_path / "questions.csv")}
    assert not again & {frozenset((row["a"], row["b"])) for row in rows}
    page = visit(tmp_path / "review.html")
    page.click("text=Different")
    assert saved(page, answers)[:-1] == rows


def on_page(page):
    """Each photo's number and name, as the page shows them."""
    while (more := page.locator(".more:not([hidden])")).count():
        more.first.click()
    script = """all => all.flatMap(section => [...section.querySelectorAll(".tile > *")].map(tile =>
        [tile.title, [section.dataset.number,
        section.querySelector("[placeholder]")?.value ?? ""]]))"""
    return dict(page.locator("section").evaluate_all(script))


def act_at_random(page, rng):
    def click(selector, count):
        found = page.locator(selector)
        for at in rng.permutation(found.count())[:count].tolist():
            found.nth(at).dispatch_event("click")

    kind = rng.choice(["merge", "move", "split", "reject", "name", "undo", "redo"])
    if kind == "name":
        box = page.locator("[placeholder=Name]")
        box = box.nth(int(rng.integers(box.count())))
        box.fill(str(rng.choice(["", "Bo", "12.0", "-1", f"={MARKUP}", "Zoë"]))), box.blur()
        return
    click("[type=checkbox]", {"merge": 2, "move": 1}.get(kind, 0))
    click(".tile", int(rng.integers(1, 4)) * (kind in ("move", "split", "reject")))
    click(f"#{'merge' if kind == 'move' else kind}:enabled", 1)
    click("#clear", 1)


@pytest.mark.parametrize("seed", [0, 1])
def test_the_next_catalogue_is_what_the_page_showed(visit, tmp_path, seed):
    """With earlier answers, listed names, and tracks of which pairs share a frame."""
    rng, rows, (features, who, _) = (
        np.random.default_rng(seed),
        np.arange(48),
        clustered(seed, 48, 32, 6),
    )
    tracks = np.where(who < 2, 2 * who + rows % 2, -1)
    paths = [f"{tmp_path}/{n}.jpg" for n in rows]
    for track in (0, 2):
        paths[int(np.argmax(tracks == track))] = f"{tmp_path}/both.jpg#xywh={track},0,9,9"
    names = np.where(who == 5, "Listed", "")
    np.savez(tmp_path / "f.npz", features=features, paths=paths, tracks=tracks, identities=names)
    a, b = (paths[int((who == n).nonzero()[0][0])] for n in (3, 4))
    (tmp_path / "0.csv").write_text(f"a,b,answer\n{a},{b},different")

    def made(name, *more):
        data = f"features={tmp_path / 'f.npz'}", "catalogue=true", "labels=true"
        succeed("cluster", *data, *more, f"out={tmp_path / name}")
        table = read_csv(tmp_path / name / "clusters.csv")
        return {row["path"]: [row["cluster"], unguard(row["name"])] for row in table}

    made("c", f"answers={tmp_path / '0.csv'}")
    for turn in (1, 2, 3):
        page = visit(tmp_path / "c" / "catalogue.html")
        for _ in range(8):
            act_at_random(page, rng)
        shown = on_page(page)
        saved(page, file := tmp_path / f"{turn}.csv")
        every = "answers=" + ",".join(str(tmp_path / f"{n}.csv") for n in range(turn + 1))
        assert shown == made("c", every) == made("c", every) == made(f"{turn}", f"answers={file}")
        assert shown == on_page(visit(tmp_path / "c" / "catalogue.html"))

        subjects = Subjects(paths, np.zeros(48, np.int64), np.full(48, -1), [""] * 48)
        units = subjects.knowing(answers_in([file])[0]).constraints.units.numpy()
        numbers = np.array([int(shown[path][0]) for path in paths])
        assert all(len(set(numbers[units == unit])) == 1 for unit in units)
        edited = {
            row["cluster"]
            for row in read_csv(tmp_path / "c" / "clusters.csv")
            if row["placed_by"] == "person"
        }
        assert all(len(set(units[numbers == int(n)])) == 1 for n in edited - {"-1"})


def test_search_enlarge_refusals_and_two_tabs(visit, odd, tmp_path):
    succeed("cluster", f"run={odd / MARKUP}", "method.eps=0.4", f"out={tmp_path}")
    page, other = (visit(tmp_path / "catalogue.html") for _ in range(2))
    for tab, at in ((page, 0), (other, 1)):
        box = tab.locator("[placeholder=Name]").nth(at)
        box.fill("Zoë"), box.blur()
        expect(other.locator("[placeholder=Name]").first).to_have_value("Zoë")
    assert "has that name" in other.inner_text("#notice")
    assert "name Group 0 Zoë" in page.get_attribute("#undo", "title")
    page.fill("#search", "zoe")
    assert page.locator("section").count() == 1
    page.click("text=Details and matches")
    expect(page.locator("dialog .framed img").first).to_be_visible()
    assert page.locator("dialog .framed img").first.bounding_box()["height"] > 200
    page.locator("dialog >> text=Merge with").first.click()
    assert "Done: merge" in page.inner_text("#notice")
    assert sum(row["answer"] == "edited" for row in saved(other, tmp_path / "a.csv")) > 2


def test_edit_the_catalogue_by_keyboard(visit, odd, tmp_path):
    succeed("cluster", f"run={odd / MARKUP}", "method.eps=0.4", f"out={tmp_path}")
    page = visit(tmp_path / "catalogue.html")
    page.locator("#search").press("s"), page.locator("#search").press("Backspace")
    page.locator(".tile").first.press("Space")
    for key, said in (("s", "Done: split"), ("Control+z", "Undone"), ("Control+Shift+z", "again")):
        page.keyboard.press(key)
        assert said in page.inner_text("#notice")
