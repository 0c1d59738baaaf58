"""The memory, the samplers and the losses."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from reid.methods.losses import squared_multilabel
from reid.methods.memory import Memory
from reid.methods.samplers import grouped_batches, shuffled
from reid.neighbours.sparse import mean_rows
from tests.helpers import clustered, graph_of, method_of, sets

seeds = st.integers(0, 999)


@given(seed=seeds, count=st.integers(0, 60), momentum=st.floats(0, 1))
def test_an_update_is_the_rule_applied_image_by_image(seed, count, momentum):
    rng = np.random.default_rng(seed)
    rows, slots, images = (
        clustered(seed, 5)[0],
        rng.integers(-1, 5, 30),
        rng.integers(30, size=count),
    )
    features = clustered(seed + 1, 60)[0][:count] * torch.from_numpy(rng.random((count, 1)) > 0.1)
    memory = Memory(rows.clone(), slots)
    memory.update(images, features, momentum)
    for slot, feature in zip(slots[images], features, strict=True):
        if slot >= 0 and feature.any():
            rows[slot] = F.normalize(momentum * rows[slot] + (1 - momentum) * feature, dim=0)
    torch.testing.assert_close(memory.rows, rows)


@given(seed=seeds, instances=st.integers(1, 8), by_camera=st.booleans())
def test_a_run_shares_a_slot_and_repeats_only_when_it_must(seed, instances, by_camera):
    rng = np.random.default_rng(seed)
    slots, cameras = np.append(np.arange(6), rng.integers(-1, 6, 30)), rng.integers(3, size=36)
    batches = grouped_batches(
        slots, 3, 4 * instances, instances, rng, cameras if by_camera else None
    )
    runs = batches.reshape(-1, instances)
    assert np.bincount(slots[runs[:, 0]]).tolist() == [2] * 6
    for anchor, *others in runs:
        mates = set(np.flatnonzero(slots == slots[anchor])) - {anchor}
        elsewhere = {mate for mate in mates if by_camera and cameras[mate] != cameras[anchor]}
        allowed = elsewhere or mates or {anchor}
        assert set(others) <= allowed and len(set(others)) == min(len(allowed), instances - 1)


def test_every_image_comes_once_before_any_comes_again():
    drawn = shuffled(10, 25, np.random.default_rng(0))
    assert sorted(drawn[:10]) == sorted(drawn[10:20]) == list(range(10)) and len(drawn) == 25


@given(seed=seeds, share=st.sampled_from([0.01, 0.1, 0.25]))
def test_the_multilabel_loss_is_the_plain_one(seed, share):
    rng = np.random.default_rng(seed)
    similarities = torch.from_numpy(rng.uniform(-1, 1, (6, 104)))
    lists = torch.tensor(
        [[*rng.permutation(104)[: row + 1], *[-1] * (5 - row)] for row in range(6)]
    )
    expected = []
    for row, positive in zip(similarities, sets(lists), strict=True):
        negatives = sorted((row[j] for j in range(104) if j not in positive), reverse=True)
        hard = torch.stack(negatives[: max(1, int(share * len(negatives)))])
        expected.append(
            5 * (row[list(positive)] - 1).square().mean() + 0.4 * (hard + 1).square().mean()
        )
    torch.testing.assert_close(
        squared_multilabel(similarities, lists, (5, 0.4), share), torch.stack(expected).mean()
    )


@given(seed=seeds, temperature=st.floats(0.01, 1))
def test_a_temperature_gives_cross_entropy_shared_among_the_positives(seed, temperature):
    table, features = clustered(seed, 60)[0], clustered(seed + 1, 12)[0]
    method = method_of("gsmlp", temperature=temperature)
    targets, images = method.build(graph_of(table)), torch.arange(0, 60, 5)
    shares = torch.zeros(12, 60)
    for row, positive in zip(shares, sets(targets.positives[images]), strict=True):
        row[list(positive)] = 1 / len(positive)
    loss = method.loss(features, images, targets, Memory(table, targets.slots.numpy()))
    torch.testing.assert_close(loss, F.cross_entropy(features @ table.T / temperature, shares))


@pytest.mark.parametrize("online", [False, True])
def test_the_proxy_loss_is_the_plain_one(online):
    table, _, cameras = clustered(0, cameras=4, noise=0.4)
    method = method_of("camera_proxy", negatives=7, cluster_weight=0.5, online=online)
    targets = method.build(graph_of(table, cameras))
    rows, cluster, camera = mean_rows(table, targets.slots), *targets.extras.values()
    images = (targets.slots >= 0).nonzero()[:12, 0]
    features, expected = clustered(1, 12)[0], []

    def term(feature, positive, negative):
        return -(rows[positive + negative] @ feature / 0.07).log_softmax(0)[: len(positive)].mean()

    for feature, own in zip(features, targets.slots[images].tolist(), strict=True):
        order = (rows @ feature).argsort(descending=True).tolist()
        mates = [p for p in order if cluster[p] == cluster[own]]
        first = [own], [p for p in order if camera[p] == camera[own] and p != own]
        if online:
            ranked = (rows @ (0.15 * feature + 0.85 * rows[own])).argsort(descending=True).tolist()
            best = [p for at, p in enumerate(ranked) if camera[p] not in camera[ranked[:at]]][:3]
            first = best, [p for p in ranked if p not in best][:7]
        expected.append(
            term(feature, *first)
            + 0.5 * term(feature, mates, [p for p in order if p not in mates][:7])
        )
    loss = method.loss(features, images, targets, Memory(rows, targets.slots.numpy()))
    torch.testing.assert_close(loss, torch.stack(expected).mean())


def test_a_lone_image_can_take_one_place_in_a_batch():
    groups = np.array([0] * 5 + [1] * 2 + [2, 3, 4, -1])
    batches = grouped_batches(groups, 4, 11, 4, np.random.default_rng(0), repeat_lone=False)
    for batch in batches:  # Each has just the room for every group once.
        assert np.bincount(groups[batch]).tolist() == [4, 4, 1, 1, 1]


def test_the_cluster_loss_is_cross_entropy_on_centroids():
    table = clustered(0, noise=0.3)[0]
    method = method_of("cluster_contrast", k1=15)
    targets = method.build(graph_of(table))
    centroids = torch.stack(
        [
            F.normalize(table[targets.labels == c].mean(0), dim=0)
            for c in range(targets.labels.max() + 1)
        ]
    )
    images, features = (targets.slots >= 0).nonzero()[:12, 0], clustered(1, 12)[0]
    loss = method.loss(
        features, images, targets, Memory(mean_rows(table, targets.slots), targets.slots.numpy())
    )
    torch.testing.assert_close(
        loss, F.cross_entropy(features @ centroids.T / 0.05, targets.labels[images])
    )
