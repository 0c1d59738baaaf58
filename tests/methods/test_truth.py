"""The figures that compare groups with the true identities, and that training never sees."""

import random
import threading

import numpy as np
import pytest
import torch
from sklearn.metrics import normalized_mutual_info_score

from reid.methods import truth
from reid.methods.base import Targets
from reid.support.sheets import write_csv
from reid.telemetry.logged import LoggedRun
from tests.helpers import TINY, clustered, fit, graph_of, market_rows

FIGURES = {"pair_precision", "pair_recall", "nmi"}


@pytest.mark.parametrize("seed", range(3))
def test_the_figures_equal_plain_ones_over_the_images_of_known_identity(seed):
    features, identities, _ = clustered(seed, count=60, identities=6)
    rng, identities = np.random.default_rng(seed), identities.numpy()
    labels = np.where(rng.random(60) < 0.3, rng.integers(-1, 3, 60), identities)
    labels[:5] = identities[-9:] = -1
    found = truth.against_identities(graph_of(features), Targets(torch.tensor(labels)), identities)

    labels, identities = labels[:-9], identities[:-9]
    claimed = np.triu((labels[:, None] == labels) & (labels >= 0), 1)
    true = np.triu(identities[:, None] == identities, 1)
    own_labels = [label if label >= 0 else 100 + row for row, label in enumerate(labels)]
    assert found == pytest.approx(
        {
            "pair_precision": true[claimed].mean(),
            "pair_recall": claimed[true].mean(),
            "nmi": normalized_mutual_info_score(identities, own_labels),
        }
    )


@pytest.mark.parametrize(
    ("labels", "identities", "expected"),
    [([0, 0], [3, 3], 1), ([0, 0], [0, 1], 0), ([-1, -1], [0, 0], 0), ([-1, -1], [0, 1], 1)],
)
def test_the_nmi_of_one_group_or_of_none(labels, identities, expected):
    assert truth.nmi(np.array(labels), np.array(identities)) == expected


def test_positives_have_pairs_but_no_nmi():
    positives = torch.tensor([[0, 1], [1, 2], [2, -1]])
    targets = Targets(torch.arange(3), positives=positives)
    found = truth.against_identities(graph_of(torch.eye(3)), targets, np.array([0, 0, 1]))
    assert found == {"pair_precision": 0.5, "pair_recall": 0.5}


def test_identities_reach_the_logs_on_the_worker_and_change_nothing_else(
    market, tmp_path, monkeypatch
):
    threads = set()

    def watched(*arguments):
        threads.add(threading.current_thread().name)
        return truth.against_identities(*arguments)

    monkeypatch.setattr("reid.training.dataset.against_identities", watched)
    paths, true, cameras, _ = zip(*market_rows(market)[::2], strict=True)
    shuffled = random.Random(0).sample(true, len(true))
    outcomes, logged = [], {}
    for name, identities in {"true": true, "shuffled": shuffled, "none": [""] * len(true)}.items():
        rows = zip(paths, identities, cameras, strict=True)
        write_csv(tmp_path / "list.csv", ["path", "identity", "camera"], rows)
        data = ["+dataset=csv", f"dataset.root={tmp_path / 'list.csv'}", "dataset.holdout=0"]
        summary = fit([*data, *TINY], tmp_path / name, "train.epochs=2")
        outcomes.append([summary[key] for key in ("weights_sha256", "reliability_reasons")])
        logged[name] = LoggedRun.read(tmp_path / name).of("generation")

    assert outcomes[0] == outcomes[1] == outcomes[2]
    assert [name.startswith("reid-refresh") for name in threads] == [True]
    assert len(logged["true"]) == 2
    for right, wrong, unknown in zip(*logged.values(), strict=True):
        assert all(right[key] > wrong[key] for key in FIGURES)
        assert FIGURES.isdisjoint(unknown)
