"""A graph that reads the data: its radius, bursts, many cameras, whitening and reliability."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from reid.graph.whitening import RANK, shrinking_axes
from reid.methods import health
from reid.methods.reliability import judge
from reid.pages.verdict import verdicts
from tests.helpers import graph_of, method_of, settings_of


def grouped(identities, cameras, noise=0.5, frames=1, signal=1):
    rng = np.random.default_rng(0)
    points = signal * rng.normal(size=(identities.max() + 1, 128))[identities]
    points = np.repeat(points + noise * rng.normal(size=points.shape), frames, 0)
    features = F.normalize(torch.tensor(points + 0.02 * rng.normal(size=points.shape)).float())
    graph = graph_of(features, torch.tensor(cameras).repeat_interleave(frames))
    targets = method_of("camera_proxy").build(graph)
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
    assert grouped(np.arange(360) // 12, np.arange(360) % cameras, frames=10)[0] > 0.95


def test_tight_individuals_are_not_taken_for_bursts():
    assert grouped(np.arange(1000) // 20, np.zeros(1000, int), noise=0.05)[0] > 0.95


def test_hundreds_of_cameras():
    assert (
        grouped(np.arange(3000) // 20, np.random.default_rng(1).integers(200, size=3000))[0] > 0.95
    )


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
