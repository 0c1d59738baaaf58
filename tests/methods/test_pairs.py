"""Data with two images of each individual, and data that must not be taken for it."""

import dataclasses

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from reid.graph.clustering import pair_counts
from reid.support.seeds import generator
from tests.helpers import clustered, graph_of, method_of


def seen(seed, individuals, times, cameras=2):
    """Each individual `times` times, by the cameras in turn; twenty at a time look alike."""
    source, count = torch.Generator().manual_seed(seed), individuals * times
    identity, camera = torch.arange(count) // times, torch.arange(count) % cameras
    family, own, noise = torch.randn(3, count, 32, generator=source)
    return F.normalize(family[identity // 20] + 0.7 * own[identity] + 0.4 * noise), identity, camera


def taken_for_pairs(method, graph):
    return method.in_pairs(graph, method.length(graph))


@settings(max_examples=10)
@given(seed=st.integers(0, 999), cameras=st.integers(2, 5))
def test_pairs_are_noticed_and_beat_the_jaccard_clusters(seed, cameras):
    features, identities, seen_by = seen(seed, 160, 2, cameras)
    graph = graph_of(features, seen_by)
    targets = method_of("camera_proxy").build(graph)
    right, claimed, true = pair_counts(targets.labels, identities)
    assert right > 0.9 * max(claimed, true) and "method.pairs=false" in targets.warnings[0]
    right, claimed, _ = pair_counts(
        method_of("camera_proxy", pairs=False).build(graph).labels, identities
    )
    assert right < 0.5 * claimed


@settings(max_examples=20)
@given(seed=st.integers(0, 999), times=st.sampled_from([1, 4, 6, 16]), cameras=st.integers(2, 4))
def test_larger_groups_and_strangers_are_not_taken_for_pairs(seed, times, cameras):
    features, _, seen_by = seen(seed, 480 // times, times, cameras)
    assert not taken_for_pairs(method_of("camera_proxy"), graph_of(features, seen_by))


@pytest.mark.parametrize(
    ("name", "individuals", "cameras"),
    [("camera_proxy", 60, 2), ("camera_proxy", 160, 1), ("cluster_contrast", 160, 2)],
)
def test_few_images_one_camera_and_a_published_method_need_telling(name, individuals, cameras):
    features, _, seen_by = seen(0, individuals, 2, cameras)
    graph = graph_of(features, seen_by)
    assert not taken_for_pairs(method_of(name), graph)
    targets = method_of(name, pairs=True).build(graph)
    assert (targets.labels + 1).bincount()[1:].unique().tolist() == [2] and not targets.warnings


@given(seed=st.integers(0, 999), cameras=st.integers(1, 3))
def test_a_pair_is_two_images_that_are_each_others_nearest(seed, cameras):
    features, _, seen_by = clustered(seed, 40, cameras=cameras)
    labels = method_of("camera_proxy", pairs=True).build(graph_of(features, seen_by)).labels
    own = torch.arange(40)
    groups = seen_by if cameras > 1 else own
    nearest = (features @ features.T).masked_fill(groups[:, None] == groups, -2).argmax(1)
    paired = nearest[nearest] == own
    assert torch.equal(labels >= 0, paired) and torch.equal(labels[nearest][paired], labels[paired])
    assert labels.max() + 1 == paired.sum() / 2


@pytest.mark.parametrize(("pairs", "proxies"), [(True, 32), (False, 8)])
def test_a_batch_of_pairs_is_not_filled_with_copies(pairs, proxies):
    features, _, seen_by = seen(0, 160, 2)
    method = method_of("camera_proxy", pairs=pairs, instances=4)
    targets = method.build(graph_of(features, seen_by))
    (batch,) = method.batches(targets, 1, 32, generator(0, "test"))
    assert len(targets.slots[batch].unique()) == proxies


def test_pairs_without_cameras_are_joined_within_a_scene_too():
    features, identities, _ = seen(0, 160, 2)
    graph = dataclasses.replace(graph_of(features), scenes=identities % 4)
    right, _, true = pair_counts(
        method_of("camera_proxy", pairs=True).build(graph).labels, identities
    )
    assert right > 0.9 * true


@pytest.mark.parametrize("pairs", [True, False])
def test_the_batches_follow_the_decision_and_not_the_cluster_sizes(pairs):
    features, _, seen_by = seen(0, 160, 2)
    tracks = torch.where(torch.arange(320) < 6, 0, -1)  # One cluster of six among the pairs.
    method = method_of("camera_proxy", pairs=True, instances=4)
    targets = method.build(graph_of(features, seen_by, tracks=tracks if pairs else None))
    assert targets.pairs and (targets.labels + 1).bincount()[1:].max() == (6 if pairs else 2)
    (batch,) = method.batches(
        dataclasses.replace(targets, pairs=pairs), 1, 32, generator(0, "test")
    )
    assert len(targets.slots[batch].unique()) == (32 if pairs else 8)
