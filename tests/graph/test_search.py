"""The exact and the approximate search on each backend, against dense scores."""

from unittest import mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from reid.neighbours import approximate, backends, exact, faiss_gpu, search
from reid.neighbours.torch_backend import TorchBackend
from reid.support.devices import thread_count
from tests.helpers import BACKENDS, clustered, search_of, sets

cases = given(
    seed=st.integers(0, 999),
    count=st.integers(1, 90),
    k=st.integers(1, 40),
    cameras=st.integers(1, 9),
)


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(exact, "TILE", 16)
    monkeypatch.setattr(exact, "KEY_TILES", 4)
    monkeypatch.setattr(faiss_gpu, "MAX_KEYS", 50)


class WholeRows(faiss_gpu.FaissGpuBackend):
    """The GPU backend with its one kernel replaced, so that the code around it runs here."""

    def _kernel(self, queries, keys, k):
        assert k <= len(keys) <= faiss_gpu.MAX_KEYS
        return (queries @ keys.T).topk(k)


def any_search(name):
    return search.Search(WholeRows(), "exact") if name == "whole rows" else search_of(name)


def assert_best(found, scores, k):
    """The lists hold the k best of each row of the dense scores, with padding where it has few."""
    expected = F.pad(scores, (0, k), value=-torch.inf).topk(k).values
    torch.testing.assert_close(found.similarities, expected, atol=1e-5, rtol=0)
    assert torch.equal(found.indices < 0, expected == -torch.inf)
    real = found.indices >= 0
    torch.testing.assert_close(
        scores.gather(1, found.indices.clamp(min=0))[real], expected[real], atol=1e-5, rtol=0
    )


@pytest.mark.parametrize("backend", [*BACKENDS, "whole rows"])
@cases
def test_exact_lists_are_the_dense_ones(backend, seed, count, k, cameras):
    features, _, camera = clustered(seed, count, cameras=cameras)
    scores, same, finder = features @ features.T, camera[:, None] == camera, any_search(backend)
    assert_best(finder.nearest(features, k), scores, k)
    assert_best(finder.within(features, camera, k), scores.masked_fill(~same, -torch.inf), k)
    assert_best(finder.across(features, camera, k), scores.masked_fill(same, -torch.inf), k)


@pytest.mark.parametrize("backend", [*BACKENDS, "whole rows"])
def test_a_duplicate_still_lists_itself_first_and_once(backend):
    lists = any_search(backend).nearest(F.normalize(torch.ones(40, 8)), 5).indices
    assert lists[:, 0].tolist() == list(range(40))
    assert all(len(row) == 5 for row in sets(lists))


def test_a_search_leaves_the_thread_count_alone():
    with thread_count(2):
        search_of("faiss").nearest(clustered(0)[0], 5)
        assert torch.get_num_threads() == 2


def test_lists_by_camera_cost_about_half_of_one_full_search():
    class Counting(TorchBackend):
        pairs = 0

        def products(self, queries, keys):
            self.pairs += len(queries) * len(keys)
            return queries @ keys.T

    features, _, cameras = clustered(0, 640, cameras=8)
    finder = search.Search(Counting(), "exact")
    finder.within(features, cameras, 6)
    finder.across(features, cameras, 21)
    assert finder.backend.pairs < 0.6 * 640**2


def recall(found, expected):
    pairs = zip(sets(found.indices), sets(expected.indices), strict=True)
    return sum(len(ours & true) for ours, true in pairs) / found.indices.numel()


@pytest.fixture
def large(monkeypatch):
    """Features whose variance falls from one dimension to the next, and their cameras."""
    monkeypatch.setattr(exact, "TILE", 1024)
    features, _, cameras = clustered(1, 3000, 256, 75)
    return F.normalize(features / torch.arange(4, 260) ** 0.7), cameras


@pytest.mark.parametrize("backend", BACKENDS)
def test_approximate_search_reaches_the_recall_that_it_reports(backend, large):
    features, cameras = large
    for ask in (lambda s: s.nearest(features, 20), lambda s: s.across(features, cameras, 11)):
        finder = search_of(backend, "approximate", recall=0.9)
        found = ask(finder)
        assert 0.9 <= finder.recall < 1
        assert recall(found, ask(search_of())) == pytest.approx(finder.recall, abs=0.02)
        real = found.indices >= 0
        true_scores = (features @ features.T).gather(1, found.indices.clamp(min=0))
        torch.testing.assert_close(found.similarities[real], true_scores[real])


@pytest.mark.parametrize("backend", [*BACKENDS, "whole rows"])
@cases
def test_the_shares_of_an_exact_search_hold_its_answer(backend, seed, count, k, cameras):
    features, _, camera = clustered(seed, count, cameras=cameras)
    signs = torch.arange(features.shape[1]) % 2 * 2.0 - 1
    shares = []
    for share in range(3):
        problem = exact.Problem(features, features, camera, k, signs, part=(share, 3))
        shares.append(any_search(backend).answer(problem, recall=None))
    scores, at = torch.cat([share.scores for share in shares], 1).topk(k)
    found = search.Neighbours(scores, torch.cat([s.indices for s in shares], 1).gather(1, at))
    same = camera[:, None] == camera
    assert_best(found, (features * signs @ features.T).masked_fill(same, -torch.inf), k)


@given(seed=st.integers(0, 999))
def test_both_backends_score_a_shortlist_alike(seed):
    keys, lists, _ = clustered(seed, 60, identities=20)
    lists = lists.view(10, 6) - 1
    found, expected = (search_of(b).backend.list_products(keys[:10], keys, lists) for b in BACKENDS)
    torch.testing.assert_close(found, expected)


def test_a_long_scan_in_two_sweeps_finds_the_same(large, monkeypatch):
    monkeypatch.setattr(approximate, "_probes_needed", lambda *_: 9)
    expected = search_of(mode="approximate").nearest(large[0], 10)
    monkeypatch.setattr(approximate, "_FIRST_SWEEP_CELLS", 2)
    assert recall(search_of(mode="approximate").nearest(large[0], 10), expected) > 0.999


def test_a_low_recall_makes_it_search_again(large, monkeypatch):
    needed, calls = approximate._probes_needed, []

    def too_few_at_first(*arguments):
        calls.append(arguments)
        return 1 if len(calls) == 1 else needed(*arguments)

    monkeypatch.setattr(approximate, "_probes_needed", too_few_at_first)
    found = search_of(mode="approximate").nearest(large[0], 30)
    assert len(calls) == 2
    assert recall(found, search_of().nearest(large[0], 30)) > 0.97


@pytest.mark.parametrize(("limit", "approximated"), [(2999, True), (3000, False)])
def test_auto_switches_by_size(large, monkeypatch, limit, approximated):
    monkeypatch.setitem(search.EXACT_UP_TO, "cpu", limit)
    finder = search_of(mode="auto")
    finder.nearest(large[0], 5)
    assert finder.approximate == approximated


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a computer where the probe fails")
def test_a_failed_gpu_probe_falls_back_and_says_so_once(messages):
    backends._fall_back.cache_clear()
    names = [backends.choose_backend("faiss", torch.device("cuda", 0)).name for _ in range(2)]
    assert names == ["torch", "torch"]
    assert messages.text.count("Searching with torch") == 1


def test_the_gpu_call_is_one_that_faiss_accepts(monkeypatch):
    """All but the kernel: SWIG checks the type of every field as it is set."""
    faiss = pytest.importorskip("faiss")
    if not hasattr(faiss, "GpuDistanceParams"):
        pytest.skip("needs the GPU build of FAISS")
    backend, kernel = faiss_gpu.FaissGpuBackend(), mock.Mock()
    monkeypatch.setattr(faiss, "bfKnn", kernel)
    monkeypatch.setattr(
        faiss, "StandardGpuResources", mock.create_autospec(faiss.StandardGpuResources)
    )
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: mock.Mock(cuda_stream=64))
    scores, _ = backend.top(torch.ones(3, 8), torch.ones(5, 8), 2)
    resources, call = kernel.call_args.args
    assert (call.numQueries, call.numVectors, call.dims, call.k) == (3, 5, 8, 2)
    assert call.metric == faiss.METRIC_INNER_PRODUCT and int(call.outDistances) == scores.data_ptr()
    assert int(resources.setDefaultStream.call_args.args[1]) == 64
    resources.setTempMemory.assert_called_once_with(faiss_gpu.SCRATCH_BYTES)
