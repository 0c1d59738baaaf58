"""The review page and the catalogue, worked as a person would, offline and at a phone's width."""

from tests.helpers import MARKUP, TINY, fit, read_csv, succeed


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


def test_merge_split_and_name_in_the_catalogue(visit, odd, tmp_path):
    def groups(folder):
        rows = read_csv(tmp_path / folder / "clusters.csv")
        return {row["path"]: (row["cluster"], row["name"]) for row in rows}

    def paths(at):
        return page.locator("section").nth(at).locator("img").evaluate_all("a => a.map(i => i.alt)")

    arguments = f"run={odd / MARKUP}", "method.eps=0.4"
    succeed("cluster", *arguments, f"out={tmp_path / 'first'}")
    page = visit(tmp_path / "first" / "catalogue.html")
    while (more := page.locator(".more:not([hidden])")).count():
        more.first.click()
    assert page.locator("img").count() == 144
    one, two, three = map(paths, range(3))
    for at in (1, 2):
        page.locator("[type=checkbox]").nth(at).check()
    page.click("#merge")
    for at in (0, 1):
        page.locator(".tile").nth(at).click()
    page.click("#split")
    page.locator("[type=checkbox]").nth(0).check(), page.locator("[type=checkbox]").nth(1).check()
    page.click("#merge"), page.click("#undo")
    name = page.locator("[placeholder=Name]").nth(1)
    name.fill(f"={MARKUP}"), name.blur()
    page.reload()
    assert page.locator("[placeholder=Name]").nth(1).input_value() == f"={MARKUP}"
    assert f"'={MARKUP}" in {row["name"] for row in saved(page, tmp_path / "answers.csv")}

    kept = f"answers={tmp_path / 'answers.csv'}", f"known={tmp_path / 'first'}"
    succeed("cluster", *arguments, *kept, f"out={tmp_path / 'second'}")
    before, after = groups("first"), groups("second")
    (merged,), (moved,), (rest,) = ({after[p] for p in g} for g in (two + three, one[:2], one[2:]))
    assert merged[1] == f"'={MARKUP}" and rest[0] == before[one[0]][0] != moved[0]
    page = visit(tmp_path / "second" / "catalogue.html")
    assert f"={MARKUP}" in page.locator("[placeholder=Name]").evaluate_all(
        "a => a.map(i => i.value)"
    )
