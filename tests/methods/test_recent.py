"""SpCL, ICE and PPLR against their formulas, written out image by image."""

import dataclasses

import pytest
import torch
from torch.nn import functional as F

from reid import UserError
from reid.methods.base import Targets, makes_clusters
from reid.methods.memory import Memory
from reid.methods.pplr import Classifiers
from reid.model.encoder import Encoder
from reid.neighbours.sparse import mean_rows
from reid.support.seeds import generator
from tests import dense
from tests.helpers import (
    RECENT_METHODS,
    SMALL_VIT,
    TINY,
    clustered,
    graph_of,
    method_of,
    settings_of,
)
from tests.methods.test_targets import CASES, awkward

DIM = 16  # The width of the micro model's features, and of its last map.
MICRO = [*TINY, "model.backbone=micro"]


def with_parts(graph, epoch=0):
    """The graph with three more tables, each noisier than the last."""
    table, rng = graph.features, generator(0, "parts")
    noise = torch.from_numpy(rng.normal(size=(3, *table.shape))).float()
    parts = [F.normalize(table + share * noise[at]) for at, share in enumerate((0.03, 0.1, 0.3))]
    return dataclasses.replace(graph, tables=(table, *parts), epoch=epoch)


def generation(method, graph):
    """The targets, their memory, and a batch of 16."""
    targets = method.build(graph)
    memory = Memory(mean_rows(graph.tables[0], targets.slots), targets.slots.numpy())
    return targets, memory, torch.from_numpy(method.batches(targets, 1, 16, generator(0, "x"))[0])


def noise(seed, *shape):
    return torch.randn(*shape, DIM, generator=torch.Generator().manual_seed(seed))


def proxy_term(feature, table, labels, cameras, label, but_camera=None):
    """A cluster's proxies against the 5 hardest of other clusters."""
    keys = {key for key in zip(labels.tolist(), cameras.tolist(), strict=True) if key[0] >= 0}
    logits = {
        (c, v): feature @ F.normalize(table[(labels == c) & (cameras == v)].mean(0), dim=0) / 0.07
        for c, v in keys
    }
    positives = [one for (c, v), one in logits.items() if c == label and v != but_camera]
    negatives = sorted((one for (c, _), one in logits.items() if c != label), reverse=True)[:5]
    if not positives:
        return torch.zeros(())
    return -torch.stack(positives + negatives).log_softmax(0)[: len(positives)].mean()


def assert_same_loss(found, expected, leaves):
    """Each term, and the gradient of their sum."""
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)
    gradients = (
        torch.autograd.grad(sum(terms.values()), leaves, retain_graph=True)
        for terms in (found, expected)
    )
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def plain_reliable_clusters(tight, usual, loose, bar=None):
    """SpCL's clusters as sets, and its bar."""

    def group(labels, i):
        return {j for j, label in enumerate(labels) if label == labels[i] >= 0} | {i}

    def overlap(labels, i):
        return len(group(usual, i) & group(labels, i)) / len(group(usual, i) | group(labels, i))

    clusters = {frozenset(group(usual, i)) for i, label in enumerate(usual) if label >= 0}
    independence = {cluster: max(overlap(loose, i) for i in cluster) for cluster in clusters}
    if bar is None:
        ranked = sorted(independence.values(), reverse=True)
        bar = ranked[min(len(ranked) - 1, round(0.6 * len(ranked)))]
    kept = set()
    for cluster in clusters:
        best = max(overlap(tight, i) for i in cluster)
        core = frozenset(i for i in cluster if overlap(tight, i) == best)
        if independence[cluster] >= bar and len(core) > 1:
            kept.add(core)
    return kept, bar


@pytest.mark.parametrize("earlier_bar", [None, 0.25])
def test_spcl_keeps_the_reliable_clusters_by_the_first_generations_bar(earlier_bar):
    graph = graph_of(clustered(0, 200, identities=20, noise=1.0)[0])
    if earlier_bar:
        graph.previous = Targets(torch.arange(200), statistics={"independence": earlier_bar})
    labellings = [
        method_of("cluster_contrast", k1=12, eps=eps).build(graph).labels.tolist()
        for eps in (0.4, 0.5, 0.6)
    ]
    expected, bar = plain_reliable_clusters(*labellings, earlier_bar)
    method = method_of("spcl", k1=12, eps=0.5, eps_gap=0.1, independent_share=0.6)
    targets = method.build(graph)
    assert {frozenset(rows.tolist()) for rows in targets.grouping.members()} == expected
    assert targets.statistics["independence"] == pytest.approx(bar)
    assert (targets.labels >= 0).sum() < sum(label >= 0 for label in labellings[1])
    assert expected != plain_reliable_clusters(*labellings, 0.25 if bar > 0.25 else 1)[0]


def test_spcl_keeps_its_bar_through_a_generation_without_clusters():
    graph = graph_of(clustered(0, 60)[0])
    graph.previous = Targets(torch.arange(60), statistics={"independence": 0.7})
    targets = method_of("spcl", min_samples=100).build(graph)
    assert targets.labels.max() < 0 and targets.statistics["independence"] == 0.7


def test_spcl_never_parts_the_frames_of_a_track():
    tracks = torch.arange(200) // 2
    graph = graph_of(clustered(0, 200, noise=1.5)[0], tracks % 3, tracks=tracks)
    targets = method_of("spcl", k1=8, eps=0.5).build(graph)
    assert targets.labels.min() < 0 <= targets.labels.max()
    assert torch.equal(*targets.extras["class"].view(-1, 2).T)


def test_spcls_loss_is_the_plain_one():
    table, method = clustered(0, dim=DIM, noise=0.8)[0], method_of("spcl", k1=10, eps=0.4)
    targets, memory, _ = generation(method, graph_of(table))
    classes = [rows.tolist() for rows in targets.grouping.members()]
    classes += (targets.labels < 0).nonzero().tolist()
    images = torch.arange(16)
    assert targets.labels[images].min() < 0 <= targets.labels[images].max()
    features = F.normalize(table[images] + 0.2 * noise(0, 16)).requires_grad_()
    expected = []
    for feature, image in zip(features, images.tolist(), strict=True):
        logits = torch.stack([(table[rows] @ feature).mean() for rows in classes]) / 0.05
        own = next(at for at, rows in enumerate(classes) if image in rows)
        expected.append(-(logits.softmax(0)[own] + 1e-6).log())
    found = method.loss(features, images, targets, memory)
    assert_same_loss({"": found}, {"": torch.stack(expected).mean()}, [features])


def test_ices_loss_is_the_plain_one():
    table, _, cameras = clustered(0, dim=DIM, noise=0.5)
    method = method_of("ice", k1=10, negatives=5)
    # The centroids and the proxies come from the model's table, not from the graph's features.
    graph = graph_of(table, cameras)
    table = F.normalize(table + 0.1)
    targets, memory, images = generation(method, dataclasses.replace(graph, tables=(table,)))
    z = (4 * table[images] + noise(0, 16)).requires_grad_()
    f, k, u = F.normalize(z), *(F.normalize(table[images] + 0.2 * noise(n, 16)) for n in (1, 2))
    labels, y, seen_by = targets.labels, targets.labels[images], cameras[images]
    assert (y.view(4, 4) == y[::4, None]).all() and (seen_by[::4] != seen_by[1::4]).any()

    centroids = torch.stack([table[labels == c].mean(0) for c in range(labels.max() + 1)])
    across = torch.stack([proxy_term(f[i], table, labels, cameras, y[i]) for i in range(16)])
    hard = [
        -(torch.cat([s[y == y[i]].min()[None], s[y != y[i]]]) / 0.1).log_softmax(0)[0]
        for i, s in enumerate(f @ k.T)
    ]
    soft = (f @ k.T / 0.4).log_softmax(1), (u @ u.T / 0.4).softmax(1)
    expected = {
        "centroid": F.cross_entropy(z @ centroids.T / 0.5, y, label_smoothing=0.1),
        "camera": 0.5 * sum(across[seen_by == camera].mean() for camera in seen_by.unique()),
        "hard": torch.stack(hard).mean(),
        "soft": 10 * F.kl_div(*soft, reduction="batchmean"),
    }
    assert_same_loss(method.loss((f, z, k, u), images, targets, memory), expected, [z])


@pytest.mark.parametrize("epoch", [4, 5])
def test_pplrs_loss_is_the_plain_one(epoch):
    table, identities, cameras = clustered(0, dim=DIM, noise=0.5)
    cameras[identities < 6] = 0  # These have no proxy in another camera.
    method, graph = (
        method_of("pplr", k1=10, negatives=5),
        with_parts(graph_of(table, cameras), epoch),
    )
    targets, memory, images = generation(method, graph)
    objective = Classifiers(Encoder(settings_of(*MICRO).model), method)
    with torch.no_grad():
        objective.install(targets, memory)
    # (4, batch, DIM) the feature and then the parts, before they are scaled
    z = (4 * torch.stack(graph.tables)[:, images] + noise(0, 4, 16)).requires_grad_()
    labels, y = targets.labels, targets.labels[images]

    count = int(labels.max()) + 1
    logits = [
        z[at] @ F.normalize(torch.stack([one[labels == c].mean(0) for c in range(count)])).T
        for at, one in enumerate(graph.tables)
    ]
    whole, *parts = (dense.ranking(dense.similarities(one))[images, 1:21] for one in graph.tables)
    agreement = torch.tensor(
        [
            [len({*a} & {*b}) / len({*a} | {*b}) for a, b in zip(whole, part, strict=True)]
            for part in parts
        ]
    )[:, :, None]
    hot = F.one_hot(y, count)
    guessed = (agreement.softmax(0) * torch.stack(logits[1:]).detach().softmax(2)).sum(0)
    trust = agreement if epoch == 5 else [0.9] * 3
    of_parts = [
        F.cross_entropy(one, a * hot + (1 - a) / count)
        for one, a in zip(logits[1:], trust, strict=True)
    ]
    distances = [(z[0] - row).norm(dim=1) for row in z[0]]
    gaps = [d[y == y[i]].max() - d[y != y[i]].min() for i, d in enumerate(distances)]
    across = [
        torch.stack(
            [
                proxy_term(f, one, labels, cameras, labels[image], cameras[image])
                for f, image in zip(F.normalize(z[at]), images, strict=True)
            ]
        )
        for at, one in enumerate(graph.tables)
    ]
    assert 0 < across[0].count_nonzero() < 16
    expected = {
        "global": F.cross_entropy(logits[0], 0.5 * hot + 0.5 * guessed),
        "parts": sum(of_parts) / 3,
        "triplet": F.softplus(torch.stack(gaps)).mean(),
        "camera": 0.5 * (across[0].mean() + torch.stack(across[1:]).mean()),
    }
    outputs = F.normalize(z[0]), z[0], z[1:].transpose(0, 1)
    assert_same_loss(objective.loss(outputs, images, targets, memory), expected, [z])


def test_pplr_trains_the_largest_clusters_that_its_classifiers_hold():
    graph = with_parts(graph_of(clustered(0, noise=0.4)[0]))
    targets = method_of("pplr", k1=10, classes=3).build(graph)
    sizes = targets.labels[targets.labels >= 0].bincount()
    assert len(targets.extras["centroids"]) == 3 and "Raise method.classes" in targets.warnings[0]
    assert (targets.slots >= 0).sum() == sizes.topk(3).values.sum() < sizes.sum()


def test_pplr_says_that_it_needs_a_map():
    with pytest.raises(UserError, match=r"model\.pooling=average"):
        method_of("pplr").objective(Encoder(settings_of(*TINY, *SMALL_VIT).model))


@pytest.mark.parametrize("name", RECENT_METHODS)
def test_a_degenerate_graph_still_gives_finite_targets_and_batches(name):
    method = method_of(name)
    assert makes_clusters(method)
    for case in CASES:
        targets, _, images = generation(method, with_parts(graph_of(*awkward(case))))
        assert all(one.isfinite().all() for one in targets.extras.values()), case
        assert len(images) == 16 and (targets.slots[images] >= 0).all(), case
