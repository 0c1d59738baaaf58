"""What helps a graph, and judges it: colour, whitening and reliability."""

import shutil

import pytest
import torch
from torch.nn import functional as F

from reid.graph.enrich import enriched
from reid.graph.whitening import RANK, shrinking_axes
from reid.methods import health
from reid.methods.reliability import judge
from reid.pages.verdict import verdicts
from tests.helpers import TINY, clustered, fit, graph_of, method_of, read_json, settings_of, succeed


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
@pytest.mark.parametrize(("noise", "expected"), [(0.5, "high"), (100, "low")])
def test_individuals_are_reliable_and_noise_is_not(cameras, noise, expected):
    features, _, seen_by = clustered(0, 800, 128, 60, cameras, noise)
    graph = graph_of(features, seen_by)
    found = health.statistics(graph, method_of("camera_proxy").build(graph), None)
    assert judge(found)["reliability"] == expected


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
