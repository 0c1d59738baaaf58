"""The default grouping, on individuals of any size."""

import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from reid.graph.clustering import adjusted_rand
from reid.graph.enrich import enriched
from reid.graph.linkage import Linkage
from reid.neighbours.search import without_self
from reid.support.seeds import generator
from tests.helpers import clustered, graph_of, method_of


def seen(sizes, cameras=1, noise=0.5, family=1, frames=1, seed=0):
    """The graph and the identities. `family` individuals look alike; `frames` repeat an image."""
    rng, identities = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    shared, own = rng.normal(size=(2, len(sizes), 128))
    points = shared[identities // family] * (family > 1) + own[identities]
    points = np.repeat(points + noise * rng.normal(size=points.shape), frames, 0)
    features = F.normalize(torch.tensor(points + 0.02 * rng.normal(size=points.shape)).float())
    seen_by = (torch.arange(len(identities)) % cameras).repeat_interleave(frames)
    return graph_of(features, seen_by), torch.tensor(identities).repeat_interleave(frames)


def quality(graph, identities, **settings):
    return adjusted_rand(method_of("camera_proxy", **settings).build(graph).labels, identities)


@pytest.mark.parametrize("cameras", [1, 4])
@pytest.mark.parametrize(
    "sizes",
    [[6] * 4, [3] * 30, [8] * 60, [200] * 4, [1] * 40 + [2] * 30 + [10] * 10 + [300] * 2],
)
def test_individuals_of_one_image_to_hundreds(sizes, cameras):
    assert quality(*seen(sizes, cameras)) > 0.9


def test_animals_that_were_seen_once_stay_alone_in_a_small_survey():
    graph, identities = seen([1] * 20 + [2] * 8 + [5] * 6 + [20])
    labels = method_of("camera_proxy").build(graph).labels
    assert (labels[:20] < 0).all() and adjusted_rand(labels, identities) == 1


@settings(max_examples=10)
@given(seed=st.integers(0, 999), each=st.integers(2, 16))
def test_lists_end_where_individuals_do_and_so_part_look_alikes(seed, each):
    graph, identities = seen([each] * 60, noise=0.6, family=10, seed=seed)
    targets = method_of("camera_proxy").build(graph)
    assert adjusted_rand(targets.labels, identities) > 0.95
    assert targets.statistics["list_length"] == each - 1


def test_lists_that_are_too_long_join_look_alikes():
    data = seen([2] * 160, cameras=2, family=20)
    assert quality(*data) == quality(*data, other_k1=1) == 1 and quality(*data, other_k1=20) < 0.5


@pytest.mark.parametrize("count", [2, 100, 1000])
def test_features_that_show_no_individuals_get_the_usual_length(count):
    graph = graph_of(clustered(0, count, 128, noise=100)[0], torch.arange(count) % 2)
    assert method_of("camera_proxy").build(graph).statistics["list_length"] == 20


def test_the_pieces_of_large_individuals_are_joined_in_training():
    graph, identities = seen([150] * 6, noise=1.5)
    graph = dataclasses.replace(graph, epoch=0)
    assert quality(graph, identities) > 0.95 > 0.9 > quality(graph, identities, join=0.27)


@pytest.mark.parametrize("cameras", [1, 4])
def test_a_burst_does_not_hide_the_individuals_other_images(cameras):
    assert quality(*seen([8] * 12, cameras, frames=10)) > 0.9


def test_tight_individuals_are_not_joined_as_bursts():
    assert quality(*seen([20] * 30, noise=0.05)) == 1


@pytest.mark.parametrize("moved", [1, 4, 8, 60])
def test_a_few_images_from_a_second_camera_change_nothing(moved):
    graph, identities = seen([8] * 60)
    cameras = (torch.arange(480) % (480 // moved) == 0).long()
    assert quality(graph_of(graph.features, cameras), identities) == 1


@pytest.mark.parametrize("sizes", [[3] * 3, [5] * 4, [3] * 30, [2] * 200])
def test_what_all_images_share_joins_none(sizes):
    graph, identities = seen(sizes)
    assert quality(graph_of(F.normalize(graph.features + 0.4)), identities) == 1


@pytest.mark.parametrize("count", [10, 100])
def test_strangers_are_not_proposed_as_one(count):
    labels = method_of("camera_proxy").build(seen([1] * count)[0]).labels
    assert (labels < 0).float().mean() > 0.85


def test_copies_are_joined_in_a_few_rounds():
    linkage, rounds = Linkage.of(without_self(graph_of(torch.ones(1000, 4) / 2).nearest(41))), []
    linkage.join(0.02, lambda: rounds.append(1))
    assert linkage.groups.max() == 0 and len(rounds) < 20


@pytest.mark.parametrize("epoch", [0, float("inf")])
def test_lists_that_spill_over_do_not_join_individuals_that_stand_apart(epoch):
    features, identities, cameras = clustered(0, 400, identities=20, noise=0.4)
    graph = graph_of(enriched(features, cameras, None, 0), cameras)
    assert quality(dataclasses.replace(graph, epoch=epoch), identities) > 0.9


def test_training_leaves_out_the_small_groups_that_one_camera_holds():
    graph, identities = seen([8] * 40 + [4] * 10 + [12] * 5, cameras=2)
    graph = graph_of(graph.features, torch.where(identities < 40, graph.cameras, identities % 2))
    shown, trained = (
        method_of("camera_proxy").build(dataclasses.replace(graph, epoch=epoch)).labels
        for epoch in (float("inf"), 0)
    )
    assert adjusted_rand(shown, identities) > 0.95
    assert torch.equal(trained < 0, (identities >= 40) & (identities < 50))


@pytest.mark.parametrize("each", [2, 4])
def test_individuals_that_stay_at_one_camera_or_scene_all_train(each):
    graph, identities = seen([each] * 300)
    at_traps = dataclasses.replace(graph_of(graph.features, identities % 4), epoch=0)
    scenes = torch.where(identities < 200, identities % 4, torch.arange(len(graph)) % 4)
    in_scenes = dataclasses.replace(graph, scenes=scenes, epoch=0)
    assert quality(at_traps, identities) > 0.9 and quality(in_scenes, identities) > 0.9


def test_weak_ties_between_cameras_still_join_in_training():
    graph, identities = seen([10] * 60, cameras=2)
    visits = np.random.default_rng(1).normal(size=(120, 128))[identities * 2 + graph.cameras]
    features = F.normalize(graph.features + 0.08 * torch.tensor(visits).float())
    graph = dataclasses.replace(graph_of(features, graph.cameras), epoch=0)
    assert quality(graph, identities) > 0.95 > 0.8 > quality(graph, identities, join=0.27)


def test_hundreds_of_cameras():
    graph, identities = seen([20] * 60)
    cameras = torch.tensor(np.random.default_rng(1).integers(200, size=1200))
    assert quality(graph_of(graph.features, cameras), identities) > 0.95


def test_what_people_are_shown_is_purer_than_what_training_takes():
    graph, _ = seen([25] * 30, cameras=4, noise=2.2, family=3)
    shown, trained = (
        method_of("camera_proxy").build(dataclasses.replace(graph, epoch=epoch))
        for epoch in (float("inf"), 0)
    )
    assert shown.statistics["join"] > trained.statistics["join"]
    _, in_shown, in_trained = shown.grouping.pair_counts(trained.labels)
    assert in_shown < in_trained


@pytest.mark.parametrize(("each", "proxies"), [(2, 32), (12, 8)])
def test_a_batch_is_not_filled_with_copies_of_lone_images(each, proxies):
    method = method_of("camera_proxy", instances=4)
    targets = method.build(seen([each] * 40, cameras=2)[0])
    (batch,) = method.batches(targets, 1, 32, generator(0, "test"))
    assert len(targets.slots[batch].unique()) == proxies


@given(seed=st.integers(0, 999), least=st.floats(0.05, 0.8))
def test_the_linkage_keeps_the_dense_sums_and_stops_where_it_says(seed, least):
    lists = without_self(graph_of(clustered(seed, 60)[0]).nearest(9))
    linkage = Linkage.of(lists)

    def dense(ties):
        upper = torch.zeros(ties.size, ties.size).index_put((ties.rows, ties.columns), ties.values)
        return upper + upper.triu(1).T

    before = dense(linkage.ties)
    linkage.join(least)
    members, after = F.one_hot(linkage.groups).float(), dense(linkage.ties)
    torch.testing.assert_close(after, members.T @ before @ members)
    closeness = after / after.diag().outer(after.diag()).sqrt()
    assert closeness.fill_diagonal_(0).max() < least + 1e-6
