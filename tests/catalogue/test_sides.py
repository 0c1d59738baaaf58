"""The catalogue compares looks only within a side, and a person joins the sides."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from reid.app import runs
from reid.catalogue import sides
from reid.catalogue.opening import new_catalogue
from reid.catalogue.questions import QuestionChooser
from reid.catalogue.ranking import Ranker
from reid.cluster import pipeline
from reid.constraints.applying import apply_constraints
from reid.constraints.units import build_constraints
from reid.data.records import Source
from reid.neighbours.backends import choose_backend
from reid.neighbours.search import Search
from tests.catalogue.making import answer, made, put
from tests.catalogue.test_boxes_apart import embedded, toy_grouper
from tests.data.tools import read

SIDES = ["left"] * 6 + ["right"] * 6


def with_sides():
    """Two left groups of three, and two right ones."""
    catalogue = made()
    sql = "UPDATE photos SET side = ? WHERE id = ?"
    catalogue.database.run_many(sql, zip(SIDES, range(12), strict=True))
    return catalogue, [catalogue.photo(id).group_id for id in (0, 3, 6, 9)]


def groups_of(candidates):
    return {candidate.group for candidate in candidates}


def test_candidates_show_the_same_side_and_a_joined_individual_has_both():
    catalogue, (a, b, c, d) = with_sides()
    ranker, feature = Ranker(catalogue, None), catalogue.features([0])[0]
    assert groups_of(ranker.for_photo(0)) == {a, b}
    assert groups_of(ranker.for_group(c)) == groups_of(ranker.for_all_groups()[c]) == {d}
    assert groups_of(ranker.for_image("", feature, side="right")) == {c, d}
    assert groups_of(ranker.for_image("", feature)) == {a, b, c, d}
    assert "4 groups may come to as few as 2" in sides.caution_about_count(catalogue)

    put(catalogue, [0], beside=0), put(catalogue, [6], beside=6), answer(catalogue, 0, 6, "same")
    assert sides.sides_in(catalogue, a) == ["left", "right"]
    assert a in groups_of(ranker.for_photo(3)) & groups_of(ranker.for_photo(9))
    for ranked in (ranker.for_group(a), ranker.for_all_groups()[a]):
        assert groups_of(ranked) == {b, d}
        assert all(SIDES[one.query] == SIDES[one.photo] for one in ranked)

    answer(catalogue, 3, 9, "same")
    assert sides.fewest_individuals(catalogue) == 2 and not sides.caution_about_count(catalogue)


def test_proposals_that_mix_sides_are_named_until_a_person_vouches_for_them():
    catalogue, _ = with_sides()
    assert not sides.caution_about_mixing(catalogue)
    sides.set_side(catalogue, 1, "right")
    assert "of 1 group, such as Group 0" in sides.caution_about_mixing(catalogue)
    put(catalogue, [0, 1], beside=0)
    assert not sides.caution_about_mixing(catalogue)
    sides.forget_sides(catalogue)
    assert not sides.all_sides(catalogue)


@pytest.mark.parametrize("shown", [["left", "", "right"], ["", "", ""]])
def test_training_on_reads_the_sides(tmp_path, shown):
    photos = made().photos()[:3]
    for photo, side in zip(photos, shown, strict=True):
        photo.path, photo.side = str(tmp_path / f"{photo.id}.png"), side
        Image.new("RGB", (8, 8), photo.id).save(photo.path)
    runs._write_listing(tmp_path / "photos.csv", photos, were_mended=False)
    listing = read("csv", tmp_path / "photos.csv")
    assert [record.side for record in listing.records] == shown and not listing.findings


def test_a_joined_individual_stays_one_and_takes_new_photos_of_either_side(tmp_path):
    catalogue, grouper = new_catalogue(), toy_grouper(tmp_path)
    sources = [Source(f"/{at}.jpg") for at in range(26)]
    first = embedded(sources[:24], [at // 6 for at in range(24)], SIDES * 2)
    assert "as few as 2" in pipeline.update(catalogue, first, grouper).warnings[-1]
    put(catalogue, [0], beside=0), put(catalogue, [6], beside=6), answer(catalogue, 0, 6, "same")
    later = embedded(sources[24:], [0, 1], ["left", "right"])
    pipeline.update(catalogue, later, grouper, regroup=True)
    joined = catalogue.members(catalogue.photo(0).group_id)
    assert {photo.id for photo in joined} == {*range(12), 24, 25}
    assert min(photo.typical for photo in joined) > 0.9  # The mean of both sides would give 0.7.


def test_a_cluster_that_is_taken_apart_is_joined_again_within_sides():
    # Image 2 is a right that looks just like the left 0. Image 4 is of unknown side.
    features = torch.tensor([[1, 0], [0, 1], [1, 0], [0.6, 0.8], [1, 0]])
    shown = np.array([0, 0, 1, 1, -1])
    known, _ = build_constraints(np.full(5, -1), same=[(1, 3)], different=[(0, 1)], sides=shown)
    labels = apply_constraints(torch.zeros(5, dtype=torch.int64), features, known).tolist()
    assert labels[0] != labels[1] == labels[2] == labels[3]


def test_no_question_shows_two_sides():
    rows = np.random.default_rng(0).normal(size=(60, 8)).astype(np.float32)
    shown, labels = torch.arange(60) % 2, torch.arange(60) // 6
    graph = SimpleNamespace(
        features=torch.nn.functional.normalize(torch.from_numpy(rows)),
        cameras=torch.arange(60) % 3,
        tracks=torch.full((60,), -1),
        search=Search(choose_backend("torch", torch.device("cpu"))),
        constraints=None,
        time=None,
        sides=shown,
    )
    chooser = QuestionChooser(graph, labels)
    assert len(list(chooser.merges())) == 9  # One side's answer settles the other's.
    for a, b, near_a, near_b in chooser.questions(40, {}):
        assert len(shown[[a, b, *near_a, *near_b]].unique()) == 1
