"""Ranking, on drawn coats before one fixed background. Features are made up to mislead."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from reid.catalogue import enrolment, log
from reid.catalogue.events import Edit, Verdict, new_id
from reid.catalogue.opening import new_catalogue
from reid.catalogue.ranking import SHORT_LIST, Ranker
from reid.marks import pairs
from reid.pages.pictures import MOST_RINGS, rings_of
from tests.marks.test_marks import pattern


def looks(degrees):
    return np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], np.float32)


def add(catalogue, *photos):
    """One batch of photos, each as its proposed group, its looks in degrees, and perhaps a path."""
    images = [enrolment.Image(str(*path), new_id()) for _, _, *path in photos]
    ids = enrolment.add(catalogue, images)
    for id, (group, degrees, *_) in zip(ids, photos, strict=True):
        feature = looks(degrees).astype("<f2").tobytes()
        catalogue.database.run("INSERT INTO features VALUES (?, ?)", id, feature)
        catalogue.propose({id: group})
    return catalogue


def made_of(*photos):
    return add(new_catalogue(), *photos)


def confirm(catalogue, photo, name=None):
    seen = catalogue.photo(photo).seen()
    log.append(catalogue, [Edit(id=new_id(), group=seen.group, photos=[seen], name=name)])


def tell_apart(catalogue, a, b):
    log.append(catalogue, [Verdict(id=new_id(), a=a, b=b, answer="different")])


def groups(candidates):
    return "".join(candidate.group for candidate in candidates)


def draw(path, animal, corner, background=100):
    scene = pattern(background, 180)
    scene.paste(pattern(animal, 100), corner)
    scene.save(path)
    return path


@pytest.fixture
def herd(tmp_path):
    """Photo 0 shows the animal of group a, but has the looks and background of b and c."""
    return made_of(
        ("q", 0, draw(tmp_path / "0.png", 1, (30, 30))),
        ("a", 40, draw(tmp_path / "1.png", 1, (50, 42), background=101)),
        ("b", 10, draw(tmp_path / "2.png", 2, (34, 28))),
        ("c", 20, draw(tmp_path / "3.png", 3, (26, 36))),
    )


@pytest.mark.parametrize("upright", [True, False])
def test_marks_on_the_coat_outrank_looks_and_background(herd, upright):
    by_looks = Ranker(herd, None).for_photo(0)
    assert groups(by_looks) == "bca" and by_looks[0].marks is None
    ranker = Ranker(herd, upright)
    assert groups(ranker.for_photo(0)) == groups(ranker.for_group("q")) == "abc"
    assert groups(ranker.for_photo(0, count=1)) == "a"


def test_an_upload_finds_its_copy_and_then_ranks_as_that_does(herd, tmp_path):
    ranker, upload = Ranker(herd, True), shutil.copy(tmp_path / "0.png", tmp_path / "upload")
    itself, *others = ranker.for_image(str(upload), looks(0))
    assert itself.photo == 0 and others == ranker.for_photo(0)


def test_the_count_is_of_the_marks_that_get_rings(herd, tmp_path, monkeypatch):
    found = Ranker(herd, True).for_photo(0)
    shown = [(herd.photo(0).path, herd.photo(candidate.photo).path) for candidate in found]
    monkeypatch.setattr(pairs, "points_of", None)  # No image is searched a second time.
    rings = rings_of(shown, True)
    assert found[0].marks > MOST_RINGS
    assert [len(first) for first, _ in rings] == [min(c.marks, MOST_RINGS) for c in found]
    assert rings_of([shown[0][::-1]], True) == [rings[0][::-1]]


def test_a_file_that_is_gone_damaged_or_replaced_ranks_by_looks(herd, tmp_path):
    ranker = Ranker(herd, True)
    assert groups(ranker.for_photo(0)) == "abc"
    (tmp_path / "1.png").write_text("no image")
    (tmp_path / "2.png").unlink()
    draw(tmp_path / "3.png", 1, (50, 42))
    herd.database.run("UPDATE photos SET missing = 1 WHERE id = 3")
    for found in ranker.for_photo(0), ranker.for_image(str(tmp_path / "gone"), looks(0))[1:]:
        assert [(c.group, c.marks) for c in found] == [("b", 0), ("c", 0), ("a", 0)]


def test_threads_agree_while_few_marks_are_remembered(herd, monkeypatch):
    ranker = Ranker(herd, True)
    monkeypatch.setattr(pairs, "REMEMBERED", 2)
    expected = [ranker.for_photo(photo) for photo in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ranker.for_photo, [0, 1, 2, 3] * 2)) == expected * 2
    assert len(pairs._remembered) == 2


def test_a_large_group_does_not_crowd_out_the_next(herd):
    add(herd, *[("z", 1)] * (SHORT_LIST + 1))
    assert groups(Ranker(herd, True).for_photo(0)) == "azbc"


def test_an_individual_that_the_photo_was_told_apart_from_comes_last():
    catalogue = made_of(("q", 0), ("a", 5), ("a", 10), ("b", 20), ("c", 30), ("q", 90))
    ranker = Ranker(catalogue, None)
    tell_apart(catalogue, 0, 1)
    assert ranker.for_photo(0)[0].photo == 2  # Photo 1 is only a proposal, and may be misplaced.
    confirm(catalogue, 1)
    found = ranker.for_photo(0)
    assert groups(found) == "bcqa" and [c.apart for c in found] == [False, False, False, True]
    confirm(catalogue, 0)
    confirm(catalogue, 5)
    assert groups(ranker.for_photo(5)) == "cbqa"  # It is of one individual with photo 0.


def test_photos_that_wait_for_a_check_do_not_vouch_for_each_other():
    catalogue = made_of(("a", 60), ("b", 30))
    ranker = Ranker(add(catalogue, ("a", 0), ("a", 1), ("n", 10), (None, 0)), None)
    assert [(c.group, c.photo) for c in ranker.for_photo(2)] == [("n", 4), ("b", 1), ("a", 0)]
    confirm(catalogue, 3)
    assert ranker.for_photo(2)[0].photo == 3


def test_duplicates_are_found_by_any_photo_of_the_group():
    catalogue = made_of(("q", 0), ("q", 80), ("a", 85), ("b", 20))
    found = Ranker(catalogue, None).for_group("q")
    assert [(c.group, c.photo, c.query) for c in found] == [("a", 2, 1), ("b", 3, 0)]


def test_duplicates_with_another_name_come_late_and_those_told_apart_last(monkeypatch):
    monkeypatch.setattr("reid.catalogue.ranking._ROWS_AT_ONCE", 2)
    catalogue = made_of(("q", 0), ("a", 10), ("b", 25), ("c", 45), ("d", 70))
    ranker = Ranker(catalogue, None)
    tell_apart(catalogue, 0, 1)
    confirm(catalogue, 0, "Queenie")
    confirm(catalogue, 2, "Bella")
    assert groups(ranker.for_group("q")) == "cdba"
    assert groups(ranker.for_group("q", count=2)) == "cb"
    assert groups(ranker.for_group("c")) == "bdaq"
    for count in (2, 5):
        each = {group: groups(ranker.for_group(group, count)) for group in "qabcd"}
        assert {g: groups(found) for g, found in ranker.for_all_groups(count).items()} == each


def test_without_features_there_are_no_candidates():
    catalogue = new_catalogue()
    ranker = Ranker(catalogue, True)
    add(catalogue, ("a", 0), ("b", 0))
    assert ranker.for_photo(0) == ranker.for_group("a") == ranker.for_image("", looks(0)) == []
    assert ranker.for_all_groups() == {}
    assert Ranker(catalogue, True).for_group("unknown") == []
