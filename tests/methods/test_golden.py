"""Against what the authors' released programs compute. REID_GOLDEN names their outputs."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import torch

import reid
from reid.graph.clustering import adjusted_rand
from reid.methods.memory import Memory
from tests.graph.test_jaccard import as_matrix
from tests.helpers import BACKENDS, ROOT, graph_of, method_of, sets

GOLDEN = Path(os.environ.get("REID_GOLDEN", ROOT.parent / "shared" / "golden"))
pytestmark = pytest.mark.skipif(
    not GOLDEN.is_dir(), reason="the published programs' outputs are absent"
)


@pytest.fixture
def expected():
    return np.load(GOLDEN / "expected.npz")


@pytest.fixture(params=BACKENDS)
def graph(request):
    train = np.load(GOLDEN / "train.npz")
    return graph_of(
        torch.from_numpy(train["features"]), torch.from_numpy(train["cameras"]), request.param
    )


@pytest.mark.parametrize("name", ["gsmlp", "mmcl", "knn"])
def test_positives(name, graph, expected):
    theirs = np.split(expected[f"{name}_indices"], expected[f"{name}_indptr"][1:-1])
    ours = sets(method_of(name).build(graph).positives)
    assert np.mean([a == set(b) for a, b in zip(ours, theirs, strict=True)]) >= 0.995


@pytest.mark.parametrize(("kind", "eps"), [("plain", 0.6), ("camera", 0.4)])
def test_clusters(kind, eps, graph, expected):
    method = method_of("cluster_contrast", jaccard=kind, eps=eps)
    distances = as_matrix(method.encoding(graph))
    np.testing.assert_allclose(distances[:40], expected[f"{kind}_jaccard_rows"], atol=1e-4)
    ours, theirs = method.build(graph).labels, torch.from_numpy(expected[f"{kind}_labels"]).long()
    assert torch.equal(ours < 0, theirs < 0)
    assert adjusted_rand(ours, theirs) >= 0.99


def test_loss(graph, expected):
    method = method_of("gsmlp")
    targets, batch = method.build(graph), torch.from_numpy(expected["loss_batch"])
    loss = method.loss(batch, torch.arange(64), targets, Memory(graph.features, np.arange(1500)))
    assert float(loss) == pytest.approx(float(expected["smlc_loss"]), abs=1e-5)


def test_scores():
    theirs, ours = json.loads((GOLDEN / "scores.json").read_text()), reid.score(GOLDEN / "test.npz")
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-5)
