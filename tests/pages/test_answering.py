"""The pages that the commands write, worked as a person would, offline and at a phone's width."""

import numpy as np
from playwright.sync_api import expect

from reid.support.sheets import unguard
from tests.helpers import MARKUP, TINY, clustered, fit, read_csv, succeed
from tests.web.tabs import Tab


def test_answer_by_keyboard_reload_save_and_train(visit, odd, tmp_path):
    asking = f"run={odd / MARKUP}", "questions=6", "sample=false", f"out={tmp_path}"
    succeed("review", *asking)
    tab, questions = Tab(visit(tmp_path / "review.html")), read_csv(tmp_path / "questions.csv")
    shown = tab.page.get_attribute(".stage img", "alt")
    assert MARKUP in shown and questions[0]["a"].endswith(shown) and len(questions) == 6
    tab.press("b", "s", "s", "ArrowLeft", "d", "u", "x", "s", "Control+z")
    assert "Question 4 of 6" in tab.reload().text("#place")
    rows = read_csv(tab.save(answers := tmp_path / "answers.csv"))
    said = zip(questions, ["same", "different", "unsure"], strict=False)
    assert [row | {"event": ""} for row in rows] == [
        question | {"answer": answer, "event": ""} for question, answer in said
    ]
    assert len({row["event"] for row in rows}) == 3

    data = ["+dataset=folder", f"dataset.root={odd / 'images'}", *TINY, f"answers={answers}"]
    first = fit(data, tmp_path / "run")["generations"][0]
    assert (first["vouched"], first["known_apart"]) == (2, 1)

    succeed("review", *asking, f"answers={answers}")
    again = {frozenset((q["a"], q["b"])) for q in read_csv(tmp_path / "questions.csv")}
    assert not again & {frozenset((row["a"], row["b"])) for row in rows}
    tab = Tab(visit(tmp_path / "review.html")).click("#different")
    assert read_csv(tab.save(answers))[:-1] == rows


def on_page(tab: Tab) -> dict[int, tuple[str, str, bool]]:
    """Each photo's number and name, and whether it is confirmed."""
    unfolding = ":is(.more, .gap):visible"  # A group with tracks is a timeline, which has gaps.
    while tab.page.locator(unfolding).count():
        tab.click(f"{unfolding} >> nth=0")
    titles = tab.page.locator(".group h2").all_text_contents()
    numbers = [title.removeprefix("Group ").replace("In no group", "-1") for title in titles]
    return {
        tile.photo: (number, group.name, tile.status == "confirmed")
        for number, group in zip(numbers, tab.groups(), strict=True)
        for tile in group.tiles
    }


def test_the_next_catalogue_is_what_the_page_showed(visit, tmp_path):
    """With an earlier answer, listed names, and two tracks that share a frame."""
    rows, (features, who, _) = np.arange(48), clustered(0, 48, 32, 6)
    tracks = np.where(who < 2, who, -1)
    paths = [f"{tmp_path}/{n}.jpg" for n in rows]
    firsts = [int(np.argmax(who == individual)) for individual in range(6)]
    for track in (0, 1):
        paths[firsts[track]] = f"{tmp_path}/both.jpg#xywh={track},0,9,9"
    names = np.where(who == 5, "Listed", "")
    np.savez(tmp_path / "f.npz", features=features, paths=paths, tracks=tracks, identities=names)
    (tmp_path / "0.csv").write_text(f"a,b,answer\n{paths[firsts[3]]},{paths[firsts[4]]},different")

    def made(name, *more):
        data = f"features={tmp_path / 'f.npz'}", "catalogue=true", "labels=true"
        succeed("cluster", *data, *more, f"out={tmp_path / name}")
        return {
            paths.index(row["path"]): (
                *(row["cluster"], unguard(row["name"])),
                row["status"] == "confirmed",
            )
            for row in read_csv(tmp_path / name / "clusters.csv")
        }

    before = made("c", f"answers={tmp_path / '0.csv'}")
    tab = Tab(visit(tmp_path / "c" / "catalogue.html"))
    assert on_page(tab) == before
    group_of = {tile.photo: group.id for group in tab.groups() for tile in group.tiles}
    groups = [group_of[photo] for photo in firsts]
    assert "share a frame" in tab.tick(groups[0]).tick(groups[1]).press("m").text()
    assert "already" in tab.press("c").name(groups[2], "listed").text()
    tab.name(groups[2], f"={MARKUP} Zoë").tick(groups[3]).tick(groups[5]).press("m")
    tab.page.locator(f"[data-photo='{firsts[2]}']").press("Space")
    for key, said in (("s", "Done: move"), ("Control+z", "Undone"), ("Control+Shift+z", "again")):
        assert said in tab.press(key).text()

    tab.search("zoe").click("text=Details and matches")
    expect(tab.page.locator("dialog #history")).to_contain_text("the name")
    assert "Done: merge" in tab.click("dialog .duplicate footer button >> nth=-1").text()
    shown = on_page(tab.press("Control+z").search(""))
    file = tab.save(tmp_path / "1.csv")
    both = f"answers={tmp_path / '0.csv'},{file}"
    assert before != shown == made("c", both) == made("c", both) == made("new", f"answers={file}")
    assert shown == on_page(Tab(visit(tmp_path / "c" / "catalogue.html")))
