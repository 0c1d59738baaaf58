"""The search as a user runs it on a folder for each individual, and its page in a browser."""

import numpy as np
import pytest
from PIL import Image

from reid.pages import matches
from reid.retrieval.features import Features, load_features
from reid.retrieval.results import Match, Result
from tests.helpers import command, read_csv, read_json, succeed

NAMES = ["Bella", "Daisy & co", "Molly"]


@pytest.fixture
def search(run, tmp_path):
    """Wide pictures, as of cows from above. Each query is much like one folder's."""
    rng = np.random.default_rng(0)
    for name in NAMES:
        coat = rng.integers(0, 200, (4, 10, 3))
        for file in (f"known/{name}/1.png", f"known/{name}/2.png", f"crops/{name[0]}.png"):
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            pixels = (coat + rng.integers(0, 12, coat.shape)).astype(np.uint8)
            Image.fromarray(pixels).resize((400, 160)).save(tmp_path / file)

    def search(*more, query="crops", start=succeed):
        return start("search", f"run={run}", f"query={tmp_path / query}", f"out={tmp_path}", *more)

    return search


def best_names(folder):
    return [row["identity"] for row in read_csv(folder / "matches.csv") if row["rank"] == "1"]


def test_the_page_names_explains_and_shows_the_best_pair_largest(search, tmp_path, visit):
    said = search(f"gallery={tmp_path / 'known'}", "false_match_rate=0.01")
    assert best_names(tmp_path) == NAMES and "D.png: same as Daisy & co" in said.out
    assert "dataset.pattern" not in said.out and "cannot tell" not in said.err
    assert "cannot be measured on 6 comparisons of 3 individuals" in said.err
    assert read_json(tmp_path / "search.json")["rate_is_measured"] is False

    page = visit(tmp_path / "matches.html")
    assert page.locator("h3 mark").all_inner_texts() == [f"same as {name}" for name in NAMES]
    assert "folders are taken as 3 names" in page.inner_text("#notes")
    assert "no probability" in page.inner_text("#figure")
    assert "could not be measured" in page.inner_text("#verdicts")
    assert not page.locator("#doubt").count()
    page.click("summary")
    assert "297 more individuals" in page.inner_text("#basis")
    first = page.locator("section").first
    assert first.locator(".others b").all_inner_texts()[0] == "Bella"
    for width, least in ((360, 320), (1280, 500)):
        page.set_viewport_size({"width": width, "height": 700})
        query, best, *others = (image.bounding_box() for image in first.locator("img").all())
        assert min(query["width"], best["width"]) > least > 2 * max(o["width"] for o in others)
        assert (query["y"] == best["y"]) == (width > 360)


def test_the_page_puts_no_name_on_a_doubtful_query_or_a_stranger(search, tmp_path, visit):
    search(f"gallery={tmp_path / 'known'}", "false_match_rate=0.01")
    bounds, known = read_json(tmp_path / "search.json"), load_features(tmp_path / "index.npz")
    # The queries' features are made to measure, so that no verdict hangs on the tiny model.
    bella, between = known.features[0], (bounds["threshold"] + bounds["new_below"]) / 2
    like_nobody = np.linalg.svd(known.features)[2][-1]
    doubtful = between * bella + np.sqrt(1 - between**2) * like_nobody
    stranger = -np.linalg.pinv(known.features).sum(1)  # As unlike each image as any other.
    paths = np.array([str(tmp_path / "crops" / f"{name[0]}.png") for name in NAMES])
    Features(np.stack([bella, doubtful, stranger]), paths, model=known.model).save(
        tmp_path / "q.npz"
    )
    search(f"index={tmp_path / 'index.npz'}", "false_match_rate=0.01", query="q.npz")

    page = visit(tmp_path / "matches.html")
    answers = page.locator("h3 mark")
    same, unsure, new = answers.all_inner_texts()
    assert (same, unsure) == ("same as Bella", "no sure match, most like Bella")
    assert new.startswith("new, most like ")
    counts = page.locator("#verdicts mark").all_inner_texts()
    assert counts == ["1 same", "1 no sure match", "1 new"]
    colours = answers.evaluate_all("all => all.map(one => getComputedStyle(one).backgroundColor)")
    assert len(set(colours)) == 3
    bars = [section.locator(".pair .passes").count() for section in page.locator("section").all()]
    assert bars == [1, 0, 0]


def test_a_model_that_cannot_tell_the_individuals_apart_is_said_first(search, tmp_path, visit):
    """The pattern names the files 1 and 2, so that every picture is most like the other name."""
    said = search(f"gallery={tmp_path / 'known'}", r"pattern=(?P<identity>\d)", "threshold=0.99")
    assert said.err.startswith("Warning: The model cannot tell these individuals apart")
    page = visit(tmp_path / "matches.html")
    words = page.inner_text("#doubt")
    assert "Of 6 named pictures that were tried, 0 had" in words and "train the model" in words
    assert page.locator("#doubt").bounding_box()["y"] < page.locator("#figure").bounding_box()["y"]


def test_an_index_keeps_names_until_the_user_says_otherwise(search, tmp_path):
    gallery, index = f"gallery={tmp_path / 'known'}", f"index={tmp_path / 'known.npz'}"
    search(gallery, index)
    search(index)
    assert best_names(tmp_path) == NAMES
    assert "give gallery=PATH too" in search(index, "folder_names=false", start=command).err
    assert "most like Bella/" in search(gallery, index, "folder_names=false").out
    assert best_names(tmp_path) == ["", "", ""]
    search(gallery, index, "pattern=^(?P<identity>.)")
    assert "keeps them" in search(gallery, index).out and best_names(tmp_path) == list("BDM")
    assert "are kept: B, D, M" in search(gallery, index, "folder_names=false").out
    assert best_names(tmp_path) == list("BDM")


def test_rings_are_few_apart_and_empty_and_can_be_hidden(tmp_path, visit, monkeypatch):
    path = str(tmp_path / "coat.png")
    Image.new("RGB", (400, 300), "white").save(path)
    places = np.random.default_rng(0).uniform(10, 90, (2, 16, 2)).tolist()
    monkeypatch.setattr(matches, "rings_of", lambda pairs, upright: [places])
    result = Result(path, "coat.png", [Match(path, 0, "0", 0.9, passes=False)], "")
    matches.write_matches_page(tmp_path / "page.html", [result], None, None, [], upright=True)

    page = visit(tmp_path / "page.html")
    for picture in page.locator(".framed").all():
        rings = picture.locator("i")
        assert rings.all_inner_texts() == [""] * matches.RINGS
        colours = rings.evaluate_all("all => all.map(ring => getComputedStyle(ring).borderColor)")
        assert len(set(colours)) == matches.RINGS
        boxes = [ring.bounding_box() for ring in rings.all()]
        corners = np.array([(box["x"], box["y"]) for box in boxes])
        gaps = np.linalg.norm(corners[:, None] - corners, axis=2)[np.triu_indices(len(boxes), 1)]
        assert gaps.min() > boxes[0]["width"]
    page.uncheck("#rings")
    assert not page.locator(".framed i:visible").count()
