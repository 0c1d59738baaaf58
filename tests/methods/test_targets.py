"""The targets that each method builds, on usual graphs and on degenerate ones."""

import re

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from reid.methods import health
from reid.methods.memory import Memory
from reid.neighbours.sparse import mean_rows
from reid.support.seeds import generator
from tests import dense
from tests.helpers import BACKENDS, METHODS, clustered, graph_of, method_of, sets


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["gsmlp", "mmcl", "ssml", "knn", "threshold"])
@settings(max_examples=5)
@given(
    seed=st.integers(0, 999),
    count=st.sampled_from([7, 60, 130]),
    tau=st.sampled_from([0.4, 0.6, 0.8]),
)
def test_positives_follow_the_dense_rule(name, backend, seed, count, tau):
    features = clustered(seed, count)[0]
    method = method_of(name, **({} if name == "knn" else {"tau": tau}))
    assert sets(method.build(graph_of(features, None, backend)).positives) == dense.positives(
        name, features, tau
    )


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    count=st.sampled_from([7, 60, 130]),
    tau=st.sampled_from([0.2, 0.6]),
    cameras=st.sampled_from([1, 3, 40]),
)
def test_positives_by_camera_follow_the_dense_rule(backend, seed, count, tau, cameras):
    features, _, seen_by = clustered(seed, count, cameras=cameras)
    seen_by = seen_by.unique(return_inverse=True)[1]
    graph = graph_of(features, seen_by, backend)
    found = sets(method_of("gsmlp", tau=tau, cap=10, own_camera=4).build(graph).positives)
    if seen_by.any():
        assert found == dense.positives_by_camera(features, seen_by, tau, 4, 10)
    else:
        assert found == sets(method_of("gsmlp", tau=tau, cap=10).build(graph).positives)


def test_an_image_is_its_only_positive_until_multi_labels_start():
    graph = graph_of(clustered(0)[0])
    graph.epoch = 0.5
    assert sets(method_of("gsmlp").build(graph).positives) == [{i} for i in range(160)]


def test_the_cap_holds_and_is_reported():
    targets = method_of("threshold", tau=-1, cap=20).build(graph_of(clustered(0)[0]))
    assert targets.positives.shape == (160, 20) and targets.statistics == {"capped_rows": 160}
    assert "method.tau" in targets.warnings[0]


@pytest.mark.parametrize("name", ["camera_proxy", "knn"])
def test_images_of_one_track_belong_together(name):
    features, tracks = clustered(0)[0], torch.arange(160) // 4
    targets = method_of(name).build(graph_of(features, tracks=tracks))
    if name == "knn":
        assert all(
            {i // 4 * 4 + j for j in range(4)} <= found
            for i, found in enumerate(sets(targets.positives))
        )
    else:
        assert (targets.labels.view(40, 4) == targets.labels[::4, None]).all()
        assert targets.labels.min() >= 0


@pytest.mark.parametrize(("cameras", "rests"), [(1, False), (3, True)])
def test_a_track_of_outliers_rests_unless_there_is_one_camera(cameras, rests):
    features, _, seen_by = clustered(0, cameras=cameras)
    features[:2], seen_by[:2] = torch.eye(24)[0] * torch.tensor([[1], [-1]]), 0
    method, tracks = method_of("camera_proxy", eps=0.2), torch.full((160,), -1)
    assert method.build(graph_of(features, seen_by)).labels[:2].tolist() == [-1, -1]
    tracks[:2] = 0
    first, second = method.build(graph_of(features, seen_by, tracks=tracks)).labels[:2].tolist()
    assert first == second and (first == -1) == rests


def test_proxies_are_clusters_by_camera_and_centroids_without_cameras():
    features, _, cameras = clustered(0, noise=0.3)
    targets = method_of("camera_proxy").build(graph_of(features, cameras))
    kept = targets.slots >= 0
    assert torch.equal(targets.extras["cluster"][targets.slots[kept]], targets.labels[kept])
    assert torch.equal(targets.extras["camera"][targets.slots[kept]], cameras[kept])
    alone = method_of("camera_proxy").build(graph_of(features))
    assert torch.equal(alone.slots, alone.labels) and alone.labels.max() > 3


def awkward(case):
    features, _, cameras = clustered(0, 60)
    if case == "two images":
        return features[:2], cameras[:2]
    if case == "all the same":
        return features[:1].repeat(60, 1), cameras
    if case == "all orthogonal":
        return torch.eye(60), cameras
    if case == "a camera with one image":
        return features, (torch.arange(60) == 7).long()
    if case == "a camera for each image":
        return features, torch.arange(60)
    features[: 3 if case == "some NaN" else 60] = torch.nan
    return features, cameras


CASES = [
    "two images",
    "all the same",
    "all orthogonal",
    "a camera with one image",
    "a camera for each image",
    "some NaN",
    "all NaN",
]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("name", METHODS)
def test_a_degenerate_graph_still_gives_a_finite_step(name, case):
    graph, method = graph_of(*awkward(case)), method_of(name)
    targets = method.build(graph)
    batch = torch.from_numpy(method.batches(targets, 2, 16, generator(0, "test"))[0])
    memory = Memory(mean_rows(graph.features, targets.slots), targets.slots.numpy())
    features = F.normalize(graph.features[batch] + 0.1).requires_grad_()
    method.loss(features, batch, targets, memory).backward()
    assert features.grad.isfinite().all() and (targets.slots[batch] >= 0).all()
    if "NaN" in case:
        assert "not finite" in health.warnings(graph, targets)[-1]
        if targets.positives is None:
            assert targets.labels[0] == -1
        else:
            assert sets(targets.positives)[0] == {0}


@pytest.mark.parametrize(
    ("name", "changes", "words"),
    [
        ("cluster_contrast", {"min_samples": 500}, "0 clusters.*Raise method.eps"),
        ("cluster_contrast", {"k1": 500}, "One cluster holds 100%.*Lower method.eps"),
        ("gsmlp", {"tau": -1}, "Raise method.tau"),
        ("mmcl", {"tau": 0.999}, "Lower method.tau"),
        ("knn", {"k": 500}, "Lower method.k"),
    ],
)
def test_nonsense_gets_a_warning_that_names_the_key(name, changes, words):
    targets = method_of(name, **changes).build(graph_of(clustered(0)[0]))
    assert re.search(words, targets.warnings[0])
    assert targets.slots.tolist() == list(range(160))
