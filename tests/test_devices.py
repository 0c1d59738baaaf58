"""The same checks on every device that is here. tools/gpu_check.py runs the CUDA ones."""

from unittest import mock

import pytest
import torch

import reid
from reid.graph.clustering import adjusted_rand
from reid.training.run import _release_memory
from tests.helpers import BACKENDS, METHODS, clustered, fit, graph_of, method_of, search_of, sets
from tests.training.test_resume import stop_at

CARDS = torch.cuda.device_count()
needs_gpu = pytest.mark.skipif(not CARDS, reason="needs a CUDA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=needs_gpu)])
def device(request):
    return torch.device(request.param)


@pytest.mark.parametrize("mode", ["exact", "approximate"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_search_finds_the_neighbours(device, backend, mode):
    features, _, cameras = (part.to(device) for part in clustered(0, 2500, 128, 60))
    found = search_of(backend, mode, device).across(features, cameras, 10).similarities
    expected = (features @ features.T).masked_fill(cameras[:, None] == cameras, -1).topk(10).values
    assert (found >= expected[:, -1:] - 1e-4).float().mean() >= (1 if mode == "exact" else 0.95)


@needs_gpu
@pytest.mark.parametrize("name", METHODS)
def test_cuda_builds_the_same_targets(name):
    features, _, cameras = clustered(0, 600, identities=40)
    here, there = (
        method_of(name).build(graph_of(features.to(d), cameras.to(d), "faiss"))
        for d in ("cpu", "cuda")
    )
    if here.labels is not None:
        assert adjusted_rand(here.labels, there.labels.cpu()) > 0.99
    else:
        assert (
            sum(a == b for a, b in zip(sets(here.positives), sets(there.positives), strict=True))
            >= 594
        )


@pytest.mark.parametrize("method", ["camera_proxy", "gsmlp"])
def test_a_deterministic_run_is_the_same_async_blocking_and_resumed(device, method, tiny, tmp_path):
    arguments = [
        *tiny,
        f"device={device}",
        f"method={method}",
        "deterministic=true",
        "refresh.lag=2",
        "train.store=device",
    ]
    expected = fit(arguments, tmp_path / "blocking", "refresh.mode=blocking")["weights_sha256"]
    assert fit(arguments, tmp_path / "async")["weights_sha256"] == expected
    stop_at(7, arguments, tmp_path / "resumed")
    assert reid.fit(f"resume={tmp_path / 'resumed'}")["weights_sha256"] == expected


@needs_gpu
@pytest.mark.parametrize(
    "change",
    [
        *(
            "train.precision=fp16",
            "train.precision=auto",
            "train.store=host",
            "refresh.device=cpu",
            "train.compile=auto",
            "train.compile=true train.cuda_graphs=true",
        ),
        pytest.param(
            "refresh.device=cuda:1", marks=pytest.mark.skipif(CARDS < 2, reason="needs two GPUs")
        ),
    ],
)
def test_cuda_runs_to_the_end(change, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr("reid.training.compiling.LEAST_STEPS", 12)  # Else `auto` would not compile.
    summary = fit(tiny, tmp_path, "device=cuda", *change.split())
    # fp16 may overflow a few times while its scale comes down.
    assert summary["steps"] == 12 and summary["skipped_steps"] <= 4 * ("fp16" in change)
    assert summary["lanes"]["training"]["forward"] > 0
    assert summary["compiled"] == ("compile" in change)


def test_a_refused_run_never_starts_cuda(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: False)
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", reset := mock.Mock())
    _release_memory(torch.device("cuda", 0))
    reset.assert_not_called()


def test_embedding_turns_tf32_off_for_its_own_time(run, market):
    model, seen = reid.load(run), []
    model.neck.register_forward_hook(lambda *_: seen.append(torch.backends.cudnn.allow_tf32))
    reid.extract(model, market / "query")
    assert set(seen) == {False} and torch.backends.cudnn.allow_tf32
