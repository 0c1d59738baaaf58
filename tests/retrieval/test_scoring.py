import io

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import reid
from reid.retrieval import metrics
from reid.retrieval.features import Features, load_features
from reid.retrieval.thresholds import calibrate, stranger_scores
from tests import dense
from tests.helpers import BACKENDS, clustered, search_of

SPLIT = np.repeat(["query", "gallery"], [25, 75])


def expected(distances, identities, cameras):
    """The dense reference's scores, where the first 25 images are the queries."""
    return dense.scores(
        distances[:25, 25:], identities[:25], identities[25:], cameras[:25], cameras[25:]
    )


@given(seed=st.integers(0, 999), ties=st.booleans())
def test_scores_are_the_plain_protocols(seed, ties):
    features, identities, cameras = (
        part.numpy() for part in clustered(seed, 100, identities=30, noise=1.2)
    )
    if ties:
        features = np.eye(4, dtype=np.float32)[features[:, :4].argmax(1)]
    identities[::9] = -1
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(metrics, "_SCORES_AT_ONCE", 700)
        found = metrics.score(
            Features(features, identities=identities, cameras=cameras, split=SPLIT)
        )
    plain = expected(-features @ features.T, identities, cameras)
    assert {key: found[key] for key in plain} == pytest.approx(plain)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=10)
@given(seed=st.integers(0, 999))
def test_reranking_is_the_dense_one(backend, seed):
    features, identities, cameras = clustered(seed, 100, noise=1.3)
    squared = 2 - 2 * dense.similarities(features)
    scaled = squared / squared.max(1, keepdims=True)
    distances = 0.7 * dense.plain_jaccard(features, 20, 6) + 0.3 * scaled
    identities, cameras = identities.numpy(), cameras.numpy()
    data = Features(features.numpy(), identities=identities, cameras=cameras, split=SPLIT)
    found = metrics.score(data, rerank=search_of(backend))
    assert found["mAP"] == pytest.approx(expected(distances, identities, cameras)["mAP"], abs=1e-4)


def test_reranking_counts_an_image_once_if_it_is_a_query_and_in_the_gallery():
    features, identities, _ = (part.numpy() for part in clustered(0, 100, noise=1.3))
    twice, split = np.tile(np.arange(100), 2), np.repeat(["query", "gallery"], 100)
    data = Features(features[twice], twice.astype(str), identities[twice], split=split)
    once = reid.score(features, identities, rerank=True)
    assert reid.score(data, rerank=True)["mAP"] == pytest.approx(once["mAP"])


@pytest.mark.parametrize("cameras", [None, np.zeros(100)])
def test_with_one_camera_or_none_only_the_image_itself_is_ignored(cameras):
    features, identities, _ = (part.numpy() for part in clustered(0, 100, noise=1.5))
    found, own = reid.score(features, identities, cameras), np.arange(100)
    assert found["mAP"] == pytest.approx(
        dense.scores(-features @ features.T, identities, identities, own, own)["mAP"]
    )
    assert "own image" in found["rule"]


def test_a_file_from_another_tool_is_accepted(tmp_path):
    features, identities, cameras = (part.numpy() for part in clustered(0, 100))
    scaled = (features * np.arange(1, 101)[:, None] * 50).astype(np.float16)
    names = np.char.add("Zoë ", identities.astype(str))
    np.savez_compressed(
        tmp_path / "f.npz",
        features=scaled,
        identities=names,
        cameras=cameras[:, None],
        split=np.char.upper(SPLIT).astype("S"),
    )
    assert reid.score(tmp_path / "f.npz") == pytest.approx(
        reid.score(torch.from_numpy(features), identities, cameras, SPLIT), abs=1e-3
    )


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"feats": np.eye(2)}, "as `features`"),
        ({"features": np.ones(3)}, "one row for each image"),
        ({"features": np.eye(2), "cameras": [1]}, "each of the 2 rows"),
        ({"features": np.eye(2), "paths": np.array(["a", None])}, "never unpickles"),
        ({"features": np.eye(2), "format_version": 9}, "Upgrade reid"),
        ({"features": np.eye(2)}, "needs `identities`"),
        ({"features": np.eye(2), "identities": [1, 2]}, "No query has a right answer"),
        ({"features": np.eye(3)[:, :2], "identities": [1, 1, 1]}, r"rows \[2\]"),
    ],
)
def test_a_bad_feature_file_gets_its_cause(tmp_path, arrays, words):
    np.savez(tmp_path / "f.npz", **arrays)
    with pytest.raises(reid.UserError, match=words):
        reid.score(tmp_path / "f.npz")


@settings(max_examples=300)
@given(at=st.integers(0, 700), junk=st.binary(max_size=3), cut=st.sampled_from([0, 1, 2, 900]))
def test_a_damaged_feature_file_is_read_right_or_refused(tmp_path, at, junk, cut):
    file = io.BytesIO()
    np.savez(file, features=np.eye(4, dtype=np.float32), identities=np.arange(4))
    (tmp_path / "f.npz").write_bytes(file.getvalue()[:at] + junk + file.getvalue()[at + cut :])
    try:
        assert np.array_equal(load_features(tmp_path / "f.npz").features, np.eye(4))
    except reid.UserError as error:
        assert "f.npz" in str(error)


@pytest.mark.parametrize("per", ["query", "pair"])
@pytest.mark.parametrize("gallery_is_labelled", [True, False])
def test_a_threshold_holds_its_rate_on_other_identities(per, gallery_is_labelled):
    features, identities, _ = (part.numpy() for part in clustered(0, 6000, 64, 3000, noise=0.8))
    data = Features(features, identities=identities)
    labelled, gallery, strangers = (
        data.take(np.isin(identities % 6, kept)) for kept in ([0], [1, 2, 3], [4, 5])
    )
    threshold = calibrate(
        labelled, gallery if gallery_is_labelled else Features(gallery.features), 0.1, per
    )
    assert 0.06 < (stranger_scores(strangers, gallery, per) >= threshold).mean() < 0.15
