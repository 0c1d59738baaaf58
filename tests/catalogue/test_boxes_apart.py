"""Boxes that lie apart in one photo are different individuals, unless a person says otherwise."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from reid.catalogue import boxes, enrolment
from reid.catalogue.opening import new_catalogue
from reid.catalogue.ranking import Ranker
from reid.cli.config import create_method
from reid.cli.grouping import images_in
from reid.cli.launch import compose
from reid.cluster import pipeline
from reid.cluster.enrolling import _only, enrol
from reid.cluster.outputs import write_tables
from reid.constraints.answers import Answer, content_text
from reid.constraints.applying import apply_constraints, satisfies_constraints
from reid.constraints.boxes import Boxes
from reid.constraints.units import build_constraints, on_tracks
from reid.data.records import Record, Source
from reid.graph.settings import GraphConfig
from reid.retrieval.features import Features
from reid.support.typed import typed
from tests.catalogue.making import answer, group_by, numbers, put, undo
from tests.helpers import read_csv

HERE, THERE = (0, 0, 100, 100), (200, 0, 100, 100)


def untracked(sources):
    return Boxes.of(sources, [None] * len(sources))


@pytest.mark.parametrize(
    ("other", "is_apart"),
    [
        (Source("a.jpg", THERE), True),
        (Source("a.jpg", (80, 0, 100, 100)), True),  # Shoulder to shoulder.
        (Source("a.jpg", (10, 10, 100, 100)), False),  # Detected twice.
        (Source("a.jpg", (85, 0, 25, 25)), False),  # A head that juts out.
        (Source("a.jpg", (-50, -50, 900, 900)), False),
        (Source("a.jpg", (0, 40, 260, 20), turn=90), True),
        (Source("a.jpg", (-50, 105, 200, 20), turn=90), False),  # Only its turn brings it in.
        (Source("a.jpg"), False),
        (Source("b.jpg", THERE), False),
        (Source("a.jpg", THERE, frame=2), False),
    ],
)
def test_which_boxes_lie_apart(other, is_apart):
    assert untracked([Source("a.jpg", HERE), other]).apart(0, np.array([1])).tolist() == [is_apart]


@pytest.mark.parametrize("seed", range(8))
def test_no_cluster_keeps_two_boxes_that_lie_apart(seed):
    rng, count = np.random.default_rng(seed), 40
    places = [(int(photo), int(left)) for photo, left in rng.integers((6, 300), size=(count, 2))]
    found = untracked([Source(f"{photo}.jpg", (left, 0, 90, 90)) for photo, left in places])
    tracks = np.where(rng.random(count) < 0.3, rng.integers(4, size=count), -1)
    known, _ = build_constraints(tracks, same=[(0, 1)], boxes=found)
    labels = torch.from_numpy(rng.integers(-1, 3, count))
    labels = apply_constraints(labels, torch.from_numpy(rng.normal(size=(count, 4))), known)

    assert labels[0] == labels[1] >= 0 and satisfies_constraints(labels, known)
    differ = known.differ(torch.arange(count)[:, None], torch.arange(count))
    for a, b in itertools.combinations(range(count), 2):
        lie_apart = places[a][0] == places[b][0] and abs(places[a][1] - places[b][1]) > 60
        assert differ[a, b] == (lie_apart and known.units[a] != known.units[b])
        assert not (differ[a, b] and labels[a] == labels[b] >= 0)


def test_a_track_gives_way_and_a_crowd_lists_no_pairs():
    crowd = untracked([Source("a.jpg", (10 * at, 0, 9, 9)) for at in range(300)])
    known, _ = build_constraints(np.zeros(300, int), boxes=crowd)
    assert len(known.vouched) == 300 and not len(known.apart)
    assert on_tracks(known, np.full(300, -1), []).differ(torch.tensor([0]), torch.tensor([1]))


def embedded(sources, looks, sides=None):
    rows = np.eye(16)[looks] + np.random.default_rng(len(looks)).normal(0, 0.03, (len(looks), 16))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    sides = sides or [""] * len(sources)
    records = [Record(source, side=side) for source, side in zip(sources, sides, strict=True)]
    data = Features.of(records, rows.astype(np.float32), "toy")
    return images_in(replace(data, contents=np.zeros(len(rows), np.int64)))


def toy_grouper(cache):
    config = compose(
        "cluster", ["graph.marks=false", "graph.enrich=false", "method.eps=0.5", "method.k1=6"]
    )
    graph, method = typed(GraphConfig, config["graph"]), create_method(config["method"])
    return pipeline.Grouper(method, graph, torch.device("cpu"), cache)


def test_a_new_box_stays_apart_from_an_earlier_season_and_an_answer_outranks_that(tmp_path):
    grouper = toy_grouper(tmp_path)
    first = [Source(f"/{at}.jpg", HERE) for at in range(24)]
    catalogue = new_catalogue()
    pipeline.update(catalogue, embedded(first, [at // 6 for at in range(24)]), grouper)
    later = [Source("/0.jpg", THERE), Source("/new.jpg", HERE)]
    analysis = pipeline.update(catalogue, embedded(later, [0, 1]), grouper)
    found = numbers(catalogue)
    assert found[24] != found[0] >= 0 and found[25] == found[6]

    same = Answer(str(first[0]), str(later[0]), "same")
    (warning,) = analysis.images.subjects.knowing([same]).warnings
    assert "lie apart in one photo" in warning and not any("mirror" in w for w in analysis.warnings)
    assert "mirror" in answer(catalogue, 0, 24, "same")
    analysis = pipeline.update(catalogue, None, grouper, regroup=True)
    assert numbers(catalogue)[24] == numbers(catalogue)[0] and "mirror" in analysis.warnings[-1]


def twins():
    """Photos 0 to 2 have a box here, and 3 to 5 are boxes there in the same pictures."""
    catalogue = new_catalogue()
    names = [str(Source(f"/{at}.jpg", box)) for box in (HERE, THERE) for at in range(3)]
    ids = enrolment.add(catalogue, [enrolment.Image(name, "") for name in [*names, "/3.jpg"]])
    catalogue.keep_features({id: np.eye(3)[id // 3] * 0.1 + 0.5 for id in ids})
    return catalogue


def test_proposals_obey_the_rule_and_follow_an_edit():
    catalogue = twins()
    group_by(catalogue, [0, 0, 0, 0, 0, 0, 1])
    before = numbers(catalogue)
    assert len(set(before[:3])) == len(set(before[3:6])) == 1 and before[0] != before[3]
    ranker, (own, other) = Ranker(catalogue, None), (catalogue.photo(n).group_id for n in (0, 3))
    for ranked in (ranker.for_photo(0), ranker.for_group(own), ranker.for_all_groups()[own]):
        assert (ranked[-1].group, ranked[-1].beside, ranked[0].beside) == (other, True, False)

    assert "mirror" not in put(catalogue, [3], beside=1)
    assert numbers(catalogue)[0] != numbers(catalogue)[3] == before[1]
    undo(catalogue)
    assert numbers(catalogue) == before

    assert "lie apart in one photo" in put(catalogue, [0, 3], beside=1)
    assert numbers(catalogue)[0] == numbers(catalogue)[3]
    assert "mirror" not in put(catalogue, [1], beside=1)  # It is said once.


def test_a_published_recipe_goes_without_the_rule():
    assert compose("train", [])["dataset"]["boxes_apart"]
    assert not compose("train", ["+experiment=cap", "+dataset=csv", "dataset.root=a.csv"])[
        "dataset"
    ]["boxes_apart"]


def test_the_rule_can_be_switched_off(tmp_path):
    catalogue = twins()
    catalogue.database.set_fact(boxes.BOXES_APART, False)
    group_by(catalogue, [0] * 7)
    assert len(set(numbers(catalogue))) == 1
    more = embedded([Source(f"/n{at}.jpg", HERE) for at in range(12)], [0] * 6 + [1] * 6)
    pipeline.update(catalogue, more, toy_grouper(tmp_path))
    assert not catalogue.database.fact(boxes.BOXES_APART)


def test_a_copy_beside_an_unplaced_photo_makes_no_individual(tmp_path):
    catalogue, grouper = new_catalogue(), toy_grouper(tmp_path)
    images = embedded([Source(f"/{at}.jpg") for at in range(26)], [*range(4)] * 6 + [9, 9])
    images.subjects.contents = np.arange(26) + 1
    enrol(catalogue, _only(images, list(range(25))))
    enrolment.note_same_picture(catalogue, [(content_text(26), content_text(25))])
    analysis = pipeline.update(catalogue, images, grouper)
    assert analysis.ids == list(range(25)) and catalogue.photo(24).group_id is None

    write_tables(tmp_path, analysis, images, "day")
    assert np.load(tmp_path / "targets.npz")["labels"][24:].tolist() == [-1, -1]
    assert [row["row"] for row in read_csv(tmp_path / "clusters.csv")] == [*map(str, range(25))]
