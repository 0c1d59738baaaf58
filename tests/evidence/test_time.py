"""People who pass three cameras in turn, and whose looks alone leave much doubt."""

import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

import reid
from reid.graph.clustering import adjusted_rand
from reid.graph.weighing import with_time
from reid.methods.reliability import evidence
from reid.model.files import load_model
from reid.retrieval.features import Features, as_features
from tests.helpers import command, graph_of, method_of, read_csv, read_json, succeed


def passers_by(people=150, seed=0, dim=64, noise=1.4):
    rng = np.random.default_rng(seed)
    identities, cameras = np.arange(people * 6) // 6, np.arange(people * 6) // 2 % 3
    starts, steps = rng.uniform(0, 1e5, people), rng.choice([-200, 200], people)
    times = starts[identities] + steps[identities] * cameras + rng.normal(0, 20, people * 6)
    points = rng.normal(size=(people, dim))[identities] + noise * rng.normal(size=(people * 6, dim))
    features = F.normalize(torch.tensor(points).float()).numpy()
    return Features(features, identities=identities, cameras=cameras, times=times)


def timed(data, times=None):
    graph = graph_of(torch.from_numpy(data.features), torch.from_numpy(data.cameras))
    return with_time(graph, torch.from_numpy(data.times if times is None else times))


def quality(data, times=None):
    labels = method_of("camera_proxy").build(timed(data, times)).labels
    return adjusted_rand(labels, torch.from_numpy(data.identities))


DATA = passers_by()
NO_TIMES = np.full(len(DATA), np.nan)


@pytest.mark.parametrize(
    "times",
    [
        DATA.times,
        DATA.times / 1000 + 1.7e9,
        DATA.times + np.array([0, 3e7, -5e4])[DATA.cameras],
        np.where(np.arange(len(DATA)) % 7 == 0, np.nan, DATA.times),
    ],
    ids=["plain", "another unit", "clocks that are wrong", "some unknown"],
)
def test_time_makes_the_groups_better(times):
    assert quality(DATA, times) > quality(DATA, NO_TIMES) + 0.1


@pytest.mark.parametrize("cameras", [1, 4])
def test_bursts_at_camera_traps_do_not_become_individuals(cameras):
    """Thirty animals make six visits each, at any time, and each visit gives four photos."""
    rng, visits = np.random.default_rng(0), np.arange(720) // 4
    animal, visit, photo = rng.normal(size=(3, 720, 64))
    features = animal[visits // 6] + 0.7 * visit[visits] + 0.3 * photo
    times = rng.uniform(0, 3e7, 180)[visits] + np.arange(720) % 4
    seen_by = rng.integers(cameras, size=180)[visits]
    data = as_features("traps", features, cameras=seen_by, times=times)
    with_it, without = (
        reid.pseudo_label(data, *option)["labels"] for option in ([], ["graph.time=false"])
    )
    assert np.array_equal(with_it, without)


def test_time_weighs_no_more_as_the_looks_get_surer():
    """Else it would join companions, once a model has learnt to tell them apart."""
    vague, sure = (passers_by(people=600, noise=noise) for noise in (1.4, 0.3))
    crowded = dataclasses.replace(sure, features=np.tile(sure.features[:600], (6, 1)))
    crowded = dataclasses.replace(crowded, times=np.tile(sure.times[:600], 6))
    assert timed(crowded).time.worth < 1.2 * timed(vague).time.worth


def test_reliability_does_not_prefer_the_worse_groups_of_looks_alone():
    def confirmed(times):
        graph = timed(DATA, times)
        return evidence(graph, method_of("camera_proxy").build(graph))["confirmed"]

    assert confirmed(DATA.times) > confirmed(NO_TIMES) + 0.2


def test_time_helps_with_one_camera():
    data = dataclasses.replace(DATA, cameras=0 * DATA.cameras)
    assert quality(data) > quality(data, NO_TIMES) + 0.15


@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_shuffled_times_get_no_weight(seed):
    assert timed(DATA, np.random.default_rng(seed).permutation(DATA.times)).time is None


@pytest.mark.parametrize("times", [np.full(len(DATA), 5.0), DATA.cameras * 100.0, NO_TIMES])
def test_times_that_are_all_equal_get_no_weight(times):
    assert timed(DATA, times).time is None


def test_a_camera_with_few_images_leans_on_the_others():
    cameras = np.where(np.arange(len(DATA)) == 0, 3, DATA.cameras)
    bonus, first = timed(dataclasses.replace(DATA, cameras=cameras)).time, torch.tensor([0])
    assert bonus(first, torch.arange(1, 6)).min() > 0 > bonus(first, torch.arange(6, 900)).median()


def test_the_lists_are_the_best_by_the_dense_sum():
    """The set fits one window, so every pair is a candidate, however unlike it looks."""
    graph = timed(passers_by(80))
    own = torch.arange(len(graph))
    bonus = graph.time(own[:, None], own)
    torch.testing.assert_close(bonus, bonus.T, atol=0.02, rtol=0)
    sums = (graph.features @ graph.features.T + bonus).fill_diagonal_(-9)
    expected = sums.masked_fill(graph.cameras[:, None] == graph.cameras, -9).topk(5)
    found = graph.in_other_cameras(5)
    assert torch.equal(found.indices, expected.indices)
    torch.testing.assert_close(found.similarities, expected.values)
    assert torch.equal(graph.nearest(4).indices, torch.cat([own[:, None], sums.topk(3)[1]], 1))


def test_no_image_is_listed_twice_across_windows():
    lists = timed(passers_by(300)).in_other_cameras(20).indices.sort(1).values
    assert (lists.diff(dim=1) > 0).all()


def test_scores_count_time_only_when_asked(tmp_path):
    DATA.save(tmp_path / "timed.npz")

    def mean_ap(*options):
        succeed("evaluate", f"features={tmp_path / 'timed.npz'}", *options, f"out={tmp_path}")
        found = read_json(tmp_path / "metrics.json")
        assert found["time"] == ("time=true" in options)
        return found["mAP"]

    assert mean_ap("time=true") > mean_ap() + 0.15
    assert mean_ap("time=true", "rerank=true") > mean_ap("rerank=true") + 0.15


@pytest.mark.parametrize(("name", "option"), [("evaluate", "time"), ("cluster", "graph.time")])
def test_asking_for_time_where_there_is_none_is_refused(tmp_path, name, option):
    path = tmp_path / "untimed.npz"
    dataclasses.replace(DATA, times=None).save(path)
    refusal = command(name, f"features={path}", f"{option}=true", f"out={tmp_path}")
    assert refusal.status == 2 and "no image has a time" in refusal.err


def test_a_search_ranks_by_time_too(run, tmp_path):
    data = passers_by(dim=load_model(run, torch.device("cpu")).dim, noise=2)
    data = dataclasses.replace(data, paths=np.array([f"{row}.png" for row in range(len(data))]))
    for name, rows in (("query", data.cameras == 0), ("gallery", data.cameras > 0)):
        data.take(rows).save(tmp_path / f"{name}.npz")

    def right(*options):
        files = (f"{name}={tmp_path / name}.npz" for name in ("query", "gallery"))
        succeed("search", f"run={run}", *files, "top=4", *options, f"out={tmp_path}")
        rows = read_csv(tmp_path / "matches.csv")
        return np.mean([int(row["query"][:-4]) // 6 == int(row["identity"]) for row in rows])

    assert right("time=true") > right() + 0.15
