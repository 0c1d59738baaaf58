"""Scores over drawn galleries, as VehicleID's protocol has them."""

from dataclasses import replace

import numpy as np
import pytest

from reid import UserError
from reid.data.draws import drawn_gallery
from reid.retrieval.features import Features, as_features
from reid.retrieval.metrics import score

IDENTITIES = np.repeat(np.arange(12), [1, *range(2, 13)])
PATHS = np.array([f"/cars/{at:07}.jpg" for at in range(len(IDENTITIES))])


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(12, 8))[IDENTITIES] + rng.normal(size=(len(IDENTITIES), 8))
    return as_features("test", rows, identities=IDENTITIES, paths=PATHS)


def test_a_draw_takes_one_image_of_each_identity_and_any_as_often():
    draws = np.array([drawn_gallery(IDENTITIES, PATHS, draw) for draw in range(400)])
    assert all(IDENTITIES[drawn].tolist() == list(range(12)) for drawn in draws)
    np.testing.assert_allclose(draws.mean(0), 1 / np.bincount(IDENTITIES)[IDENTITIES], atol=0.08)


def test_the_scores_are_the_mean_of_plain_rankings(data):
    ranks = []
    for draw in range(10):
        gallery = drawn_gallery(IDENTITIES, PATHS, draw)
        order = np.argsort(-data.features[~gallery] @ data.features[gallery].T, axis=1)
        ranks.append(1 + (IDENTITIES[gallery][order] == IDENTITIES[~gallery, None]).argmax(1))
    ranks = np.array(ranks)  # (draws, queries)
    scores = score(data, draws=10)
    assert scores["mAP"] == pytest.approx((1 / ranks).mean()) and 0.3 < scores["mAP"] < 0.9
    assert scores["rank5"] == pytest.approx((ranks <= 5).mean())
    assert scores["rank1_std"] == pytest.approx((ranks == 1).mean(1).std()) and scores["rank1_std"]
    assert (scores["draws"], scores["queries"], scores["skipped_queries"]) == (10, 66, 0)


def test_order_place_cameras_and_other_rows_change_no_draw(data):
    count = len(data)
    # Shuffled, then five rows again as queries, five that train, and five of junk.
    other = data.take(np.r_[np.random.default_rng(1).permutation(count), :15])
    other = replace(
        other,
        paths=np.char.replace(other.paths, "/cars/", "D:\\elsewhere\\"),
        identities=np.r_[other.identities[:-5], [-1] * 5].astype(str),
        cameras=np.arange(len(other)) % 2,
        split=np.repeat(["gallery", "query", "train", "gallery"], [count, 5, 5, 5]),
    )
    assert score(other, draws=3) == pytest.approx(score(data, draws=3))


def test_draws_need_an_identity_with_two_images(data):
    with pytest.raises(UserError, match="No test identity has two images"):
        score(Features(data.features, identities=np.arange(len(data))), draws=2)
