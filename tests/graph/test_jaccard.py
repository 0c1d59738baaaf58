"""The Jaccard distance, DBSCAN and enriched features, against plain definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from reid.graph import jaccard
from reid.graph.clustering import adjusted_rand, dbscan, vote_by_track
from reid.graph.enrich import colour_descriptor, graph_features
from reid.neighbours.sparse import Sparse
from tests import dense
from tests.helpers import BACKENDS, clustered, graph_of

seeds = st.integers(0, 999)


def as_matrix(encoding):
    pairs, matrix = jaccard.close_pairs(encoding, 1.0), 1 - np.eye(encoding.size)
    rows, columns = pairs.rows.numpy(), pairs.columns.numpy()
    matrix[rows, columns] = matrix[columns, rows] = pairs.values.numpy()
    return matrix


@pytest.mark.parametrize("backend", BACKENDS)
@given(seed=seeds, count=st.integers(2, 80), k1=st.integers(2, 30), k2=st.integers(1, 6))
def test_plain_jaccard_is_the_dense_one(backend, seed, count, k1, k2):
    features = clustered(seed, count)[0]
    encoding = jaccard.plain_encoding(
        features, graph_of(features, None, backend).nearest(30), k1, k2
    )
    np.testing.assert_allclose(
        as_matrix(encoding), dense.plain_jaccard(features, k1, k2), atol=1e-5
    )


@pytest.mark.parametrize("backend", BACKENDS)
@given(seed=seeds, count=st.integers(2, 80), cameras=st.integers(2, 12))
def test_camera_jaccard_is_the_dense_one(backend, seed, count, cameras):
    features, _, camera = clustered(seed, count, cameras=cameras)
    graph = graph_of(features, camera, backend)
    encoding = jaccard.camera_encoding(graph.in_own_camera(6), graph.in_other_cameras(11), 2, 4)
    np.testing.assert_allclose(
        as_matrix(encoding), dense.camera_jaccard(features, camera, 6, 11, 2, 4), atol=1e-5
    )


def test_identical_images_make_no_quadratic_graph(monkeypatch):
    monkeypatch.setattr(jaccard, "MAX_MEETINGS", 8)
    features = torch.ones(400, 4) / 2
    pairs = jaccard.close_pairs(
        jaccard.plain_encoding(features, graph_of(features).nearest(30), 30, 6), 0.6
    )
    assert len(pairs.rows) < 400 * 40
    assert (dbscan(pairs, 4) == 0).float().mean() > 0.9


@given(seed=seeds, eps=st.floats(0.02, 0.2), least=st.integers(1, 6))
def test_dbscan_gives_scikit_learns_labels(seed, eps, least):
    points = torch.from_numpy(np.random.default_rng(seed).random((120, 2)))
    rows, columns = (torch.cdist(points, points) <= eps).triu(1).nonzero(as_tuple=True)
    labels = dbscan(Sparse(rows, columns, torch.zeros(len(rows)), 120), least)
    assert labels.tolist() == DBSCAN(eps=eps, min_samples=least).fit_predict(points).tolist()


@given(seed=seeds)
def test_adjusted_rand_is_scikit_learns_with_outliers_alone(seed):
    labels = np.random.default_rng(seed).integers(-1, 4, (2, 50))
    alone = np.where(labels < 0, 10 + np.arange(50), labels)
    assert adjusted_rand(*torch.from_numpy(labels)) == pytest.approx(adjusted_rand_score(*alone))


def test_a_track_takes_its_commonest_cluster_or_a_new_one():
    labels = torch.tensor([0, 0, 1, -1, -1, -1, 1, -1, -1])
    tracks = torch.tensor([0, 0, 0, 0, 1, 1, -1, -1, 2])
    assert vote_by_track(labels, tracks).tolist() == [0, 0, 0, 0, 2, 2, 1, -1, -1]


def test_standardising_removes_a_cameras_bias():
    features, identities, cameras = clustered(0, 300, noise=0.3)
    biased = torch.nn.functional.normalize(features + 2 * torch.eye(24)[cameras])

    def found_in_other_cameras(rows):
        nearest = graph_of(rows).nearest(20).indices
        return (
            ((identities[nearest] == identities[:, None]) & (cameras[nearest] != cameras[:, None]))
            .float()
            .mean()
        )

    assert found_in_other_cameras(biased) < 0.05
    assert found_in_other_cameras(graph_features(biased, cameras, None, 0)) > 0.4


def test_colour_has_its_share_of_the_similarity():
    table, _, cameras = clustered(0, 30)
    colour = colour_descriptor(
        torch.randint(256, (30, 16, 8, 3), dtype=torch.uint8, generator=torch.manual_seed(0))
    )
    mixed, plain, coloured = (
        graph_features(table, cameras, colour, share) for share in (0.8, 0, 1)
    )
    torch.testing.assert_close(mixed @ mixed.T, 0.2 * plain @ plain.T + 0.8 * coloured @ coloured.T)


def test_the_colour_descriptor_tells_hues_apart_and_survives_grey():
    colours = torch.tensor(
        [[220, 30, 20], [230, 40, 20], [20, 220, 20], [20, 20, 220], [90, 90, 90]]
    )
    found = colour_descriptor(colours.byte()[:, None, None].expand(5, 16, 8, 3))
    torch.testing.assert_close(found @ found.T, torch.block_diag(torch.ones(2, 2), torch.eye(3)))
