"""A graph that reads the data: its radius, bursts, many cameras, whitening and reliability."""

import math
import shutil
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from reid.graph import lengths
from reid.graph.enrich import enriched
from reid.graph.lengths import LONGEST, list_length
from reid.graph.radius import best_radius
from reid.graph.whitening import RANK, shrinking_axes
from reid.methods import health
from reid.methods.reliability import judge
from reid.neighbours.sparse import Sparse
from reid.pages.verdict import verdicts
from tests.helpers import TINY, clustered, fit, graph_of, method_of, read_json, settings_of, succeed


def grouped(identities, cameras, noise=0.5, frames=1, signal=1, **settings):
    """Cluster synthetic features, with `frames` near copies of each image.

    Returns the lower of pair precision and pair recall, and the reliability.
    """
    rng = np.random.default_rng(0)
    points = signal * rng.normal(size=(identities.max() + 1, 128))[identities]
    points = np.repeat(points + noise * rng.normal(size=points.shape), frames, 0)
    features = F.normalize(torch.tensor(points + 0.02 * rng.normal(size=points.shape)).float())
    graph = graph_of(features, torch.tensor(cameras).repeat_interleave(frames))
    targets = method_of("camera_proxy", **settings).build(graph)
    truth = torch.tensor(identities).repeat_interleave(frames)
    right, claimed, true = targets.grouping.pair_counts(truth)
    reliability = judge(health.statistics(graph, targets, None))["reliability"]
    return min(right / max(1, claimed), right / true), reliability


@pytest.mark.parametrize("cameras", [1, 4])
@pytest.mark.parametrize("sizes", [[8] * 100, [200] * 6, [12] * 40 + [30] * 10])
def test_few_images_an_individual_or_hundreds(sizes, cameras):
    identities = np.repeat(np.arange(len(sizes)), sizes)
    quality, reliability = grouped(identities, np.arange(len(identities)) % cameras)
    assert quality > 0.9 and reliability == "high"


@pytest.mark.parametrize("cameras", [1, 4])
def test_a_burst_counts_as_one_view(cameras):
    data = np.arange(360) // 12, np.arange(360) % cameras
    bursts = {"frames": 10, "gaps": False, "k1": 20, "other_k1": 11}
    with_it, without = (grouped(*data, adapt=on, **bursts)[0] for on in (True, False))
    assert with_it > 0.95 > without


def with_look_alikes(each, cameras, noise):
    """Individuals in families of ten. Returns the graph and the identities."""
    rng, identities = np.random.default_rng(0), np.arange(1600) // each
    families, own = (rng.normal(size=(1600, 256)) for _ in range(2))
    points = families[identities // 10] + own[identities] + noise * rng.normal(size=own.shape)
    features = F.normalize(torch.tensor(points).float())
    return graph_of(features, torch.arange(1600) % cameras), torch.tensor(identities)


def pair_f1(graph, identities, **settings):
    targets = method_of("camera_proxy", **settings).build(graph)
    right, claimed, true = targets.grouping.pair_counts(identities)
    return 2 * right / (claimed + true)


@pytest.mark.parametrize(("each", "cameras"), [(4, 2), (4, 20), (100, 2), (100, 20)])
def test_the_lists_length_follows_the_data(each, cameras):
    data = with_look_alikes(each, cameras, noise=2)
    assert pair_f1(*data, gaps=False) > pair_f1(*data, gaps=False, other_k1=11) + 0.05


@settings(max_examples=10)
@given(seed=st.integers(0, 999), each=st.integers(4, 50), cameras=st.sampled_from([1, 3, 20]))
def test_a_list_is_about_as_long_as_an_image_has_mates(seed, each, cameras):
    rng, identities = np.random.default_rng(seed), np.arange(1200) // each
    points = rng.normal(size=(1200, 128))[identities] + rng.normal(size=(1200, 128))
    graph = graph_of(F.normalize(torch.tensor(points).float()), torch.arange(1200) % cameras)
    mates = each - (1 if cameras == 1 else math.ceil(each / cameras))
    assert mates / 2 <= list_length(graph, cameras > 1, usual=1).k <= max(4, 1.5 * mates)


@pytest.mark.parametrize(("each", "least"), [(4, 0.75), (100, 0.99)])
def test_few_images_or_many_that_fall_into_two_cameras_by_chance(each, least):
    rng, identities = np.random.default_rng(0), np.arange(1200) // each
    cameras, noise = rng.integers(2, size=1200), rng.uniform(0.8, 1.4, (1200, 1))
    points = rng.normal(size=(300, 128))[identities] + noise * rng.normal(size=(1200, 128))
    graph = graph_of(F.normalize(torch.tensor(points).float()), torch.tensor(cameras))
    assert pair_f1(graph, torch.tensor(identities)) > least


def test_the_length_is_read_from_the_data_once_in_a_build():
    graph, _ = with_look_alikes(4, 20, noise=2)
    with mock.patch("reid.methods.clustered.list_length", wraps=list_length) as reading:
        targets = method_of("camera_proxy").build(graph)
    assert "list_length" in targets.statistics and reading.call_count == 1


def test_a_short_list_can_be_asked_for_alone():
    assert pair_f1(*with_look_alikes(4, 20, noise=2), other_k1=3) > 0.5


def test_a_faint_peak_does_not_shorten_the_lists(monkeypatch):
    """The curve is that of an untrained encoder on Market-1501, and then the same three times."""
    curve, graph = np.array([0.0243, 0.0305, 0.0279, *[0.025] * 61]), graph_of(torch.eye(2000, 8))
    for scale, expected in ((1, 11), (3, 3)):
        monkeypatch.setattr(lengths, "_falls", lambda *_, scale=scale: scale * curve)
        assert list_length(graph, True, usual=11).k == expected


def test_individuals_larger_than_any_list_get_the_longest():
    assert list_length(with_look_alikes(130, 20, noise=2)[0], True, usual=11) == (LONGEST, False)


@pytest.mark.parametrize("count", [2, 100, 1000])
def test_features_that_show_no_individuals_get_the_usual_length(count):
    graph = graph_of(clustered(0, count, 128, noise=100)[0], torch.arange(count) % 4)
    assert [list_length(graph, across, usual=11) for across in (True, False)] == [(11, False)] * 2


def test_with_lists_that_fit_the_radius_stops_before_individuals_join_in_pairs():
    """Twenty cliques of ten. At 0.44 they join two by two, which leaves their sizes even."""
    a, b = torch.triu_indices(200, 200, 1)
    links = Sparse(a, b, torch.where(a // 10 == b // 10, 0.1, 0.44), 200).where(a // 20 == b // 20)
    found = [best_radius(links, 4, False, fit)[0].max() + 1 for fit in (True, False)]
    assert found == [20, 10]


def test_the_gap_that_cameras_agree_on_parts_individuals_and_not_their_families():
    assert pair_f1(*with_look_alikes(4, 2, noise=0.6)) == 1


def test_copies_of_a_picture_in_two_cameras_are_not_taken_for_an_individual():
    rng, shots = np.random.default_rng(0), np.arange(1200) // 4
    own, shot = (rng.normal(size=(300, 128)) for _ in range(2))
    points = own[shots // 6] + 0.6 * shot[shots] + 0.1 * rng.normal(size=(1200, 128))
    graph = graph_of(F.normalize(torch.tensor(points).float()), torch.arange(1200) % 2)
    assert pair_f1(graph, torch.tensor(shots // 6), pairs=False) == 1


def test_the_radius_follows_the_data():
    data = np.arange(1200) // 200, np.zeros(1200, int)
    assert grouped(*data, gaps=False, k1=20)[0] > 0.9 > grouped(*data, eps=0.5, k1=20)[0]


@pytest.mark.parametrize("cameras", [1, 4])
def test_individuals_of_any_size_and_those_seen_once_stay_alone(cameras):
    identities = np.repeat(np.arange(113), [1] * 40 + [2] * 30 + [4] * 30 + [10] * 10 + [300] * 3)
    data = identities, np.arange(len(identities)) % cameras
    assert grouped(*data)[0] == 1 and grouped(*data, gaps=False)[0] < 0.9


def test_tight_individuals_are_not_taken_for_bursts():
    assert grouped(np.arange(1000) // 20, np.zeros(1000, int), noise=0.05)[0] > 0.95


def test_hundreds_of_cameras():
    data = np.arange(3000) // 20, np.random.default_rng(1).integers(200, size=3000)
    assert grouped(*data, gaps=False)[0] > 0.95


def test_strangers_leave_a_cameras_lists():
    features, identities, _ = clustered(0, 600, 64, 30, noise=0.4)
    graph = graph_of(features, torch.arange(600) % 60)

    def weight_on_strangers(adapt):
        method = method_of("camera_proxy", adapt=adapt)
        encoding = method.encoding(graph, method.length(graph))
        return encoding.values[identities[encoding.rows] != identities[encoding.columns]].sum()

    assert weight_on_strangers(True) < weight_on_strangers(False) / 2


def test_colour_and_whitening_fade():
    graph = settings_of("+dataset=market").graph
    assert graph.aids(0, 200) == (0.6, 5) and graph.aids(60, 200)[0] == pytest.approx(0.3)
    assert graph.aids(400, 10_000) == (0, None)


def test_whitening_finds_individuals_under_a_loud_nuisance():
    features, identities, cameras = clustered(0, 400, 64, 40, cameras=1, noise=0.5)
    rng = torch.Generator().manual_seed(0)
    loud = F.normalize(
        features + torch.randn(400, 4, generator=rng) @ torch.randn(4, 64, generator=rng) / 2
    )
    plain, white = (graph_of(enriched(loud, cameras, None, 0, d)).nearest(5) for d in (None, 0.1))
    right = [(identities[x.indices] == identities[:, None]).float().mean() for x in (plain, white)]
    assert right[1] > right[0] + 0.1


SOUND = {"images": 1000, "cameras": 4, "clusters": 90, "largest": 30, "confirmed": 0.9, "edge": 0.7}


@pytest.mark.parametrize(
    "change",
    [
        {"outliers": 350},
        {"largest": 600},
        {"confirmed": 0.6},
        {"edge": 0.9},
        {"clusters": 13},
        {"cameras": 1, "confirmed": 1, "edge": 0},
    ],
)
def test_each_doubt_alone_makes_a_run_unreliable_unless_people_named_the_images(change):
    found = [SOUND, SOUND | change, SOUND | change | {"named": 950}]
    assert [judge(one, True)["reliability"] for one in found] == ["high", "low", "high"]


@pytest.mark.parametrize(("method", "settings"), [("knn", {}), ("camera_proxy", {"eps": 0.6})])
def test_neither_neighbours_nor_tracks_in_noise_are_evidence(method, settings):
    noise = clustered(0, 600, 128, noise=100)[0]
    graph = graph_of(noise, tracks=torch.arange(600) // 5)
    found = health.statistics(graph, method_of(method, **settings).build(graph), None)
    assert found["confirmed"] < 0.3 and judge(found)["reliability"] == "low"


def test_copies_of_one_photo_are_one_group(market, tmp_path):
    (tmp_path / "same").mkdir()
    for number in range(60):
        shutil.copy(next(market.glob("query/*")), tmp_path / "same" / f"{number}.png")
    run = fit(["+dataset=folder", f"dataset.root={tmp_path / 'same'}", *TINY], tmp_path / "run")
    succeed("cluster", f"run={run['out']}", f"out={tmp_path / 'found'}")
    found = read_json(tmp_path / "found" / "summary.json")
    assert (found["clusters"], found["reliability"]) == (1, run["reliability"])


@pytest.mark.parametrize("cameras", [1, 4])
def test_noise_is_not_reliable(cameras):
    assert grouped(np.arange(800) // 8, np.arange(800) % cameras, signal=0)[1] == "low"


@pytest.mark.parametrize("shape", [(500, 20), (30, 300), (900, 400)])
def test_whitening_equals_the_dense_formula(shape):
    rows = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    rows /= torch.arange(1, shape[1] + 1)
    axes = shrinking_axes(rows, 5)
    variances, directions = torch.linalg.eigh(rows.double().T @ rows.double())
    floor = 5 * variances.mean()
    expected = directions * (floor / (variances + floor)).sqrt() @ directions.T
    assert len(axes) == RANK
    torch.testing.assert_close(
        torch.eye(shape[1]) - axes.T @ axes, expected.float(), atol=2e-3, rtol=0
    )


def test_a_run_leads_with_better_or_worse():
    summary = {
        "initial": {"mAP": 0.2},
        "final": {"mAP": 0.1},
        **judge({"images": 9, "outliers": 8}),
    }
    first, low, cure = verdicts(summary)
    assert first.startswith("Worse") and "89%" in low and "untrained" in cure
    assert verdicts({**summary, "final": {"mAP": 0.3}})[0].startswith("Better")


def test_a_preset_sets_augmentation_pooling_and_priors():
    above = settings_of("+dataset=folder", "+experiment=cpu", "preset=overhead")
    assert (above.augment.rotation, above.model.stripes) == (180, [0, 1, 1, 0])
    assert not above.graph.colour and settings_of("preset=objects").graph.colour
